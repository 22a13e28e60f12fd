"""What a model needs. Training, export and the runtime all read this, and never a task's name."""

import math
from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

_COARSEST_SIDE = 12
_COARSEST_LAYERS = 5
_LEAST_LIFTED_LEVELS = 4
_Number = TypeVar("_Number")


class Description(BaseModel):
    """What a model reads, and how that is normalised."""

    model_config = ConfigDict(frozen=True)

    reads: Literal["image", "lifted-costs", "features", "views", "points", "blocks"] = "image"
    weights: Literal["uniform", "edges", "noise-level"] | None = Field(None, description="a PD-CNN's second input")
    data_term: Literal["l2", "l1"] = "l2"

    @property
    def lifted(self) -> bool:
        """Whether the input's first axis holds labels. It is then normalised already, and never cut along that axis."""
        return self.reads == "lifted-costs"

    @property
    def denoises(self) -> bool:
        """Whether the second input is a noise level, not the weights of edges."""
        return self.weights == "noise-level"

    @property
    def l1(self) -> bool:
        """Whether the data term is that of TV-l1."""
        return self.data_term == "l1"

    def weight_channels(self, axes: int) -> int:
        """Return the channels of the second input, for an image with so many axes."""
        return 1 if self.denoises else axes

    def normalised(self, weight: _Number, std: _Number) -> _Number:
        """Return the weight that goes with the image once that is divided by `std`.

        ROF is unchanged by one factor on image and weights, and TV-l1 by one on the image alone.
        """
        return weight if self.l1 else weight / std  # type: ignore[operator]

    def level_count(self, space: tuple[int, ...]) -> int:
        """Return enough levels for the coarsest to see the whole input or, of a lifted problem, all the labels."""
        if self.lifted:
            return max(1 + math.ceil(math.log2(space[0] / _COARSEST_LAYERS)), _LEAST_LIFTED_LEVELS)
        return 1 + max(0, math.ceil(math.log2(max(space) / _COARSEST_SIDE)))


DESCRIPTIONS = {
    "rof": Description(weights="uniform"),
    "wrof": Description(weights="edges"),
    "tv-l1": Description(weights="uniform", data_term="l1"),
    "denoise": Description(weights="noise-level"),
    "mrf": Description(reads="lifted-costs", weights="edges"),
    "crf": Description(reads="features"),
    "stereo": Description(reads="views"),
    "cluster": Description(reads="points"),
    "noise-level": Description(reads="blocks"),
    "noise-tone": Description(reads="features"),
}
