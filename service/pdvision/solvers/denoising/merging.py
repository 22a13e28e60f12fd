"""Averages a noisy frame with its aligned neighbours, wherever they differ from it by no more than noise.

So a cut, a thing that moves on its own or a flash leaves no ghost: there the frame stays alone. The constants were
chosen on simulated clips and volumes.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats


class _Scale(NamedTuple):
    """A scale at which frames are compared. A faint but wide difference shows only once the noise is blurred away."""

    smoothing: float  # The width of the Gaussian that blurs the difference, in pixels.
    window: float  # The width of the Gaussian that averages its square.
    strictness: float  # How fast a neighbour's weight falls once that exceeds what noise would give.


_SMOOTH_SCALES = (_Scale(1.5, 2.5, 0.2), _Scale(4, 4, 0.1))
_PIXEL_WINDOW, _PIXEL_STRICTNESS = 2.5, 1.4  # The same without blurring.
_STEEPNESS = 0.5  # A clear mismatch must get no weight at all, or several neighbours would add up to a ghost.
_VARIANCE_WINDOW = 4.0  # The width of the Gaussian in which a frame's own noise is measured.
_CANCELLING_SHARE = 0.9  # How far a difference is forgiven that the neighbour on the other side cancels.
_INDEPENDENT = 0.85  # Frames that differ by less than this share of their noise have some noise in common.
_REMOVED_SHARE = 0.9  # Of the noise's variance, a denoiser removes about this much.
_FULL_SUPPORT = 0.4  # The share of the noise that two well-fitting neighbours take away.
_LEAST_FIT = 0.3  # If the next frame gets a lower mean weight, the scene has cut. Fits beyond it would be chance.
_LIGHT_CELL = 8  # The side of the cells whose means tell a change of light.


class Neighbour(NamedTuple):
    """An aligned frame. `variance` is that of its noise over the centre's, and `shown` is 0 where it has no pixel."""

    values: Floats
    shown: Floats
    variance: float


class Merged(NamedTuple):
    """A frame whose noise is everywhere `remaining_noise` times as strong as it was.

    `support` rises from 0, where no neighbour fitted, to 1.
    """

    values: Floats
    remaining_noise: float
    support: Floats


@dataclass(frozen=True)
class NoiseMap:
    """A frame's noise: its variance at each pixel, and the width of the Gaussian that has spread it, if any."""

    variance: Floats | float
    grain: float = 0

    @staticmethod
    def measured(removed: Floats) -> "NoiseMap":
        """Return the map for the noise that a denoiser removed."""
        variance = _local_power(removed, _VARIANCE_WINDOW) / _REMOVED_SHARE
        mean_variance = float(variance.mean()) or 1.0
        # Noise that a Gaussian of width w has spread correlates with the next pixel by exp(-1 / 4w²).
        products = (removed[1:] * removed[:-1]).sum() + (removed[:, 1:] * removed[:, :-1]).sum()
        correlation = float(np.clip(products / (2 * removed.size * _REMOVED_SHARE * mean_variance), 1e-9, 0.9))
        return NoiseMap(variance + 0.01 * mean_variance, grain=math.sqrt(-1 / (4 * math.log(correlation))))

    def share_left(self, smoothing: float) -> float:
        """Return the share of the variance that a Gaussian of that width lets through."""
        of_white_noise = 1 / (4 * math.pi * smoothing**2)
        return max(self.grain**2 / (self.grain**2 + smoothing**2), of_white_noise)


def _blurred(image: Floats, width: float) -> Floats:
    side = 2 * math.ceil(2.5 * width) + 1
    return cv2.GaussianBlur(image, (side, side), width).reshape(image.shape)  # type: ignore[return-value]


def _local_power(image: Floats, width: float) -> Floats:
    """Return the mean square around each pixel, over all channels."""
    return _blurred(np.einsum("yxc,yxc->yx", image, image) / image.shape[2], width)


def in_same_light(neighbour: Neighbour, frame: Floats) -> Neighbour:
    """Return the neighbour with the frame's gain and offset, if that suits most of it better, as after bleaching."""
    size = [max(side // _LIGHT_CELL, 1) for side in frame.shape[1::-1]]
    own, wanted = (cv2.resize(image, size, interpolation=cv2.INTER_AREA).ravel() for image in (neighbour.values, frame))
    if not own.std() or not wanted.std():
        return neighbour
    gain = wanted.std() / own.std()
    offset = wanted.mean() - gain * own.mean()
    if np.median(np.abs(gain * own + offset - wanted)) > 0.9 * np.median(np.abs(own - wanted)):
        return neighbour
    return Neighbour(gain * neighbour.values + offset, neighbour.shown, float(gain**2 * neighbour.variance))


def _smooth_mismatches(
    frame: Floats, noise: NoiseMap, neighbours: dict[int, Neighbour], scale: _Scale
) -> dict[int, Floats]:
    """Return for each neighbour how much more it differs from the frame at that scale than noise explains."""
    differences = {at: _blurred(other.values - frame, scale.smoothing) for at, other in neighbours.items()}
    mismatches: dict[int, NDArray[Any]] = {}
    for at, other in neighbours.items():
        expected = noise.variance * (1 + other.variance) * noise.share_left(scale.smoothing)
        power = _local_power(differences[at], scale.window) / expected
        if -at in neighbours:  # Through a volume, or in a slow fade, opposite neighbours err in opposite ways.
            of_both = _local_power((differences[at] + differences[-at]) / 2, scale.window) / (0.75 * expected)
            power -= _CANCELLING_SHARE * np.maximum(power - of_both, 0)
        mismatches[at] = scale.strictness * np.maximum(power - 1, 0)
    return mismatches


def merged(frame: Floats, estimate: Floats, noise: NoiseMap, neighbours: dict[int, Neighbour]) -> Merged:
    """Return the mean of a frame and its neighbours, which are keyed by their distance from it.

    A denoiser wants one noise level, but the mean is noisier where fewer neighbours fit. There it is drawn towards
    `estimate`, the frame as denoised alone, until its noise is as weak as elsewhere.
    """
    by_scale = [_smooth_mismatches(frame, noise, neighbours, scale) for scale in _SMOOTH_SCALES]
    change = np.zeros_like(frame)
    total_weight = np.ones(frame.shape[:2], np.float32)
    total_variance = np.ones_like(total_weight)  # Of the weighted sum, in units of the frame's own.
    shared_weight = np.zeros_like(total_weight)
    cut_sides = set()
    for at, other in sorted(neighbours.items(), key=lambda item: abs(item[0])):
        if np.sign(at) in cut_sides:
            continue
        difference = other.values - frame
        pixel_power = _local_power(difference, _PIXEL_WINDOW) / (noise.variance * (1 + other.variance))
        mismatch = _PIXEL_STRICTNESS * np.maximum(pixel_power - 1, 0) + sum(smooth[at] for smooth in by_scale)
        fit = np.exp(-mismatch - _STEEPNESS * mismatch**2)
        if abs(at) == 1 and fit.mean() < _LEAST_FIT:
            cut_sides.add(at)
            continue
        weight = other.shown * fit / max(other.variance, 1)

        change += weight[..., None] * difference
        total_weight += weight
        total_variance += other.variance * weight**2
        shared_weight += weight * max(1 - float(np.median(pixel_power[::4, ::4])) / _INDEPENDENT, 0)

    # Noise that the frames have in common, as in a repeated frame or a sensor's fixed pattern, does not average out.
    shared = shared_weight / np.maximum(total_weight - 1, 1e-6)
    noise_left = np.sqrt(shared + (1 - shared) * total_variance / total_weight**2)
    remaining_noise = float(np.median(noise_left[::2, ::2]))
    mean = frame + change / total_weight[..., None]
    evened: NDArray[Any] = estimate + np.minimum(remaining_noise / noise_left, 1)[..., None] * (mean - estimate)
    return Merged(evened, remaining_noise, np.minimum((1 - noise_left[..., None]) / _FULL_SUPPORT, 1).clip(0))
