"""The recipe of a CRF. `docs/crf-training.md` explains each key."""

import itertools
from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from pdvision_training.sections import Credit, RecipeHead, Scenes, Schedule, Section, require

_FORMS = {
    "features": ("labeller", "grey-levels"),
    "views": ("matcher", "stereo-potts"),
    "points": ("feature-weights", "one-weight"),
}
_MADE_UP_FOR = {"labeller": "blobs", "grey-levels": "shapes", "one-weight": "clusters"}


class Potentials(Section):
    form: Literal["labeller", "grey-levels", "matcher", "stereo-potts", "feature-weights", "one-weight"] = "labeller"
    channels: PositiveInt = 3
    labels: Annotated[int, Field(ge=2, le=4096)] = 2
    layers: NonNegativeInt = 0
    width: PositiveInt = 24
    size: Literal[1, 3, 5] = 1
    knots: tuple[NonNegativeFloat, ...] = Field((0, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2), min_length=2)
    windows: bool = False
    finish: Annotated[int, Field(ge=0, multiple_of=8)] = 0


class Samples(Credit):
    samples: PositiveInt = 400
    validation: PositiveInt = 8
    crop: Annotated[int, Field(ge=4)] = 64
    ignore: NonNegativeInt | None = None
    scenes: Scenes = ("*",)
    exclude: tuple[str, ...] = ()
    held_out: tuple[str, ...] = ()
    drawn: Annotated[float, Field(ge=0, le=1)] = 0
    textures: str | None = None
    synthetic: Literal["shapes", "blobs", "clusters"] | None = None
    noise: NonNegativeFloat = 0.06


class Learning(Section):
    decomposition: Literal["single", "chains", "trees"] = "chains"
    order: Literal["batch", "incremental", "stochastic"] = "stochastic"
    batch: PositiveInt = 2
    margin: PositiveFloat = 1
    regularisation: NonNegativeFloat = 1e-4
    offset_step: NonNegativeFloat = 0.2
    hinge: NonNegativeFloat = 1
    likelihood: NonNegativeFloat = 0


class CrfRecipe(RecipeHead):
    task: Literal["crf", "stereo", "cluster"]
    network: Potentials = Potentials()
    data: Samples = Samples()
    learning: Learning = Learning()
    training: Schedule = Schedule()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        shape, synthetic, forms = self.network, self.data.synthetic, _FORMS[self.needs.reads]
        matcher, losses = shape.form == "matcher", (self.learning.hinge, self.learning.likelihood)
        require(
            {
                f"network.form must be {' or '.join(forms)}": shape.form in forms,
                "network.knots must rise": all(low < high for low, high in itertools.pairwise(shape.knots)),
                "grey-levels needs network.channels = 1": shape.form != "grey-levels" or shape.channels == 1,
                "data.synthetic does not suit network.form": synthetic in (None, _MADE_UP_FOR.get(shape.form)),
                "blobs need two channels for each label": synthetic != "blobs" or shape.channels == 2 * shape.labels,
                "a CRF trains in float32": self.training.precision == "float32",
                "only the matcher takes learning.hinge and likelihood": matcher or losses == (1, 0),
                "learning.hinge or likelihood must be positive": any(losses) or shape.finish,
                "only the matcher takes network.finish": matcher or not shape.finish,
                "network.finish needs data.crop to be a multiple of 32": not shape.finish or self.data.crop % 32 == 0,
                "the matcher needs data.crop and network.labels to be multiples of 8": not matcher
                or self.data.crop % 8 == shape.labels % 8 == 0,
            }
        )
        return self
