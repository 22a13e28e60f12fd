"""The parts that all recipes have."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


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
