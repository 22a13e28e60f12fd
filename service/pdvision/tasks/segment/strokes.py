"""The `scribbles` input: a map of values or a colour drawing, as 0 unmarked, 1 background, 2 and up objects."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.planes import MOST_CHANNELS, Mask, check_finite
from pdvision.solvers.segmentation import BACKGROUND, FIRST_OBJECT, connected
from pdvision.tasks.segment.drawings import WHITE, invalid_strokes, largest_around, read_drawing

_INVISIBLE = 16  # Greys up to this are values that a PNG optimiser has put in a palette.
_TRIMAP_GREYS = range(100, 156)
_MOST_STROKED = 0.3  # of the pixels. More is a mask, whose rim needs no cleaning.
_TRIMAP = "The scribbles were read as a trimap: black is background, white the object, and grey is to be decided."
_ANTI_ALIASED = "The strokes look anti-aliased, so their rims were left unmarked."


class Strokes(NamedTuple):
    """Each pixel's class, with the colours of the objects if they were drawn in colours."""

    values: NDArray[np.uint8]
    object_colours: list[str] | None = None
    warnings: tuple[str, ...] = ()


def read_strokes(raster: Raster, space: tuple[int, ...], background: str | None, boxed: bool) -> Strokes:
    """Return the strokes of a map of values, a palette picture, a trimap or a colour drawing."""
    pixels, opaque = _pixels_and_opacity(raster, space)
    is_grey = bool((pixels == pixels[..., :1])[opaque].all())
    if not background and raster.indices is not None:
        is_optimised_map = is_grey and 0 < pixels[opaque].max(initial=0) <= _INVISIBLE
        if not is_optimised_map:
            return _from_palette(raster.indices, opaque)
    if not background and is_grey:
        if raster.origin == "jpeg":
            raise invalid_strokes("JPEG changes a picture's values. Send the strokes as PNG.")
        return _from_values(pixels[..., 0] * opaque)
    rgb = np.broadcast_to(_in_eight_bits(pixels), (*space, 3))
    return Strokes(*read_drawing(rgb, opaque, background, boxed))


def _pixels_and_opacity(raster: Raster, space: tuple[int, ...]) -> tuple[NDArray[Any], Mask]:
    """Return the input as (height, width, 1 or 3), and where it is opaque."""
    pixels = np.atleast_3d(raster.with_alpha())
    if raster.pages or pixels.ndim != 3 or pixels.shape[:2] != space or pixels.shape[2] > MOST_CHANNELS:
        detail = f"Its shape is {raster.values.shape}, and the image's size {space}."
        if pixels.shape[1::-1] == space:
            detail += " Draw on the photo as viewers show it, upright."
        raise InputError("shape_mismatch", detail, "scribbles")
    check_finite(pixels, "scribbles")
    if pixels.shape[2] in (1, 3):
        return pixels, np.ones(space, bool)
    alpha = pixels[..., -1]
    return pixels[..., :-1], alpha > alpha.max() / 2  # A brush may be translucent.


def _in_eight_bits(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    if pixels.dtype == np.uint8:
        return pixels
    white = WHITE
    if pixels.dtype == np.uint16:
        white = 65535
    elif pixels.max() <= 1:
        white = 1
    return np.clip(np.rint(pixels * (WHITE / white)), 0, WHITE).astype(np.uint8)


def _from_palette(indices: NDArray[Any], opaque: Mask) -> Strokes:
    if not opaque.all() and (indices[opaque] == 0).any():
        raise invalid_strokes("The palette is a drawing's. Name the colour of the background's strokes.", "background")
    return _from_values(indices * opaque)


def _from_values(given: NDArray[Any]) -> Strokes:
    if given.dtype == np.uint16 and given.max() == 65535:
        given = np.where(given > WHITE, given >> 8, given)
    if given.min() < 0 or given.max() > WHITE or (given.dtype.kind == "f" and (given % 1).any()):
        raise invalid_strokes("Its values must be whole numbers from 0 to 255: 1 is background, 2 and up are objects.")
    values = given.astype(np.uint8)
    if given.dtype == bool:
        values *= WHITE
    if _is_trimap(values):
        classes = np.select([values == 0, values == WHITE], [BACKGROUND, FIRST_OBJECT], 0)
        return Strokes(classes.astype(np.uint8), warnings=(_TRIMAP,))

    cleaned = _without_anti_aliasing(values)
    warnings = () if cleaned is None else (_ANTI_ALIASED,)
    values = values if cleaned is None else cleaned
    if not ((values > BACKGROUND) & (values < WHITE)).any():  # White is then the only object.
        values[values == WHITE] = FIRST_OBJECT
    return Strokes(values, warnings=warnings)


def _is_trimap(values: NDArray[np.uint8]) -> bool:
    """Return whether the values are black, white and one middle grey, which lies between the two."""
    levels = np.flatnonzero(np.bincount(values.ravel()))
    if len(levels) != 3 or levels[0] != 0 or levels[1] not in _TRIMAP_GREYS or levels[2] != WHITE:
        return False
    # Within two pixels, since the rim of an anti-aliased stroke is one wide.
    around_white = values[largest_around(values == WHITE, 2) & (values != WHITE)]
    return bool((around_white > 0).mean() > 0.75)


def _without_anti_aliasing(values: NDArray[np.uint8]) -> NDArray[np.uint8] | None:
    """Return the strokes without the fainter rims that would fence them in as background, or None if they have none."""
    marked = values > 0
    rims = marked & ~connected(values, marked & (values == largest_around(values, 2)))
    outline = largest_around(marked & ~rims & (values > BACKGROUND), 1) & (rims | ~marked)
    if marked.mean() >= _MOST_STROKED or rims.sum() < max(outline.sum() / 12, 6):
        return None
    cleaned = np.where(rims, np.uint8(0), values)
    bright = cleaned > WHITE // 2
    if not bright.any():
        return cleaned
    # Nor does a thin white line reach white everywhere.
    return np.where(bright, np.uint8(WHITE), cleaned * (cleaned == BACKGROUND))
