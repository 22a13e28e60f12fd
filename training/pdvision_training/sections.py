"""The parts that all recipes have."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from pdvision.runtime.description import DESCRIPTIONS, Description

# Patterns for the subfolders of --data that hold stereo scenes.
Scenes = Annotated[tuple[Annotated[str, Field(pattern=r"^[^/\\]")], ...], Field(min_length=1)]


class Section(BaseModel):
    """A table of a recipe. It refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class RecipeHead(Section):
    """What every recipe starts with."""

    format: Literal[1] = 1
    task: str

    @property
    def needs(self) -> Description:
        """What the task's model reads, and how that is normalised."""
        return DESCRIPTIONS[self.task]


class Credit(Section):
    """Who made the training data, and on which terms."""

    credit: str = ""
    terms: str = ""


class Schedule(Section):
    """The `[training]` table: how long to train, and with which optimiser."""

    minutes: PositiveFloat = 60
    steps: PositiveInt | None = None
    optimiser: Literal["soap", "adam", "sgd"] = "soap"
    learning_rate: PositiveFloat = 3e-3
    precision: Literal["float32", "bfloat16"] = "float32"
    seed: NonNegativeInt = 0


def require(rules: dict[str, object]) -> None:
    """Raise a `ValueError` that quotes each rule whose value is false."""
    broken = [rule for rule, holds in rules.items() if not holds]
    if broken:
        raise ValueError("; ".join(broken))
