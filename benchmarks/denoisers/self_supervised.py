"""What training without clean images gains, beside the shipped models. Every run starts from denoise-blind-grey.

The stripes are an offset for each column, of σ = 15 in 255, over white noise of σ = 8. A time-lapse is 24 frames of
288 x 288 pixels that pan over one photo. Those models are scored on six frames each of two videos, as stacks. The
models that learn from 60 photos, alone or in two shots, are scored on twelve BSD68 photos. The last model learns from
W2S's 30 noisy training frames, and is scored against the means of W2S's nine test scenes.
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


class Case(NamedTuple):
    """A recipe, the files that it trains on, and the noisy and clean images that its model is scored on."""

    recipe: str
    files: dict[str, Any]
    tests: list[tuple[Any, Any]]


def striped(clean: Any, random: np.random.Generator, fixed: bool = False) -> Any:
    """Add stripes and white noise to an image or a stack. Fixed stripes are the same in all frames."""
    shape = clean.shape[-1:] if fixed else (*clean.shape[:-2], 1, clean.shape[-1])
    return (clean + random.normal(0, STRIPES, shape) + random.normal(0, WHITE, clean.shape)).astype("f")


def time_lapse(data: Path, fixed: bool) -> Case:
    random = np.random.default_rng(0)
    (photo,) = photos(data / "photos/bsd432", 1)
    shifts = [np.array([[1, 0, -1.3 * frame], [0, 1, -0.6 * frame]]) for frame in range(FRAMES)]
    frames = np.stack([cv2.warpAffine(photo, shift, (SIDE, SIDE), flags=cv2.INTER_CUBIC) for shift in shifts])
    videos = [sorted((data / "video" / name).glob("*.png"))[:6] for name in ("calendar", "foliage")]
    stacks = [np.stack([read_photo(path) for path in paths]) for paths in videos]
    tests = [(striped(clean, random, fixed), clean) for clean in stacks]
    return Case("denoise-self", {"cells.tif": striped(frames, random, fixed)}, tests)


def striped_photos(data: Path, recipe: str, folders: list[str]) -> Case:
    random = np.random.default_rng(0)
    tests = [(striped(clean, random), clean) for clean in photos(data / "denoise/bsd68", 12)]
    cleans = list(enumerate(photos(data / "photos/bsd432", 60)))
    files = {f"{folder}/{index}.tif": striped(clean, random) for folder in folders for index, clean in cleans}
    return Case(recipe, files, tests)


def microscope(data: Path) -> Case:
    files = {
        f"{scene.name}.tif": read_photo(scene / "noisy.png") for scene in sorted((data / "denoise/w2s-train").iterdir())
    }
    scenes = sorted((data / "denoise/w2s-test").iterdir())
    return Case(
        "denoise-self", files, [(read_photo(scene / "noisy.png"), read_photo(scene / "mean.png")) for scene in scenes]
    )


CASES: dict[str, Callable[[Path], Case]] = {
    "One time-lapse, changing stripes": lambda data: time_lapse(data, fixed=False),
    "One time-lapse, fixed stripes": lambda data: time_lapse(data, fixed=True),
    "Two shots of 60 photos, stripes": lambda data: striped_photos(data, "denoise-two-shots", ["noisy", "second"]),
    "60 single photos, stripes": lambda data: striped_photos(data, "denoise-self", ["noisy"]),
    "30 single frames of W2S": microscope,
}


def score(case: Case, **model: Any) -> str:
    scores = []
    for noisy, clean in case.tests:
        result = pdvision.denoise(noisy, axes="TYX"[-noisy.ndim :], **model).image
        scores.append(psnr(result, clean))
    return f"{np.mean(scores):.2f}"


def measure(case: Case, steps: int) -> list[str]:
    """Train, export and score in the current folder. The recipe goes by steps, so that the run is repeatable."""
    for name, values in case.files.items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(Path("data", name), values, imagej=True, metadata={"axes": "TYX"[-values.ndim :]})
    recipe = shipped_recipes()[case.recipe].read_text(encoding="utf-8")
    Path("mine.toml").write_text(re.sub(r"minutes = \d+", f"steps = {steps}", recipe), encoding="utf-8")
    started = time.process_time()
    with contextlib.redirect_stdout(sys.stderr):
        if train(["mine.toml", "--data", "data", "--start-from", "denoise-blind-grey", "--threads", "1"]):
            sys.exit("Training failed.")
        minutes = (time.process_time() - started) / 60
        export(["mine.pt"])
    kept = "The starting weights" if Checkpoint.load(Path("mine.pt")).keeps_start else "New weights"
    noisy = f"{np.mean([psnr(*pair) for pair in case.tests]):.2f}"
    return [noisy, score(case), score(case, model="mine", models="models"), kept, f"{minutes:.1f}"]


def main() -> None:
    options = parser(__doc__, "the data sets")
    options.add_argument("--steps", type=int, default=200)
    options.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    arguments = options.parse_args()
    rows = []
    for name in arguments.cases:
        case = CASES[name](arguments.folder.absolute())
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            rows.append([name, *measure(case, arguments.steps)])
    print_table(["Trained on", "Input, dB", "Shipped models", "Trained model", "It keeps", "CPU minutes"], rows)


if __name__ == "__main__":
    main()
