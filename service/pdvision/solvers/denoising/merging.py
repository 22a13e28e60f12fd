"""Averages a noisy frame with its aligned neighbours, wherever they differ from it by no more than noise.

So a cut, a thing that moves on its own or a flash leaves no ghost: there the frame stays alone. The constants were
chosen on simulated clips and volumes.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from pdvision.arrays import Floats

# Widths of Gaussians, in pixels.
_VARIANCE_WIDTH = 4.0  # The window in which a frame's own noise is measured.
_DIFFERENCE_WIDTH = 2.5  # The window in which a difference is judged.
_SMOOTHING_WIDTH = 1.5  # A faint but smooth difference shows once the noise is blurred out of it.
# How fast a neighbour's weight falls with the difference that noise does not explain, in units of the noise's own.
_PIXEL_STRICTNESS, _SMOOTH_STRICTNESS = 1.4, 0.2
_CANCELLING_SHARE = 0.7  # How far a difference is forgiven that the neighbour on the other side cancels.
_INDEPENDENT = 0.85  # Frames that differ by less than this share of their noise have some noise in common.
_REMOVED_SHARE = 0.9  # Of the noise's variance, a denoiser removes about this much.
_LIGHT_CELL = 8  # The side of the cells whose means tell a change of light.


class Neighbour(NamedTuple):
    """An aligned frame. `variance` is that of its noise over the centre's, and `shown` is 0 where it has no pixel."""

    values: Floats
    shown: Floats
    variance: float


class Merged(NamedTuple):
    """A frame whose noise is everywhere `noise_share` times as strong as it was."""

    values: Floats
    noise_share: float


@dataclass(frozen=True)
class NoiseMap:
    """A frame's noise: its variance at each pixel, and the share of that which `_SMOOTHING_WIDTH` lets through."""

    variance: Floats | float
    smooth_share: float = 1 / (4 * math.pi * _SMOOTHING_WIDTH**2)  # That of white noise.

    @staticmethod
    def measured(removed: Floats) -> "NoiseMap":
        """Return the map for the noise that a denoiser removed."""
        variance = _local_power(removed, _VARIANCE_WIDTH) / _REMOVED_SHARE
        mean_variance = float(variance.mean()) or 1.0
        # Noise that a Gaussian of width w has spread correlates with the next pixel by exp(-1 / 4w²).
        products = (removed[1:] * removed[:-1]).mean() + (removed[:, 1:] * removed[:, :-1]).mean()
        correlation = float(np.clip(products / (2 * _REMOVED_SHARE * mean_variance), 1e-9, 0.9))
        width_squared = -1 / (4 * math.log(correlation))
        smooth_share = max(width_squared / (width_squared + _SMOOTHING_WIDTH**2), NoiseMap.smooth_share)
        return NoiseMap(variance + 0.01 * mean_variance, smooth_share)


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


def _smooth_power(difference: Floats, variance: Floats | float, noise: NoiseMap) -> Floats:
    """Return the power of a difference's smooth part, over what noise of that variance would give it."""
    return _local_power(difference, _DIFFERENCE_WIDTH) / (variance * noise.smooth_share)


def merged(frame: Floats, estimate: Floats, noise: NoiseMap, neighbours: dict[int, Neighbour]) -> Merged:
    """Return the mean of a frame and its neighbours, which are keyed by their distance from it.

    A denoiser wants one noise level, but the mean is noisier where fewer neighbours fit. There it is drawn towards
    `estimate`, the frame as denoised alone, until its noise is as weak as elsewhere.
    """
    smooth = {at: _blurred(other.values - frame, _SMOOTHING_WIDTH) for at, other in neighbours.items()}
    change = np.zeros_like(frame)
    total_weight = np.ones(frame.shape[:2], np.float32)
    total_variance = np.ones_like(total_weight)  # Of the weighted sum, in units of the frame's own.
    shared_weight = np.zeros_like(total_weight)
    for at, other in neighbours.items():
        difference = other.values - frame
        expected = noise.variance * (1 + other.variance)
        pixel_power = _local_power(difference, _DIFFERENCE_WIDTH) / expected
        smooth_power = _smooth_power(smooth[at], expected, noise)
        if -at in neighbours:  # Through a volume, or in a slow fade, opposite neighbours err in opposite ways.
            left_over = _smooth_power((smooth[at] + smooth[-at]) / 2, 0.75 * expected, noise)
            smooth_power -= _CANCELLING_SHARE * np.maximum(smooth_power - left_over, 0)
        excess = _PIXEL_STRICTNESS * np.maximum(pixel_power - 1, 0) + _SMOOTH_STRICTNESS * np.maximum(
            smooth_power - 1, 0
        )
        weight = other.shown * np.exp(-excess) / max(other.variance, 1)

        change += weight[..., None] * difference
        total_weight += weight
        total_variance += other.variance * weight**2
        shared_weight += weight * max(1 - float(np.median(pixel_power[::4, ::4])) / _INDEPENDENT, 0)

    # Noise that the frames have in common, as in a repeated frame or a sensor's fixed pattern, does not average out.
    shared = shared_weight / np.maximum(total_weight - 1, 1e-6)
    noise_left = np.sqrt(shared + (1 - shared) * total_variance / total_weight**2)
    noise_share = float(np.median(noise_left[::2, ::2]))
    mean = frame + change / total_weight[..., None]
    return Merged(estimate + np.minimum(noise_share / noise_left, 1)[..., None] * (mean - estimate), noise_share)
