"""What the recipe denoise-self gains over the shipped models. Every run starts from denoise-blind-grey.

The stripes are an offset for each column, of σ = 15 in 255, over white noise of σ = 8. A time-lapse is 24 frames of
288 x 288 pixels that pan over one smooth photo. Its model is scored on stacks of six frames: one that pans over the
unseen rest of that photo, and two videos that are full of detail. The model that learns from 60 photos is scored on
twelve of BSD68. The last learns from W2S's 30 noisy training frames, and is scored against the test scenes' means.
"""

import contextlib
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import tifffile

import pdvision
from common import parser, photos, print_table, psnr, read_photo
from pdvision_export.cli import main as export
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.cli import main as train
from pdvision_training.recipe import shipped_recipes

STRIPES, WHITE = 15 / 255, 8 / 255
FRAMES, SIDE = 24, 288
UNSEEN_LEFT, UNSEEN_WIDTH = 324, 144


class Case(NamedTuple):
    """The files to train on, and the sets of noisy and clean images to score the model on."""

    files: dict[str, Any]
    tests: dict[str, list[tuple[Any, Any]]]


def striped(clean: Any, random: np.random.Generator, fixed: bool = False) -> Any:
    """Add stripes and white noise to an image or a stack. Fixed stripes are the same in all frames."""
    shape = clean.shape[-1:] if fixed else (*clean.shape[:-2], 1, clean.shape[-1])
    return (clean + random.normal(0, STRIPES, shape) + random.normal(0, WHITE, clean.shape)).astype("f")


def pan(photo: Any, frames: int, size: tuple[int, int], left: int = 0) -> Any:
    shifts = [np.array([[1, 0, -left - 1.3 * frame], [0, 1, -0.6 * frame]]) for frame in range(frames)]
    return np.stack([cv2.warpAffine(photo, shift, size, flags=cv2.INTER_CUBIC) for shift in shifts])


def time_lapse(data: Path, fixed: bool) -> Case:
    random = np.random.default_rng(0)
    (photo,) = photos(data / "photos/bsd432", 1)
    videos = [sorted((data / "video" / name).glob("*.png"))[:6] for name in ("calendar", "foliage")]
    stacks = [np.stack([read_photo(path) for path in paths]) for paths in videos]
    of_videos = [(striped(clean, random, fixed), clean) for clean in stacks]
    files = {"cells.tif": striped(pan(photo, FRAMES, (SIDE, SIDE)), random, fixed)}
    unseen = pan(photo, 6, (UNSEEN_WIDTH, SIDE), UNSEEN_LEFT)
    tests = {"The rest of its scene": [(striped(unseen, random, fixed), unseen)], "Two other videos": of_videos}
    return Case(files, tests)


def striped_photos(data: Path) -> Case:
    random = np.random.default_rng(0)
    tests = [(striped(clean, random), clean) for clean in photos(data / "denoise/bsd68", 12)]
    cleans = photos(data / "photos/bsd432", 60)
    files = {f"noisy/{index}.tif": striped(clean, random) for index, clean in enumerate(cleans)}
    return Case(files, {"12 other photos": tests})


def microscope(data: Path) -> Case:
    files = {
        f"{scene.name}.tif": read_photo(scene / "noisy.png") for scene in sorted((data / "denoise/w2s-train").iterdir())
    }
    scenes = sorted((data / "denoise/w2s-test").iterdir())
    tests = [(read_photo(scene / "noisy.png"), read_photo(scene / "mean.png")) for scene in scenes]
    return Case(files, {"9 other scenes": tests})


CASES: dict[str, Callable[[Path], Case]] = {
    "One time-lapse, changing stripes": lambda data: time_lapse(data, fixed=False),
    "One time-lapse, fixed stripes": lambda data: time_lapse(data, fixed=True),
    "60 single photos, stripes": striped_photos,
    "30 single frames of W2S": microscope,
}


def score(tests: list[tuple[Any, Any]], **model: Any) -> str:
    scores = []
    for noisy, clean in tests:
        result = pdvision.denoise(noisy, axes="TYX"[-noisy.ndim :], **model).image
        scores.append(psnr(result, clean))
    return f"{np.mean(scores):.2f}"


def measure(case: Case, steps: int) -> list[list[str]]:
    """Train, export and score in the current folder. The recipe goes by steps, so that the run is repeatable."""
    for name, values in case.files.items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(Path("data", name), values, imagej=True, metadata={"axes": "TYX"[-values.ndim :]})
    recipe = shipped_recipes()["denoise-self"].read_text(encoding="utf-8")
    Path("mine.toml").write_text(re.sub(r"minutes = \d+", f"steps = {steps}", recipe), encoding="utf-8")
    started = time.process_time()
    with contextlib.redirect_stdout(sys.stderr):
        if train(["mine.toml", "--data", "data", "--start-from", "denoise-blind-grey", "--threads", "1"]):
            sys.exit("Training failed.")
        minutes = (time.process_time() - started) / 60
        export(["mine.pt"])
    kept = "The starting weights" if Checkpoint.load(Path("mine.pt")).keeps_start else "New weights"
    rows = []
    for name, tests in case.tests.items():
        noisy = f"{np.mean([psnr(*pair) for pair in tests]):.2f}"
        rows.append([name, noisy, score(tests), score(tests, model="mine", models="models"), kept, f"{minutes:.1f}"])
    return rows


def main() -> None:
    options = parser(__doc__, "the data sets")
    options.add_argument("--steps", type=int, default=200)
    options.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    arguments = options.parse_args()
    rows = []
    for name in arguments.cases:
        case = CASES[name](arguments.folder.absolute())
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            rows += [[name, *row] for row in measure(case, arguments.steps)]
    header = ["Trained on", "Scored on", "Input, dB", "Shipped models", "Trained model", "It keeps", "CPU minutes"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
