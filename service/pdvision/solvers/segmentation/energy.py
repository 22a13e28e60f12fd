"""Strokes and a box on a photo, as the costs and edge weights of a labelling."""

import json
import math
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.segmentation.scene import Cues, Map, Mask, Scene, fitted, opponent_colours, resized

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
BACKGROUND = 1  # In strokes; 0 is unmarked, and label k is k + 1.
_MOST_PIXELS, _MOST_COSTS = 4_000_000, 32_000_000

# Tuned, like the weights, on every second photo of the GrabCut set.
_SMOOTHNESS = 0.07  # per pixel of the image's side
_LEAST_EDGE = 0.02
_SUREST = 4
_BIAS = 0.3  # A cut shrinks what it smooths.


@cache
def _weights() -> dict[str, dict[str, float]]:
    return json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))["stages"]


def weighed(cues: Cues, weights: dict[str, float]) -> Map:
    return np.asarray(sum(weights[name] * cue for name, cue in cues.items()) + weights["constant"])


def likeliest(log_odds: Map, within: Mask) -> Mask:
    """Stands in for a stroke where there is only a box."""
    return within & (log_odds >= np.quantile(log_odds[within], 0.9))


def _log_odds(scene: Scene, inside: Mask, outside: Mask, box: Mask) -> Map:
    if inside.any():
        guess = weighed(scene.stroke_cues(inside, outside), _weights()["strokes"])
    else:
        guess = weighed(scene.box_cues(box, outside), _weights()["box"])
        inside = likeliest(guess, box)
    return weighed(scene.guess_cues(guess, inside, outside), _weights()["guess"])


class Energy(NamedTuple):
    """At a size that may be smaller than the image's. Cost k is that of `classes[k]`."""

    classes: NDArray[np.uint8]
    costs: NDArray[np.float32]
    edges: NDArray[np.float32]
    stroked: Mask


def build_energy(image: NDArray[Any], strokes: NDArray[np.uint8], box: Mask | None, progress: Progress) -> Energy:
    classes = np.flatnonzero(np.bincount(strokes.ravel())[1:]) + 1
    if box is not None:
        classes = np.union1d(classes, [BACKGROUND, max(classes.max(initial=0), BACKGROUND + 1)])
    shape = fitted(strokes.shape, min(_MOST_PIXELS, _MOST_COSTS // len(classes)))
    colours = opponent_colours(image, shape)
    scene = Scene(colours)
    marked = np.stack([resized(strokes == value, shape) > 0 for value in classes])
    stroked = marked.max(0)
    within = np.ones(shape, bool) if box is None else resized(box, shape) > 0
    marked[0] |= ~within & ~stroked

    costs = np.zeros(marked.shape, np.float32)
    for index in np.flatnonzero(classes != BACKGROUND):
        progress(0)
        others = scene.shrunk(np.delete(marked, index, 0).max(0))
        odds = _log_odds(
            scene, scene.shrunk(marked[index]), others if others.any() else scene.border, scene.shrunk(within)
        )
        costs[index] = -resized(np.clip(odds + _BIAS, -_SUREST, _SUREST), shape)
    costs[~marked & marked.any(0)] = np.inf

    squares = np.stack(
        [np.square(np.diff(colours, axis=axis, append=colours.take([-1], axis))).sum(0) for axis in (1, 2)]
    )
    edges = np.exp(-squares / (squares.mean() or 1)) + _LEAST_EDGE
    return Energy(classes.astype(np.uint8), costs, edges * (_SMOOTHNESS * math.sqrt(math.prod(shape))), stroked)
