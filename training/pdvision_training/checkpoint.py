"""A checkpoint holds all that is needed to resume or to export. It is plain data: opening one runs no code."""

import pickle
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, ConfigDict

from pdvision.files import write_atomically
from pdvision_training.errors import TrainingError
from pdvision_training.migration import from_format_1
from pdvision_training.recipe import AnyRecipe

_DAMAGE = (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, TypeError, ValueError)


class Evaluation(BaseModel):
    """One point of the training curve. `loss` is the mean since the point before."""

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
    """The state of a run: its recipe, weights, optimiser and history."""

    model_config = ConfigDict(arbitrary_types_allowed=True)

    format: Literal[2] = 2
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
        """List the runs that led to these weights, this one last."""
        recipe = self.recipe
        keys = recipe.model_dump(exclude_defaults=True, exclude={"data": {"credit", "terms"}})
        parts = [f"{section} {keys[section]}" for section in ("data", "loss", "learning") if keys.get(section)]
        what = "; ".join([recipe.task, *parts]).replace("'", "")
        own = Stage(what=what, minutes=round(self.minutes, 1), steps=self.step, data=recipe.data.credit)
        return [*self.earlier_stages, own]

    def successor(self, recipe: AnyRecipe) -> "Checkpoint":
        """Return the start of a new run with these weights."""
        minutes = self.earlier_minutes + self.minutes
        return Checkpoint(recipe=recipe, weights=self.weights, earlier_minutes=minutes, earlier_stages=self.stages())

    def save(self, path: Path) -> None:
        """Write the checkpoint, so that a crash leaves the last one whole."""
        with write_atomically(path) as file:
            torch.save(self.model_dump(), file)

    @classmethod
    def load(cls, path: Path, device: str = "cpu") -> "Checkpoint":
        """Read a checkpoint of any released format, with its tensors on `device`."""
        with path.open("rb") as file:
            try:
                stored = torch.load(file, map_location=device, weights_only=True)
                return cls.model_validate(from_format_1(stored) if stored["format"] == 1 else stored)
            except _DAMAGE:
                raise TrainingError(f"{path} is damaged, or is no checkpoint of format 1 or 2.") from None
