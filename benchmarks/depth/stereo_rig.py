"""Stereo as a rig meets it: its confidence, steep planes, fractions, a range left to `auto`, and a full-size pair.

The planes are rendered with scikit-image's textures and a chessboard, which no model was trained on.
"""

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


def full_size(scene: Path) -> None:
    left, right, truth, _ = read_scene(scene)
    views = [cv2.resize(view, None, fx=4, fy=4) for view in (left, right)]
    most = int(4 * truth.max()) + 8
    seconds, _ = timed(pdvision.stereo, *views, max_disparity=most, repeats=1)
    size = f"{views[0].shape[1]}×{views[0].shape[0]} with {most + 1} labels"
    print(f"{scene.name.title()}, enlarged to its full {size}: {seconds:.0f} s and {memory() / 1e9:.1f} GB.\n")


def main() -> None:
    options = parser(__doc__, "the folder with kitti2015 and middlebury2014")
    options.add_argument("parts", nargs="*", help="of: confidence, planes, fractions, ranges, full-size. Default: all")
    arguments = options.parse_args()
    parts = {
        "confidence": lambda: confidence(arguments.folder),
        "planes": planes,
        "fractions": fractions,
        "ranges": lambda: ranges(arguments.folder),
        "full-size": lambda: full_size(arguments.folder / "middlebury2014/vintage"),
    }
    for name in arguments.parts or parts:
        parts[name]()


if __name__ == "__main__":
    main()
