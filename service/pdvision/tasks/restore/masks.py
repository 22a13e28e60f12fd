"""The `mask` input: which pixels to fill."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.images import check_finite
from pdvision.pipeline.missing import Mask
from pdvision.pipeline.stacks import Stack

_FAINT, _MOST_SHADES = 16, 40


def _marked(raster: Raster) -> Mask:
    check_finite(raster.values, "mask")
    if raster.origin not in ("jpeg", "webp", "heic") or raster.values.max() < _FAINT:
        return raster.values != 0
    return raster.values > raster.values.max() // 2  # Compression hems strokes with faint values.


def _on_a_layer(marked: Mask, colours: NDArray[Any], painted: Mask) -> Mask:
    """What is painted, in black too. But in a photo with a part erased, that part."""
    if painted.mean() < 0.5:
        return painted
    if len(np.unique(colours[painted][:: painted.size // 10_000 + 1])) > _MOST_SHADES:
        return ~painted
    return marked & painted if (marked & painted).any() else painted


def read_mask(raster: Raster, stack: Stack) -> Mask:
    """(*outer, *space). One plane or one frame serves all; a pixel is marked if any of its channels is."""
    marked, whole, alpha = _marked(raster), (*stack.outer, *stack.space), raster.alpha
    colours, fourth = raster.values, np.atleast_1d(raster.values)[..., -1]
    if stack.space_axes == "XY" and raster.is_picture and not raster.pages:
        raise InputError("invalid_option", "A picture's rows are Y, so Y must come before X. Send an array.", "mask")
    if marked.shape == (*stack.space[-2:], 4) and marked.shape not in (whole, stack.space) and fourth.any():
        marked, colours, alpha = marked[..., :3].max(-1), colours[..., :3], fourth
    elif marked.shape == stack.source.values.shape:
        marked = stack.arranged(marked).max(-1)
    elif marked.shape not in (whole, stack.space) and marked.shape[:-1] == stack.space[-2:] and marked.shape[-1] <= 4:
        marked = marked.max(-1)
    if marked.shape not in (whole, stack.space, stack.space[-2:]):
        turned = " Draw on the photo as viewers show it, upright." * (marked.shape[1::-1] == stack.space)
        detail = f"Its shape is {raster.values.shape}, and the image's size {stack.space}.{turned}"
        raise InputError("shape_mismatch", detail, "mask")
    if alpha is not None and not alpha.all():
        marked = _on_a_layer(marked, colours, alpha > 0)
    return np.broadcast_to(marked, whole)
