"""The `mask` input: which pixels to fill."""

import numpy as np

from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.taskkit.images import check_finite
from pdvision.taskkit.missing import Mask
from pdvision.taskkit.stacks import Stack


def _marked(raster: Raster) -> Mask:
    check_finite(raster.values, "mask")
    # Compression hems strokes with faint values.
    return raster.values > raster.values.max() // 2 if raster.origin == "jpeg" else raster.values != 0


def read_mask(raster: Raster, stack: Stack) -> Mask:
    """(*outer, *space). One plane or one frame serves all; a pixel is marked if any of its channels is."""
    marked, whole, alpha = _marked(raster), (*stack.outer, *stack.space), raster.alpha
    if marked.shape == stack.source.values.shape:
        marked = stack.arranged(marked).any(-1)
    elif marked.shape not in (whole, stack.space) and marked.shape[:-1] == stack.space[-2:] and marked.shape[-1] <= 4:
        marked, alpha = (
            (marked[..., :3].any(-1), raster.values[..., 3]) if marked.shape[-1] == 4 else (marked.any(-1), alpha)
        )
    if marked.shape not in (whole, stack.space, stack.space[-2:]):
        turned = " Draw on the photo as viewers show it, upright." * (marked.shape[1::-1] == stack.space)
        detail = f"Its shape is {raster.values.shape}, and the image's size {stack.space}.{turned}"
        raise InputError("shape_mismatch", detail, "mask")
    if alpha is not None and not alpha.all():  # On a transparent layer, black paint marks too.
        painted = alpha > 0
        marked = marked & painted if (marked & painted).any() else painted
    return np.broadcast_to(marked, whole)
