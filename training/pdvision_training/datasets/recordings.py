"""Reads images, stacks and time-lapses as the service does, one sequence of frames at a time."""

import dataclasses
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.errors import InputError
from pdvision.formats import Raster, decode
from pdvision.limits import Limits
from pdvision.pipeline.planes import Index, Stack
from pdvision_training.errors import TrainingError

_PICTURE_AXES = "YXS"


@dataclasses.dataclass(frozen=True)
class Recording:
    """Frames that follow each other in time or in depth. A single image is a recording of one frame."""

    path: Path
    stack: Stack
    indices: list[Index]
    colours: slice

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def shape(self) -> tuple[int, ...]:
        """The height, the width and the channels of each frame."""
        return *self.stack.space, len(range(self.stack.channels)[self.colours])

    def frame(self, number: int) -> Floats:
        """Return a frame as (height, width, channels), with white at 1. Missing pixels are filled in."""
        values = self.stack.frame(self.indices[number], colours=self.colours).values
        return np.ascontiguousarray(values, np.float32) / np.float32(self.stack.unit)

    def missing(self, number: int) -> NDArray[np.bool_] | None:
        """Return a frame's missing pixels, or None if it has none."""
        return self.stack.missing(self.indices[number])

    def by_channel(self) -> list["Recording"]:
        """Return a grey recording for each channel. Channels that are all equal count as one."""
        first = self.frame(0)
        count = 1 if (first == first[..., :1]).all() else self.stack.channels
        return [dataclasses.replace(self, colours=slice(channel, channel + 1)) for channel in range(count)]


def decoded(path: Path) -> Raster:
    """Read a file of any format that the service reads."""
    try:
        return decode(path.read_bytes(), Limits())
    except InputError as error:
        raise TrainingError(f"{path}: {error}") from None


def _recordings(path: Path, raster: Raster, axes: str | None) -> list[Recording]:
    try:
        stack = Stack(raster, "image", axes, volume=None, nodata=None, limits=Limits())
    except InputError as error:
        advice = re.sub(r"\baxes=", "--axes ", str(error))
        raise TrainingError(f"{path}: {advice}") from None
    recordings = []
    for series in stack.series:
        # With both time and depth, each slice is a time-lapse of its own.
        lines = series.shape[1] if len(series.shape) == 2 else 1
        if series.known_size:
            recordings += [Recording(path, stack, series.indices[line::lines], slice(None)) for line in range(lines)]
    return recordings


def read_recordings(path: Path, axes: str | None) -> list[Recording]:
    """Return the recordings in one file. `axes` names those of a stack, and means nothing to a single picture."""
    raster = decoded(path)
    is_one_picture = raster.values.ndim == 2 or (raster.is_picture and not raster.pages)
    return _recordings(path, raster, None if is_one_picture else axes)


def _natural_order(path: Path) -> list[str | int]:
    """Sort frame_9 before frame_10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]


def is_one_frame(path: Path, axes: str | None) -> bool:
    """Return whether `axes` asks for a time-lapse or a volume, of which this file is a single picture."""
    if axes is None or axes[0] not in "TZ" or axes[1:] not in ("YX", _PICTURE_AXES):
        return False
    raster = decoded(path)
    return raster.values.ndim == 2 or (raster.is_picture and not raster.pages)


def read_numbered_frames(paths: list[Path]) -> list[Recording]:
    """Return pictures as one recording, in the order of the numbers in their names."""
    paths = sorted(paths, key=_natural_order)
    frames = [decoded(path).values for path in paths]
    for path, frame in zip(paths, frames, strict=True):
        if (frame.shape, frame.dtype) != (frames[0].shape, frames[0].dtype):
            raise TrainingError(f"{path} and {paths[0]} differ in size or type, so they are no frames of one stack.")
    return _recordings(paths[0].parent, Raster(np.stack(frames)), "T" + _PICTURE_AXES[: frames[0].ndim])
