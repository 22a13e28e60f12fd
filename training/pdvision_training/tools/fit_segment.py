"""Fits the weights of `segment`'s cues, and writes them into the package.

The folder has a subfolder for each photo, with image.*, truth.png (255 object, 0 background) and scribbles*.png.
Every second one is used, which leaves the others for testing. Each also serves cropped, in grey, in collages and with
object and background swapped. It is marked with simulated strokes and boxes, and then with strokes that correct the
errors which those leave.

The shipped weights were written with `--keep strokes guess correction`. Those three stages come from a fit on other
random strokes, which scores 0.01 more IoU with the real scribbles of the same photos.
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
from pdvision.solvers.segmentation.boxes import box_cues, next_guess_cues
from pdvision.solvers.segmentation.maps import Cues, Map, Mask, resized
from pdvision.solvers.segmentation.odds import WEIGHTS_FILE, principal, weighed
from pdvision.solvers.segmentation.paths import geodesic
from pdvision.solvers.segmentation.scene import Scene, stretched
from pdvision_training.tools.segment_photos import Photo, collages, crops, in_grey, read_photo, window_around

Random = np.random.Generator
SAMPLES = 1000  # pixels of each case
FOLDS = 4
OBJECTNESS_RIDGE = 0.01
OUTSIDE_THE_BOX = 0.35  # So many samples are taken outside a box for each one inside.
RIDGE = 6e-4
NEWTON_STEPS = 10
LARGEST_ODDS = 6  # The log odds that a correction has to overcome are clipped to this.
CORRECTION_SCALE = 3  # Scaling the features up weakens the ridge for the correction.
# The least and the most by which a box's top, bottom, left and right lie outside the object, in shares of its size.
BOX_MARGINS: dict[str, tuple[list[float], list[float]]] = {
    "right": ([0, 0, 0, 0], [0.08, 0.08, 0.08, 0.08]),
    "tight": ([-0.1, -0.1, -0.1, -0.1], [0.01, 0.01, 0.01, 0.01]),
    "loose": ([0.02, 0.02, 0.02, 0.02], [0.3, 0.3, 0.3, 0.3]),
    "head and shoulders": ([-0.02, -0.4, -0.15, -0.15], [0.1, 0, 0.05, 0.05]),
}


class View(NamedTuple):
    """A photo's scene, and its truth at the scene's size."""

    scene: Scene
    truth: Mask

    @classmethod
    def of(cls, photo: Photo) -> "View":
        scene = Scene(stretched(photo.image, photo.truth.shape), patch_features)
        return cls(scene, resized(photo.truth, scene.shape) > 0.5)


class Views(NamedTuple):
    """All that is made of one photo."""

    folder: Path
    whole: View
    grey: View
    crops: list[View]
    collages: list[View]


class Case(NamedTuple):
    """A photo with its truth, and the pixels that a user marked as inside and outside the object.

    With a box, nothing is inside, and all around the box is outside.
    """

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


def views_of_fold(folders: list[Path], random: Random) -> Iterator[Views]:
    """Yield each photo's views. Its collages use only the photos of its own fold."""
    photos = [read_photo(folder) for folder in folders]
    for folder, photo in zip(folders, photos, strict=True):
        others = [other for other in photos if other is not photo]
        cropped = [View.of(crop) for crop in crops(photo, random)]
        pasted = [View.of(collage) for collage in collages(photo, others, random)]
        yield Views(folder, View.of(photo), View.of(in_grey(photo)), cropped, pasted)


def stroke_cases(views: Views, random: Random) -> Iterator[Case]:
    """Yield one photo with its real scribbles, and its views with simulated ones."""
    scene, truth = views.whole
    for path in sorted(views.folder.glob("scribbles*.png")) + sorted(views.folder.glob("scribbles.png")) * 2:
        strokes = np.array(Image.open(path))
        yield Case(scene, truth, *(principal(scene.shrunk(strokes == value)) for value in (2, 1)))
    for view in [views.whole] * 3 + [views.grey, *views.crops]:
        yield Case(*view, *simulated_strokes(view.truth, random))
    inside, outside = simulated_strokes(truth, random)
    yield Case(scene, ~truth, inside=outside, outside=inside)


def box_cases(views: Views, random: Random) -> Iterator[Case]:
    """Yield one photo with every kind of box, twice, and its other views with some kinds."""
    kinds = list(BOX_MARGINS)
    boxed = [(views.whole, kind) for kind in kinds * 2]
    for view in [views.grey, *views.crops, *views.collages]:
        boxed += [(view, kind) for kind in random.choice(kinds, 2, replace=False)]
    for view, kind in boxed:
        outside = np.ones_like(view.truth)
        outside[window_around(view.truth, random.uniform(*BOX_MARGINS[kind]))] = False
        yield Case(*view, np.zeros_like(outside), outside)


def fit_objectness(photos: list[Views]) -> NDArray[np.float32]:
    """Fit a ridge regression from a patch's features to 1 on objects and -1 elsewhere. The last weight is constant."""
    views = [view for each in photos for view in (each.whole, *each.crops)]
    features = np.vstack([view.scene.likeness.vectors for view in views])
    shares = [resized(view.truth, view.scene.likeness.grid).ravel() for view in views]
    # Each view's object counts as much as its background.
    importance = np.concatenate([share / share.sum() + (1 - share) / (1 - share).sum() for share in shares])
    importance /= importance.sum()
    mean = importance @ features
    weighted = (features - mean).T * importance
    covariance = weighted @ (features - mean) + OBJECTNESS_RIDGE * np.eye(len(mean))
    weights = np.linalg.solve(covariance, weighted @ (2 * np.concatenate(shares) - 1))
    return np.append(weights, -mean @ weights).astype(np.float32)


def box_examples(folds: list[list[Views]], random: Random) -> Iterator[tuple[Case, Cues]]:
    """Yield the boxes with their cues. Objectness is fitted on the other folds, or it would seem too reliable."""
    for fold in folds:
        objectness = fit_objectness([views for other in folds if other is not fold for views in other])
        for views in fold:
            for case in box_cases(views, random):
                cues = box_cues(case.scene, ~case.outside, case.scene.likeness.linear_score(objectness))
                yield case, {name: cue.astype(np.float32) for name, cue in cues.items()}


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
    if not case.inside.any() and case.outside.any():  # The object may go on outside a box.
        count = min(round(OUTSIDE_THE_BOX * SAMPLES), SAMPLES * case.outside.sum() // (~case.outside).sum())
        chosen = np.append(chosen, random.choice(np.flatnonzero(case.outside), count))
    importance = np.full(case.truth.shape, case.truth[~case.outside].mean() ** -0.7)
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
            inside |= simulated_strokes(case.truth, random)[0] & ~case.outside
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


def after_box_stage(examples: list[tuple[Case, Cues]], weights: dict[str, float]) -> list[tuple[Case, Cues]]:
    """Return the boxes with the cues of their next guess."""
    return [(case, next_guess_cues(case.scene, ~case.outside, weighed(cues, weights))) for case, cues in examples]


def fit_stages(folds: list[list[Views]], random: Random) -> dict[str, dict[str, float]]:
    """Fit each stage on what the stages before it give."""
    stages = {}
    cases = [case for fold in folds for views in fold for case in stroke_cases(views, random)]
    stroked = [(case, case.scene.stroke_cues(case.inside, case.outside)) for case in cases]
    stages["strokes"] = fit(stroked, random)
    stroked = [
        (case, case.scene.guess_cues(weighed(cues, stages["strokes"]), case.inside, case.outside))
        for case, cues in stroked
    ]

    boxed = list(box_examples(folds, random))
    stages["box"] = fit(boxed, random)
    boxed = after_box_stage(boxed, stages["box"])
    stages["box guess"] = fit(boxed, random)
    boxed = after_box_stage(boxed[::3], stages["box guess"])  # So that boxes do not outweigh strokes from here on.

    stages["guess"] = fit(stroked + boxed, random)
    answers = [(case, weighed(cues, stages["guess"])) for case, cues in stroked + boxed]
    stages["correction"] = fit_correction(answers, random)
    return stages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keep", nargs="*", default=[], help="stages whose present weights are not to be replaced")
    arguments = parser.parse_args()
    present = json.loads(WEIGHTS_FILE.read_text())["stages"]
    kept = {name: present[name] for name in arguments.keep}
    folders = sorted(arguments.folder.glob("*/"))[::2]
    folds = [list(views_of_fold(folders[fold::FOLDS], np.random.default_rng(fold))) for fold in range(FOLDS)]
    objectness = fit_objectness([views for fold in folds for views in fold])
    fitted = {
        "photos": [folder.name for folder in folders],
        "stages": fit_stages(folds, np.random.default_rng(0)) | kept,
        "objectness": [round(weight, 4) for weight in objectness.tolist()],
    }
    WEIGHTS_FILE.write_text(json.dumps(fitted, indent=2) + "\n")


if __name__ == "__main__":
    main()
