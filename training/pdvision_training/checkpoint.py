"""A checkpoint holds all that is needed to resume or to export. It is plain data: opening one runs no code."""

import pickle
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, ConfigDict, ValidationError

from pdvision.files import write_atomically
from pdvision_training.errors import TrainingError
from pdvision_training.recipe import AnyRecipe


class Reading(BaseModel):
    step: int
    minutes: float
    loss: float
    score: float

    def __str__(self) -> str:
        return f"step {self.step}  {self.minutes:.1f} min  loss {self.loss:.5f}  validation {self.score:.3f}"


class Checkpoint(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    format: Literal[1] = 1
    recipe: AnyRecipe
    weights: dict[str, torch.Tensor] = {}
    optimiser: dict[str, Any] = {}
    step: int = 0
    minutes: float = 0
    earlier_minutes: float = 0  # of the checkpoints that it started from
    learning_rate: float = 0
    hardware: str = ""
    images: int = 0
    trained_range: tuple[float, float] = (0, 0)
    metric: str = ""
    history: list[Reading] = []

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
