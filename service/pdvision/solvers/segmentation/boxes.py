"""The cues to where the object in a box is.

Users draw boxes roughly, and a box around a portrait always cuts through the body. So the cues cover the whole photo,
and do not take all that lies outside the box for background. As in `scene.py`, the numbers inside a cue are part of
its definition: whoever changes one must fit the weights again.
"""

import numpy as np

from pdvision.solvers.segmentation.maps import SUREST_GUESS, Cues, Map, Mask, blurred
from pdvision.solvers.segmentation.paths import connected
from pdvision.solvers.segmentation.scene import Scene

# Distances from the box's centre, where its sides are at 1:
_MIDDLE = 0.4  # Up to here, the box is taken for the object.
_PAST_A_TIGHT_BOX = 1.25
_PAST_A_BODY = 1.6
_LIKELIEST = 0.9  # The quantile of the log-odds above which pixels stand in for a stroke on the object.
_LIKELY_BACKGROUND = -1  # in log-odds
_LEAST_BACKGROUND = 0.2  # The share of the box's surroundings that is taken for background in any case.
# A box holds a head and shoulders if what looks like an object covers these shares:
_LEAST_OF_BOTTOM = 0.6  # of the box's bottom side
_MOST_AROUND_HEAD = 0.25  # of the band around the box's upper half
_LEAST_MISSED = 0.06  # of the box, in its lower half and beyond what was found there


def _offsets(box: Mask) -> tuple[Map, Map]:
    """Return how far each pixel lies below and to the right of the box's centre, in halves of the box's sides."""
    offsets = []
    for covered in (box.any(1), box.any(0)):
        places = np.arange(covered.size)
        offsets.append((places - places[covered].mean()) / (covered.sum() / 2))
    down, across = np.meshgrid(*offsets, indexing="ij")
    return down, across


def _place_cues(down: Map, across: Map) -> Cues:
    """Return cues to where objects tend to lie. They leave a box at the bottom more often than at the top."""
    down_inside = np.clip(down, -1, 1)
    across_inside = np.minimum(np.abs(across), 1)
    return {
        "down": down_inside,
        "down, squared": down_inside**2,
        "across, squared": across_inside**2,
        "in a corner": np.abs(down_inside) * across_inside,
        "in a lower corner": down_inside * across_inside,
        "above the box": np.tanh(4 * np.maximum(-down - 1, 0)),
        "below the box": np.tanh(2 * np.maximum(down - 1, 0)),
        "beside the box": np.tanh(4 * np.maximum(np.abs(across) - 1, 0)),
    }


def _objectness_cues(objectness: Map, middle: Mask, far: Mask) -> Cues:
    """Return cues from how much each pixel looks like an object. They count most if the box stands out by that."""
    in_middle = objectness[middle].mean()
    far_away = objectness[far].mean()
    return {
        "objectness": objectness,
        "objectness of the middle": np.full_like(objectness, in_middle),
        "objectness far away": np.full_like(objectness, far_away),
        "contrast in objectness": (objectness - (in_middle + far_away) / 2) * (in_middle - far_away),
    }


def box_cues(scene: Scene, box: Mask, objectness: Map) -> Cues:
    """Return the cues for a first guess at the object in a box."""
    down, across = _offsets(box)
    off_centre = np.maximum(np.abs(down), np.abs(across))
    middle = off_centre <= max(_MIDDLE, off_centre.min())
    centre = np.maximum(1 - down**2 - across**2, 0)
    # Three ideas of the background. The frame is in each, since the box may leave nothing else.
    surroundings = ~box | scene.border
    far = (off_centre > _PAST_A_TIGHT_BOX) | scene.border
    beside_a_head = (down < -0.2) & ((off_centre > 1.2) | (np.abs(across) > 0.5))
    upper = surroundings & beside_a_head
    if not upper.any():
        upper = far

    cues = _place_cues(down, across) | _objectness_cues(objectness, middle, far)
    for name, seeds in {"middle": middle, "surroundings": surroundings, "far": far, "upper": upper}.items():
        cues |= scene.resemblance(name, seeds)
    for name, weights in {"box": box, "centre": centre, "upper": upper}.items():
        cues |= scene.likeness.shares(name, weights)
    cues |= scene.likeness.between_seeds("middle", middle, upper | (off_centre > _PAST_A_BODY))
    return cues | {
        "fine colour of box": scene.fine.preference(box),
        "wide colour of middle": scene.wide.preference(middle),
        "texture of centre": scene.textured.preference(centre),
    }


def likeliest(log_odds: Map, within: Mask) -> Mask:
    """Return the pixels of `within` that stand in for a stroke on the object."""
    return within & (log_odds >= np.quantile(log_odds[within], _LIKELIEST))


def background_around(scene: Scene, box: Mask, log_odds: Map) -> Mask:
    """Return the pixels that stand in for strokes on the background: the box's surroundings, without the object."""
    surroundings = ~box | scene.border
    smooth = blurred(np.clip(log_odds, -SUREST_GUESS, SUREST_GUESS), 1, 1)
    return surroundings & (smooth <= max(_LIKELY_BACKGROUND, np.quantile(smooth[surroundings], _LEAST_BACKGROUND)))


def next_guess_cues(scene: Scene, box: Mask, log_odds: Map) -> Cues:
    """Return the cues for a better guess at the object in a box, from the last guess."""
    return scene.guess_cues(log_odds, likeliest(log_odds, box), background_around(scene, box, log_odds))


def box_around_body(box: Mask, log_odds: Map, objectness: Map) -> Mask | None:
    """Return a box around the whole body if this one holds a head and shoulders, and `log_odds` miss the shoulders.

    Most of the clothes then lie outside the box, so that the cues take them for background.
    """
    down, across = _offsets(box)
    off_centre = np.maximum(np.abs(down), np.abs(across))
    looks_like_object = blurred(objectness, 1, 1) > 0
    body = connected(looks_like_object.astype(np.uint8), looks_like_object & likeliest(log_odds, box))
    bottom = box & (down == down[box].max())
    around_head = ~box & (down < 0) & (off_centre < _PAST_A_TIGHT_BOX)
    missed = body & box & (down > 0) & (log_odds < 0)
    if (
        body[bottom].mean() < _LEAST_OF_BOTTOM
        or (body & around_head).sum() > _MOST_AROUND_HEAD * around_head.sum()
        or missed.sum() < _LEAST_MISSED * box.sum()
    ):
        return None
    rows, columns = np.nonzero(box | (body & (down > 0)))
    larger = np.zeros_like(box)
    larger[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] = True
    return larger
