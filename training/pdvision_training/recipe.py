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
from pdvision_training.sections import Credit, RecipeHead, Scenes, Schedule, Section, require

NoiseKind = Literal[
    "white", "correlated", "resampled", "camera", "phone", "linear", "photons", "bands", "noisy_graphic",
    "real", "real_phone", "real_microscope",
    "clean", "texture", "graphic",
]  # fmt: skip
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


class Images(Credit):
    validation: PositiveInt = 8
    set_aside: NonNegativeInt = 0
    # Noise of every kind
    mix: dict[NoiseKind, PositiveFloat] = Field(default_factory=dict)
    photos: str = "."
    real_pairs: str = ""
    phone_pairs: str = ""
    microscope_pairs: str = ""


class Data(Images):
    crops: tuple[Annotated[int, Field(ge=8)], ...] = Field((128,), min_length=1)
    batch: PositiveInt = 2
    # The TV tasks
    weights: tuple[PositiveFloat, PositiveFloat] = (0.05, 3.5)
    weights_per_crop: PositiveInt = 6
    crops_per_image: PositiveInt = 3
    noisy_share: Share = 0.2
    # Denoising
    pairs: bool = False
    sigmas: tuple[PositiveFloat, PositiveFloat] = (0.01, 0.25)
    correlated_share: Share = 0
    supervision: Literal["clean", "second-shot", "self"] = "clean"
    # The lifted problem
    scenes: Scenes = ("*",)
    surface: Literal["true", "tv"] = "tv"

    @property
    def blind(self) -> bool:
        """The network is told the noise's RMS, whatever its kind."""
        return bool(self.mix) or self.supervision != "clean"


class Loss(Section):
    l1: NonNegativeFloat = 0
    l2: NonNegativeFloat = 0
    log_l2: NonNegativeFloat = 0
    psnr: NonNegativeFloat = 0
    energy: NonNegativeFloat = 0
    per_level: NonNegativeFloat = 0


class Recipe(RecipeHead):
    task: Literal["rof", "wrof", "tv-l1", "denoise", "mrf"]
    network: Architecture = Architecture()
    data: Data = Data()
    loss: Loss = Loss(l1=1)
    training: Schedule = Schedule()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        network, data, denoises = self.network, self.data, self.needs.denoises
        multiple = network.places * self.needs.weight_channels(network.axes)
        losses = {name for name, factor in self.loss if factor}
        rules: dict[str, object] = {
            "loss needs a positive l1, l2, log_l2, psnr or energy": losses - {"per_level"},
            "denoise has no energy to use as a loss": not (denoises and self.loss.energy),
            "data.pairs and data.mix are for denoise only": denoises or not (data.pairs or data.mix),
            "data.pairs and data.mix do not go together": not (data.pairs and data.mix),
            "with data.mix, data.crops must be multiples of 16": not data.mix or not any(c % 16 for c in data.crops),
            "data.supervision needs data.pairs = true": data.supervision == "clean" or data.pairs,
            "a noisy target needs loss.l2 alone, as any other is biased": data.supervision == "clean"
            or losses == {"l2"},
            "anisotropic TV treats colours separately: set network.colours = 1": denoises or network.colours == 1,
            "denoise is for images: set network.axes = 2": not denoises or network.axes == 2,
            "mrf needs network.axes = 3, and neither loss.energy nor per_level": not self.needs.lifted
            or (network.axes == 3 and not self.loss.energy and not self.loss.per_level),
            "network.patch = 2 needs network.axes = 2": network.patch == 1 or network.axes == 2,
            f"network.channels must be a multiple of {multiple}": network.channels % multiple == 0,
            "data.weights must rise": self.data.weights[0] <= self.data.weights[1],
            "data.sigmas must rise": self.data.sigmas[0] <= self.data.sigmas[1],
        }
        require(rules)
        return self


class EstimatorShape(Section):
    width: PositiveInt = 48
    extended: bool = False  # It reads more statistics of each block, and also tells cameras and unrelated bands.


class EstimatorData(Images):
    mix: dict[NoiseKind, PositiveFloat] = Field({"white": 1, "camera": 1, "photons": 1, "clean": 1}, min_length=1)
    samples: PositiveInt = 10_000
    crop: Annotated[int, Field(ge=32, multiple_of=16)] = 192
    batch: PositiveInt = 32


class EstimatorRecipe(RecipeHead):
    task: Literal["noise-level"]
    network: EstimatorShape = EstimatorShape()
    data: EstimatorData = EstimatorData()
    training: Schedule = Schedule()


class ToneShape(Section):
    width: PositiveInt = 32


class ToneRecipe(RecipeHead):
    task: Literal["noise-tone"]
    network: ToneShape = ToneShape()
    data: EstimatorData = EstimatorData(mix={"phone": 1})
    training: Schedule = Schedule()


AnyRecipe = Annotated[Recipe | CrfRecipe | EstimatorRecipe | ToneRecipe, Field(discriminator="task")]


def read_recipe(path: Path) -> AnyRecipe:
    try:
        return TypeAdapter(AnyRecipe).validate_python(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise TrainingError(f"{path} is not UTF-8 TOML: {error}") from None
    except ValidationError as error:
        if error.errors()[0]["type"].startswith("union_tag"):
            tasks = [
                task
                for kind in get_args(get_args(AnyRecipe)[0])
                for task in get_args(kind.model_fields["task"].annotation)
            ]
            raise TrainingError(f"{path}: task must be one of {', '.join(tasks)}.") from None
        faults = (f"{'.'.join(map(str, fault['loc'][1:])) or 'recipe'}: {fault['msg']}" for fault in error.errors())
        raise TrainingError(f"{path}: {'; '.join(faults)}") from None
