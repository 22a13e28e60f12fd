"""What the two recipes without clean images gain on a noise that no shipped model has seen: stripes.

Each column has its own offset, of σ = 15 in 255, over white noise of σ = 8. The recipes start from denoise-blind-grey,
and train on 60 of the photos. They are scored on twelve BSD68 photos.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import pdvision
from common import ROOT, parser, photos, print_table, psnr

RECIPES = {"denoise-self": ["noisy"], "denoise-two-shots": ["noisy", "second"]}


def striped(clean: Any, random: np.random.Generator) -> Any:
    return (clean + random.normal(0, 15 / 255, clean.shape[1]) + random.normal(0, 8 / 255, clean.shape)).astype("f")


def main() -> None:
    options = parser(__doc__, "the training photos")
    options.add_argument("test", type=Path, help="BSD68")
    options.add_argument("--steps", type=int, default=200)
    arguments, random = options.parse_args(), np.random.default_rng(0)
    tests = [(striped(clean, random), clean) for clean in photos(arguments.test, 12)]

    def score(**model: Any) -> str:
        return f"{np.mean([psnr(pdvision.denoise(noisy, **model).image, clean) for noisy, clean in tests]):.2f}"

    rows = [["The input", f"{np.mean([psnr(*pair) for pair in tests]):.2f}"], ["The shipped models", score()]]
    commands, start = Path(sys.executable).parent, ROOT / "training/checkpoints/denoise-blind-grey.pt"
    for name, folders in RECIPES.items():
        with tempfile.TemporaryDirectory() as scratch:
            for folder in (Path(scratch, "data", folder) for folder in folders):
                folder.mkdir(parents=True)
                for index, clean in enumerate(photos(arguments.folder, 60)):
                    np.save(folder / f"{index}.npy", striped(clean, random))
            recipe = (ROOT / f"training/recipes/{name}.toml").read_text(encoding="utf-8")
            Path(scratch, "mine.toml").write_text(re.sub(r"steps = \d+", f"steps = {arguments.steps}", recipe))
            for command in (
                ["pdvision-train", "mine.toml", "--data", "data", "--start-from", start],
                ["pdvision-export", "mine.pt"],
            ):
                subprocess.run([commands / command[0], *command[1:]], cwd=scratch, check=True, stdout=sys.stderr)
            rows.append(
                [f"`{name}.toml`, {arguments.steps} steps", score(model="mine", models=Path(scratch, "models"))]
            )
    print_table(["Stripes", "PSNR"], rows)


if __name__ == "__main__":
    main()
