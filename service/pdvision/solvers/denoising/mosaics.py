"""Finds a raw sensor's Bayer mosaic in a grey plane, and turns it into colour planes of half the size and back."""

from dataclasses import dataclass

import numpy as np

from pdvision.arrays import BLOCK_SIDE
from pdvision.devices import DeviceArray, namespace_of
from pdvision.solvers.denoising.blocks import Plane, spread_blocks

Place = tuple[int, int]  # The row and the column in a cell of 2 × 2 pixels.
_MOST_BLOCKS = 400
_STANDS_OUT = 6.0  # How many times stronger a block's pattern must be than the frequencies beside it. Noise gives 1.
_SHARE_OF_BLOCKS = 0.2
_GREENS_DIFFER = 0.12  # The most of the pattern's power that may lie between the two greens.


@dataclass(frozen=True)
class Mosaic:
    """The places of a cell's colours. Red and blue may be swapped, which matters little to a denoiser."""

    red: Place
    greens: tuple[Place, Place]
    blue: Place

    @staticmethod
    def of(pattern: str) -> "Mosaic":
        """Return the mosaic of four letters in reading order, such as RGGB."""
        red, blue = (divmod(pattern.index(letter), 2) for letter in "RB")
        return Mosaic(red, (divmod(pattern.index("G"), 2), divmod(pattern.rindex("G"), 2)), blue)

    def colours(self, plane: Plane, green: int) -> Plane:
        """Return an RGB plane with a pixel for each cell, made with the first or the second green."""
        values, missing = plane
        xp = namespace_of(values)
        to_even = [(0, side % 2) for side in values.shape[:2]]
        places = self.red, self.greens[green], self.blue

        def gathered(image: DeviceArray) -> DeviceArray:
            even = xp.pad(image, to_even, "reflect")
            return xp.stack([even[row::2, column::2] for row, column in places], -1)

        return gathered(values[..., 0]), None if missing is None else gathered(missing).any(-1)

    def joined(self, first: DeviceArray, second: DeviceArray, space: tuple[int, ...]) -> DeviceArray:
        """Return the grey plane of size `space` for the two planes of `colours`."""
        height, width = first.shape[:2]
        cells = namespace_of(first).empty((height, 2, width, 2), first.dtype)
        mean = (first + second) / 2
        places = self.red, *self.greens, self.blue
        for (row, column), values in zip(
            places, (mean[..., 0], first[..., 1], second[..., 1], mean[..., 2]), strict=True
        ):
            cells[:, row, :, column] = values
        return cells.reshape(2 * height, 2 * width, 1)[: space[0], : space[1]]


def _amplitudes(blocks: DeviceArray, down: float, across: float) -> DeviceArray:
    """Return each block's complex amplitude at a frequency, in cycles a pixel. A window keeps the scene out of it."""
    xp = namespace_of(blocks)
    at = xp.arange(BLOCK_SIDE)
    window = xp.sin(np.pi * (at + 0.5) / BLOCK_SIDE) ** 2
    waves = xp.outer(window * xp.exp(2j * np.pi * down * at), window * xp.exp(2j * np.pi * across * at))
    return blocks.reshape(len(blocks), -1) @ waves.ravel()


def find_mosaic(planes: list[Plane]) -> Mosaic | None:
    """Return the mosaic of grey planes, if a pattern repeats every two pixels and is level along one diagonal."""
    blocks = spread_blocks(planes, _MOST_BLOCKS, BLOCK_SIDE // 2, alignment=2).astype(np.float64)
    blocks = blocks - blocks.mean((1, 2, 3), keepdims=True)
    rows, columns, checks = (_amplitudes(blocks, *at).real for at in ((0.5, 0), (0, 0.5), (0.5, 0.5)))
    pattern = rows**2 + columns**2 + checks**2
    beside = [(0.5, 0.125), (0.375, 0), (0.125, 0.5), (0, 0.375), (0.5, 0.375), (0.375, 0.5)]
    background = sum(abs(_amplitudes(blocks, *at)) ** 2 for at in beside) / 2
    patterned = pattern > _STANDS_OUT * background
    if float(patterned.mean()) < _SHARE_OF_BLOCKS:
        return None

    def share_of_pattern(amplitude: DeviceArray) -> float:
        return float((amplitude[patterned] ** 2 / pattern[patterned]).mean()) / 2

    along_main_diagonal = share_of_pattern(rows + columns)
    along_other_diagonal = share_of_pattern(rows - columns)
    if min(along_main_diagonal, along_other_diagonal) > _GREENS_DIFFER:
        return None
    return Mosaic.of("GRBG" if along_main_diagonal < along_other_diagonal else "RGGB")
