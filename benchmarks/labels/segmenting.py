"""`segment` beside OpenCV's grabCut (5 iterations) on the GrabCut set: mean intersection over union, and time.

Pixels that the truth leaves unknown are not counted. The box is the truth's, 10 pixels larger on each side.
"""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

import pdvision
from common import parser, print_table, timed
from pdvision.solvers.segmentation.energy import WEIGHTS_FILE


def ours(image: NDArray[Any], **prompt: Any) -> NDArray[np.bool_]:
    return pdvision.segment(image, **prompt).labels > 0


def opencv(image: NDArray[Any], scribbles: Any = None, box: Any = None, iterations: int = 5) -> NDArray[np.bool_]:
    cv2.setRNGSeed(0)
    marks = np.array([cv2.GC_PR_BGD, cv2.GC_BGD, cv2.GC_FGD], np.uint8)
    mask = np.zeros(image.shape[:2], np.uint8) if scribbles is None else marks[scribbles]
    cv2.grabCut(image, mask, box, None, None, iterations, cv2.GC_INIT_WITH_RECT if box else cv2.GC_INIT_WITH_MASK)
    return mask % 2 == 1


def read_case(folder: Path) -> tuple[NDArray[Any], NDArray[Any], dict[str, dict[str, Any]]]:
    """The photo, its truth, and the prompts."""
    truth = np.array(Image.open(folder / "truth.png").convert("L"))
    x, y, width, height = cv2.boundingRect((truth == 255).astype(np.uint8))
    prompts: dict[str, dict[str, Any]] = {
        name: {"scribbles": np.array(Image.open(folder / f"{name}.png"))}
        for name in ("scribbles", "scribbles_detailed")
    }
    prompts["box"] = {"box": (max(x - 10, 1), max(y - 10, 1), width + 20, height + 20)}
    return np.array(Image.open(next(folder.glob("image.*"))).convert("RGB")), truth, prompts


def overlap(mask: NDArray[np.bool_], truth: NDArray[Any]) -> float:
    return float((mask & (truth == 255)).sum() / ((mask | (truth == 255)) & (truth != 128)).sum())


def corrected(image: NDArray[Any], truth: NDArray[Any], prompt: dict[str, Any]) -> list[float]:
    """The IoU at first, and after each of five strokes: 3 pixels wide and up to 40 long, in the largest error."""
    strokes, overlaps = prompt.get("scribbles", np.zeros_like(truth)).copy(), []
    for _ in range(6):
        mask = ours(image, **prompt | {"scribbles": strokes})
        overlaps.append(overlap(mask, truth))
        errors = []
        for value, wrong in ((1, mask & (truth == 0)), (2, ~mask & (truth == 255))):
            count, parts, stats, _ = cv2.connectedComponentsWithStats(wrong.astype(np.uint8))
            if count > 1:
                errors.append((stats[1:, -1].max(), value, parts == 1 + stats[1:, -1].argmax()))
        if errors:
            _, value, part = max(errors, key=lambda error: error[:2])
            depth = cv2.distanceTransform(np.pad(part, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
            along = 20 * cv2.fitLine(np.argwhere(part)[:, ::-1].astype(np.float32), cv2.DIST_L2, 0, 0.01, 0.01)[:2, 0]
            ends = np.rint(cv2.minMaxLoc(depth)[3] + np.outer([-1, 1], along)).astype(int).tolist()
            strokes[(cv2.line(np.zeros_like(truth), *ends, 1, 2) > 0) & (depth > 0.3 * depth.max())] = value
    return overlaps


def simulate_user(folders: list[Path]) -> None:
    cases, rows = [read_case(folder) for folder in folders], []
    for name in ("scribbles", "box"):
        overlaps = np.array([corrected(image, truth, prompts[name]) for image, truth, prompts in cases])
        rows.append([name, *(f"{mean:.3f}" for mean in overlaps.mean(0)), f"{max(-np.diff(overlaps).min(), 0):.3f}"])
    print_table(["Given", "At first", "1 stroke", *"2345", "Worst loss of a photo to a stroke"], rows)


def main() -> None:
    options = parser(__doc__, "a subfolder for each photo: image.*, truth.png, scribbles.png, scribbles_detailed.png")
    options.add_argument("--tuning", action="store_true", help="only the tuning half, and no peer")
    arguments = options.parse_args()
    tuned_on, measured = json.loads(WEIGHTS_FILE.read_text())["photos"], defaultdict(list)
    ours(np.eye(9), box=(2, 2, 5, 5))
    for folder in sorted(arguments.folder.glob("*/")):
        if arguments.tuning and folder.name not in tuned_on:
            continue
        image, truth, prompts = read_case(folder)
        for name, prompt in prompts.items():
            for tool, run in [("pdvision", ours), ("grabCut", opencv)][: 1 if arguments.tuning else 2]:
                seconds, mask = timed(run, image, repeats=1, **prompt)
                measured[name, tool].append([folder.name in tuned_on, overlap(mask, truth), seconds])
    rows = []
    for key, results in measured.items():
        tuned, overlaps, seconds = np.transpose(results)
        halves = [overlaps[tuned == 1], overlaps[tuned == 0], overlaps]
        rows.append([*key, *(f"{half.mean():.3f}" if len(half) else "–" for half in halves), f"{seconds.mean():.2f}"])
    print_table(["Given", "Tool", "Tuning half", "Other half", "All", "Seconds"], rows)
    simulate_user([path for path in sorted(arguments.folder.glob("*/")) if (path.name in tuned_on) == arguments.tuning])


if __name__ == "__main__":
    main()
