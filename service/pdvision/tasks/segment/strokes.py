"""The `scribbles` input: a map of values or a colour drawing, as 0 unmarked, 1 background, 2 and up objects."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline.images import check_finite
from pdvision.solvers.segmentation import BACKGROUND, connected

_FIELD = "scribbles"
_WHITE = 255
_SAME_COLOUR = 48  # How far compression and rounding move a colour, of 255.
_MOST_COLOURS = 32
_INVISIBLE = 16  # Greys up to this are values that a PNG optimiser has put in a palette.
_TRIMAP = (
    "The scribbles look like a trimap, but were read as strokes: 0 is unmarked, and grey an object. "
    "Send 1 for the background, 2 for the object, and 0 where you do not know."
)


class Strokes(NamedTuple):
    values: NDArray[np.uint8]
    object_colours: list[str] | None = None
    warnings: tuple[str, ...] = ()


def _invalid(detail: str, field: str = _FIELD) -> InputError:
    return InputError("invalid_strokes", detail, field)


def _largest_around(values: NDArray[Any], reach: int) -> NDArray[Any]:
    for _ in range(2):
        padded = np.pad(values, ((reach, reach), (0, 0)), "edge")
        for shift in range(2 * reach + 1):
            values = np.maximum(values, padded[shift : shift + len(values)])
        values = values.T
    return values


def _from_values(given: NDArray[Any]) -> Strokes:
    if given.dtype == np.uint16 and given.max() == 65535:
        given = np.where(given > _WHITE, given >> 8, given)
    if given.min() < 0 or given.max() > _WHITE or (given.dtype.kind == "f" and (given % 1).any()):
        raise _invalid("Its values must be whole numbers from 0 to 255: 1 is background, 2 and up are objects.")
    values, warnings = given.astype(np.uint8) * np.uint8(_WHITE if given.dtype == bool else 1), []
    levels = np.flatnonzero(np.bincount(values.ravel()))
    if len(levels) == 3 and levels[0] == 0 and 100 <= levels[1] <= 155 and levels[2] == _WHITE:
        warnings.append(_TRIMAP)
    # Anti-aliasing hems a stroke with lower values, which would fence it in as background.
    marked = values > 0
    hem = marked & ~connected(values, marked & (values == _largest_around(values, 2)))
    outline = _largest_around(marked & ~hem & (values > BACKGROUND), 1) & (hem | ~marked)
    if marked.mean() < 0.3 and hem.sum() >= max(outline.sum() / 12, 6):
        values[hem] = 0
        if values.max() > _WHITE // 2:  # Nor does a thin white line reach white everywhere.
            values = np.where(values > _WHITE // 2, np.uint8(_WHITE), values * (values == BACKGROUND))
        warnings.append("The strokes look anti-aliased, so their rims were left unmarked.")
    if not ((values > BACKGROUND) & (values < _WHITE)).any():
        values[values == _WHITE] = BACKGROUND + 1
    return Strokes(values, warnings=tuple(warnings))


def _distance_to_blends(
    colours: NDArray[Any], ink: NDArray[Any], other: NDArray[Any], reach: float = 1
) -> NDArray[Any]:
    """From each colour to the mixtures of `ink` with up to half of `other`, or with less than none up to `reach`."""
    step = ink - other
    share = np.clip((colours - other) @ step / max(step @ step, 1), 0.5, reach)
    return np.linalg.norm(colours - other - share[..., None] * step, axis=-1)


def _inks(colours: NDArray[Any], solid: NDArray[np.bool_], paper: NDArray[Any] | None) -> list[NDArray[Any]]:
    """The stroke colours among the pixels' `colours`, the solid and frequent first. Blends of others are none."""
    packed = colours @ [65536, 256, 1]
    _, first, inverse, counts = np.unique(packed, return_index=True, return_inverse=True, return_counts=True)
    is_solid = np.bincount(inverse, solid) > 0
    order = np.lexsort((-counts, ~is_solid))
    left, is_solid, inks = colours[first[order]], is_solid[order], list[NDArray[Any]]()
    while len(left):
        if len(inks) == _MOST_COLOURS:
            raise _invalid(f"It has more than {_MOST_COLOURS} colours. Draw each class in one.")
        ink = left[0]
        blend = _distance_to_blends(left, ink, ink if paper is None else paper, 2) < _SAME_COLOUR
        for other in inks:
            blend |= (
                np.minimum(_distance_to_blends(left, ink, other), _distance_to_blends(left, other, ink)) < _SAME_COLOUR
            )
        explained = (np.linalg.norm(left - ink, axis=1) < _SAME_COLOUR) | (blend & ~is_solid)
        left, is_solid = left[~explained], is_solid[~explained]
        inks.append(ink)
    return inks


def _on_paper(
    rgb: NDArray[np.uint8], opaque: NDArray[np.bool_]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_], NDArray[Any] | None]:
    """The marked pixels, the middles of the strokes, and the colour that their rims are blended with."""
    if not opaque.all():
        return opaque, opaque, None
    paper = np.uint8(_WHITE if (rgb.min(2) > _WHITE - _SAME_COLOUR).mean() > 0.5 else 0)
    strength = (rgb ^ paper).max(2)
    marked = (strength > _SAME_COLOUR) & (strength > _largest_around(strength, 2) // 2)
    return marked, marked & (strength == _largest_around(strength, 2)), np.full(3, float(paper))


def _from_colours(rgb: NDArray[np.uint8], opaque: NDArray[np.bool_], background: str | None, boxed: bool) -> Strokes:
    marked, middle, paper = _on_paper(rgb, opaque)
    packed = rgb @ np.array([65536, 256, 1], np.int32) * marked
    solid = _largest_around(packed, 1) == -_largest_around(-packed, 1)
    if marked.mean() > 0.5 > solid.mean():
        raise _invalid("It looks like a photo. Send the strokes alone, without the photo.")
    middle = middle | (solid & marked)
    inks = _inks(rgb[middle].astype(float), solid[middle], paper)
    inks.sort(key=tuple)
    values = np.zeros(marked.shape, np.uint8)
    if not inks:
        return Strokes(values)

    def nearest(colours: NDArray[Any]) -> NDArray[Any]:
        """The index of each colour's ink, or -1."""
        best, least = np.full(len(colours), -1), np.full(len(colours), float(_SAME_COLOUR))
        for index, ink in enumerate(inks):
            distance = _distance_to_blends(colours, ink, ink if paper is None else paper, 2)
            distance += np.linalg.norm(colours - ink, axis=1) / 100  # Between two shades of one colour
            best, least = np.where(distance < least, index, best), np.minimum(distance, least)
        return best

    names = ["#" + bytes(ink.astype(np.uint8)).hex() for ink in inks]
    (behind,) = nearest(np.array([list(bytes.fromhex(background[-6:]))], float)) if background else [-1]
    if behind < 0 and not (boxed and (background or len(inks) == 1)):
        raise _invalid(
            f"It must name the colour of the background's strokes, one of: {', '.join(names)}.", "background"
        )
    objects = [index for index in range(len(inks)) if index != behind]
    classes = [BACKGROUND if index == behind else BACKGROUND + 1 + objects.index(index) for index in range(len(inks))]
    values[marked] = np.array([*classes, 0])[nearest(rgb[marked].astype(float))]
    return Strokes(values, [names[index] for index in objects])


def read_strokes(raster: Raster, space: tuple[int, ...], background: str | None, boxed: bool) -> Strokes:
    pixels = np.atleast_3d(raster.with_alpha())
    if raster.pages or pixels.ndim != 3 or pixels.shape[:2] != space or pixels.shape[2] > 4:
        turned = " Draw on the photo as viewers show it, upright." if pixels.shape[1::-1] == space else ""
        raise InputError(
            "shape_mismatch", f"Its shape is {raster.values.shape}, and the image's size {space}.{turned}", _FIELD
        )
    check_finite(pixels, _FIELD)
    opaque = np.ones(space, bool)
    if pixels.shape[2] in (2, 4):  # Half of the largest, as a brush may be translucent.
        pixels, opaque = pixels[..., :-1], pixels[..., -1] > pixels[..., -1].max() / 2
    grey = bool((pixels == pixels[..., :1])[opaque].all())

    if not background and raster.indices is not None and not (grey and 0 < pixels[opaque].max(initial=0) <= _INVISIBLE):
        if not opaque.all() and (raster.indices[opaque] == 0).any():
            raise _invalid("The palette is a drawing's. Name the colour of the background's strokes.", "background")
        return _from_values(raster.indices * opaque)
    if not background and grey:
        if raster.origin == "jpeg":
            raise _invalid("JPEG changes a picture's values. Send the strokes as PNG.")
        return _from_values(pixels[..., 0] * opaque)
    full = 65535 if pixels.dtype == np.uint16 else 1 if pixels.max() <= 1 else _WHITE
    rgb = pixels if pixels.dtype == np.uint8 else np.clip(np.rint(pixels * (_WHITE / full)), 0, _WHITE).astype(np.uint8)
    return _from_colours(np.broadcast_to(rgb, (*space, 3)), opaque, background, boxed)
