"""An object's log-odds on the small copy of a photo, from strokes or a box: cues, weighed by logistic regressions."""

import json
import math
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pdvision.solvers.segmentation.boxes import box_around_body, box_cues, next_guess_cues
from pdvision.solvers.segmentation.maps import SUREST_GUESS, Cues, Map, Mask
from pdvision.solvers.segmentation.scene import Scene

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
# Tuned, like the weights, on every second photo of the GrabCut set.
_CAUTION = 0.65  # A correction that falls short costs one more stroke, and one that overshoots undoes work.
# A stroke is a touch-up if it is shorter than either share: of the longest one of its class, or of the image's side.
_TOUCH_UP_OF_LONGEST = 0.4
_TOUCH_UP_OF_SIDE = 0.13
_AS_LONG = 2  # pixels. A stroke within this of the longest is never one.


@cache
def _fitted() -> dict[str, Any]:
    return json.loads(WEIGHTS_FILE.read_text(encoding="utf-8"))


def weighed(cues: Cues, weights: dict[str, float]) -> Map:
    """Return the weighted sum of the cues, which is a logistic regression's log-odds."""
    return np.asarray(sum(weights[name] * cue for name, cue in cues.items()) + weights.get("constant", 0))


def _log_odds(stage: str, cues: Cues) -> Map:
    return weighed(cues, _fitted()["stages"][stage])


def principal(strokes: Mask) -> Mask:
    """Return the strokes without the touch-ups. Those lie at borders, and would skew the colour models."""
    _, parts, stats, _ = cv2.connectedComponentsWithStats(strokes.astype(np.uint8))
    lengths = np.hypot(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT])
    lengths[0] = 0  # The unmarked part.
    longest = lengths.max()
    short = min(_TOUCH_UP_OF_SIDE * math.sqrt(strokes.size), longest - _AS_LONG)
    is_principal = lengths >= max(_TOUCH_UP_OF_LONGEST * longest, short)
    return strokes & is_principal.take(parts.astype(np.intp))


def corrected(scene: Scene, log_odds: Map, inside: Mask, outside: Mask) -> Map:
    """Return the log-odds after those touch-ups. Each only adds to the odds of its own class, so none can backfire."""
    raised = _log_odds("correction", scene.stroke_reach(log_odds, inside))
    lowered = _log_odds("correction", scene.stroke_reach(-log_odds, outside))
    return np.clip(log_odds, -SUREST_GUESS, SUREST_GUESS) + _CAUTION * (raised - lowered)


def odds_from_strokes(scene: Scene, own: Mask, others: list[Mask]) -> Map:
    """Return an object's log-odds, from its own strokes and those of each other class."""
    inside = principal(own)
    outside = np.max([principal(strokes) for strokes in others], 0)
    if not outside.any():
        outside = scene.border
    guess = _log_odds("strokes", scene.stroke_cues(inside, outside))
    log_odds = _log_odds("guess", scene.guess_cues(guess, inside, outside))
    return corrected(scene, log_odds, own & ~inside, np.max(others, 0) & ~outside)


def _refined_guess(scene: Scene, box: Mask, objectness: Map) -> Map:
    first_guess = _log_odds("box", box_cues(scene, box, objectness))
    second_guess = _log_odds("box guess", next_guess_cues(scene, box, first_guess))
    return _log_odds("guess", next_guess_cues(scene, box, second_guess))


def odds_from_box(scene: Scene, box: Mask) -> Map:
    """Return the log-odds of the object in a box. They are also positive where it goes on outside the box."""
    objectness = scene.likeness.linear_score(np.array(_fitted()["objectness"], np.float32))
    log_odds = _refined_guess(scene, box, objectness)
    larger_box = box_around_body(box, log_odds, objectness)
    if larger_box is None:
        return log_odds
    return np.maximum(log_odds, _refined_guess(scene, larger_box, objectness))
