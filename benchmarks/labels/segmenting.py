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

TRUE_BACKGROUND, UNKNOWN, TRUE_OBJECT = 0, 128, 255  # in the truth
BACKGROUND, OBJECT = 1, 2  # in strokes
BOX_MARGIN = 10
CORRECTIONS = 5
HALF_STROKE = 20  # pixels


def ours(image: NDArray[Any], **prompt: Any) -> NDArray[np.bool_]:
    return pdvision.segment(image, **prompt).labels > 0


def opencv(image: NDArray[Any], scribbles: Any = None, box: Any = None, iterations: int = 5) -> NDArray[np.bool_]:
    cv2.setRNGSeed(0)
    marks = np.array([cv2.GC_PR_BGD, cv2.GC_BGD, cv2.GC_FGD], np.uint8)
    mask = np.zeros(image.shape[:2], np.uint8) if scribbles is None else marks[scribbles]
    cv2.grabCut(image, mask, box, None, None, iterations, cv2.GC_INIT_WITH_RECT if box else cv2.GC_INIT_WITH_MASK)
    return mask % 2 == 1


def read_case(folder: Path) -> tuple[NDArray[Any], NDArray[Any], dict[str, dict[str, Any]]]:
    """Return the photo, its truth, and the prompts."""
    truth = np.array(Image.open(folder / "truth.png").convert("L"))
    x, y, width, height = cv2.boundingRect((truth == TRUE_OBJECT).astype(np.uint8))
    prompts: dict[str, dict[str, Any]] = {
        name: {"scribbles": np.array(Image.open(folder / f"{name}.png"))}
        for name in ("scribbles", "scribbles_detailed")
    }
    prompts["box"] = {
        "box": (max(x - BOX_MARGIN, 1), max(y - BOX_MARGIN, 1), width + 2 * BOX_MARGIN, height + 2 * BOX_MARGIN)
    }
    return np.array(Image.open(next(folder.glob("image.*"))).convert("RGB")), truth, prompts


def overlap(mask: NDArray[np.bool_], truth: NDArray[Any]) -> float:
    """Return the intersection over the union."""
    is_object = truth == TRUE_OBJECT
    return float((mask & is_object).sum() / ((mask | is_object) & (truth != UNKNOWN)).sum())


def largest_part(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    count, parts, stats, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    return parts == 1 + stats[1:, cv2.CC_STAT_AREA].argmax() if count > 1 else mask


def stroke_in(part: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return a stroke through a part's deepest pixel, along its main axis, that keeps away from its border."""
    depth = cv2.distanceTransform(np.pad(part, 1).astype(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1]
    _, _, _, deepest = cv2.minMaxLoc(depth)
    direction = cv2.fitLine(np.argwhere(part)[:, ::-1].astype(np.float32), cv2.DIST_L2, 0, 0.01, 0.01)[:2, 0]
    start, end = np.rint(deepest + np.outer([-1, 1], HALF_STROKE * direction)).astype(int).tolist()
    line = cv2.line(np.zeros(part.shape, np.uint8), start, end, color=1, thickness=2)
    return (line > 0) & (depth > 0.3 * depth.max())


def corrected(image: NDArray[Any], truth: NDArray[Any], prompt: dict[str, Any]) -> list[float]:
    """Return the IoU at first, and after each stroke that a simulated user draws in the largest error."""
    strokes = prompt.get("scribbles", np.zeros_like(truth)).copy()
    overlaps = []
    for _ in range(1 + CORRECTIONS):
        mask = ours(image, **prompt | {"scribbles": strokes})
        overlaps.append(overlap(mask, truth))
        too_much = largest_part(mask & (truth == TRUE_BACKGROUND))
        missing = largest_part(~mask & (truth == TRUE_OBJECT))
        if too_much.sum() > missing.sum():
            strokes[stroke_in(too_much)] = BACKGROUND
        elif missing.any():
            strokes[stroke_in(missing)] = OBJECT
    return overlaps


def simulate_user(folders: list[Path]) -> None:
    cases = [read_case(folder) for folder in folders]
    rows = []
    for name in ("scribbles", "box"):
        overlaps = np.array([corrected(image, truth, prompts[name]) for image, truth, prompts in cases])
        worst_loss = max(-np.diff(overlaps).min(), 0)
        rows.append([name, *(f"{mean:.3f}" for mean in overlaps.mean(0)), f"{worst_loss:.3f}"])
    later_strokes = range(2, CORRECTIONS + 1)
    print_table(["Given", "At first", "1 stroke", *later_strokes, "Worst loss of a photo to a stroke"], rows)


def compare(folders: list[Path], tuned_on: list[str], tools: dict[str, Any]) -> None:
    measured = defaultdict(list)
    for folder in folders:
        image, truth, prompts = read_case(folder)
        for name, prompt in prompts.items():
            for tool, run in tools.items():
                seconds, mask = timed(run, image, repeats=1, **prompt)
                measured[name, tool].append([overlap(mask, truth), seconds])
    is_tuned_on = np.array([folder.name in tuned_on for folder in folders])
    rows = []
    for (name, tool), results in measured.items():
        overlaps, seconds = np.transpose(results)
        groups = overlaps[is_tuned_on], overlaps[~is_tuned_on], overlaps
        means = [f"{group.mean():.3f}" if len(group) else "–" for group in groups]
        rows.append([name, tool, *means, f"{seconds.mean():.2f}"])
    print_table(["Given", "Tool", "Tuning half", "Other half", "All", "Seconds"], rows)


def main() -> None:
    options = parser(__doc__, "a subfolder for each photo: image.*, truth.png, scribbles.png, scribbles_detailed.png")
    options.add_argument("--tuning", action="store_true", help="only the tuning half, and no peer")
    arguments = options.parse_args()
    tuned_on = json.loads(WEIGHTS_FILE.read_text())["photos"]
    folders = sorted(arguments.folder.glob("*/"))
    ours(np.eye(9), box=(2, 2, 5, 5))  # Loads the kernels and the backbone.
    if arguments.tuning:
        tuning_half = [folder for folder in folders if folder.name in tuned_on]
        compare(tuning_half, tuned_on, {"pdvision": ours})
        simulate_user(tuning_half)
    else:
        compare(folders, tuned_on, {"pdvision": ours, "grabCut": opencv})
        simulate_user([folder for folder in folders if folder.name not in tuned_on])


if __name__ == "__main__":
    main()
