"""The `mask` input: which pixels to fill."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.planes import MOST_CHANNELS, Mask, Stack, check_finite
from pdvision.tasks.restore.gaps import feathered_edges

_LOSSY = ("jpeg", "webp", "heic")
_FAINT = 16  # of 255. A mask that is nowhere brighter holds small numbers, not strokes.
_MOST_SHADES = 40  # An opaque part with more values is a photo, not paint.
_SHADES_SAMPLED = 10_000  # pixels
_AMBIGUOUS_SHEET = (
    "The mask is mostly opaque and partly transparent, so either part could be meant. The smaller, transparent part "
    "was filled. To fill the other, send a mask that is white there and black elsewhere."
)


def read_mask(raster: Raster, stack: Stack) -> tuple[Mask, list[str]]:
    """Return the pixels to fill as (*outer, *space), and any warnings. One plane or one frame serves all."""
    if stack.layout.space_axes == "XY" and raster.is_picture and not raster.pages:
        raise InputError("invalid_option", "A picture's rows are Y, so Y must come before X. Send an array.", "mask")
    marked, colours, alpha = _marked_values(raster), raster.values, raster.alpha
    plane = stack.space[-2:]
    whole = (*stack.outer, *stack.space)
    has_channels = marked.shape not in (whole, stack.space) and marked.shape[:-1] == plane

    # A pixel is marked if any of its channels is.
    if has_channels and marked.shape[-1] == 4 and colours[..., 3].any():  # An array of RGBA.
        marked, colours, alpha = marked[..., :3].max(-1), colours[..., :3], colours[..., 3]
    elif marked.shape == stack.source.values.shape:
        marked = stack.layout.arranged(marked).max(-1)
    elif has_channels and marked.shape[-1] <= MOST_CHANNELS:
        marked = marked.max(-1)

    if marked.shape not in (whole, stack.space, plane):
        detail = f"Its shape is {raster.values.shape}, and the image's size {stack.space}."
        if marked.shape[1::-1] == stack.space:
            detail += " Draw on the photo as viewers show it, upright."
        raise InputError("shape_mismatch", detail, "mask")
    warnings: list[str] = []
    if alpha is not None and not alpha.all():
        marked, warnings = _marked_on_a_layer(marked, colours, alpha)
    return np.broadcast_to(marked, whole), warnings


def _marked_values(raster: Raster) -> Mask:
    check_finite(raster.values, "mask")
    if raster.origin in _LOSSY and raster.values.max() >= _FAINT:
        return raster.values > raster.values.max() // 2  # Compression hems strokes with faint values.
    return raster.values != 0


def _marked_on_a_layer(bright: Mask, colours: NDArray[Any], alpha: NDArray[Any]) -> tuple[Mask, list[str]]:
    """Return the pixels to fill of a mask with transparency, and a warning if it could be meant the other way."""
    painted = alpha > 0
    if painted.mean() < 0.5:  # Strokes of any colour on a clear layer.
        return painted, []
    feather = feathered_edges(alpha / alpha.max())
    erased = ~painted if feather is None else ~painted | feather
    shades = np.unique(colours[painted][:: painted.size // _SHADES_SAMPLED + 1])
    if len(shades) > _MOST_SHADES:  # A photo.
        return erased, []
    if bright[painted].any() and not bright[painted].all():  # White on black, and some of it transparent.
        return bright & painted, []
    return erased, [_AMBIGUOUS_SHEET]
