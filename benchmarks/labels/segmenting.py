"""`segment` beside OpenCV's grabCut (5 iterations) on the GrabCut set: mean intersection over union, or time.

Only the photos that `segment` was not tuned on are used. Pixels that the truth leaves unknown are not counted, nor are
those outside a box. The right box is the object's bounding box, 10 pixels larger on each side. The other boxes move
each side of the bounding box by a share of its width or height.
"""

import json
import zlib
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

import pdvision
from common import best_in_bold, parser, print_table, timed
from pdvision.solvers.segmentation.odds import WEIGHTS_FILE

TRUE_BACKGROUND, UNKNOWN, TRUE_OBJECT = 0, 128, 255  # in the truth
BACKGROUND, OBJECT = 1, 2  # in strokes
BOX_MARGIN = 10  # pixels
TIGHT, LOOSE = 0.08, 0.25  # of the bounding box's sides
PROMPTS = {
    "scribbles": "A few strokes",
    "scribbles_detailed": "Detailed strokes",
    "box": "The right box",
    "tight": f"A box with each side up to {TIGHT:.0%} too tight",
    "tightest": f"A box with all sides {TIGHT:.0%} too tight",
    "loose": f"A box with all sides {LOOSE:.0%} too loose",
}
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


def box_around(truth: NDArray[Any], shares: Any = 0, pixels: int = 0) -> tuple[int, ...]:
    """Return the object's bounding box, with its left, top, right and bottom moved out by shares and by pixels."""
    x, y, width, height = cv2.boundingRect((truth == TRUE_OBJECT).astype(np.uint8))
    margins = np.rint(np.multiply(shares, [width, height, width, height])) + pixels
    left, top, right, bottom = (margins * [-1, -1, 1, 1] + [x, y, x + width, y + height]).astype(int).tolist()
    left, top = max(left, 1), max(top, 1)  # grabCut needs some background.
    return left, top, right - left, bottom - top


def read_case(folder: Path) -> tuple[NDArray[Any], NDArray[Any], dict[str, dict[str, Any]]]:
    """Return the photo, its truth, and the prompts."""
    truth = np.array(Image.open(folder / "truth.png").convert("L"))
    prompts: dict[str, dict[str, Any]] = {
        name: {"scribbles": np.array(Image.open(folder / f"{name}.png"))}
        for name in ("scribbles", "scribbles_detailed")
    }
    random = np.random.default_rng(zlib.crc32(folder.name.encode()))
    prompts["box"] = {"box": box_around(truth, pixels=BOX_MARGIN)}
    prompts["tight"] = {"box": box_around(truth, -random.uniform(0, TIGHT, 4))}
    prompts["tightest"] = {"box": box_around(truth, -TIGHT)}
    prompts["loose"] = {"box": box_around(truth, LOOSE)}
    return np.array(Image.open(next(folder.glob("image.*"))).convert("RGB")), truth, prompts


def overlap(mask: NDArray[np.bool_], truth: NDArray[Any]) -> float:
    """Return the intersection over the union."""
    is_object = truth == TRUE_OBJECT
    return float((mask & is_object).sum() / ((mask | is_object) & (truth != UNKNOWN)).sum())


def score(tool: Any, image: NDArray[Any], truth: NDArray[Any], prompt: dict[str, Any]) -> float:
    """Return a tool's intersection over union: inside the box, if the prompt has one."""
    x, y, width, height = prompt.get("box", (0, 0, *truth.shape[::-1]))
    window = np.s_[y : y + height, x : x + width]
    return overlap(tool(image, **prompt)[window], truth[window])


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
        rows.append([PROMPTS[name], *(f"{mean:.3f}" for mean in overlaps.mean(0)), f"{worst_loss:.3f}"])
    later_strokes = range(2, CORRECTIONS + 1)
    print_table(["Given", "At first", "1 stroke", *later_strokes, "Worst loss of a photo to a stroke"], rows)


def compare(folders: list[Path], tools: dict[str, Any]) -> None:
    cases = [read_case(folder) for folder in folders]
    rows = []
    for name, title in PROMPTS.items():
        means = [
            float(np.mean([score(tool, image, truth, prompts[name]) for image, truth, prompts in cases]))
            for tool in tools.values()
        ]
        rows.append([title, *best_in_bold(means, ".3f", max)])
    print_table([f"Given, on {len(cases)} photos", *tools], rows)


def compare_times(folders: list[Path], tools: dict[str, Any]) -> None:
    cases = [read_case(folder) for folder in folders]
    ours(np.eye(9), box=(2, 2, 5, 5))  # Loads the kernels and the backbone.
    rows = []
    for name in ("scribbles", "box"):
        means = [
            float(np.mean([timed(tool, image, repeats=1, **prompts[name])[0] for image, _, prompts in cases]))
            for tool in tools.values()
        ]
        rows.append([PROMPTS[name], *best_in_bold(means, ".2f")])
    print_table([f"Seconds, the mean of {len(cases)} photos", *tools], rows)


def main() -> None:
    options = parser(__doc__, "a subfolder for each photo: image.*, truth.png, scribbles.png, scribbles_detailed.png")
    options.add_argument("--tuning", action="store_true", help="use the photos that segment was tuned on instead")
    options.add_argument("--measure", choices=["accuracy", "corrections", "time"], default="accuracy")
    arguments = options.parse_args()
    tuned_on = json.loads(WEIGHTS_FILE.read_text())["photos"]
    folders = [
        folder for folder in sorted(arguments.folder.glob("*/")) if (folder.name in tuned_on) == arguments.tuning
    ]
    tools = {"pdvision": ours, "grabCut": opencv}
    if arguments.measure == "accuracy":
        compare(folders, tools)
    elif arguments.measure == "corrections":
        simulate_user(folders)
    else:
        compare_times(folders[::3], tools)


if __name__ == "__main__":
    main()
