"""A recipe: the TOML file that says what to train, on what, and how. `docs/training.md` explains each key."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.errors import TrainingError
from pdvision_training.sections import Credit, Scenes, Schedule, Section, require

Task = Literal["rof", "wrof", "tv-l1", "denoise", "mrf"]
Share = Annotated[float, Field(ge=0, le=1)]


class Architecture(Section):
    """The defaults are the paper's sizes."""

    form: Literal["classical", "paper"] = "classical"
    axes: Literal[2, 3] = 2
    colours: Literal[1, 3] = 1
    patch: Literal[1, 2] = 1
    levels: PositiveInt | None = None
    iterations: tuple[PositiveInt, ...] = Field((6, 6), min_length=1)
    channels: PositiveInt = 16
    features: PositiveInt = 16
    encoder_layers: NonNegativeInt = 2
    mixing_size: Literal[1, 3] = 3
    threshold: Literal["softplus", "relu"] = "softplus"
    threshold_sees_iterates: bool = True
    update_features: bool = False

    @property
    def places(self) -> int:
        """The pixels of one patch."""
        return self.patch**self.axes


class Data(Credit):
    crops: tuple[Annotated[int, Field(ge=8)], ...] = Field((128,), min_length=1)
    batch: PositiveInt = 2
    validation: PositiveInt = 8
    set_aside: NonNegativeInt = 0
    # The TV tasks
    weights: tuple[PositiveFloat, PositiveFloat] = (0.05, 3.5)
    weights_per_crop: PositiveInt = 6
    crops_per_image: PositiveInt = 3
    noisy_share: Share = 0.2
    # Denoising
    pairs: bool = False
    sigmas: tuple[PositiveFloat, PositiveFloat] = (0.01, 0.25)
    correlated_share: Share = 0
    # The lifted problem
    scenes: Scenes = ("*",)
    surface: Literal["true", "tv"] = "tv"


class Loss(Section):
    l1: NonNegativeFloat = 0
    l2: NonNegativeFloat = 0
    log_l2: NonNegativeFloat = 0
    energy: NonNegativeFloat = 0
    per_level: NonNegativeFloat = 0


class Recipe(Section):
    format: Literal[1] = 1
    task: Task
    network: Architecture = Architecture()
    data: Data = Data()
    loss: Loss = Loss(l1=1)
    training: Schedule = Schedule()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        network, denoises = self.network, self.task == "denoise"
        multiple = network.places * (1 if denoises else network.axes)
        rules: dict[str, object] = {
            "loss needs a positive l1, l2, log_l2 or energy": any(self.loss.model_dump(exclude={"per_level"}).values()),
            "denoise has no energy to use as a loss": not (denoises and self.loss.energy),
            "data.pairs is for denoise only": denoises or not self.data.pairs,
            "anisotropic TV treats colours separately: set network.colours = 1": denoises or network.colours == 1,
            "denoise is for images: set network.axes = 2": not denoises or network.axes == 2,
            "mrf needs network.axes = 3, and neither loss.energy nor per_level": self.task != "mrf"
            or (network.axes == 3 and not self.loss.energy and not self.loss.per_level),
            "network.patch = 2 needs network.axes = 2": network.patch == 1 or network.axes == 2,
            f"network.channels must be a multiple of {multiple}": network.channels % multiple == 0,
            "data.weights must rise": self.data.weights[0] <= self.data.weights[1],
            "data.sigmas must rise": self.data.sigmas[0] <= self.data.sigmas[1],
        }
        require(rules)
        return self


AnyRecipe = Annotated[Recipe | CrfRecipe, Field(discriminator="task")]


def read_recipe(path: Path) -> Recipe | CrfRecipe:
    try:
        return TypeAdapter(AnyRecipe).validate_python(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise TrainingError(f"{path} is not UTF-8 TOML: {error}") from None
    except ValidationError as error:
        if error.errors()[0]["type"].startswith("union_tag"):
            tasks = [task for kind in (Recipe, CrfRecipe) for task in get_args(kind.model_fields["task"].annotation)]
            raise TrainingError(f"{path}: task must be one of {', '.join(tasks)}.") from None
        faults = (f"{'.'.join(map(str, fault['loc'][1:])) or 'recipe'}: {fault['msg']}" for fault in error.errors())
        raise TrainingError(f"{path}: {'; '.join(faults)}") from None
