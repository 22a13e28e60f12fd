"""Opens a model folder, and names what is wrong with it."""

import hashlib
from pathlib import Path

import onnx
from pydantic import TypeAdapter, ValidationError

from pdvision.errors import SetupError
from pdvision.runtime.card import CARD_FILE, GRAPH_FILE, INT8_FILE, AnyCard, Card, CrfCard
from pdvision.runtime.crf import CrfModel
from pdvision.runtime.devices import Device
from pdvision.runtime.model import Model

_CARD: TypeAdapter[Card | CrfCard] = TypeAdapter(AnyCard)


def _graph(path: Path, card: Card | CrfCard) -> bytes:
    graph = path.read_bytes()
    if hashlib.sha256(graph).hexdigest() != card.sha256.get(path.name):
        raise SetupError(f"{path} is damaged, or is not the file that its card describes. Export it again.")
    return graph


def open_model(folder: Path, device: Device) -> Model | CrfModel:
    try:
        card = _CARD.validate_json((folder / CARD_FILE).read_text(encoding="utf-8-sig"))
        graph = _graph(folder / GRAPH_FILE, card)
        int8 = _graph(folder / INT8_FILE, card) if INT8_FILE in card.sha256 and device == "cpu" else None
    except OSError as error:
        raise SetupError(f"The model folder {folder} is incomplete: {error}") from None
    except (ValidationError, UnicodeDecodeError):
        raise SetupError(f"{folder / CARD_FILE} is damaged, or is no card of format 1.") from None
    if isinstance(card, CrfCard):
        return CrfModel(folder.name, card, graph, device)
    return Model(folder.name, card, onnx.load_from_string(graph), device, int8)
