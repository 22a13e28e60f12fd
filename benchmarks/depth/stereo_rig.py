"""Stereo as a rig meets it: its confidence, steep planes, fractions, `auto`, swapped or raw frames, a full-size pair.

The planes are rendered with scikit-image's textures and a chessboard, which no model was trained on.
"""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage import data

import pdvision
from common import memory, parser, print_table, timed
from depth.stereo import filled_from_background, read_scene, sgbm

SETS = {"KITTI": "kitti2015/0001*", "Middlebury 2014": "middlebury2014/*"}
WRONG_BY = {"KITTI": 3, "Middlebury 2014": 2}  # pixels
HEIGHT, WIDTH = 180, 240  # of a rendered plane
OVERSAMPLING = 3
MIDDLE_DISPARITY = 64
TEXTURE_MARGIN = 20
DRIFT = 0.7  # pixels by which a stale calibration leaves the rows apart


def confidence(folder: Path) -> None:
    rows = []
    for name, pattern in SETS.items():
        confidences, are_right = [], []
        for left, right, truth, labels in map(read_scene, sorted(folder.glob(pattern))):
            result = pdvision.stereo(left, right, max_disparity=labels - 1)
            confidences.append(result.confidence[truth > 0])
            are_right.append(np.abs(result.disparity - truth)[truth > 0] <= 2)
        chances = np.concatenate(confidences)
        hits = np.concatenate(are_right)
        tenths = (10 * chances).astype(int).clip(0, 9)
        shares = [hits[tenths == tenth].mean() for tenth in range(10)]
        gap = max(abs(share - chances[tenths == tenth].mean()) for tenth, share in enumerate(shares))
        rows.append([name, *(f"{share:.2f}" for share in shares), f"{gap:.2f}"])
    print_table(["Share within 2 px, at a confidence of", *(f".{tenth}" for tenth in range(10)), "Largest gap"], rows)


def plane(texture: NDArray[Any], down: float, across: float) -> tuple[NDArray[Any], ...]:
    """Render a plane whose disparity has those slopes, with a little noise. Return its views and its disparity.

    The disparity is 0 where a pixel has no match.
    """
    y, x = (np.indices((OVERSAMPLING * HEIGHT, OVERSAMPLING * WIDTH), np.float32) - OVERSAMPLING // 2) / OVERSAMPLING
    at_left_edge = MIDDLE_DISPARITY + down * (y - HEIGHT / 2) - across * WIDTH / 2
    random = np.random.default_rng(0)
    views = []
    for columns in (x, (x + at_left_edge) / (1 - across)):
        places = np.float32(columns + TEXTURE_MARGIN), y + TEXTURE_MARGIN
        large = cv2.remap(texture, *places, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        view = cv2.resize(large, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA)
        views.append(np.uint8((view + random.normal(0, 2, view.shape)).clip(0, 255)))
    middles = slice(OVERSAMPLING // 2, None, OVERSAMPLING)
    truth = (at_left_edge + across * x)[middles, middles]
    return *views, truth * (truth <= np.arange(WIDTH))


def planes() -> None:
    board = data.gravel().copy()  # 7 x 6 squares with a white margin, lying on gravel.
    board[35:185, 90:260] = 210
    board[50:170, 105:245] = 40 + 170 * ((np.indices((120, 140)) // 20).sum(0) % 2)
    textures = {
        "brick": data.brick(),
        "grass": data.grass(),
        "gravel": data.gravel(),
        "text": data.text(),
        "chessboard": board,
    }
    rows = []
    for name, texture in textures.items():
        row = [name]
        for slant in (0.1, 0.3, 0.5):
            wrong = []
            for down, across in ((slant, 0), (-slant, 0), (0, slant), (0, -slant)):
                left, right, truth = plane(texture, down, across)
                found = pdvision.stereo(left, right).disparity, filled_from_background(sgbm(left, right, 128)())
                wrong.append([100 * np.mean(np.abs(disparity - truth)[truth > 0] > 2) for disparity in found])
            row.append("{:.1f} / {:.1f}".format(*np.mean(wrong, 0)))
        rows.append(row)
    print_table(["% wrong by more than 2 px, ours / SGBM", "Slant of 0.1", "0.3", "0.5"], rows)


def fractions() -> None:
    rows = []
    for name, texture in {"brick": data.brick(), "gravel": data.gravel(), "text": data.text()}.items():
        left, right, truth = plane(texture, 0.02, 0.01)
        found = [pdvision.stereo(left, right, quality=quality).disparity for quality in ("best", "fast")]
        found.append(filled_from_background(sgbm(left, right, 128)()))
        rows.append([name, *(f"{np.median(np.abs(disparity - truth)[truth > 0]):.2f}" for disparity in found)])
    print_table(["Median error on a gentle slope, px", "default", "fast", "SGBM"], rows)


def ranges(folder: Path) -> None:
    rows = []
    for name, pattern in SETS.items():
        scores = []
        for left, right, truth, _ in map(read_scene, sorted(folder.glob(pattern))):
            result = pdvision.stereo(left, right, max_disparity="auto")
            least, most = result.report.disparity_range
            known = truth[truth > 0]
            wrong = np.abs(result.disparity[truth > 0] - known) > WRONG_BY[name]
            scores.append([100 * np.mean((known < least) | (known > most)), most - least + 1, 100 * wrong.mean()])
        rows.append([name, *(f"{mean:.2f}" for mean in np.mean(scores, 0))])
    print_table(["`max_disparity=auto`", "% outside the range", "Labels", "% wrong"], rows)


def swapped(folder: Path) -> None:
    """Count the pairs that get the warning, over every scene in the folder."""
    scenes = [read_scene(scene) for scene in sorted(folder.glob("*/*/"))]
    rows = []
    for quality, most in itertools.product(("best", "fast"), (127, "auto")):
        counts = []
        for order in (-1, 1):
            results = (pdvision.stereo(*scene[:2][::order], max_disparity=most, quality=quality) for scene in scenes)
            counts.append(sum("swapped" in " ".join(result.report.warnings) for result in results))
        rows.append([f"`quality={quality}`, `max_disparity={most}`", *map(str, counts)])
    print_table([f"Named as swapped, of {len(scenes)} scenes", "Swapped pairs", "Correct pairs"], rows)


def random_rig(space: tuple[int, ...], flaws: float, random: np.random.Generator) -> dict[str, NDArray[Any]]:
    """Return a calibration. With `flaws` of 1 it has a wide lens's distortion, and is 0.7° and 6 px out of true."""
    focal_length = 0.8 * space[1]
    bend = flaws * random.uniform(-0.3, 0.05)
    rig = {"R": np.radians(random.normal(0, 0.7 * flaws, 3)), "T": np.array([-0.1, *random.normal(0, flaws / 1000, 2)])}
    for camera in "12":
        own_length = focal_length * random.normal(1, flaws / 200)
        y, x = random.normal(np.divide(space, 2), 6 * flaws)
        rig[f"M{camera}"] = np.array([[own_length, 0, x], [0, own_length, y], [0, 0, 1]])
        rig[f"D{camera}"] = np.array([random.normal(bend, flaws / 200), bend**2, 0, 0, 0])
    return rig | {"image_size": np.array(space[::-1])}


def raw_frames(views: Sequence[NDArray[Any]], rig: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
    """Return the frames that the rig would rectify into these views."""
    size = views[0].shape[1::-1]
    lenses = (rig["M1"], rig["D1"]), (rig["M2"], rig["D2"])
    found = cv2.stereoRectify(*lenses[0], *lenses[1], size, cv2.Rodrigues(rig["R"])[0], rig["T"][:, None], alpha=0)
    frames = []
    for index, view in enumerate(views):
        maps = cv2.initInverseRectificationMap(*lenses[index], found[index], found[2 + index], size, cv2.CV_32FC1)
        frames.append(cv2.remap(view, *maps, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE))
    return frames


def judged(frames: Sequence[NDArray[Any]], rig: dict[str, NDArray[Any]]) -> tuple[str | None, bool]:
    """Return what `views=auto` takes the frames for, and whether it asks the user to say so."""
    report = pdvision.stereo(*frames, rig, quality="fast", max_disparity=1).report
    return report.views, any("views=" in warning for warning in report.warnings)


def raw_or_rectified(folder: Path) -> None:
    """Give each test scene a random rig, and see whether `views=auto` tells its raw frames from its rectified ones."""
    pairs = [read_scene(scene)[:2] for pattern in SETS.values() for scene in sorted(folder.glob(pattern))]
    random = np.random.default_rng(0)
    rows = []
    for flaws in (1, 0.3, 0.1):
        answers = []
        for views in pairs:
            rig = random_rig(views[0].shape[:2], flaws, random)
            drifted = rig | {"R": rig["R"] + [random.choice([-DRIFT, DRIFT]) / rig["M1"][0, 0], 0, 0]}
            frames = raw_frames(views, rig)
            answers.append([judged(frames, rig), judged(frames, drifted), judged(views, rig)])
        row = [f"{0.7 * flaws:.2g}° and {6 * flaws:.2g} px out of true"]
        for truth, found in zip(("raw", "raw", "rectified"), zip(*answers, strict=True), strict=True):
            asked_when_wrong = [asks for taken, asks in found if taken != truth]
            row.append(f"{len(asked_when_wrong)} ({asked_when_wrong.count(False)})")
        rows.append(row)
    title = f"Misjudged of {len(pairs)} (without a warning)"
    print_table([title, "Raw frames", f"Raw, {DRIFT} px of drift", "Rectified frames"], rows)


def full_size(scene: Path) -> None:
    left, right, truth, _ = read_scene(scene)
    views = [cv2.resize(view, None, fx=4, fy=4) for view in (left, right)]
    most = int(4 * truth.max()) + 8
    seconds, _ = timed(pdvision.stereo, *views, max_disparity=most, repeats=1)
    size = f"{views[0].shape[1]}×{views[0].shape[0]} with {most + 1} labels"
    print(f"{scene.name.title()}, enlarged to its full {size}: {seconds:.0f} s and {memory() / 1e9:.1f} GB.\n")


def main() -> None:
    options = parser(__doc__, "the folder with kitti2015 and middlebury2014")
    usual = ["confidence", "planes", "fractions", "ranges", "full-size"]
    options.add_argument("parts", nargs="*", default=usual, help=f"Default: {' '.join(usual)}. Also: swapped views")
    arguments = options.parse_args()
    parts = {
        "confidence": lambda: confidence(arguments.folder),
        "planes": planes,
        "fractions": fractions,
        "ranges": lambda: ranges(arguments.folder),
        "swapped": lambda: swapped(arguments.folder),
        "views": lambda: raw_or_rectified(arguments.folder),
        "full-size": lambda: full_size(arguments.folder / "middlebury2014/vintage"),
    }
    for name in arguments.parts:
        parts[name]()


if __name__ == "__main__":
    main()
