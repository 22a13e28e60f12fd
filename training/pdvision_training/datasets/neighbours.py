"""Makes training pairs of a time-lapse or a volume: a frame's aligned neighbours are second shots of it.

Where the neighbours show something else than the frame, a network would learn to blur. There the target is the shipped
denoiser's result, so the network learns to stay as it is.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.solvers.denoising import motion
from pdvision_training.datasets.recordings import Recording
from pdvision_training.datasets.stripes import shared_stripes

_REACH = 2  # frames on each side
_FRAMES_FOR_STRIPES = 32
_GUIDE_BLUR = 1.5  # pixels
_WINDOW = 8.0  # The width of the Gaussian in which differences are measured.
_SIDEWAYS = 3  # pixels; further than the grain of most noise
_MOST_GROWTH = 1.2  # Noise differs as much between far frames as between near ones, and a changing scene more.
_MOST_OVER_SIDEWAYS = 1.5  # The next frame must predict a pixel about as well as another pixel of its own frame does.
_LEAST_OVER_REMOVED = (
    1.2  # Two frames with their own noise differ by twice what a denoiser removes. Repeated ones less.
)
_MOST_OVER_FLOOR = 2.5  # Noise is alike in all parts of one brightness, but errors of alignment gather at the edges.
_FLOOR_QUANTILE, _BRIGHTNESS_BINS = 0.2, 8
_LEAST_FOR_A_MEAN = 3  # neighbours
_LEAST_FITTING_SHARE = 0.3  # Of a frame's pixels.


class Pair(NamedTuple):
    """A network's input and its target, each (height, width, channels). The target is NaN where pixels are missing."""

    image: Floats
    target: Floats
    noise_share: float = 1  # The image's noise level, over that of its recording's frames.


class _Aligned(NamedTuple):
    """A neighbour as it was recorded, and without fixed stripes. `shown` is False where it has no pixel."""

    recorded: Floats
    cleared: Floats
    shown: NDArray[np.bool_]


def _local_power(difference: Floats) -> Floats:
    return cv2.GaussianBlur(np.square(difference).mean(2), (0, 0), _WINDOW)


def _noise_floor(power: Floats, frame: Floats) -> Floats:
    """Return for each pixel the power in the quieter parts of the frame that are as bright as it."""
    brightness = cv2.GaussianBlur(frame.mean(2), (0, 0), _WINDOW)
    bins = np.array_split(brightness.argsort(None), min(_BRIGHTNESS_BINS, brightness.size))
    middles = [np.median(brightness.flat[pixels]) for pixels in bins]
    floors = [np.quantile(power.flat[pixels], _FLOOR_QUANTILE) for pixels in bins]
    return np.interp(brightness, middles, floors).astype(np.float32)


def fixed_stripes(recording: Recording) -> Floats:
    """Return the stripes that all frames share. A second shot has them too, so it cannot teach that they are noise."""
    numbers = np.unique(np.linspace(0, len(recording) - 1, _FRAMES_FOR_STRIPES).astype(int))
    early, late = (sum(map(recording.frame, half)) / len(half) for half in np.array_split(numbers, 2))
    return shared_stripes(early, late)  # type: ignore[arg-type]


class Neighbours:
    """The second shots in a recording of two or more frames. `denoise` gives the target where none fits."""

    def __init__(self, recording: Recording, stripes: Floats, denoise: Callable[[Floats], Floats]) -> None:
        self._recording = recording
        self._stripes = stripes
        self._denoise = denoise
        self._frame = functools.lru_cache(2 * _REACH + 1)(recording.frame)
        self._guide = functools.lru_cache(2 * _REACH + 1)(self._make_guide)
        self._flow = functools.lru_cache(2 * _REACH)(self._find_flow)

    def _make_guide(self, number: int) -> NDArray[np.uint8]:
        frame = self._frame(number) - self._stripes
        frame -= shared_stripes(frame, frame)  # The flow would follow the stripes, and not the scene.
        return motion.guide_of(frame, cv2.GaussianBlur(frame, (0, 0), _GUIDE_BLUR).reshape(frame.shape))  # type: ignore[arg-type]

    def _find_flow(self, number: int) -> Floats | None:
        if not motion.can_align(self._recording.shape[:2]):
            return None
        return motion.flow_between(self._guide(number), self._guide(number + 1))

    def _aligned(self, number: int) -> dict[int, _Aligned]:
        """Return a frame's neighbours, by their signed distance."""
        neighbours = {}
        for direction in (-1, 1):
            places = None
            for other in range(number + direction, number + direction * (_REACH + 1), direction):
                if not 0 <= other < len(self._recording):
                    break
                flow = self._flow(min(other, other - direction))
                places = motion.moved_on(places, flow if flow is None or direction == 1 else motion.reversed_flow(flow))
                recorded, shown = motion.aligned_frame(self._frame(other), self._recording.missing(other), places)
                cleared, _ = motion.aligned_frame(self._frame(other) - self._stripes, None, places)
                neighbours[other - number] = _Aligned(recorded, cleared, shown > 0)
        return neighbours

    @staticmethod
    def _fits(frame: Floats, estimate: Floats, neighbours: dict[int, _Aligned]) -> NDArray[np.bool_]:
        """Return where the neighbours differ from the frame by their noise alone."""
        powers = {at: _local_power(other.cleared - frame) for at, other in neighbours.items()}
        near = np.mean([power for at, power in powers.items() if abs(at) == 1], 0)
        far = np.mean([power for at, power in powers.items() if abs(at) > 1] or [near], 0)
        sideways = _local_power(frame - np.roll(frame, (_SIDEWAYS, _SIDEWAYS), (0, 1)))
        fits = (far <= _MOST_GROWTH * near) & (near <= _MOST_OVER_SIDEWAYS * sideways)
        fits &= near <= _MOST_OVER_FLOOR * _noise_floor(near, frame)
        fits &= near > _LEAST_OVER_REMOVED * _local_power(frame - estimate)
        return fits & np.all([other.shown for other in neighbours.values()], 0)

    def pairs(self, number: int) -> Iterator[Pair]:
        """Yield the pairs that a frame gives, which are none if too little of it has a second shot."""
        recorded = self._frame(number)
        frame = recorded - self._stripes
        estimate = self._denoise(frame)
        neighbours = self._aligned(number)
        fits = self._fits(frame, estimate, neighbours)[..., None]
        if fits.mean() < _LEAST_FITTING_SHARE:
            return
        nearest = np.mean([other.cleared for at, other in neighbours.items() if abs(at) == 1], 0)
        yield Pair(recorded, np.where(fits, nearest, estimate))

        # The service runs the network on the mean of several frames too, so it must not forget weaker noise.
        if len(neighbours) >= _LEAST_FOR_A_MEAN:
            share = len(neighbours) ** -0.5
            mean = np.mean([other.recorded for other in neighbours.values()], 0)
            image = np.where(fits, mean, estimate + share * (recorded - estimate))
            yield Pair(image, np.where(fits, frame, estimate), share)
