"""Writes a model folder."""

import hashlib
import tempfile
from pathlib import Path

from pdvision.files import write_atomically
from pdvision.runtime.card import CARD_FILE, GRAPH_FILE, Card
from pdvision.runtime.model import Model
from pdvision_export.agreement import largest_difference
from pdvision_export.graph import to_onnx
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.networks.pdcnn import PDCNN

_TILED_LEVELS = 5  # A network without a fixed depth looks further than any margin; this one is affordable.


def _card(state: Checkpoint, network: PDCNN, hashes: dict[str, str]) -> Card:
    recipe, shape = state.recipe, state.recipe.network
    coarsest_pixel = shape.patch * 2 ** (min(shape.levels or _TILED_LEVELS, _TILED_LEVELS) - 1)
    return Card(
        task=recipe.task,
        axes=shape.axes,
        colours=shape.colours,
        levels=shape.levels,
        tile_margin=6 * coarsest_pixel if shape.axes == 2 else coarsest_pixel,
        tile_alignment=2 * coarsest_pixel,
        valid_range=state.trained_range,
        learned_from_pairs=recipe.data.pairs,
        parameters=sum(tensor.numel() for tensor in network.parameters()),
        data={"images": state.images, "credit": recipe.data.credit, "terms": recipe.data.terms},
        training={"minutes": round(state.minutes, 1), "steps": state.step, "hardware": state.hardware},
        scores={"validation_psnr": round(state.history[-1].psnr, 2)} if state.history else {},
        recipe=recipe.model_dump(mode="json"),
        sha256=hashes,
    )


def export(checkpoint: Path, folder: Path) -> float:
    """Returns the largest difference from torch. `folder` is touched only once that has passed."""
    state = Checkpoint.load(checkpoint)
    network = PDCNN(state.recipe.network, state.recipe.task)
    network.load_state_dict(state.weights)
    graph = to_onnx(network).SerializeToString()
    hashes = {
        GRAPH_FILE: hashlib.sha256(graph).hexdigest(),
        "checkpoint": hashlib.sha256(checkpoint.read_bytes()).hexdigest(),
    }
    files = {GRAPH_FILE: graph, CARD_FILE: _card(state, network, hashes).model_dump_json(indent=2).encode() + b"\n"}
    with tempfile.TemporaryDirectory() as trial:
        for name, content in files.items():
            (Path(trial) / name).write_bytes(content)
        difference = largest_difference(network, Model(Path(trial), "cpu"))
    for name, content in files.items():
        with write_atomically(folder / name) as file:
            file.write(content)
    return difference
