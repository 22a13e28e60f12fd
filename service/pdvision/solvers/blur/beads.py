"""Turns the picture of a bead into a kernel: removes the camera's offset and noise, centres it, and resamples it."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.interpolate import CubicSpline

from pdvision.solvers.blur.kernels import Kernel, centroid

Values = NDArray[np.float64]

_RIM_DEPTH = 2  # pixels. A background is as bright this far inside as at the border,
_EVEN_WITHIN = 0.05  # but for this share and its noise.
_MOSTLY = 0.7  # Noise that was clipped at 0 has fewer zeros.
_CHANCE_DEVIATIONS = 3
_CLIPPING_ROUNDS = 5
_FEWEST_FOR_NOISE = 12  # pixels
_LEAST_PEAK, _LEAST_RISE = 8, 0.5  # A bead rises so many noise levels, and so much of the background, above it.
# Faint outskirts show only in a local mean. Each width in pixels, with the deviations by which it must stand out.
_SMOOTHINGS = ((0, 4), (1, 4), (2, 2.5), (4, 1.5))
_SPECK_SHARE = 0.01  # of the light in the largest part. Noise leaves such specks.
_CORE_SHARE = 0.25  # of the peak
_NEGLIGIBLE = 1e-6  # of the peak. Interpolation leaves such ripples, of either sign.


class Background(NamedTuple):
    level: float
    noise: float


def rim(values: Values, axes: list[int], depth: int = 0) -> Values:
    """Return the values that lie `depth` pixels inside the border along these axes."""
    return np.concatenate([values.take([depth, -1 - depth], axis).ravel() for axis in axes])


def _level_and_noise(values: Values) -> Background:
    """Return the mean and the deviation of the values, without those that a blur's outskirts have raised."""
    for _ in range(_CLIPPING_ROUNDS):
        values = values[np.abs(values - values.mean()) <= _CHANCE_DEVIATIONS * values.std()]
    is_exact = np.ptp(values) == 0
    return Background(float(values[0]), 0) if is_exact else Background(float(values.mean()), float(values.std()))


def background_of(values: Values, axes: list[int]) -> Background | None:
    """Return the background at the border of these axes, or None if it rises inwards, as a cropped blur does."""
    outer = rim(values, axes)
    if np.mean(outer == 0) > _MOSTLY:  # It is clean, though a shake's trace may touch the border.
        return None
    level, _ = _level_and_noise(outer)
    # Differences of neighbours show the noise alone, and nothing of a smooth tail.
    noise = _level_and_noise(np.diff(outer, 2)).noise / math.sqrt(6) if outer.size >= _FEWEST_FOR_NOISE else 0
    inner_level, _ = _level_and_noise(rim(values, axes, _RIM_DEPTH))
    chance = _CHANCE_DEVIATIONS * noise * math.sqrt(2 / outer.size)
    is_even = abs(inner_level - level) <= _EVEN_WITHIN * abs(level) + chance
    if is_even and values.max() - level > max(_LEAST_PEAK * noise, _LEAST_RISE * abs(level)):
        return Background(level, noise)
    return None


def without_background(values: Values, background: Background) -> Values:
    """Return the light above the background. Each pixel gets the finest local mean that stands out of the noise."""
    light = values - background.level
    if not background.noise:
        return np.maximum(light, 0)
    kept = np.zeros_like(light)
    impulse = np.zeros_like(light)
    impulse[tuple(side // 2 for side in light.shape)] = 1
    for width, significant in _SMOOTHINGS:
        # What has been kept is left out, so that the bright core does not spread into its surroundings.
        is_open = kept == 0
        total = ndimage.gaussian_filter(light * is_open, width, mode="constant")
        share = ndimage.gaussian_filter(is_open.astype(float), width, mode="constant")
        deviation = background.noise * np.linalg.norm(ndimage.gaussian_filter(impulse, width, mode="constant"))
        stands_out = is_open & (total > significant * deviation * np.sqrt(share))
        kept[stands_out] = total[stands_out] / share[stands_out]
    parts, _ = ndimage.label(kept, np.ones((3,) * kept.ndim))
    light_of_parts = np.bincount(parts.ravel(), kept.ravel())
    return kept * (light_of_parts >= _SPECK_SHARE * light_of_parts.max())[parts]


def resampled(values: Values, factors: tuple[float, ...], shift: Values, largest: tuple[int, ...]) -> Values:
    """Return the light in pixels of which `factors` make an old one, with the place `shift` from the centre as centre.

    Each new pixel gets the light that fell on its area. The sides are odd, and no longer than `largest`.
    """
    for axis, (factor, most) in enumerate(zip(factors, largest, strict=True)):
        side = values.shape[axis]
        if side == 1 or (factor == 1 and not shift[axis]):
            continue
        reach = min(math.ceil((side / 2 + abs(shift[axis])) * factor - 0.5), (most - 1) // 2)
        borders = (np.arange(-reach, reach + 2) - 0.5) / factor + side // 2 + shift[axis] + 0.5
        light_before = np.insert(values.cumsum(axis), 0, 0, axis)
        spline = CubicSpline(np.arange(side + 1), light_before, axis, bc_type="natural")
        values = np.diff(spline(borders.clip(0, side)), axis=axis)
    return values * (values > _NEGLIGIBLE * values.max())


def peak_offset(kernel: Kernel) -> Values:
    """Return how far a bead's bright core lies from the kernel's centre, along each axis."""
    return centroid(np.maximum(kernel - _CORE_SHARE * kernel.max(), 0))
