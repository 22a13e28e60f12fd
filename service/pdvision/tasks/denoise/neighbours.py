"""Denoises a frame together with its neighbours in time or in depth.

Each frame is first denoised alone. Those estimates give the motion from frame to frame. The noisy neighbours are then
aligned and averaged with the frame, and the network runs again on that mean, with its weaker noise.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.devices import DeviceArray
from pdvision.progress import Progress, part_of
from pdvision.solvers.denoising import motion
from pdvision.solvers.denoising.merging import Neighbour, NoiseMap, in_same_light, merged
from pdvision.tasks.denoise.denoisers import Denoiser, as_floats
from pdvision.tasks.denoise.frames import FrameReader
from pdvision.tasks.denoise.request import Request

_MOST_NOISE_LEFT = 0.97  # If more of the noise than this is left, a second run is not worth its time.
# Measured peaks in bytes, for each frame of the window and once.
_WINDOW_BYTES_PER_VALUE, _WINDOW_BYTES_PER_PIXEL = 20, 24
_WORK_BYTES_PER_VALUE, _WORK_BYTES_PER_PIXEL = 24, 160


def window_memory(pixels: int, channels: int, frames: int) -> int:
    """Return about the most bytes that a window of so many frames takes."""
    each_frame = channels * _WINDOW_BYTES_PER_VALUE + _WINDOW_BYTES_PER_PIXEL
    return pixels * (frames * each_frame + channels * _WORK_BYTES_PER_VALUE + _WORK_BYTES_PER_PIXEL)


class _Alone(NamedTuple):
    """A frame and its estimate without neighbours: on the host, where OpenCV works, and standardised."""

    noisy: Floats
    estimate: Floats
    missing: NDArray[np.bool_] | None
    variance: float  # Of what was removed.


class _Flows(NamedTuple):
    """The motion from a frame to the next, and back. None stands for none."""

    forward: Floats | None
    backward: Floats | None


class Window:
    """Holds what is known of the frames around the one that is being denoised. Ask for the frames in their order."""

    def __init__(self, frames: FrameReader, denoisers: list[Denoiser], request: Request, progress: Progress) -> None:
        self._frames = frames
        self._denoisers = denoisers
        self._reach = request.neighbours
        self._device = request.device
        self._progress = progress
        self._alone: dict[int, _Alone] = {}
        self._flows: dict[int, _Flows] = {}

    def neighbours_of(self, number: int) -> list[int]:
        """Return the numbers of the frames within reach on the same line."""
        first = number - number % self._frames.line_length
        end = first + self._frames.line_length
        around = range(max(number - self._reach, first), min(number + self._reach + 1, end))
        return [other for other in around if other != number]

    def denoised(self, number: int) -> DeviceArray:
        """Return the answer for a frame that has neighbours."""
        self._move_to(number)
        denoiser = self._denoisers[number]
        centre = self._alone[number]
        mean, std = self._scale
        if denoiser.expects_white_noise:
            noise = NoiseMap((denoiser.noise_level / std) ** 2)
        else:
            noise = NoiseMap.measured(centre.noisy - centre.estimate)
        together = merged(centre.noisy, centre.estimate, noise, self._aligned_neighbours(number))

        plane = self._frames.read(number)[0]

        def on_device(standardised: Floats) -> DeviceArray:
            return mean + std * self._device.upload(standardised).astype(np.result_type(plane.dtype, np.float32))

        result = on_device(centre.estimate)
        if together.remaining_noise < _MOST_NOISE_LEFT:
            second = denoiser.estimate(
                on_device(together.values), part_of(self._progress, 1, 2), together.remaining_noise
            )
            result += self._device.upload(together.support) * (second - result)
        return denoiser.finished(result, plane)

    @functools.cached_property
    def _scale(self) -> tuple[float, float]:
        mean, std = self._frames.moments
        return mean, std or 1.0

    def _move_to(self, number: int) -> None:
        """Forget the frames that have left the window, and study those that have entered it."""
        inside = sorted([number, *self.neighbours_of(number)])
        self._alone = {other: self._alone[other] for other in inside if other in self._alone}
        self._flows = {other: self._flows[other] for other in inside if other in self._flows}
        for other in inside:
            if other not in self._alone:
                self._alone[other] = self._denoised_alone(other)
        for other in inside[:-1]:
            if other not in self._flows:
                self._progress(0)
                self._flows[other] = _flows_between(self._alone[other], self._alone[other + 1])

    def _denoised_alone(self, number: int) -> _Alone:
        denoiser = self._denoisers[number]
        plane, missing = self._frames.read(number)
        noisy = estimate = as_floats(plane)
        if not denoiser.is_idle:
            noisy = denoiser.prepared(noisy)
            estimate = denoiser.estimate(noisy, part_of(self._progress, 0, 2))
        mean, std = self._scale
        noisy, estimate = (
            np.ascontiguousarray(self._device.download((values - mean) / std), np.float32)
            for values in (noisy, estimate)
        )
        on_host = None if missing is None else self._device.download(missing)
        return _Alone(noisy, estimate, on_host, float(np.square(noisy - estimate).mean()))

    def _aligned_neighbours(self, number: int) -> dict[int, Neighbour]:
        """Return the neighbours by their distance. The motion to a far one is that of the steps between."""
        centre = self._alone[number]
        neighbours = {}
        for direction in (-1, 1):
            places = None
            other = number + direction
            while other in self._alone:
                self._progress(0.5)
                step = self._flows[other - 1].forward if direction == 1 else self._flows[other].backward
                places = motion.moved_on(places, step)
                frame = self._alone[other]
                values, shown = motion.aligned_frame(frame.noisy, frame.missing, places)
                neighbour = Neighbour(values, shown, frame.variance / (centre.variance or 1))
                neighbours[other - number] = in_same_light(neighbour, centre.noisy)
                other += direction
        return neighbours


def _flows_between(frame: _Alone, next_frame: _Alone) -> _Flows:
    if not motion.can_align(frame.noisy.shape[:2]):
        return _Flows(None, None)
    guides = (motion.guide_of(each.noisy, each.estimate) for each in (frame, next_frame))
    forward = motion.flow_between(*guides)
    return _Flows(forward, None if forward is None else motion.reversed_flow(forward))
