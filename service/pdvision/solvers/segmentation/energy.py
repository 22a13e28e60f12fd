"""Strokes and a box on a photo, as the costs and edge weights of a labelling."""

import json
import math
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.segmentation.maps import SUREST_GUESS, Cues, Map, Mask, fitted, resized, steps_to_next
from pdvision.solvers.segmentation.scene import Backbone, Scene, opponent_colours, stretched

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
BACKGROUND = 1  # In strokes; 0 is unmarked, and label k is k + 1.
# A larger photo is cut at a smaller size.
_MOST_PIXELS = 4_000_000
_MOST_COSTS = 32_000_000

# Tuned, like the weights, on every second photo of the GrabCut set.
_SMOOTHNESS = 0.07  # per pixel of the image's side
_LEAST_EDGE = 0.02  # What is left of it across the strongest edge.
_LARGEST_COST = 4  # in log-odds
_LIKELIEST = 0.9  # The quantile above which a box's pixels stand in for a stroke.
_CAUTION = 0.65  # A correction that falls short costs one more stroke, and one that overshoots undoes work.
# A stroke is a touch-up if it is shorter than either share: of the longest one of its class, or of the image's side.
_TOUCH_UP_OF_LONGEST = 0.4
_TOUCH_UP_OF_SIDE = 0.13
_AS_LONG = 2  # pixels. A stroke within this of the longest is never one.
_BIAS = 0.3  # A cut shrinks what it smooths.


@cache
def _weights() -> dict[str, dict[str, float]]:
    return json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))["stages"]


def weighed(cues: Cues, weights: dict[str, float]) -> Map:
    """Return the weighted sum of the cues, which is a logistic regression's log-odds."""
    return np.asarray(sum(weights[name] * cue for name, cue in cues.items()) + weights.get("constant", 0))


def likeliest(log_odds: Map, within: Mask) -> Mask:
    """Return the pixels that stand in for a stroke where there is only a box."""
    return within & (log_odds >= np.quantile(log_odds[within], _LIKELIEST))


def principal(strokes: Mask) -> Mask:
    """Return the strokes without the touch-ups. Those lie at borders, and would skew the colour models."""
    _, parts, stats, _ = cv2.connectedComponentsWithStats(strokes.astype(np.uint8))
    lengths = np.hypot(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT])
    lengths[0] = 0  # The unmarked part.
    longest = lengths.max()
    short = min(_TOUCH_UP_OF_SIDE * math.sqrt(strokes.size), longest - _AS_LONG)
    is_principal = lengths >= max(_TOUCH_UP_OF_LONGEST * longest, short)
    return strokes & is_principal.take(parts.astype(np.intp))


def _corrected(scene: Scene, log_odds: Map, inside: Mask, outside: Mask) -> Map:
    """Return the log-odds after those touch-ups. Each only adds to the odds of its own class, so none can backfire."""
    raised = weighed(scene.stroke_reach(log_odds, inside), _weights()["correction"])
    lowered = weighed(scene.stroke_reach(-log_odds, outside), _weights()["correction"])
    return np.clip(log_odds, -SUREST_GUESS, SUREST_GUESS) + _CAUTION * (raised - lowered)


def _odds_from_strokes(scene: Scene, own: Mask, others: list[Mask]) -> Map:
    """Return an object's log-odds, from its own strokes and those of each other class."""
    inside = principal(own)
    outside = np.max([principal(strokes) for strokes in others], 0)
    if not outside.any():
        outside = scene.border
    guess = weighed(scene.stroke_cues(inside, outside), _weights()["strokes"])
    log_odds = weighed(scene.guess_cues(guess, inside, outside), _weights()["guess"])
    return _corrected(scene, log_odds, own & ~inside, np.max(others, 0) & ~outside)


def _odds_from_box(scene: Scene, inside: Mask, outside: Mask, box: Mask) -> Map:
    """Return the log-odds of the one object in a box. Its strokes only correct them."""
    within = scene.shrunk(box)
    beyond = scene.border if box.all() else scene.shrunk(~box)
    guess = weighed(scene.box_cues(within, beyond), _weights()["box"])
    log_odds = weighed(scene.guess_cues(guess, likeliest(guess, within), beyond), _weights()["guess"])
    return _corrected(scene, log_odds, scene.shrunk(inside), scene.shrunk(outside & box))


class Energy(NamedTuple):
    """A labelling problem, at a size that may be smaller than the image's. Cost k is that of `classes[k]`.

    Each part of an object must hold a pixel of `stroked`, unless there is none.
    """

    classes: NDArray[np.uint8]
    costs: NDArray[np.float32]
    edges: NDArray[np.float32]
    stroked: Mask


def _classes(strokes: NDArray[np.uint8], has_box: bool) -> NDArray[Any]:
    """Return the classes that are marked. A box marks the background, and an object."""
    classes = np.flatnonzero(np.bincount(strokes.ravel())[1:]) + 1
    if not has_box:
        return classes
    return np.union1d(classes, [BACKGROUND, max(classes.max(initial=0), BACKGROUND + 1)])


def _edge_weights(planes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return weights that fall where the colour changes more than is usual in this photo."""
    colours = opponent_colours(planes)
    squares = np.stack([np.square(steps_to_next(colours, axis)).sum(0) for axis in (1, 2)])
    weights = np.exp(-squares / (squares.mean() or 1)) + _LEAST_EDGE
    weights *= _SMOOTHNESS * math.sqrt(planes[0].size)
    return weights


def build_energy(
    image: NDArray[Any], strokes: NDArray[np.uint8], box: Mask | None, backbone: Backbone, progress: Progress
) -> Energy:
    """Return the energy of a (height, width, channels) photo with those strokes, and perhaps a box."""
    classes = _classes(strokes, box is not None)
    shape = fitted(strokes.shape, min(_MOST_PIXELS, _MOST_COSTS // len(classes)))
    planes = stretched(image, shape)
    scene = Scene(planes, backbone)
    marked = np.stack([resized(strokes == value, shape) > 0 for value in classes])
    stroked = marked.max(0)
    within = np.ones(shape, bool) if box is None else resized(box, shape) > 0
    marked[0] |= ~within & ~stroked
    is_one_boxed_object = box is not None and len(classes) == 2
    small_marks = [scene.shrunk(marks) for marks in marked]

    costs = np.zeros(marked.shape, np.float32)
    for index in np.flatnonzero(classes != BACKGROUND):
        progress(0)
        if is_one_boxed_object:
            log_odds = _odds_from_box(scene, marked[1], marked[0], within)
        else:
            log_odds = _odds_from_strokes(scene, small_marks[index], small_marks[:index] + small_marks[index + 1 :])
        costs[index] = -resized(np.clip(log_odds + _BIAS, -_LARGEST_COST, _LARGEST_COST), shape)
    costs[~marked & marked.any(0)] = np.inf
    if is_one_boxed_object:  # Its strokes are only corrections, so its parts need not touch one.
        stroked[:] = False
    return Energy(classes.astype(np.uint8), costs, _edge_weights(planes), stroked)
