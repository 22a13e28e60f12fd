"""Finds what no blur can have made, which deblurring would amplify: JPEG blocks, clipped lights and hot pixels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import DeviceArray, device_of, namespace_of
from pdvision.solvers.noise import MaskedImage
from pdvision.solvers.restoration.holes import Mask, grown

_JPEG_BLOCK = 8
_FEWEST_BLOCKS = 4
_LINES_JUDGED = 500
_CHANCE_DEVIATIONS = 4

_FULL_SCALES = {1, *(2**bits - 1 for bits in (8, 10, 12, 14, 16)), 65_520}  # The last is 12 bits, shifted up.
_FEWEST_CLIPPED = 5  # pixels
_MOST_CLIPPED = 0.5  # A greater share is white paper.
_GLARE = 2  # pixels
_STEEP = 0.05  # of the range, from one pixel to the next
_STEEP_SIGMAS = 4

_SPIKE_SIGMAS = 8
_MOST_SPIKES = 0.002  # A greater share is the picture itself, such as single photons.
_SPIKES_IN_ANY_IMAGE = 2


def _recurring_power(values: NDArray[Any]) -> float:
    """Return how much more power every eighth row holds than the others, less what chance explains."""
    squares = np.square(values)
    row_powers = np.nansum(squares, (1, 2)) / np.maximum(np.isfinite(squares).sum((1, 2)), 1)
    whole_blocks = len(row_powers) // _JPEG_BLOCK
    blocks = row_powers[: whole_blocks * _JPEG_BLOCK].reshape(-1, _JPEG_BLOCK)
    blocks = blocks[blocks.all(1)]  # A row without power is flat or missing, and says nothing.
    if len(blocks) < _FEWEST_BLOCKS:
        return 0
    excess = blocks - np.median(blocks, 1, keepdims=True)
    usual = np.median(excess, 0)
    chance = _CHANCE_DEVIATIONS * np.median(np.abs(excess - usual)) / math.sqrt(len(blocks))
    return max(float(usual.max() - chance), 0)


def _step_power(image: NDArray[Any], missing: Mask | None) -> float:
    """Return the power of sharp steps between every eighth row and the next.

    A third difference doubles such a step, but not the blurred edge of a pattern that repeats as often.
    """
    stride = image.shape[1] // _LINES_JUDGED + 1
    values = image[:, ::stride].astype(float)
    if missing is not None:
        values[missing[:, ::stride]] = np.nan
    in_first_difference = _recurring_power(np.diff(values, 1, axis=0))
    in_third_difference = _recurring_power(np.diff(values, 3, axis=0))
    if in_third_difference > 2 * in_first_difference:
        return in_third_difference / 4
    return 0


def blocking_noise(plane: MaskedImage) -> float:
    """Return the RMS error at the borders of a JPEG's blocks, wherever those lie: a cropped array shows it too."""
    image, missing = plane
    between_rows = _step_power(image, missing)
    between_columns = _step_power(image.swapaxes(0, 1), None if missing is None else missing.T)
    return math.sqrt(min(between_rows, between_columns) / 2)


def clipped_highlights(image: DeviceArray, noise: float) -> DeviceArray:
    """Return the lights of a (height, width, channels) image that the sensor has clipped, with their glare."""
    brightest = image.max(2)
    top = float(brightest.max())
    nothing = namespace_of(image).zeros(brightest.shape, bool)
    if top not in _FULL_SCALES or np.count_nonzero(brightest == top) < _FEWEST_CLIPPED:
        return nothing
    clipped = brightest >= top - noise
    if clipped.mean() >= _MOST_CLIPPED:
        return nothing
    # What is merely white is approached gently.
    steep_drop = max(_STEEP * (top - float(brightest.min())), _STEEP_SIGMAS * noise)
    steep_rims = clipped & grown(brightest < top - steep_drop, 1)
    patches = device_of(image).ndimage.label(clipped)[0]
    return grown(np.isin(patches, np.unique(patches[steep_rims])), _GLARE)


def _prominence(plane: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
    """Return how far each pixel lies beyond its eight neighbours, and how far those lie apart."""
    device = device_of(plane)
    ring = device.xp.ones((3, 3), bool)
    ring[1, 1] = False
    high = device.ndimage.maximum_filter(plane, footprint=ring, mode="mirror")
    low = device.ndimage.minimum_filter(plane, footprint=ring, mode="mirror")
    return np.maximum(plane - high, low - plane), high - low


def spikes(image: DeviceArray, psf: NDArray[Any], noise: float, poisson: bool) -> DeviceArray:
    """Return the hot and dead pixels of (height, width, channels): they stand out far more than a blurred point."""
    height, spread = _prominence(np.pad(psf, 2))
    sharpest_point = max((height / np.maximum(spread, 1e-9)).max(), 1)
    found = namespace_of(image).zeros(image.shape[:2], bool)
    for plane in np.moveaxis(image.astype(np.float32), 2, 0):
        height, spread = _prominence(plane)
        local_noise = noise * np.sqrt(np.maximum(plane / (float(plane.mean()) or 1), 1)) if poisson else noise
        found |= height > 2 * sharpest_point * spread + _SPIKE_SIGMAS * local_noise
    if np.count_nonzero(found) > max(_MOST_SPIKES * found.size, _SPIKES_IN_ANY_IMAGE):
        return np.zeros_like(found)
    return found
