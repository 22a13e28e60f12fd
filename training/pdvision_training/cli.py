"""The command that trains a model: `pdvision-train RECIPE --data DIR`."""

import argparse
import signal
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


def _check_same_network(stored: AnyRecipe, task: str, network: object, path: Path) -> None:
    if stored.task != task or stored.network != network:
        raise TrainingError(f"{path} holds another task or network than the recipe. Name another checkpoint.")


def _resumed(state: "Checkpoint", recipe: AnyRecipe, path: Path) -> "Checkpoint":
    _check_same_network(state.recipe, recipe.task, recipe.network, path)
    print(f"Resuming {path} at step {state.step}, after {state.minutes:.1f} minutes.")
    if state.recipe.training.optimiser != recipe.training.optimiser:
        state.optimiser = {}
    state.recipe = recipe
    return state


def _started_from(state: "Checkpoint", recipe: AnyRecipe, path: Path) -> "Checkpoint":
    network = recipe.network
    stored_finish = getattr(state.recipe.network, "finish", 0)
    if stored_finish != getattr(network, "finish", 0):  # A matcher may gain a finish, or lose it.
        network = network.model_copy(update={"finish": stored_finish})
        state.weights = {name: values for name, values in state.weights.items() if not name.startswith("finisher.")}
    _check_same_network(state.recipe, recipe.task, network, path)
    return state.successor(recipe)


def _starting_state(recipe: AnyRecipe, path: Path, start_from: Path | None, device: str) -> "Checkpoint":
    from pdvision_training.checkpoint import Checkpoint

    if path.exists():
        return _resumed(Checkpoint.load(path, device), recipe, path)
    if start_from:
        return _started_from(Checkpoint.load(start_from, device), recipe, start_from)
    return Checkpoint(recipe=recipe)


def _recipe(arguments: argparse.Namespace) -> AnyRecipe:
    recipe = read_recipe(arguments.recipe)
    has_folder = arguments.data is not None
    is_synthetic = bool(getattr(recipe.data, "synthetic", None))
    if has_folder == is_synthetic:
        raise TrainingError("Give --data DIR or, in a CRF's recipe, data.synthetic: one of the two.")
    if arguments.minutes:
        schedule = recipe.training.model_copy(update={"minutes": arguments.minutes})
        return recipe.model_copy(update={"training": schedule})
    return recipe


def _set_up_torch(wanted_device: str, threads: int | None) -> str:
    """Apply the process's settings, and return the device to train on."""
    import cv2
    import torch

    if threads is not None:
        torch.set_num_threads(max(threads, 1))
        cv2.setNumThreads(max(threads, 1))
    torch.set_flush_denormal(True)
    if wanted_device != "cpu" and torch.cuda.is_available():
        return "cuda"
    if wanted_device == "cuda":
        raise TrainingError("PyTorch finds no CUDA device.")
    return "cpu"


def _run(arguments: argparse.Namespace) -> int:
    recipe = _recipe(arguments)
    path = arguments.checkpoint or Path(f"{arguments.recipe.stem}.pt")
    if path.suffix != ".pt":
        raise TrainingError("The checkpoint's name must end in .pt.")
    # torch is imported only now, so that --help and a faulty recipe are answered at once, and without it.
    require_torch()
    from pdvision_training.loop import train
    from pdvision_training.trainables import open_trainable

    device = _set_up_torch(arguments.device, arguments.threads)
    state = _starting_state(recipe, path, arguments.start_from, device)
    trainable = open_trainable(recipe, arguments.data, arguments.cache, device)
    print(f"Training on {trainable.images} images, on {device}. Validation measures {trainable.metric}.", flush=True)
    if train(trainable, state, path):
        print(f"Saved {path}. A larger --minutes trains on.")
        return 0
    print(f"Saved {path}. The same command resumes.")
    return 128 + signal.SIGINT


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        return _run(_parser().parse_args(argv))
    except (TrainingError, OSError) as error:
        print(f"pdvision-train: {error}", file=sys.stderr)
        return 1
