"""The parts that all recipes have."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from pdvision.runtime.description import DESCRIPTIONS, Description

# Patterns for the subfolders of --data that hold stereo scenes.
Scenes = Annotated[tuple[Annotated[str, Field(pattern=r"^[^/\\]")], ...], Field(min_length=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class RecipeHead(Section):
    """What every recipe starts with."""

    format: Literal[1] = 1
    task: str

    @property
    def needs(self) -> Description:
        return DESCRIPTIONS[self.task]


class Credit(Section):
    credit: str = ""
    terms: str = ""


class Schedule(Section):
    minutes: PositiveFloat = 60
    steps: PositiveInt | None = None
    optimiser: Literal["soap", "adam", "sgd"] = "soap"
    learning_rate: PositiveFloat = 3e-3
    precision: Literal["float32", "bfloat16"] = "float32"
    seed: NonNegativeInt = 0


def require(rules: dict[str, object]) -> None:
    if broken := [rule for rule, holds in rules.items() if not holds]:
        raise ValueError("; ".join(broken))
