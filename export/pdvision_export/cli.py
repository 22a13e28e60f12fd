"""The command that turns a checkpoint into a model: `pdvision-export CHECKPOINT -o FOLDER`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from pdvision_training.errors import TrainingError, require_torch


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="pdvision-export", description="Turn a checkpoint into a model folder.", allow_abbrev=False
    )
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        metavar="FOLDER",
        help="its name is the model's (default: models/ and the checkpoint's name)",
    )
    parser.add_argument(
        "--int8",
        type=Path,
        metavar="DIR",
        help="give a denoiser or a stereo matcher graphs in integers, faster on a CPU; DIR is its training data",
    )
    arguments = parser.parse_args(argv)
    folder = arguments.out or Path("models") / arguments.checkpoint.stem
    try:
        require_torch()
        from pdvision_export.folder import export

        difference = export(arguments.checkpoint, folder, arguments.int8)
    except (TrainingError, OSError) as error:
        print(f"pdvision-export: {error}", file=sys.stderr)
        return 1
    print(f"Wrote {folder}. onnxruntime and torch agree to {difference:.1e}.")
    return 0
