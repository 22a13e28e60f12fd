"""`pdvision-train RECIPE --data DIR`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pdvision_training.errors import TrainingError, require_torch
from pdvision_training.recipe import AnyRecipe, read_recipe

if TYPE_CHECKING:
    from pdvision_training.checkpoint import Checkpoint


def _positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise ValueError
    return float(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pdvision-train", description="Train a model, or resume its training.", allow_abbrev=False
    )
    parser.add_argument("recipe", type=Path, help="a TOML recipe")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="the folder to train on; a recipe with synthetic data needs none"
    )
    parser.add_argument(
        "--checkpoint",
        type=Path,
        metavar="FILE",
        help="where to save, and resume from (default: the recipe's name with .pt, here)",
    )
    parser.add_argument(
        "--minutes", type=_positive, help="the whole training time, earlier runs included (default: the recipe's)"
    )
    parser.add_argument(
        "--start-from", type=Path, metavar="FILE", help="begin a new run with this checkpoint's weights"
    )
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--threads", type=int, help="CPU threads (default: all cores)")
    parser.add_argument(
        "--cache",
        type=Path,
        metavar="DIR",
        default=Path.home() / ".cache/pdvision/targets",
        help="for exact targets (default: ~/.cache/pdvision/targets)",
    )
    return parser


def _starting_state(recipe: AnyRecipe, path: Path, start_from: Path | None, device: str) -> "Checkpoint":
    from pdvision_training.checkpoint import Checkpoint

    source = path if path.exists() else start_from
    if source is None:
        return Checkpoint(recipe=recipe)
    state = Checkpoint.load(source, device)
    network = recipe.network
    had, wanted = (getattr(shape, "finish", 0) for shape in (state.recipe.network, network))
    if source is not path and had != wanted:  # A matcher may gain a finish, or lose it.
        network = network.model_copy(update={"finish": had})
        state.weights = {name: values for name, values in state.weights.items() if not name.startswith("finisher.")}
    if (state.recipe.task, state.recipe.network) != (recipe.task, network):
        raise TrainingError(f"{source} holds another task or network than the recipe. Name another checkpoint.")
    if source is not path:
        return state.successor(recipe)
    print(f"Resuming {path} at step {state.step}, after {state.minutes:.1f} minutes.")
    if state.recipe.training.optimiser != recipe.training.optimiser:
        state.optimiser = {}
    state.recipe = recipe
    return state


def _run(arguments: argparse.Namespace) -> int:
    recipe = read_recipe(arguments.recipe)
    if arguments.minutes:
        recipe = recipe.model_copy(
            update={"training": recipe.training.model_copy(update={"minutes": arguments.minutes})}
        )
    if (arguments.data is None) != bool(getattr(recipe.data, "synthetic", None)):
        raise TrainingError("Give --data DIR or, in a CRF's recipe, data.synthetic: one of the two.")
    require_torch()
    import cv2
    import torch

    from pdvision_training.loop import train
    from pdvision_training.trainables import open_trainable

    device = "cuda" if arguments.device != "cpu" and torch.cuda.is_available() else "cpu"
    if arguments.device == "cuda" != device:
        raise TrainingError("PyTorch finds no CUDA device.")
    if arguments.threads is not None:
        torch.set_num_threads(max(arguments.threads, 1))
        cv2.setNumThreads(max(arguments.threads, 1))
    torch.set_flush_denormal(True)
    path = arguments.checkpoint or Path(f"{arguments.recipe.stem}.pt")
    if path.suffix != ".pt":
        raise TrainingError("The checkpoint's name must end in .pt.")
    state = _starting_state(recipe, path, arguments.start_from, device)
    trainable = open_trainable(recipe, arguments.data, arguments.cache, device)
    print(f"Training on {trainable.images} images, on {device}. Validation measures {trainable.metric}.", flush=True)
    finished = train(trainable, state, path)
    print(f"Saved {path}. " + ("A larger --minutes trains on." if finished else "The same command resumes."))
    return 0 if finished else 130


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(_parser().parse_args(argv))
    except (TrainingError, OSError) as error:
        print(f"pdvision-train: {error}", file=sys.stderr)
        return 1
