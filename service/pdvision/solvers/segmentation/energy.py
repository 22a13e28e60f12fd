"""Strokes and a box on a photo, as the costs and edge weights of a labelling."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.segmentation.maps import Mask, fitted, resized, steps_to_next
from pdvision.solvers.segmentation.objects import BACKGROUND, FIRST_OBJECT, objects_from_box, objects_from_strokes
from pdvision.solvers.segmentation.odds import odds_from_box
from pdvision.solvers.segmentation.scene import Backbone, Scene, opponent_colours, stretched

# A larger photo is cut at a smaller size.
_MOST_PIXELS = 4_000_000
_MOST_COSTS = 32_000_000

# Tuned, like the weights, on every second photo of the GrabCut set.
_SMOOTHNESS = 0.07  # per pixel of the image's side
_LEAST_EDGE = 0.02  # What is left of it across the strongest edge.
_LARGEST_COST = 4  # in log-odds
_BIAS = 0.3  # A cut shrinks what it smooths.


class Energy(NamedTuple):
    """A labelling problem, at a size that may be smaller than the image's. Cost k is that of `classes[k]`.

    Each part of object k must hold a pixel of `anchors[k]`. The classes in `confined` end at the box.
    """

    classes: NDArray[np.uint8]
    costs: NDArray[np.float32]
    edges: NDArray[np.float32]
    anchors: Mask
    confined: list[int]


def _edge_weights(planes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return weights that fall where the colour changes more than is usual in this photo."""
    colours = opponent_colours(planes)
    squares = np.stack([np.square(steps_to_next(colours, axis)).sum(0) for axis in (1, 2)])
    weights = np.exp(-squares / (squares.mean() or 1)) + _LEAST_EDGE
    weights *= _SMOOTHNESS * math.sqrt(planes[0].size)
    return weights


def _free_the_cut(edges: NDArray[np.float32], box: Mask, is_object: Mask) -> None:
    """Let the cut follow the box for nothing where the object crosses it. Its price would round the object off."""
    for axis, weights in enumerate(edges):
        weights[steps_to_next(box, axis) & is_object] = 0


def build_energy(
    image: NDArray[Any], strokes: NDArray[np.uint8], box: Mask | None, backbone: Backbone, progress: Progress
) -> Energy:
    """Return the energy of a (height, width, channels) photo with those strokes, and perhaps a box."""
    values = {int(value) + 1 for value in np.flatnonzero(np.bincount(strokes.ravel())[1:])}
    most_classes = len(values if box is None else values | {BACKGROUND, FIRST_OBJECT})
    shape = fitted(strokes.shape, min(_MOST_PIXELS, _MOST_COSTS // most_classes))
    planes = stretched(image, shape)
    scene = Scene(planes, backbone)
    edges = _edge_weights(planes)
    stroked = {value: resized(strokes == value, shape) > 0 for value in sorted(values)}
    small_strokes = {value: scene.shrunk(marks) for value, marks in stroked.items()}
    if box is None:
        within = np.ones(shape, bool)
        objects = objects_from_strokes(scene, small_strokes, progress)
    else:
        within = resized(box, shape) > 0
        small_box = scene.shrunk(within)
        box_odds = odds_from_box(scene, small_box)
        objects = objects_from_box(scene, small_strokes, small_box, box_odds, progress)
        _free_the_cut(edges, within, resized(box_odds, shape) > 0)

    classes = sorted(values | objects.keys() | (set() if box is None else {BACKGROUND}))
    marked = np.stack([stroked.get(value, np.zeros(shape, bool)) for value in classes])
    anchors = marked.copy()
    costs = np.zeros(marked.shape, np.float32)
    for value, each in objects.items():
        index = classes.index(value)
        costs[index] = -resized(np.clip(each.log_odds + _BIAS, -_LARGEST_COST, _LARGEST_COST), shape)
        if each.is_confined:
            costs[index, ~within & ~marked[index]] = np.inf
        if each.is_from_box:  # Its strokes are only corrections, so its parts need not touch one.
            anchors[index] |= within
    costs[~marked & marked.any(0)] = np.inf
    confined = [value for value, each in objects.items() if each.is_confined]
    return Energy(np.array(classes, np.uint8), costs, edges, anchors, confined)
