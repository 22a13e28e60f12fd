"""`card.json`: what a model is for, where it came from, and how to run it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

CARD_FILE, GRAPH_FILE = "card.json", "model.onnx"
INT8_FILE = "model-int8.onnx"  # For the CPU, in the folders whose card lists it.


class _Provenance(BaseModel):
    format: Literal[1] = 1
    task: str
    tile_margin: NonNegativeInt = Field(description="the context that a tile needs, in pixels")
    parameters: int
    data: dict[str, Any]
    training: dict[str, Any]
    scores: dict[str, Any]
    recipe: dict[str, Any]
    sha256: dict[str, str]


class Card(_Provenance):
    kind: Literal["pd-cnn"] = "pd-cnn"
    axes: Literal[2, 3]
    colours: Literal[1, 3]
    levels: PositiveInt | None = Field(description="null: chosen from the input's size")
    tile_alignment: PositiveInt
    valid_range: tuple[float, float] = Field(
        description="the mean weights or sigmas trained on; except for tv-l1, over the image's standard deviation"
    )
    learned_from_pairs: bool = Field(False, description="trained on real noisy images, not on simulated noise")


class CrfCard(_Provenance):
    kind: Literal["crf"] = "crf"
    channels: PositiveInt | None = Field(description="of the features; null: any number")
    labels: PositiveInt | None = Field(description="null: as many as the input calls for")


AnyCard = Annotated[Card | CrfCard, Field(discriminator="kind")]
