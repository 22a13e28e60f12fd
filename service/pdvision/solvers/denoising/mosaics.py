"""Finds a raw sensor's Bayer mosaic in a grey plane, and turns its cells of 2 × 2 pixels into channels and back."""

import numpy as np

from pdvision.arrays import BLOCK_SIDE
from pdvision.devices import DeviceArray, namespace_of
from pdvision.solvers.denoising.blocks import MaskedImage, spread_blocks

_MOST_BLOCKS = 400
_STANDS_OUT = 6.0  # How many times stronger a block's pattern must be than the frequencies beside it. Noise gives 1.
_SHARE_OF_BLOCKS = 0.2
_GREENS_DIFFER = 0.12  # The most of the pattern's power that may lie between the two greens.


def cells_as_channels(plane: MaskedImage) -> MaskedImage:
    """Return a plane of half the size, with a channel for each of a cell's four pixels."""
    values, missing = plane
    xp = namespace_of(values)

    def gathered(image: DeviceArray) -> DeviceArray:
        even = xp.pad(image, [(0, side % 2) for side in image.shape], "reflect")
        return xp.stack([even[row::2, column::2] for row in (0, 1) for column in (0, 1)], -1)

    return gathered(values[..., 0]), None if missing is None else gathered(missing).any(-1)


def channels_as_cells(channels: DeviceArray, space: tuple[int, ...]) -> DeviceArray:
    """Undo `cells_as_channels`, for a plane of size `space`."""
    height, width = channels.shape[:2]
    cells = channels.reshape(height, width, 2, 2).transpose(0, 2, 1, 3)
    return cells.reshape(2 * height, 2 * width, 1)[: space[0], : space[1]]


def _amplitudes(blocks: DeviceArray, down: float, across: float) -> DeviceArray:
    """Return each block's complex amplitude at a frequency, in cycles a pixel. A window keeps the scene out of it."""
    xp = namespace_of(blocks)
    at = xp.arange(BLOCK_SIDE)
    window = xp.sin(np.pi * (at + 0.5) / BLOCK_SIDE) ** 2
    waves = xp.outer(window * xp.exp(2j * np.pi * down * at), window * xp.exp(2j * np.pi * across * at))
    return blocks.reshape(len(blocks), -1) @ waves.ravel()


def is_mosaic(planes: list[MaskedImage]) -> bool:
    """Return whether grey planes have a pattern that repeats every two pixels, with equal greens on one diagonal."""
    blocks = spread_blocks(planes, _MOST_BLOCKS, BLOCK_SIDE // 2, alignment=2).astype(np.float64)
    blocks = blocks - blocks.mean((1, 2, 3), keepdims=True)
    rows, columns, checks = (_amplitudes(blocks, *at).real for at in ((0.5, 0), (0, 0.5), (0.5, 0.5)))
    pattern = rows**2 + columns**2 + checks**2
    beside = [(0.5, 0.125), (0.375, 0), (0.125, 0.5), (0, 0.375), (0.5, 0.375), (0.375, 0.5)]
    background = sum(abs(_amplitudes(blocks, *at)) ** 2 for at in beside) / 2
    patterned = pattern > _STANDS_OUT * background
    if float(patterned.mean()) < _SHARE_OF_BLOCKS:
        return False

    def share_of_pattern(amplitude: DeviceArray) -> float:
        return float((amplitude[patterned] ** 2 / pattern[patterned]).mean()) / 2

    return min(share_of_pattern(rows + columns), share_of_pattern(rows - columns)) < _GREENS_DIFFER
