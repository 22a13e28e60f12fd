"""A batch of images on a device, as every stage takes them."""

from collections.abc import Sequence
from dataclasses import dataclass

from pdvision.devices import DeviceArray, namespace_of
from pdvision.pipeline.planes.axes import Index
from pdvision.pipeline.planes.scale import Scale


@dataclass(frozen=True)
class Frame:
    """One image or volume of a batch, with its channels last, as the solvers take it."""

    values: DeviceArray  # (*space, channels)
    missing: DeviceArray | None  # (*space); None if every pixel is known
    index: Index
    scale: Scale

    @property
    def known_values(self) -> DeviceArray:
        """The values of the known pixels, with the channels last."""
        return self.values if self.missing is None else self.values[~self.missing]

    @property
    def known_size(self) -> int:
        """How many of the values are known."""
        if self.missing is None:
            return self.values.size
        return self.values.size - int(self.missing.sum()) * self.values.shape[-1]


@dataclass(frozen=True)
class Planes:
    """Frames of one stack, with the mask of their known pixels and their robust scales.

    The values are in the input's own units and, unless pixels are missing, in its own type. Missing pixels hold floats
    filled in from their surroundings, so a stage that cannot leave them out still sees nothing of what lay there.
    The values may be a view of the caller's array: never write to them.
    """

    values: DeviceArray  # (batch, channels, *space)
    known: DeviceArray | None  # (batch, *space); None if every pixel is known
    indices: Sequence[Index]  # where each frame lies in its stack
    scales: Sequence[Scale]  # of each frame's series
    colours: slice  # which of the stack's channels these are

    def frames(self) -> list[Frame]:
        """Return a view of each frame."""
        values = namespace_of(self.values).moveaxis(self.values, 1, -1)
        frames = []
        for number, (index, scale) in enumerate(zip(self.indices, self.scales, strict=True)):
            missing = None
            if self.known is not None and not self.known[number].all():
                missing = ~self.known[number]
            frames.append(Frame(values[number], missing, index, scale))
        return frames


def as_batch(frames: Sequence[DeviceArray]) -> DeviceArray:
    """Return arrays of (*space, channels) as one of (batch, channels, *space)."""
    xp = namespace_of(frames[0])
    stacked = frames[0][None] if len(frames) == 1 else xp.stack(frames)
    return xp.moveaxis(stacked, -1, 1)
