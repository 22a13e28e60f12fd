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
    """The `[network]` table: how the CRF's potentials are computed."""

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
    """The `[data]` table: which samples to learn from."""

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
    """The `[learning]` table: the decomposition and the losses."""

    decomposition: Literal["single", "chains", "trees"] = "chains"
    order: Literal["batch", "incremental", "stochastic"] = "stochastic"
    batch: PositiveInt = 2
    margin: PositiveFloat = 1
    regularisation: NonNegativeFloat = 1e-4
    offset_step: NonNegativeFloat = 0.2
    hinge: NonNegativeFloat = 1
    likelihood: NonNegativeFloat = 0


class CrfRecipe(RecipeHead):
    """A whole recipe for `crf`, `stereo` or `cluster`."""

    task: Literal["crf", "stereo", "cluster"]
    network: Potentials = Potentials()
    data: Samples = Samples()
    learning: Learning = Learning()
    training: Schedule = Schedule()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        network, synthetic, learning = self.network, self.data.synthetic, self.learning
        forms = _FORMS[self.needs.reads]
        rules: dict[str, object] = {
            f"network.form must be {' or '.join(forms)}": network.form in forms,
            "network.knots must rise": all(low < high for low, high in itertools.pairwise(network.knots)),
            "data.synthetic does not suit network.form": synthetic in (None, _MADE_UP_FOR.get(network.form)),
            "a CRF trains in float32": self.training.precision == "float32",
            "learning.hinge or likelihood must be positive": learning.hinge or learning.likelihood or network.finish,
        }
        if network.form == "grey-levels":
            rules["grey-levels needs network.channels = 1"] = network.channels == 1
        if synthetic == "blobs":
            rules["blobs need two channels for each label"] = network.channels == 2 * network.labels
        if network.finish:
            rules["only the matcher takes network.finish"] = network.form == "matcher"
            rules["network.finish needs data.crop to be a multiple of 32"] = self.data.crop % 32 == 0
        if network.form == "matcher":
            in_eights = self.data.crop % 8 == 0 and network.labels % 8 == 0
            rules["the matcher needs data.crop and network.labels to be multiples of 8"] = in_eights
        else:
            has_default_losses = learning.hinge == 1 and learning.likelihood == 0
            rules["only the matcher takes learning.hinge and likelihood"] = has_default_losses
        require(rules)
        return self
