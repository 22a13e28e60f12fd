"""Reads strokes drawn in colours, on paper or on a transparent layer, and perhaps anti-aliased or compressed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError
from pdvision.pipeline.planes import Mask
from pdvision.solvers.segmentation import BACKGROUND

Colours = NDArray[np.float64]  # (..., 3), from 0 to 255
WHITE = 255
_SAME_COLOUR = 48  # How far compression and rounding move a colour, of 255.
_MOST_COLOURS = 32
_PACKING = np.array([65536, 256, 1], np.int32)  # Makes one number of red, green and blue.
_NO_INK = -1


def invalid_strokes(detail: str, field: str = "scribbles") -> InputError:
    """Return the error for strokes that cannot be read."""
    return InputError("invalid_strokes", detail, field)


def largest_around(values: NDArray[Any], reach: int) -> NDArray[Any]:
    """Return the maximum of the square within `reach` of each pixel."""
    for _ in range(2):  # Along the rows, and then along the columns.
        padded = np.pad(values, ((reach, reach), (0, 0)), "edge")
        for shift in range(2 * reach + 1):
            values = np.maximum(values, padded[shift : shift + len(values)])
        values = values.T
    return values


def read_drawing(
    rgb: NDArray[np.uint8], opaque: Mask, background: str | None, boxed: bool
) -> tuple[NDArray[np.uint8], list[str] | None]:
    """Return the strokes' classes, and the colour of each object. `background` names the background's ink."""
    marked, middles, paper = _strokes_on_paper(rgb, opaque)
    packed = rgb @ _PACKING * marked
    solid = largest_around(packed, 1) == -largest_around(-packed, 1)  # All eight neighbours have the pixel's colour.
    if marked.mean() > 0.5 > solid.mean():
        raise invalid_strokes("It looks like a photo. Send the strokes alone, without the photo.")
    middles = middles | (solid & marked)
    inks = sorted(_find_inks(rgb[middles].astype(float), solid[middles], paper), key=tuple)
    values = np.zeros(marked.shape, np.uint8)
    if not inks:
        return values, None

    names = ["#" + bytes(ink.astype(np.uint8)).hex() for ink in inks]
    background_ink = _NO_INK
    if background:
        named = np.array([list(bytes.fromhex(background.removeprefix("#")))], float)
        (background_ink,) = _nearest_inks(named, inks, paper)
    # With a box, the background needs no strokes.
    if background_ink == _NO_INK and not (boxed and (background or len(inks) == 1)):
        detail = f"It must name the colour of the background's strokes, one of: {', '.join(names)}."
        raise invalid_strokes(detail, "background")
    object_inks = [index for index in range(len(inks)) if index != background_ink]
    class_of_ink = np.full(len(inks) + 1, BACKGROUND)
    class_of_ink[object_inks] = BACKGROUND + 1 + np.arange(len(object_inks))
    class_of_ink[_NO_INK] = 0
    values[marked] = class_of_ink[_nearest_inks(rgb[marked].astype(float), inks, paper)]
    return values, [names[index] for index in object_inks]


def _strokes_on_paper(rgb: NDArray[np.uint8], opaque: Mask) -> tuple[Mask, Mask, Colours | None]:
    """Return the marked pixels, the middles of the strokes, and the paper's colour, which their rims blend with."""
    if not opaque.all():
        return opaque, opaque, None
    is_mostly_white = (rgb.min(2) > WHITE - _SAME_COLOUR).mean() > 0.5
    paper = np.uint8(WHITE if is_mostly_white else 0)
    strength = (rgb ^ paper).max(2)  # The distance from white or from black.
    strongest_near = largest_around(strength, 2)
    marked = (strength > _SAME_COLOUR) & (strength > strongest_near // 2)
    return marked, marked & (strength == strongest_near), np.full(3, float(paper))


def _distance_to_blends(colours: Colours, ink: Colours, other: Colours, most_ink: float = 1) -> NDArray[np.float64]:
    """Return each colour's distance to the mixtures of `other` with a share of `ink` from a half to `most_ink`."""
    step = ink - other
    share = np.clip((colours - other) @ step / max(float(step @ step), 1), 0.5, most_ink)
    return np.linalg.norm(colours - other - share[..., None] * step, axis=-1)


def _distance_to_shades(colours: Colours, ink: Colours, paper: Colours | None) -> NDArray[np.float64]:
    """Return each colour's distance to the ink, drawn from half as strongly to twice."""
    return _distance_to_blends(colours, ink, ink if paper is None else paper, most_ink=2)


def _find_inks(colours: Colours, solid: Mask, paper: Colours | None) -> list[Colours]:
    """Return the stroke colours among the pixels', the solid and frequent first. A blend of others is none."""
    _, first, inverse, counts = np.unique(
        colours @ _PACKING, return_index=True, return_inverse=True, return_counts=True
    )
    is_solid = np.bincount(inverse, solid) > 0
    order = np.lexsort((-counts, ~is_solid))
    unexplained, is_solid = colours[first[order]], is_solid[order]
    inks: list[Colours] = []
    while len(unexplained):
        if len(inks) == _MOST_COLOURS:
            raise invalid_strokes(f"It has more than {_MOST_COLOURS} colours. Draw each class in one.")
        ink = unexplained[0]
        is_blend = _distance_to_shades(unexplained, ink, paper) < _SAME_COLOUR
        for other in inks:
            is_blend |= _distance_to_blends(unexplained, ink, other) < _SAME_COLOUR
            is_blend |= _distance_to_blends(unexplained, other, ink) < _SAME_COLOUR
        explained = (np.linalg.norm(unexplained - ink, axis=1) < _SAME_COLOUR) | (is_blend & ~is_solid)
        unexplained, is_solid = unexplained[~explained], is_solid[~explained]
        inks.append(ink)
    return inks


def _nearest_inks(colours: Colours, inks: list[Colours], paper: Colours | None) -> NDArray[np.intp]:
    """Return the index of each colour's ink, or `_NO_INK`."""
    nearest = np.full(len(colours), _NO_INK)
    least = np.full(len(colours), float(_SAME_COLOUR))
    for index, ink in enumerate(inks):
        distance = _distance_to_shades(colours, ink, paper)
        distance += np.linalg.norm(colours - ink, axis=1) / 100  # Decides between two shades of one colour.
        nearest = np.where(distance < least, index, nearest)
        least = np.minimum(distance, least)
    return nearest
