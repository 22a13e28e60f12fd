"""Opens trained weights by name or by path. A wheel lacks most checkpoints, so they are read from the graphs."""

from pathlib import Path

import onnx
import torch
from onnx import numpy_helper
from pydantic import TypeAdapter
from torch import Tensor

from pdvision.errors import SetupError
from pdvision.runtime.card import CARD_FILE, FINISH_FILE, GRAPH_FILE, Card
from pdvision.runtime.folder import open_model
from pdvision.runtime.store import SHIPPED
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.errors import TrainingError
from pdvision_training.models import build_model
from pdvision_training.recipe import AnyRecipe, shipped_folder

_EXPORTED_PREFIX = "network."  # Before each parameter's name in a graph.


def _named_weights(path: Path) -> dict[str, Tensor]:
    """Return the parameters that a graph holds under their own names."""
    model = onnx.load(path)
    tensors = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in [*model.graph.node, *(node for function in model.functions for node in function.node)]:
        if node.op_type == "Constant":
            tensors[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in tensors:  # Equal parameters are stored once.
            tensors[node.output[0]] = tensors[node.input[0]]
    return {
        name.removeprefix(_EXPORTED_PREFIX): torch.tensor(numpy_helper.to_array(tensor))
        for name, tensor in tensors.items()
        if name.startswith(_EXPORTED_PREFIX)
    }


def _from_folder(folder: Path) -> Checkpoint | None:
    """Return a model's weights and provenance, or None if its export has folded some parameters into others."""
    try:
        card = open_model(folder).card
    except SetupError as error:
        raise TrainingError(str(error)) from None
    recipe: AnyRecipe = TypeAdapter(AnyRecipe).validate_python(card.recipe)
    found = _named_weights(folder / GRAPH_FILE)
    if FINISH_FILE in card.sha256:
        found |= {f"finisher.{name}": values for name, values in _named_weights(folder / FINISH_FILE).items()}
    with torch.random.fork_rng(devices=[]):
        names = build_model(recipe).state_dict().keys()
    if not found.keys() >= names:
        return None
    training = card.training
    stages = training.get("stages", [])
    return Checkpoint(
        recipe=recipe,
        weights={name: found[name] for name in names},
        step=training["steps"],
        minutes=training["minutes"],
        earlier_minutes=training.get("earlier_minutes", 0),
        earlier_stages=stages[:-1] if training["steps"] else stages,  # The last is the recipe's own.
        hardware=training["hardware"],
        images=card.data["images"],
        trained_range=card.valid_range if isinstance(card, Card) else (0, 0),
    )


def open_trained(name: str | Path) -> Checkpoint:
    """Return the weights and the provenance of a checkpoint, of a model folder, or of a shipped model by its name."""
    path = Path(name)
    if path.is_file():
        return Checkpoint.load(path)
    if (path / CARD_FILE).exists():
        state = _from_folder(path)
        if state is None:
            raise TrainingError(f"The graph in {path} does not hold all its model's weights. Name its checkpoint.")
        return state
    shipped = sorted(card.parent.name for card in SHIPPED.glob(f"*/{CARD_FILE}"))
    if str(name) not in shipped:
        raise TrainingError(
            f"{name} is no checkpoint, model folder or shipped model. These ship: {', '.join(shipped)}."
        )
    return _from_folder(SHIPPED / name) or Checkpoint.load(shipped_folder("checkpoints") / f"{name}.pt")
