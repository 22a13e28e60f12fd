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
from pdvision.solvers.segmentation.maps import Cues, Map, Mask, fitted, resized
from pdvision.solvers.segmentation.scene import Backbone, Scene, opponent_colours, stretched

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
BACKGROUND = 1  # In strokes; 0 is unmarked, and label k is k + 1.
_MOST_PIXELS, _MOST_COSTS = 4_000_000, 32_000_000

# Tuned, like the weights, on every second photo of the GrabCut set.
_SMOOTHNESS = 0.07  # per pixel of the image's side
_LEAST_EDGE = 0.02
_SUREST = 4
_CAUTION = 0.65  # A correction that falls short costs one more stroke, and one that overshoots undoes work.
_TOUCH_UP, _SHORT = 0.4, 0.13  # of the longest stroke of the class, and of the image's side
_BIAS = 0.3  # A cut shrinks what it smooths.


@cache
def _weights() -> dict[str, dict[str, float]]:
    return json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))["stages"]


def weighed(cues: Cues, weights: dict[str, float]) -> Map:
    return np.asarray(sum(weights[name] * cue for name, cue in cues.items()) + weights.get("constant", 0))


def likeliest(log_odds: Map, within: Mask) -> Mask:
    """Stands in for a stroke where there is only a box."""
    return within & (log_odds >= np.quantile(log_odds[within], 0.9))


def principal(strokes: Mask) -> Mask:
    """Without the touch-ups: short strokes beside a longer one. They lie at borders, and would skew the models."""
    _, parts, stats, _ = cv2.connectedComponentsWithStats(strokes.astype(np.uint8))
    extents = np.hypot(*stats[:, 2:4].T) * (np.arange(len(stats)) > 0)
    longest, short = extents.max(), _SHORT * math.sqrt(strokes.size)
    return strokes & (extents >= max(_TOUCH_UP * longest, min(short, longest - 2)))[parts]


def _corrected(scene: Scene, log_odds: Map, inside: Mask, outside: Mask) -> Map:
    """These strokes only add to the odds of their own class, so none can backfire."""
    raised, lowered = (
        weighed(scene.stroke_reach(sign * log_odds, strokes), _weights()["correction"])
        for sign, strokes in ((1, inside), (-1, outside))
    )
    return np.clip(log_odds, -6, 6) + _CAUTION * (raised - lowered)


def _from_strokes(scene: Scene, inside: Mask, others: list[Mask]) -> Map:
    chief, against = principal(inside), np.max([principal(strokes) for strokes in others], 0)
    against = against if against.any() else scene.border
    guess = weighed(scene.stroke_cues(chief, against), _weights()["strokes"])
    log_odds = weighed(scene.guess_cues(guess, chief, against), _weights()["guess"])
    return _corrected(scene, log_odds, inside & ~chief, np.max(others, 0) & ~against)


def _from_box(scene: Scene, inside: Mask, outside: Mask, box: Mask) -> Map:
    within, beyond = scene.shrunk(box), scene.border if box.all() else scene.shrunk(~box)
    guess = weighed(scene.box_cues(within, beyond), _weights()["box"])
    log_odds = weighed(scene.guess_cues(guess, likeliest(guess, within), beyond), _weights()["guess"])
    return _corrected(scene, log_odds, scene.shrunk(inside), scene.shrunk(outside & box))


class Energy(NamedTuple):
    """At a size that may be smaller than the image's. Cost k is that of `classes[k]`.

    Each part of an object must hold a pixel of `stroked`, unless there is none.
    """

    classes: NDArray[np.uint8]
    costs: NDArray[np.float32]
    edges: NDArray[np.float32]
    stroked: Mask


def build_energy(
    image: NDArray[Any], strokes: NDArray[np.uint8], box: Mask | None, backbone: Backbone, progress: Progress
) -> Energy:
    classes = np.flatnonzero(np.bincount(strokes.ravel())[1:]) + 1
    if box is not None:
        classes = np.union1d(classes, [BACKGROUND, max(classes.max(initial=0), BACKGROUND + 1)])
    shape = fitted(strokes.shape, min(_MOST_PIXELS, _MOST_COSTS // len(classes)))
    planes = stretched(image, shape)
    scene, colours = Scene(planes, backbone), opponent_colours(planes)
    marked = np.stack([resized(strokes == value, shape) > 0 for value in classes])
    stroked = marked.max(0)
    within = np.ones(shape, bool) if box is None else resized(box, shape) > 0
    marked[0] |= ~within & ~stroked
    boxed_alone, small = box is not None and len(classes) == 2, list(map(scene.shrunk, marked))

    costs = np.zeros(marked.shape, np.float32)
    for index in np.flatnonzero(classes != BACKGROUND):
        progress(0)
        if boxed_alone:
            odds = _from_box(scene, marked[1], marked[0], within)
        else:
            odds = _from_strokes(scene, small[index], small[:index] + small[index + 1 :])
        costs[index] = -resized(np.clip(odds + _BIAS, -_SUREST, _SUREST), shape)
    costs[~marked & marked.any(0)] = np.inf

    squares = np.stack(
        [np.square(np.diff(colours, axis=axis, append=colours.take([-1], axis))).sum(0) for axis in (1, 2)]
    )
    edges = np.exp(-squares / (squares.mean() or 1)) + _LEAST_EDGE
    edges *= _SMOOTHNESS * math.sqrt(math.prod(shape))
    return Energy(classes.astype(np.uint8), costs, edges, stroked & (not boxed_alone))
