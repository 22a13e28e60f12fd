"""A checkpoint holds all that is needed to resume or to export. It is plain data: opening one runs no code."""

import pickle
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, ConfigDict, ValidationError

from pdvision.files import write_atomically
from pdvision_training.errors import TrainingError
from pdvision_training.recipe import AnyRecipe


class Evaluation(BaseModel):
    step: int
    minutes: float
    loss: float
    score: float

    def __str__(self) -> str:
        return f"step {self.step}  {self.minutes:.1f} min  loss {self.loss:.5f}  validation {self.score:.3f}"


class Stage(BaseModel):
    """One run, from the weights that the last one left."""

    what: str
    minutes: float
    steps: int | None = None
    data: str = ""


class Checkpoint(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    format: Literal[1] = 1
    recipe: AnyRecipe
    weights: dict[str, torch.Tensor] = {}
    optimiser: dict[str, Any] = {}
    step: int = 0
    minutes: float = 0
    earlier_minutes: float = 0  # of the checkpoints that it started from
    earlier_stages: list[Stage] = []
    learning_rate: float = 0
    hardware: str = ""
    images: int = 0
    trained_range: tuple[float, float] = (0, 0)
    metric: str = ""
    history: list[Evaluation] = []

    def stages(self) -> list[Stage]:
        recipe, earlier = self.recipe, self.earlier_stages
        if self.earlier_minutes and not earlier:
            earlier = [
                Stage(what="earlier runs, of which only the time was kept", minutes=round(self.earlier_minutes, 1))
            ]
        keys = recipe.model_dump(exclude_defaults=True, exclude={"data": {"credit", "terms"}})
        parts = [f"{section} {keys[section]}" for section in ("data", "loss", "learning") if keys.get(section)]
        what = "; ".join([recipe.task, *parts]).replace("'", "")
        return [*earlier, Stage(what=what, minutes=round(self.minutes, 1), steps=self.step, data=recipe.data.credit)]

    def successor(self, recipe: AnyRecipe) -> "Checkpoint":
        """The start of a new run with these weights."""
        minutes = self.earlier_minutes + self.minutes
        return Checkpoint(recipe=recipe, weights=self.weights, earlier_minutes=minutes, earlier_stages=self.stages())

    def save(self, path: Path) -> None:
        with write_atomically(path) as file:
            torch.save(self.model_dump(), file)

    @classmethod
    def load(cls, path: Path, device: str = "cpu") -> "Checkpoint":
        with path.open("rb") as file:
            try:
                return cls.model_validate(torch.load(file, map_location=device, weights_only=True))
            except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValidationError):
                raise TrainingError(f"{path} is damaged, or is no checkpoint of format 1.") from None
