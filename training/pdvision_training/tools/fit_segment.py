"""Fits the weights of `segment`'s cues: four logistic regressions, written into the package.

The folder has a subfolder for each photo, with image.*, truth.png (255 object, 0 background) and scribbles*.png.
Every second one is used, which leaves the others for testing. Each also serves cropped, in grey and with object
and background swapped, under simulated strokes and boxes, and strokes that correct the errors which those leave.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pdvision.runtime.backbone import patch_features
from pdvision.solvers.segmentation.energy import WEIGHTS_FILE, likeliest, principal, weighed
from pdvision.solvers.segmentation.maps import Cues, Map, Mask, resized
from pdvision.solvers.segmentation.paths import geodesic
from pdvision.solvers.segmentation.scene import Scene, stretched

Random = np.random.Generator
SAMPLES = 2000  # pixels of each case
RIDGE = 6e-4
NEWTON_STEPS = 15
LARGEST_ODDS = 6  # The log odds that a correction has to overcome are clipped to this.
CORRECTION_SCALE = 3  # Scaling the features up weakens the ridge for the correction.


class Case(NamedTuple):
    """A photo with its truth, and the pixels that a user marked as inside and outside the object."""

    scene: Scene
    truth: Mask
    inside: Mask
    outside: Mask


def distance_from(mask: Mask) -> NDArray[Any]:
    """Return each pixel's distance from the mask."""
    return geodesic(np.zeros((*mask.shape, 1)), mask, 1)


def line(allowed: Mask, preference: NDArray[Any], random: Random) -> Mask:
    """Draw a straight stroke around a pixel chosen by `preference`, cut off where it is not allowed."""
    chances = preference * allowed
    centre = np.unravel_index(random.choice(allowed.size, p=chances.ravel() / chances.sum()), allowed.shape)
    angle = random.uniform(0, np.pi)
    along = np.linspace(-25, 25, 101) * random.uniform(0.02, 1)
    stroke = np.zeros_like(allowed)
    points = [
        np.clip(np.rint(start + along * step).astype(int), 0, side - 1)
        for start, step, side in zip(centre, (np.sin(angle), np.cos(angle)), allowed.shape, strict=True)
    ]
    stroke[tuple(points)] = True
    return stroke & allowed


def simulated_strokes(truth: Mask, random: Random) -> tuple[Mask, Mask]:
    """Draw one stroke on the object, and up to four on the background."""
    depth, away = distance_from(~truth), distance_from(truth)
    outside = np.zeros_like(truth)
    for _ in range(random.integers(1, 5)):
        # People draw near the object, and away from their earlier strokes.
        preference = np.exp(-away / 25) * np.minimum(distance_from(outside), 60) ** 3 + 1e-9
        outside |= line(away > away.max() / 15, preference, random)
    return line(depth > 0.3 * depth.max(), depth**2, random), outside


def outside_a_box(truth: Mask, random: Random) -> Mask:
    """Return the pixels outside a loose box around the object."""
    window = []
    for other_axis in (1, 0):
        span = np.flatnonzero(truth.any(other_axis))
        window.append(slice(max(span[0] - random.integers(10), 0), span[-1] + 1 + random.integers(10)))
    outside = np.ones_like(truth)
    outside[*window] = False
    return outside


def view(image: NDArray[Any], truth: Mask) -> tuple[Scene, Mask]:
    """Return a photo's scene, and its truth at the scene's size."""
    scene = Scene(stretched(image, truth.shape), patch_features)
    return scene, resized(truth, scene.shape) > 0.5


def cases(folder: Path, random: Random) -> Iterator[Case]:
    """Yield one photo's cases: with its real scribbles, and with simulated strokes and boxes."""
    image = np.array(Image.open(next(folder.glob("image.*"))).convert("RGB"))
    truth = np.array(Image.open(folder / "truth.png").convert("L")) > 127
    scene, small = view(image, truth)
    for path in sorted(folder.glob("scribbles*.png")) + sorted(folder.glob("scribbles.png")) * 2:
        strokes = np.array(Image.open(path))
        yield Case(scene, small, *(principal(scene.shrunk(strokes == value)) for value in (2, 1)))
    row, column = (int(np.median(indices)) for indices in np.nonzero(truth))
    halves: list[Any] = [np.s_[: row + 40], np.s_[:, max(column - 30, 0) :]]
    views = [(scene, small)] * 3 + [view(image[half], truth[half]) for half in halves]
    views += [view(image.mean(2, keepdims=True), truth)]
    for scene, small in views:
        yield Case(scene, small, *simulated_strokes(small, random))
        outside = outside_a_box(small, random)
        if outside.any():
            yield Case(scene, small, np.zeros_like(small), outside)
    scene, small = views[0]
    inside, outside = simulated_strokes(small, random)
    yield Case(scene, ~small, inside=outside, outside=inside)


def corrections(case: Case, log_odds: Map, random: Random) -> tuple[Mask, Mask]:
    """Draw strokes on the object and on the background, in up to four of the largest errors."""
    wrong = ((log_odds > 0) != case.truth) & ~case.outside
    strokes = np.zeros_like(case.truth)
    for _ in range(random.integers(1, 5)):
        parts = cv2.connectedComponents((wrong & case.truth).astype(np.uint8))[1]
        parts -= cv2.connectedComponents((wrong & ~case.truth).astype(np.uint8))[1]
        if wrong.any():
            ids, sizes = np.unique(parts[wrong], return_counts=True)
            largest = parts == ids[sizes.argmax()]
            depth = distance_from(~largest)
            strokes |= line(depth > 0.4 * depth.max(), depth**4, random)
            wrong &= ~largest
    return strokes & case.truth, strokes & ~case.truth


def samples(case: Case, maps: list[Map], random: Random) -> NDArray[Any]:
    """Sample pixels, as rows of the truth, the importance and the maps. Small objects count for more, as in the IoU."""
    chosen = random.choice(np.flatnonzero(~case.outside), SAMPLES)
    importance = np.full(case.truth.shape, (case.truth.sum() / (~case.outside).sum()) ** -0.7)
    return np.array([values.ravel()[chosen] for values in (case.truth, importance, *maps)])


def regress(truth: Map, importance: Map, features: Map, offset: Map | float = 0) -> Map:
    """Fit a logistic regression by Newton's method."""
    weights = np.zeros(len(features))
    importance = importance / importance.sum()
    for _ in range(NEWTON_STEPS):
        share = 1 / (1 + np.exp(-weights @ features - offset))
        curvature = features * (importance * share * (1 - share)) @ features.T + RIDGE * np.eye(len(weights))
        weights -= np.linalg.solve(curvature, features @ (importance * (share - truth)) + RIDGE * weights)
    return weights


def fit(examples: list[tuple[Case, Cues]], random: Random) -> dict[str, float]:
    """Fit the weights of one stage's cues."""
    rows = np.hstack([samples(case, [*cues.values(), np.ones(case.truth.shape)], random) for case, cues in examples])
    weights = regress(rows[0], rows[1], rows[2:])
    return dict(zip([*examples[0][1], "constant"], weights.round(4).tolist(), strict=True))


def fit_correction(answers: list[tuple[Case, Map]], random: Random) -> dict[str, float]:
    """Fit one set of weights for strokes of both classes. None is negative, so that a stroke never backfires."""
    first, odds = answers[0]
    names = list(first.scene.stroke_reach(np.zeros_like(odds), first.truth))
    parts = []
    for case, odds in answers:
        inside, outside = corrections(case, odds, random)
        if not case.inside.any() and random.random() < 0.5:
            inside |= simulated_strokes(case.truth, random)[0]
        raised, lowered = case.scene.stroke_reach(odds, inside), case.scene.stroke_reach(-odds, outside)
        maps = [raised.get(name, 0 * odds) - lowered.get(name, 0 * odds) for name in names]
        parts.append(samples(case, [np.clip(odds, -LARGEST_ODDS, LARGEST_ODDS), *maps], random))
    rows = np.hstack(parts)
    truth, importance, earlier_odds, features = rows[0], rows[1], rows[2], CORRECTION_SCALE * rows[3:]
    kept = np.ones(len(names), bool)
    weights = np.zeros(len(names))
    while True:  # Features whose weights come out negative are dropped, until none does.
        weights[kept] = CORRECTION_SCALE * regress(truth, importance, features[kept], earlier_odds)
        if weights.min() >= 0:
            return dict(zip(names, weights.round(4).tolist(), strict=True))
        kept = weights > 0
        weights = np.maximum(weights, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folders = sorted(parser.parse_args().folder.glob("*/"))[::2]
    random = np.random.default_rng(0)
    everything = [case for folder in folders for case in cases(folder, random)]
    stroked = [(case, case.scene.stroke_cues(case.inside, case.outside)) for case in everything if case.inside.any()]
    boxed = [(case, case.scene.box_cues(~case.outside, case.outside)) for case in everything if not case.inside.any()]
    stages = {"strokes": fit(stroked, random), "box": fit(boxed, random)}
    second = []
    for name, examples in (("strokes", stroked), ("box", boxed)):
        for case, cues in examples:
            guess = weighed(cues, stages[name])
            inside = case.inside if name == "strokes" else likeliest(guess, ~case.outside)
            second.append((case, case.scene.guess_cues(guess, inside, case.outside)))
    stages["guess"] = fit(second, random)
    answers = [(case, weighed(cues, stages["guess"])) for case, cues in second]
    stages["correction"] = fit_correction(answers, random)
    WEIGHTS_FILE.write_text(
        json.dumps({"photos": [folder.name for folder in folders], "stages": stages}, indent=2) + "\n"
    )


if __name__ == "__main__":
    main()
