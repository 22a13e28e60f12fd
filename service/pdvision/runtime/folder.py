"""Opens a model folder, and names what is wrong with it."""

import hashlib
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from pydantic import TypeAdapter, ValidationError

from pdvision.errors import SetupError
from pdvision.runtime.card import CARD_FILE, GRAPH_FILE, AnyCard, Card, CrfCard
from pdvision.runtime.crf import CrfModel
from pdvision.runtime.devices import Device
from pdvision.runtime.model import Model

_CARD: TypeAdapter[Card | CrfCard] = TypeAdapter(AnyCard)


def open_model(folder: Path, device: Device) -> Model | CrfModel:
    try:
        card = _CARD.validate_json((folder / CARD_FILE).read_text(encoding="utf-8-sig"))
        graph = (folder / GRAPH_FILE).read_bytes()
        stored = onnx.load_from_string(graph)
    except OSError as error:
        raise SetupError(f"The model folder {folder} is incomplete: {error}") from None
    except (ValidationError, UnicodeDecodeError):
        raise SetupError(f"{folder / CARD_FILE} is damaged, or is no card of format 1.") from None
    except DecodeError:
        raise SetupError(f"{folder / GRAPH_FILE} is damaged. Export it again.") from None
    if hashlib.sha256(graph).hexdigest() != card.sha256.get(GRAPH_FILE):
        raise SetupError(f"{folder / GRAPH_FILE} is not the file that its card describes. Export it again.")
    return (
        Model(folder.name, card, stored, device)
        if isinstance(card, Card)
        else CrfModel(folder.name, card, graph, device)
    )
