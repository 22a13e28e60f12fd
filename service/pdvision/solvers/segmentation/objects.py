"""Which objects the strokes and the box mark, and where each one probably is.

All maps are of the scene's size. Strokes come as a mask for each of their values.
"""

from typing import NamedTuple

import cv2
import numpy as np

from pdvision.progress import Progress
from pdvision.solvers.segmentation.boxes import background_around, likeliest
from pdvision.solvers.segmentation.maps import Map, Mask
from pdvision.solvers.segmentation.odds import corrected, odds_from_strokes
from pdvision.solvers.segmentation.paths import connected
from pdvision.solvers.segmentation.scene import Scene

BACKGROUND = 1  # In strokes; 0 is unmarked, and label k is k + 1.
FIRST_OBJECT = 2
_LEAST_OBJECT = 0.2  # A smaller share of what a box has found is no object by itself.
_UNLIKE = 0.4  # Patches whose cosine is less show different kinds of thing.


class Object(NamedTuple):
    """An object's log-odds, whether they come from the box, and whether the object must end at the box."""

    log_odds: Map
    is_from_box: bool = False
    is_confined: bool = False


def _of_other_classes(strokes: dict[int, Mask], value: int) -> list[Mask]:
    return [marks for other, marks in strokes.items() if other != value]


def objects_from_strokes(scene: Scene, strokes: dict[int, Mask], progress: Progress) -> dict[int, Object]:
    """Return the objects that strokes mark, by the strokes' values."""
    objects = {}
    for value in sorted(strokes.keys() - {BACKGROUND}):
        progress(0)
        objects[value] = Object(odds_from_strokes(scene, strokes[value], _of_other_classes(strokes, value)))
    return objects


def _mostly_outside(strokes: Mask, box: Mask) -> Mask:
    """Return the strokes that lie mostly outside the box. One that only overshoots it marks nothing there."""
    count, parts = cv2.connectedComponents(strokes.astype(np.uint8))
    is_outside = np.bincount(parts[~box], minlength=count) > np.bincount(parts[box], minlength=count)
    return strokes & is_outside[parts.astype(np.intp)]


def _parts_touched(region: Mask, strokes: Mask) -> Mask:
    return connected(region.astype(np.uint8), strokes & region)


def _class_of_box(inner_strokes: dict[int, Mask], box: Mask, box_odds: Map) -> tuple[int | None, Mask]:
    """Return the class of the box's own object, and a stand-in for a stroke on it.

    That object is the first, unless other objects' strokes lie on all that the box has found. The strokes of a
    single class then name it, and with several classes the box has no object of its own.
    """
    further = [marks for value, marks in inner_strokes.items() if value != FIRST_OBJECT]
    if not further:
        return FIRST_OBJECT, likeliest(box_odds, box)
    found = box & (box_odds > 0)
    unclaimed = found & ~_parts_touched(found, np.max(further, 0))
    if unclaimed.sum() > _LEAST_OBJECT * found.sum():
        return FIRST_OBJECT, likeliest(box_odds, unclaimed)
    if len(inner_strokes) == 1:
        return min(inner_strokes), likeliest(box_odds, box)
    return None, np.zeros_like(box)


def _odds_outside(scene: Scene, own: Mask, others: list[Mask], background: Mask) -> Map:
    """Return the log-odds of an object stroked outside the box, which the box's `background` wrongly includes."""
    return odds_from_strokes(scene, own, [*others, background & (scene.likeness.nearest(own) < _UNLIKE)])


def objects_from_box(
    scene: Scene, strokes: dict[int, Mask], box: Mask, box_odds: Map, progress: Progress
) -> dict[int, Object]:
    """Return the object in the box and those that strokes mark, by the strokes' values."""
    nothing = np.zeros_like(box)
    outer = {value: _mostly_outside(marks, box) for value, marks in strokes.items() if value != BACKGROUND}
    inner = {value: strokes[value] & ~marks for value, marks in outer.items() if (strokes[value] & ~marks).any()}
    box_class, stand_in = _class_of_box(inner, box, box_odds)
    background = background_around(scene, box, box_odds)

    objects = {}
    for value in sorted(outer.keys() - {box_class}):
        progress(0)
        others = [*_of_other_classes(strokes, value), stand_in]
        if outer[value].any():
            objects[value] = Object(_odds_outside(scene, strokes[value], others, background))
        else:
            log_odds = odds_from_strokes(scene, strokes[value], [*others, background])
            objects[value] = Object(log_odds, is_confined=True)
    if box_class is None:
        return objects

    log_odds = corrected(scene, box_odds, strokes.get(box_class, nothing), strokes.get(BACKGROUND, nothing) & box)
    leaves_box = bool(outer.get(box_class, nothing).any())
    if leaves_box:
        beyond = _odds_outside(scene, outer[box_class], _of_other_classes(strokes, box_class), background)
        beyond = np.where(_parts_touched(beyond > 0, outer[box_class]), beyond, -np.abs(beyond))
        log_odds = np.where(box, log_odds, beyond)
    for value, stroked in objects.items():  # A stroke says more than the box about what it lies on.
        claimed = _parts_touched(stroked.log_odds > 0, strokes[value])
        log_odds = np.where(claimed, np.minimum(log_odds, -stroked.log_odds), log_odds)
    return objects | {box_class: Object(log_odds, is_from_box=True, is_confined=not leaves_box)}
