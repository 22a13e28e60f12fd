"""Writes a model folder."""

import hashlib
import tempfile
from pathlib import Path
from typing import Any

import onnx

from pdvision.files import write_atomically
from pdvision.runtime.card import CARD_FILE, GRAPH_FILE, INT8_FILE, Card, CrfCard
from pdvision.runtime.folder import open_model
from pdvision.runtime.model import Model
from pdvision_export.agreement import largest_difference
from pdvision_export.crf import crf_to_onnx, largest_crf_difference
from pdvision_export.graph import to_onnx
from pdvision_export.int8 import checked_loss, to_int8
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.course import noisy_dataset
from pdvision_training.crf.course import build_crf
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.errors import TrainingError
from pdvision_training.networks.pdcnn import PDCNN
from pdvision_training.recipe import AnyRecipe, Recipe

_TILED_LEVELS = 5  # A network without a fixed depth looks further than any margin; this one is affordable.


def trained_network(state: Checkpoint) -> Any:
    recipe = state.recipe
    network = build_crf(recipe) if isinstance(recipe, CrfRecipe) else PDCNN(recipe.network, recipe.task)
    network.load_state_dict(state.weights)
    return network


def difference_from(network: Any, folder: Path) -> float:
    """Raises if the model in that folder does not compute what the network does."""
    model = open_model(folder, "cpu")
    if isinstance(model, Model):
        return largest_difference(network, model.in_floats())
    return largest_crf_difference(network, model)


def _network_card(recipe: Recipe, valid_range: tuple[float, float], provenance: dict[str, Any]) -> Card:
    shape = recipe.network
    coarsest_pixel = shape.patch * 2 ** (min(shape.levels or _TILED_LEVELS, _TILED_LEVELS) - 1)
    return Card(
        axes=shape.axes,
        colours=shape.colours,
        levels=shape.levels,
        tile_margin=coarsest_pixel * (1 if shape.axes == 3 else 12 if shape.levels else 6),
        tile_alignment=2 * coarsest_pixel,
        valid_range=valid_range,
        learned_from_pairs=recipe.data.pairs,
        **provenance,
    )


def _crf_channels(recipe: CrfRecipe) -> int | None:
    return None if recipe.network.form in ("stereo-potts", "one-weight") else recipe.network.channels


def _card(state: Checkpoint, network: Any, hashes: dict[str, str]) -> Card | CrfCard:
    recipe = state.recipe
    provenance = {
        "task": recipe.task,
        "parameters": sum(tensor.numel() for tensor in network.parameters()),
        "data": {"images": state.images, "credit": recipe.data.credit, "terms": recipe.data.terms},
        "training": {
            "minutes": round(state.minutes, 1),
            "earlier_minutes": round(state.earlier_minutes, 1),
            "steps": state.step,
            "hardware": state.hardware,
        },
        "scores": {f"validation {state.metric}": round(state.history[-1].score, 2)} if state.history else {},
        "recipe": recipe.model_dump(mode="json"),
        "sha256": hashes,
    }
    if isinstance(recipe, Recipe):
        return _network_card(recipe, state.trained_range, provenance)
    labels = recipe.network.labels if recipe.task == "crf" else None
    return CrfCard(channels=_crf_channels(recipe), labels=labels, tile_margin=network.reach, **provenance)


def _checked_int8(network: Any, recipe: AnyRecipe, card: Card | CrfCard, model: onnx.ModelProto, data: Path) -> bytes:
    """Notes the graph and its loss in the card."""
    if not (isinstance(recipe, Recipe) and isinstance(card, Card) and card.task == "denoise" and card.levels):
        raise TrainingError("--int8 is for a denoiser whose recipe sets network.levels.")
    dataset = noisy_dataset(recipe, data)
    graph = to_int8(network, dataset).SerializeToString()
    loss = checked_loss(Model("", card, model, "cpu", graph), dataset)
    card.scores["lost in int8, dB"] = round(loss, 3)
    card.sha256[INT8_FILE] = hashlib.sha256(graph).hexdigest()
    return graph


def export(checkpoint: Path, folder: Path, int8_data: Path | None = None) -> float:
    """Returns the largest difference from torch. `folder` is touched only once that has passed."""
    state = Checkpoint.load(checkpoint)
    network, recipe = trained_network(state), state.recipe
    model = crf_to_onnx(network, _crf_channels(recipe)) if isinstance(recipe, CrfRecipe) else to_onnx(network)
    files = {GRAPH_FILE: model.SerializeToString()}
    hashes = {
        GRAPH_FILE: hashlib.sha256(files[GRAPH_FILE]).hexdigest(),
        "checkpoint": hashlib.sha256(checkpoint.read_bytes()).hexdigest(),
    }
    card = _card(state, network, hashes)
    if int8_data is not None:
        files[INT8_FILE] = _checked_int8(network, recipe, card, model, int8_data)
    files[CARD_FILE] = card.model_dump_json(indent=2).encode() + b"\n"
    with tempfile.TemporaryDirectory() as trial:
        for name, content in files.items():
            (Path(trial) / name).write_bytes(content)
        difference = difference_from(network, Path(trial))
    for name, content in files.items():
        with write_atomically(folder / name) as file:
            file.write(content)
    if INT8_FILE not in files:
        (folder / INT8_FILE).unlink(missing_ok=True)  # Of an earlier export.
    return difference
