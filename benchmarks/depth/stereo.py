"""Stereo beside OpenCV's SGBM, in one run: errors, time, memory and confidence.

The folder holds a subfolder for each scene. KITTI is scored on its non-occluded pixels.
"""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

import pdvision
from common import memory, parser, print_table, record_scores, timed

METHODS: dict[str, dict[str, str]] = {
    "default": {},
    "fast": {"quality": "fast"},
    "solver": {"method": "solver"},
    "network": {"method": "network"},
    "network-tv": {"method": "network", "model": "mrf"},
}
MODELS = {"default": "stereo", "network": "stereo-network", "network-tv": "mrf"}


def sgbm(left: NDArray[np.uint8], right: NDArray[np.uint8], labels: int) -> Callable[[], NDArray[Any]]:
    """Return a function that runs SGBM, tuned as a user would. The left edge is padded, so that it gets an answer."""
    channels = np.atleast_3d(left).shape[2]
    checks = {"uniquenessRatio": 10, "disp12MaxDiff": 1, "speckleWindowSize": 100, "speckleRange": 2}
    costs = {"P1": 200 * channels, "P2": 800 * channels, "preFilterCap": 31 if channels == 1 else 15}
    matcher = cv2.StereoSGBM.create(0, labels, 5, **costs, **checks, mode=cv2.STEREO_SGBM_MODE_SGBM_3WAY)
    views = [np.pad(view, ((0, 0), (labels, 0), (0, 0))[: view.ndim], "edge") for view in (left, right)]
    return lambda: matcher.compute(*views)[:, labels:] / np.float32(16)


def filled_from_background(disparity: NDArray[Any]) -> NDArray[Any]:
    """Give each pixel without an answer the further of the nearest answers in its row."""

    def from_left(values: NDArray[Any]) -> NDArray[Any]:
        last = np.maximum.accumulate(np.where(values >= 0, np.arange(values.shape[1]), 0), 1)
        return np.take_along_axis(np.where(values >= 0, values, np.inf), last, 1)

    return np.nan_to_num(np.minimum(from_left(disparity), from_left(disparity[:, ::-1])[:, ::-1]), posinf=0)


def read_scene(folder: Path) -> tuple[NDArray[np.uint8], NDArray[np.uint8], NDArray[Any], int]:
    """Return the views, the truth, and the labels that every method is given."""
    left, right, truth = (np.array(Image.open(folder / f"{name}.png")) for name in ("left", "right", "disp"))
    return left, right, truth / 256, max(128, 16 * (int(truth.max() / 256) // 16 + 1))


def score(folder: Path, method: str, limits: list[float]) -> list[float]:
    """Return the percentages wrong by more than each limit, the mean error, the first for the surest, and the time."""
    left, right, truth, labels = read_scene(folder)
    known = truth > 0
    wrong_of_surest = np.nan
    if method == "SGBM":
        seconds, raw = timed(sgbm(left, right, labels), repeats=5)
        errors = np.abs(filled_from_background(raw) - truth)[known]
    else:
        options: dict[str, Any] = {"max_disparity": labels - 1, **METHODS[method]}
        seconds, result = timed(pdvision.stereo, left, right, repeats=1 if "method" in options else 5, **options)
        errors = np.abs(result.disparity - truth)[known]
        surest = result.confidence[known].argsort()[len(errors) // 10 :]
        wrong_of_surest = 100 * np.mean(errors[surest] > limits[0])
    return [*(100 * np.mean(errors > limit) for limit in limits), errors.mean(), wrong_of_surest, seconds]


def peak_gigabytes(folder: Path, method: str) -> str:
    command = [sys.executable, __file__, str(folder), "--methods", method, "--only-peak"]
    return subprocess.check_output(command, text=True).strip()


def main() -> None:
    options = parser(__doc__, "the scenes")
    options.add_argument("--scenes", nargs="+", default=["*"], help="patterns for the subfolders")
    options.add_argument("--methods", nargs="+", choices=["SGBM", *METHODS], default=["SGBM", *METHODS])
    options.add_argument("--limits", nargs="+", type=float, default=[3, 4, 5], help="what counts as wrong, in pixels")
    options.add_argument("--memory", action="store_true", help="also each method's peak on the first scene")
    options.add_argument("--only-peak", action="store_true", help="for --memory: the folder is one scene")
    options.add_argument("--record", metavar="NAME", help="write the scores into the cards, under this name")
    arguments = options.parse_args()
    if arguments.only_peak:
        left, right, _, labels = read_scene(arguments.folder)
        pdvision.stereo(left, right, max_disparity=labels - 1, **METHODS[arguments.methods[0]])
        print(f"{memory() / 1e9:.2f}")
        return
    scenes = sorted(scene for pattern in arguments.scenes for scene in arguments.folder.glob(pattern) if scene.is_dir())
    limits = arguments.limits
    rows = []
    # In turns, so that a machine's slow spells hit all methods.
    scores = np.mean([[score(scene, method, limits) for method in arguments.methods] for scene in scenes], 0)
    for method, (*means, seconds) in zip(arguments.methods, scores, strict=True):
        peak = peak_gigabytes(scenes[0], method) if arguments.memory and method != "SGBM" else ""
        rows.append([method, *(f"{mean:.2f}".replace("nan", "") for mean in means), f"{seconds:.3f}", peak])
        if arguments.record and method in MODELS:
            record_scores(MODELS[method], {f"{arguments.record}, wrong by more than {limits[0]:g}, %": means[0]})
    header = [f"{len(scenes)} scenes", *(f"> {limit:g} px" for limit in limits), "Mean, px"]
    print_table([*header, "Surest", "Seconds", "GB"], rows)


if __name__ == "__main__":
    main()
