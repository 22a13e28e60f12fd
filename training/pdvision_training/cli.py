"""The command that trains a model: `pdvision-train RECIPE --data PATH`."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pdvision_training.errors import TrainingError, require_torch
from pdvision_training.recipe import AnyRecipe, Recipe, checked_recipe, find_recipe, read_recipe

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
    parser.add_argument("recipe", type=Path, help="a TOML file, or the name of a shipped recipe, such as denoise-self")
    parser.add_argument("--show", action="store_true", help="print the recipe, to save and edit it, and stop")
    parser.add_argument(
        "--data", type=Path, metavar="PATH", help="the folder or the stack to train on; synthetic data needs none"
    )
    parser.add_argument("--axes", help="the axes of the data's files where they name none, such as TYX")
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
        "--start-from",
        metavar="MODEL",
        help="begin with the weights of a shipped model, a model folder or a checkpoint",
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


def _resumed(recipe: AnyRecipe, path: Path, has_start: bool) -> "Checkpoint":
    from pdvision_training.checkpoint import Checkpoint

    state = Checkpoint.load(path)
    if has_start:
        recipe = _with_network_of(state.recipe, recipe)
    if state.recipe.task != recipe.task or state.recipe.network != recipe.network:
        raise TrainingError(f"{path} holds another task or network than the recipe. Name another with --checkpoint.")
    print(f"Resuming {path} at step {state.step}, after {state.minutes:.1f} minutes. Delete it to start afresh.")
    if state.recipe.training.optimiser != recipe.training.optimiser:
        state.optimiser = {}
    state.recipe = recipe
    return state


def _with_network_of(trained: AnyRecipe, recipe: AnyRecipe) -> AnyRecipe:
    """Return the recipe with the trained one's network, if both are PD-CNNs for one task."""
    if isinstance(recipe, Recipe) and recipe.task == trained.task:
        return recipe.model_copy(update={"network": trained.network})
    return recipe


def _started_from(recipe: AnyRecipe, name: str) -> "Checkpoint":
    from pdvision_training.trained import open_trained

    state = open_trained(name)
    if state.recipe.task != recipe.task:
        raise TrainingError(f"{name} is a model for {state.recipe.task}, and the recipe is for {recipe.task}.")
    fitted = _with_network_of(state.recipe, recipe)
    if fitted != recipe:
        print(f"The network is that of {name}, not the recipe's.")
    network = fitted.network
    stored_finish = getattr(state.recipe.network, "finish", 0)
    if stored_finish != getattr(network, "finish", 0):  # A matcher may gain a finish, or lose it.
        network = network.model_copy(update={"finish": stored_finish})
        state.weights = {key: values for key, values in state.weights.items() if not key.startswith("finisher.")}
    if network != state.recipe.network:
        raise TrainingError(f"{name} has another network than the recipe. Copy the [network] of its own recipe.")
    return state.successor(fitted)


def _starting_state(recipe: AnyRecipe, path: Path, start_from: str | None) -> "Checkpoint":
    from pdvision_training.checkpoint import Checkpoint

    if path.exists():
        return _resumed(recipe, path, has_start=start_from is not None)
    if start_from:
        return _started_from(recipe, start_from)
    if isinstance(recipe, Recipe) and recipe.data.pairs:
        print("Starting from untrained weights, which needs hours. --start-from denoise-blind-grey needs minutes.")
    return Checkpoint(recipe=recipe)


def _recipe(arguments: argparse.Namespace) -> AnyRecipe:
    """Return the recipe with the command line's changes."""
    recipe = read_recipe(find_recipe(arguments.recipe))
    has_data = arguments.data is not None
    is_synthetic = bool(getattr(recipe.data, "synthetic", None))
    if has_data == is_synthetic:
        raise TrainingError("Give --data PATH or, in a CRF's recipe, data.synthetic: one of the two.")
    tables = recipe.model_dump()
    if arguments.minutes:
        # The schedule must follow the clock. One by steps would be cut off before its learning rate has fallen.
        tables["training"] |= {"minutes": arguments.minutes, "steps": None}
    if arguments.axes:
        tables["data"]["axes"] = arguments.axes.upper()
    return checked_recipe(tables, arguments.recipe)


def _set_up_torch(wanted_device: str, threads: int | None) -> str:
    """Apply the process's settings, and return the device to train on."""
    import cv2
    import torch

    if threads is not None:
        torch.set_num_threads(max(threads, 1))
        cv2.setNumThreads(max(threads, 1))
    torch.set_flush_denormal(True)
    if wanted_device != "cpu" and torch.cuda.is_available():
        torch.backends.cudnn.benchmark = True  # A run sees few shapes, each many times.
        return "cuda"
    if wanted_device == "cuda":
        raise TrainingError("PyTorch finds no CUDA device.")
    return "cpu"


def _run(arguments: argparse.Namespace) -> int:
    if arguments.show:
        print(find_recipe(arguments.recipe).read_text(encoding="utf-8-sig"), end="")
        return 0
    recipe = _recipe(arguments)
    path = arguments.checkpoint or Path(f"{arguments.recipe.stem}.pt")
    if path.suffix != ".pt":
        raise TrainingError("The checkpoint's name must end in .pt.")
    # torch is imported only now, so that --help and a faulty recipe are answered at once, and without it.
    require_torch()
    from pdvision_training.loop.run import train
    from pdvision_training.trainables import open_trainable

    device = _set_up_torch(arguments.device, arguments.threads)
    state = _starting_state(recipe, path, arguments.start_from)
    trainable = open_trainable(state.recipe, arguments.data, arguments.cache, device)
    print(*trainable.remarks, f"Training on {trainable.images} images, on {device}.", sep="\n", flush=True)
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
