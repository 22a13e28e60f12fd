"""`card.json`: what a model is for, where it came from, and how to run it."""

from typing import Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

CARD_FILE, GRAPH_FILE = "card.json", "model.onnx"


class Card(BaseModel):
    format: Literal[1] = 1
    task: str
    axes: Literal[2, 3]
    colours: Literal[1, 3]
    levels: PositiveInt | None = Field(description="null: chosen from the input's size")
    tile_margin: NonNegativeInt = Field(description="the context that a tile needs, in pixels")
    tile_alignment: PositiveInt
    valid_range: tuple[float, float] = Field(
        description="the mean weights or sigmas trained on; except for tv-l1, over the image's standard deviation"
    )
    learned_from_pairs: bool = Field(False, description="trained on real noisy images, not on simulated noise")
    parameters: int
    data: dict[str, Any]
    training: dict[str, Any]
    scores: dict[str, Any]
    recipe: dict[str, Any]
    sha256: dict[str, str]
