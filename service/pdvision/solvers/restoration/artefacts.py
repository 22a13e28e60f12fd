"""What a blurred frame holds that no blur can have made, which deblurring would amplify, and whether it has."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import label, maximum_filter, minimum_filter

from pdvision.solvers.noise import Plane
from pdvision.solvers.restoration.holes import Mask, grown

_JPEG_BLOCK, _FEWEST_BLOCKS, _LINES_JUDGED = 8, 4, 500
_SPIKE_SIGMAS, _MOST_SPIKES = 8, 0.002  # A greater share is the picture itself, such as single photons.
_FULL_SCALES = {1, *(2**bits - 1 for bits in (8, 10, 12, 14, 16)), 65_520}  # The last is 12 bits, shifted up.
_FEWEST_CLIPPED, _MOST_CLIPPED, _GLARE = 5, 0.5, 2  # Past that share it is paper. The glare is in pixels.
_RINGING = 0.1  # Rightly deblurred training photos stay below a fifth of it.
_STEEP = 0.05  # of the range, from one pixel to the next


def _recurring_power(values: NDArray[Any]) -> float:
    """How much more every eighth row holds than the others, less what chance explains."""
    squares = np.square(values)
    powers = np.nansum(squares, (1, 2)) / np.maximum(np.isfinite(squares).sum((1, 2)), 1)
    blocks = powers[: len(powers) // _JPEG_BLOCK * _JPEG_BLOCK].reshape(-1, _JPEG_BLOCK)
    if len(blocks := blocks[blocks.all(1)]) < _FEWEST_BLOCKS:
        return 0
    excess = blocks - np.median(blocks, 1, keepdims=True)
    usual = np.median(excess, 0)
    chance = 4 * np.median(np.abs(excess - usual)) / math.sqrt(len(blocks))
    return max(float(usual.max() - chance), 0)


def _step_power(image: NDArray[Any], missing: Mask | None) -> float:
    """Of sharp steps between rows. A third difference doubles those, but not the blurred edges of a pattern."""
    every = image.shape[1] // _LINES_JUDGED + 1
    values = image[:, ::every].astype(float)
    if missing is not None:
        values[missing[:, ::every]] = np.nan
    first, third = (_recurring_power(np.diff(values, order, 0)) for order in (1, 3))
    return third / 4 if third > 2 * first else 0


def blocking_noise(plane: Plane) -> float:
    """The RMS error of a JPEG's blocks at their borders, wherever those lie. A decoded or cropped one shows it too."""
    image, missing = plane
    across = _step_power(image.swapaxes(0, 1), None if missing is None else missing.T)
    return math.sqrt(min(_step_power(image, missing), across) / 2)


def clipped_highlights(image: NDArray[Any], noise: float) -> Mask:
    """With their rims, of (height, width, channels)."""
    top, brightest = float(image.max()), image.max(2)
    if top not in _FULL_SCALES or np.count_nonzero(brightest == top) < _FEWEST_CLIPPED:
        return np.zeros(brightest.shape, bool)
    clipped = brightest >= top - noise
    # What is merely white is approached gently.
    steep = clipped & grown(brightest < top - max(_STEEP * (top - float(brightest.min())), 4 * noise), 1)
    parts = label(clipped)[0]
    return grown(np.isin(parts, np.unique(parts[steep])), _GLARE) & (clipped.mean() < _MOST_CLIPPED)


def _standing_out(plane: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """How far each pixel lies beyond its eight neighbours, and how far those lie apart."""
    ring = np.pad([[False]], 1, constant_values=True)
    high, low = (extreme(plane, footprint=ring, mode="mirror") for extreme in (maximum_filter, minimum_filter))
    return np.maximum(plane - high, low - plane), high - low


def spikes(image: NDArray[Any], psf: NDArray[Any], noise: float, poisson: bool) -> Mask:
    """Hot and dead pixels of (height, width, channels): they stand out far more than a blurred point would."""
    height, spread = _standing_out(np.pad(psf, 2))
    sharpness, found = (height / np.maximum(spread, 1e-9)).max(), np.zeros(image.shape[:2], bool)
    for plane in np.moveaxis(image.astype(np.float32), 2, 0):
        height, spread = _standing_out(plane)
        level = noise * np.sqrt(np.maximum(plane / (plane.mean() or 1), 1)) if poisson else noise
        found |= height > 2 * max(sharpness, 1) * spread + _SPIKE_SIGMAS * level
    return found & (np.count_nonzero(found) <= max(_MOST_SPIKES * found.size, 2))


def rings(sharp: NDArray[Any], blurred: NDArray[Any]) -> bool:
    """Whether it goes far past the frame's range at both ends. Beads and print, rightly sharpened, pass one end."""
    step = math.isqrt(blurred.size // 1_000_000) + 1
    result, given = sharp[..., ::step, ::step, :], blurred[..., ::step, ::step, :]
    lesser = min(np.square(np.maximum(past, 0)).mean() for past in (result - given.max(), given.min() - result))
    return bool(lesser > _RINGING * given.var() > 0)
