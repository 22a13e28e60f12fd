"""What the model `noise-tone` reads, to undo the darkening and the tint that strong noise gives a camera's photo.

A camera clips its sensor's values and bends them with a tone curve. Noise then no longer averages out: its downward
half is stretched more than its upward half. How far that moved a region's mean shows in the colour there, and in the
strength and the skew of the noise.
"""

import numpy as np

from pdvision.devices import DeviceArray, namespace_of
from pdvision.solvers.denoising.cells import cell_means

CELL_SIDE = 4  # pixels
# The maps that `tone_moments` returns, each for red, green and blue. All but `colour` and the last two are of the
# removed noise: its powers, and its products with the next channel and with the next pixel.
MOMENTS = ("colour", "mean", "square", "cube", "next_channel", "next_pixel", "at_black", "at_white")
_HALF_A_LEVEL = 0.5 / 255


def tone_moments(noisy: DeviceArray, denoised: DeviceArray, white: float) -> DeviceArray:
    """Return (3 × moments, rows, columns) for the cells of an RGB plane whose values run from 0 to `white`."""
    xp = namespace_of(denoised)

    def measure(rows: slice) -> list[DeviceArray]:
        given = noisy[rows].astype(np.float32) / np.float32(white)
        colour = denoised[rows].astype(np.float32) / np.float32(white)
        removed = given - colour
        square = removed * removed
        return [
            colour,
            removed,
            square,
            square * removed,
            removed * xp.roll(removed, 1, 2),
            removed * xp.roll(removed, 1, 1),
            (given < _HALF_A_LEVEL).astype(np.float32),
            (given > 1 - _HALF_A_LEVEL).astype(np.float32),
        ]

    return xp.moveaxis(cell_means(denoised, CELL_SIDE, measure), 2, 0)
