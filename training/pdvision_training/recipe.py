"""A recipe: the TOML file that says what to train, on what, and how. `docs/training.md` explains each key."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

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
from pdvision_training.sections import Credit, RecipeHead, Scenes, Schedule, Section

NoiseKind = Literal[
    "white", "correlated", "resampled", "camera", "phone", "linear", "photons", "bands", "noisy_graphic",
    "real", "real_phone", "real_microscope",
    "clean", "texture", "graphic",
]  # fmt: skip
Share = Annotated[float, Field(ge=0, le=1)]
_MIX_ALIGNMENT = 16  # A simulated JPEG has blocks of this side.
_AXES = r"(?=.*Y)(?=.*X)(?!.*(.).*\1)[NTZCYXS]+"


class Architecture(Section):
    """The `[network]` table of a PD-CNN. The defaults are the paper's sizes."""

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
    """The `[data]` keys that say which images to read."""

    validation: PositiveInt = 8
    set_aside: NonNegativeInt = 0
    # For simulated noise of many kinds
    mix: dict[NoiseKind, PositiveFloat] = Field(default_factory=dict)
    photos: str = "."
    real_pairs: str = ""
    phone_pairs: str = ""
    microscope_pairs: str = ""


class Data(Images):
    """The `[data]` table of a PD-CNN."""

    axes: str | None = None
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
    remove_fixed_stripes: bool = True
    # The lifted problem
    scenes: Scenes = ("*",)
    surface: Literal["true", "tv"] = "tv"

    @property
    def blind(self) -> bool:
        """Whether the network is told the RMS of any noise, and not the sigma of white noise."""
        return bool(self.mix) or self.supervision != "clean"


class Loss(Section):
    """The `[loss]` table: the factor of each term."""

    l1: NonNegativeFloat = 0
    l2: NonNegativeFloat = 0
    log_l2: NonNegativeFloat = 0
    psnr: NonNegativeFloat = 0
    energy: NonNegativeFloat = 0
    per_level: NonNegativeFloat = 0

    @property
    def terms(self) -> set[str]:
        """The names of the terms that count."""
        return {name for name, factor in self if factor}


class Recipe(RecipeHead):
    """A whole recipe for a PD-CNN."""

    task: Literal["rof", "wrof", "tv-l1", "denoise", "mrf"]
    network: Architecture = Architecture()
    data: Data = Data()
    loss: Loss = Loss(l1=1)
    training: Schedule = Schedule()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        faults = [*self._network_faults(), *self._data_faults(), *self._loss_faults()]
        if faults:
            raise ValueError("; ".join(faults))
        return self

    def _network_faults(self) -> Iterator[str]:
        network = self.network
        if network.colours != 1 and not self.needs.denoises:
            yield "anisotropic TV treats colours separately: set network.colours = 1"
        if self.needs.denoises and network.axes != 2:
            yield "denoise is for images: set network.axes = 2"
        if self.needs.lifted and network.axes != 3:
            yield "mrf needs network.axes = 3"
        if network.patch == 2 and network.axes != 2:
            yield "network.patch = 2 needs network.axes = 2"
        multiple = network.places * self.needs.weight_channels(network.axes)
        if network.channels % multiple:
            yield f"network.channels must be a multiple of {multiple}"

    def _data_faults(self) -> Iterator[str]:
        data = self.data
        if (data.pairs or data.mix) and not self.needs.denoises:
            yield "data.pairs and data.mix are for denoise only"
        if data.pairs and data.mix:
            yield "data.pairs and data.mix do not go together"
        if data.mix and any(side % _MIX_ALIGNMENT for side in data.crops):
            yield f"with data.mix, data.crops must be multiples of {_MIX_ALIGNMENT}"
        if data.supervision != "clean" and not data.pairs:
            yield "data.supervision needs data.pairs = true"
        if data.axes is not None and not re.fullmatch(_AXES, data.axes):
            yield f"axes must hold Y, X and any of N, T, Z, C and S, each once, as TYX does; {data.axes} does not"
        if data.weights[0] > data.weights[1]:
            yield "data.weights must rise"
        if data.sigmas[0] > data.sigmas[1]:
            yield "data.sigmas must rise"

    def _loss_faults(self) -> Iterator[str]:
        terms = self.loss.terms
        if terms <= {"per_level"}:
            yield "loss needs a positive l1, l2, log_l2, psnr or energy"
        if self.needs.denoises and "energy" in terms:
            yield "denoise has no energy to use as a loss"
        if self.needs.lifted and terms & {"energy", "per_level"}:
            yield "mrf takes neither loss.energy nor loss.per_level"
        if self.data.supervision != "clean" and terms != {"l2"}:
            yield "a noisy target needs loss.l2 alone, as any other is biased"


class EstimatorShape(Section):
    """The `[network]` table of the noise estimator."""

    width: PositiveInt = 48
    extended: bool = False  # It reads more statistics of each block, and also tells cameras and unrelated bands.


class EstimatorData(Images):
    """The `[data]` table of the noise estimator and of the tone network."""

    mix: dict[NoiseKind, PositiveFloat] = Field({"white": 1, "camera": 1, "photons": 1, "clean": 1}, min_length=1)
    samples: PositiveInt = 10_000
    crop: Annotated[int, Field(ge=32, multiple_of=16)] = 192
    batch: PositiveInt = 32


class EstimatorRecipe(RecipeHead):
    """A whole recipe for the noise estimator."""

    task: Literal["noise-level"]
    network: EstimatorShape = EstimatorShape()
    data: EstimatorData = EstimatorData()
    training: Schedule = Schedule()


class ToneShape(Section):
    """The `[network]` table of the tone network."""

    width: PositiveInt = 32


class ToneRecipe(RecipeHead):
    """A whole recipe for the tone network."""

    task: Literal["noise-tone"]
    network: ToneShape = ToneShape()
    data: EstimatorData = EstimatorData(mix={"phone": 1})
    training: Schedule = Schedule()


AnyRecipe = Annotated[Recipe | CrfRecipe | EstimatorRecipe | ToneRecipe, Field(discriminator="task")]


def shipped_folder(name: str) -> Path:
    """Return the folder `recipes` or `checkpoints`. A wheel has it inside this package, and a clone beside it."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name


def shipped_recipes() -> dict[str, Path]:
    """Return the file of each shipped recipe, by its name."""
    return {path.stem: path for path in sorted(shipped_folder("recipes").glob("*.toml"))}


def find_recipe(name: Path) -> Path:
    """Return the file at that path or, if there is none, that of the shipped recipe of that name."""
    if name.is_file():
        return name
    shipped = shipped_recipes()
    stem = str(name).removesuffix(".toml")
    if stem not in shipped:
        raise TrainingError(f"{name} is no file and no shipped recipe. These ship: {', '.join(shipped)}.")
    return shipped[stem]


def _describe(error: ValidationError) -> str:
    faults = error.errors()
    if faults[0]["type"].startswith("union_tag"):
        kinds = Recipe, CrfRecipe, EstimatorRecipe, ToneRecipe
        tasks = [task for kind in kinds for task in get_args(kind.model_fields["task"].annotation)]
        return f"task must be one of {', '.join(tasks)}."
    sentences = []
    for fault in faults:
        key = ".".join(map(str, fault["loc"][1:]))
        message = fault["msg"].removeprefix("Value error, ")
        sentences.append(f"{key}: {message}" if key else message)
    return "; ".join(sentences)


def checked_recipe(tables: dict[str, Any], source: Path) -> AnyRecipe:
    """Return the recipe that these tables state, or raise an error that names their source and the keys at fault."""
    try:
        return TypeAdapter(AnyRecipe).validate_python(tables)
    except ValidationError as error:
        raise TrainingError(f"{source}: {_describe(error)}") from None


def read_recipe(path: Path) -> AnyRecipe:
    """Read and check a recipe's file."""
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise TrainingError(f"{path} is not UTF-8 TOML: {error}") from None
    return checked_recipe(tables, path)
