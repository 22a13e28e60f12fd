"""Small blocks spread over some planes, from which their noise is judged."""

import math

from pdvision.arrays import BLOCK_SIDE
from pdvision.devices import DeviceArray, namespace_of

# An image of (height, width, channels), and where its pixels are missing, or None.
MaskedImage = tuple[DeviceArray, DeviceArray | None]


def _cut_out(image: DeviceArray, stride: int) -> DeviceArray:
    """Return the blocks that start every `stride` pixels, as (blocks, channels, side, side)."""
    xp = namespace_of(image)
    for axis in (0, 1):
        starts = xp.arange(0, image.shape[axis] - BLOCK_SIDE + 1, stride)
        image = image.take((starts[:, None] + xp.arange(BLOCK_SIDE)).ravel(), axis)
    height, width, channels = image.shape
    grid = image.reshape(height // BLOCK_SIDE, BLOCK_SIDE, width // BLOCK_SIDE, BLOCK_SIDE, channels)
    return grid.transpose(0, 2, 4, 1, 3).reshape(-1, channels, BLOCK_SIDE, BLOCK_SIDE)


def spread_blocks(planes: list[MaskedImage], most: int, least_stride: int, alignment: int = 1) -> DeviceArray:
    """Return up to about `most` blocks as (blocks, channels, side, side), which start on multiples of `alignment`.

    Blocks with a missing pixel are left out. If all have one, those with the fewest are taken.
    """
    by_holes: dict[int, list[DeviceArray]] = {}
    for image, missing in planes:
        known = image.shape[0] * image.shape[1] - (0 if missing is None else int(missing.sum()))
        stride = max(math.sqrt(len(planes) * known / most), least_stride)
        stride = alignment * math.ceil(stride / alignment)
        blocks = _cut_out(image, stride)
        fewest = 0
        if missing is not None:
            holes = _cut_out(missing[..., None], stride).sum((1, 2, 3))
            fewest = int(holes.min())
            blocks = blocks[holes == fewest]
        by_holes.setdefault(fewest, []).append(blocks)
    return namespace_of(planes[0][0]).concatenate(by_holes[min(by_holes)])
