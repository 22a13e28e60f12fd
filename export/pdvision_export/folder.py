"""Writes a model folder."""

import hashlib
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx

from pdvision.files import write_atomically
from pdvision.runtime.card import CARD_FILE, FINISH_FILE, FINISH_INT8_FILE, GRAPH_FILE, INT8_FILE, Card, FeatureCard
from pdvision.runtime.folder import open_model
from pdvision.runtime.model import Model
from pdvision_export import stereo_int8
from pdvision_export.agreement import largest_difference
from pdvision_export.features import features_to_onnx, finisher_to_onnx, largest_feature_difference
from pdvision_export.graph import to_onnx
from pdvision_export.int8 import checked_loss, to_int8
from pdvision_export.precision import LEAST_DB, tf32_agreement
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.crf.matcher import Matcher
from pdvision_training.errors import TrainingError
from pdvision_training.models import build_model
from pdvision_training.networks.pdcnn import PDCNN
from pdvision_training.recipe import AnyRecipe, Architecture, EstimatorRecipe, Recipe, ToneRecipe
from pdvision_training.trainables import noisy_dataset

_TILED_LEVELS = 5  # A network without a fixed depth looks further than any margin; this one is affordable.


def trained_network(state: Checkpoint) -> Any:
    """Return the checkpoint's model with its weights."""
    network = build_model(state.recipe)
    network.load_state_dict(state.weights)
    return network


def difference_from(network: Any, folder: Path) -> float:
    """Return how far the folder's model lies from the network, or raise if it does not compute the same."""
    model = open_model(folder)
    if isinstance(model, Model):
        return largest_difference(network, model.in_floats())
    return largest_feature_difference(network, model.in_floats())


def _margin_in_coarsest_pixels(shape: Architecture) -> int:
    """Return the context that a tile gets. Volumes can afford little, and deep networks less than shallow ones."""
    if shape.axes == 3:
        return 1
    return 8 if shape.levels else 6


def _network_card(network: PDCNN, recipe: Recipe, valid_range: tuple[float, float], provenance: dict[str, Any]) -> Card:
    shape = recipe.network
    coarsest_pixel = shape.patch * 2 ** (min(shape.levels or _TILED_LEVELS, _TILED_LEVELS) - 1)
    if shape.axes == 2:
        agreement = round(tf32_agreement(network, valid_range), 1)
        provenance["scores"]["TF32 against float32, dB"] = agreement
        provenance["cuda_precision"] = "tf32" if agreement >= LEAST_DB else "float32"
    return Card(
        axes=shape.axes,
        colours=shape.colours,
        levels=shape.levels,
        tile_margin=coarsest_pixel * _margin_in_coarsest_pixels(shape),
        tile_alignment=2 * coarsest_pixel,
        valid_range=valid_range,
        learned_from_pairs=recipe.data.pairs,
        blind=recipe.data.blind,
        **provenance,
    )


def _validation_scores(state: Checkpoint) -> dict[str, float]:
    name = f"validation {state.metric}"
    if state.start and state.best:
        return {name: round(state.best.score, 2), f"{name}, at the start": round(state.start.score, 2)}
    return {name: round(state.history[-1].score, 2)} if state.history else {}


def card_of(state: Checkpoint, network: Any) -> Card | FeatureCard:
    """Describe a checkpoint's model. The files' hashes are left to add."""
    recipe = state.recipe
    provenance = {
        "task": recipe.task,
        "needs": recipe.needs,
        "parameters": sum(tensor.numel() for tensor in network.parameters()),
        "data": {"images": state.images, "credit": recipe.data.credit, "terms": recipe.data.terms},
        "training": {
            "minutes": round(state.minutes, 1),
            "earlier_minutes": round(state.earlier_minutes, 1),
            "steps": state.step,
            "hardware": state.hardware,
            "stages": [stage.model_dump() for stage in state.stages()],
        },
        "scores": _validation_scores(state),
        "recipe": recipe.model_dump(mode="json"),
        "sha256": {},
    }
    if isinstance(recipe, Recipe):
        return _network_card(network, recipe, state.trained_range, provenance)
    if isinstance(recipe, EstimatorRecipe):
        return FeatureCard(kind="estimator", channels=3, labels=None, tile_margin=0, **provenance)
    if isinstance(recipe, ToneRecipe):
        return FeatureCard(
            kind="estimator", channels=network.channels, labels=None, tile_margin=network.reach, **provenance
        )
    labels = recipe.network.labels if recipe.needs.reads == "features" else None
    channels = None if recipe.network.form in ("stereo-potts", "one-weight") else recipe.network.channels
    return FeatureCard(channels=channels, labels=labels, tile_margin=network.reach, **provenance)


def _checked_int8(
    network: Any, recipe: AnyRecipe, card: Card | FeatureCard, model: onnx.ModelProto, data: Path
) -> bytes:
    """Notes the graph and its loss in the card."""
    if not (isinstance(recipe, Recipe) and isinstance(card, Card) and card.needs.denoises and card.levels):
        raise TrainingError("--int8 is for a denoiser whose recipe sets network.levels, or a stereo matcher.")
    dataset = noisy_dataset(recipe, data)
    graph = to_int8(network, dataset).SerializeToString()
    loss = checked_loss(Model("", card, model, graph), dataset)
    card.scores["lost in int8, dB"] = round(loss, 3)
    card.sha256[INT8_FILE] = hashlib.sha256(graph).hexdigest()
    return graph


def export(checkpoint: Path, folder: Path, int8_data: Path | None = None) -> float:
    """Write a checkpoint's model into `folder` once it agrees with torch, and return their largest difference."""
    state = Checkpoint.load(checkpoint)
    if state.keeps_start:
        print(f"Training did not beat the starting weights of {checkpoint}, so the model has those.", file=sys.stderr)
    network, recipe = trained_network(state), state.recipe
    card = card_of(state.kept(), network)
    model = features_to_onnx(network, card) if isinstance(card, FeatureCard) else to_onnx(network)
    files = {GRAPH_FILE: model.SerializeToString()}
    if finisher := getattr(network, "finisher", None):
        files[FINISH_FILE] = finisher_to_onnx(finisher).SerializeToString()
    hashed = files | {"checkpoint": checkpoint.read_bytes()}
    card.sha256 = {name: hashlib.sha256(content).hexdigest() for name, content in hashed.items()}
    if int8_data is not None and isinstance(network, Matcher):
        files |= stereo_int8.checked_graphs(network, recipe, card, files, int8_data)
    elif int8_data is not None:
        files[INT8_FILE] = _checked_int8(network, recipe, card, model, int8_data)
    files[CARD_FILE] = card.model_dump_json(indent=2).encode() + b"\n"
    with tempfile.TemporaryDirectory() as trial:
        for name, content in files.items():
            (Path(trial) / name).write_bytes(content)
        difference = difference_from(network, Path(trial))
    for name, content in files.items():
        with write_atomically(folder / name) as file:
            file.write(content)
    for name in {INT8_FILE, FINISH_FILE, FINISH_INT8_FILE} - files.keys():
        (folder / name).unlink(missing_ok=True)  # Of an earlier export.
    return difference
