"""Opens a model folder, and names what is wrong with it."""

import hashlib
from pathlib import Path

import onnx
from pydantic import TypeAdapter, ValidationError

from pdvision.errors import SetupError
from pdvision.runtime.card import (
    CARD_FILE,
    FINISH_FILE,
    FINISH_INT8_FILE,
    GRAPH_FILE,
    INT8_FILE,
    AnyCard,
    Card,
    FeatureCard,
)
from pdvision.runtime.features import FeatureModel, Graphs
from pdvision.runtime.model import Model

_CARD: TypeAdapter[Card | FeatureCard] = TypeAdapter(AnyCard)


def _graph(path: Path, card: Card | FeatureCard) -> bytes:
    graph = path.read_bytes()
    if hashlib.sha256(graph).hexdigest() != card.sha256.get(path.name):
        raise SetupError(f"{path} is damaged, or is not the file that its card describes. Export it again.")
    return graph


def _fault(error: ValidationError) -> str:
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"][1:]))
    if not key:
        return "is damaged, or is no card of format 1"
    return (
        f"lacks the key {key}" if first["type"] == "missing" else f"has a value for {key} that format 1 does not allow"
    )


def open_model(folder: Path) -> Model | FeatureModel:
    try:
        card = _CARD.validate_json((folder / CARD_FILE).read_text(encoding="utf-8-sig"))
        graph = _graph(folder / GRAPH_FILE, card)
        optional = (INT8_FILE, FINISH_FILE, FINISH_INT8_FILE)
        int8, finish, finish_int8 = (_graph(folder / name, card) if name in card.sha256 else None for name in optional)
    except OSError as error:
        raise SetupError(f"The model folder {folder} is incomplete: {error}") from None
    except UnicodeDecodeError:
        raise SetupError(f"{folder / CARD_FILE} is not UTF-8.") from None
    except ValidationError as error:
        raise SetupError(f"{folder / CARD_FILE} {_fault(error)}.") from None
    if isinstance(card, FeatureCard):
        return FeatureModel(folder.name, card, Graphs(graph, int8), Graphs(finish, finish_int8) if finish else None)
    return Model(folder.name, card, onnx.load_from_string(graph), int8)
