"""Measures a blurred frame: its range, its noise, and the slopes through which a kernel's error acts as noise."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import moments
from pdvision.devices import DeviceArray
from pdvision.pipeline.planes import Frame
from pdvision.pipeline.planes.scale import SAMPLE_SIZE, sample_of
from pdvision.solvers.noise import estimate_sigma
from pdvision.solvers.restoration.artefacts import blocking_noise
from pdvision.solvers.restoration.deblurring import leak

_RANGE_IN_DEVIATIONS = 5  # As in the photos on which the weight's formula was fitted.
_SPOT_SHARE = 0.03  # The most pixels at each end that may be spots,
_SPOT_DISTANCE = 3  # and how far they lie from the rest, in its own widths.
_USUAL_NOISE = 0.01  # of the range
_BLOCKING_AS_NOISE = 1.5  # Chosen on training photos. No estimate of white noise sees a JPEG's error.
_PLANES_JUDGED = 8
_SHAKE_LEAK = 0.05  # A PSF that lets more fine detail pass is a shake, not a defocus.
_MOST_UNEVEN_NOISE = 2  # times the noise of the quietest parts
_MEAN_OF_ABSOLUTE_NORMAL = math.sqrt(2 / math.pi)


class Exposure(NamedTuple):
    """A frame's statistics in its own units. A few very bright or very dark spots do not move them."""

    mean: float
    span: float  # 0 for a constant frame
    noise: float  # Under Poisson noise, at the mean value.
    slope: float  # The RMS difference of two neighbours, without the noise.


def exposure_of(frame: Frame, on_host: Frame, psf: NDArray[Any], poisson: bool, is_grey: bool) -> Exposure:
    """Measure a frame. What a sample of it tells is taken from its copy `on_host`."""
    known = frame.known_values if frame.known_size else frame.values
    mean, whole_deviation = moments(known)
    if not whole_deviation:
        return Exposure(mean, 0, 0, 0)
    low, high = _range_without_spots(on_host.known_values)
    mean, deviation = moments(known.astype(np.float64).clip(low, high))
    if poisson:  # `estimate_sigma` favours the quietest parts, which here are the darkest.
        noise = math.sqrt(_mean_bend(frame, high, power=2))
    else:
        noise = _gaussian_noise(on_host, psf, is_grey)
        if leak(psf) <= _SHAKE_LEAK:  # The finest detail is then all noise, which is often stronger in the light.
            usual = _mean_bend(frame, high, power=1) / _MEAN_OF_ABSOLUTE_NORMAL
            noise = min(max(noise, usual), _MOST_UNEVEN_NOISE * noise)
    # Where the rest is little but noise, the spots are the picture, and its range reaches up towards them.
    span = min(max(_RANGE_IN_DEVIATIONS * deviation, noise / _USUAL_NOISE), _RANGE_IN_DEVIATIONS * whole_deviation)
    return Exposure(mean, span, noise, _slope(frame.values.astype(np.float64).clip(low, high), noise))


def _range_without_spots(values: NDArray[Any]) -> tuple[float, float]:
    """Return the values beyond which a pixel is a spot. On an empty ground, such as a black sky, none is."""
    sample = sample_of(values, SAMPLE_SIZE).astype(np.float64)
    low, first_quartile, third_quartile, high = np.quantile(sample, [_SPOT_SHARE, 0.25, 0.75, 1 - _SPOT_SHARE]).tolist()
    if first_quartile == third_quartile:
        return -math.inf, math.inf
    distance = _SPOT_DISTANCE * (high - low)
    return low - distance, high + distance


def _slope(values: DeviceArray, noise: float) -> float:
    powers = [float(np.square(np.diff(values, 1, axis)).mean()) for axis in (-3, -2) if values.shape[axis] > 1]
    return math.sqrt(max(sum(powers) / len(powers) - 2 * noise**2, 0)) if powers else 0


def _mean_bend(frame: Frame, brightest: float, power: int) -> float:
    """Return the mean of a power of the second differences along all axes at once, in which a blur leaves noise."""
    bends = frame.values.astype(float)
    bends[bends > brightest] = np.nan
    if frame.missing is not None:
        bends[frame.missing] = np.nan
    axes = [axis for axis, side in enumerate(bends.shape[:-1]) if side > 2]
    for axis in axes:
        bends = np.diff(bends, 2, axis) / math.sqrt(6)  # White noise keeps its level.
    known = bends[np.isfinite(bends)]
    return float((abs(known) ** power).mean()) if axes and known.size else 0


def _gaussian_noise(frame: Frame, psf: NDArray[Any], is_grey: bool) -> float:
    """Return the noise of a few of the frame's planes, with the error of a JPEG's blocks."""
    values = frame.values.reshape(-1, *frame.values.shape[-3:])
    if is_grey:
        values = values[..., :1]
    holes = [None] * len(values) if frame.missing is None else frame.missing.reshape(values.shape[:-1])
    step = math.ceil(len(values) / _PLANES_JUDGED)
    planes = list(zip(values, holes, strict=True))[::step]
    # Detail that a shake lets pass would be taken for correlated noise.
    sigma = estimate_sigma(planes, white_only=leak(psf) > _SHAKE_LEAK)
    return math.hypot(sigma, _BLOCKING_AS_NOISE * blocking_noise(planes[0]))
