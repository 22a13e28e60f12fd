"""`card.json`: what a model is for, where it came from, and how to run it."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from pdvision.runtime.description import DESCRIPTIONS, Description

CARD_FILE, GRAPH_FILE = "card.json", "model.onnx"
FINISH_FILE = "finish.onnx"  # A stereo matcher's finishing network, in the folders whose card lists it.
INT8_FILE = "model-int8.onnx"  # For the CPU, in the folders whose card lists it.
FINISH_INT8_FILE = "finish-int8.onnx"  # Likewise.


class _Provenance(BaseModel):
    format: Literal[1] = 1
    task: str
    # The first cards had none.
    needs: Description = Field(default_factory=lambda known: DESCRIPTIONS.get(known.get("task", ""), Description()))
    tile_margin: NonNegativeInt = Field(description="the context that a tile needs, in pixels")
    cuda_precision: Literal["float32", "tf32"] = "float32"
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
    blind: bool = Field(False, description="takes the RMS of any noise, not the sigma of white noise")


class FeatureCard(_Provenance):
    """Of a graph from features to named arrays: a CRF's potentials, or an estimator's findings."""

    kind: Literal["crf", "estimator"] = "crf"
    channels: PositiveInt | None = Field(description="of the features; null: any number")
    labels: PositiveInt | None = Field(description="null: as many as the input calls for")


AnyCard = Annotated[Card | FeatureCard, Field(discriminator="kind")]
