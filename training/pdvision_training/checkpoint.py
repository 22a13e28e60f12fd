"""A checkpoint holds all that is needed to resume or to export. It is plain data: opening one runs no code."""

import pickle
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import BaseModel, ConfigDict

from pdvision.files import write_atomically
from pdvision_training.errors import TrainingError
from pdvision_training.migration import migrated
from pdvision_training.recipe import AnyRecipe

_DAMAGE = (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, StopIteration, TypeError, ValueError)


class Evaluation(BaseModel):
    """One point of the training curve. `loss` is the mean since the point before."""

    step: int
    minutes: float
    loss: float
    score: float


class Score(BaseModel):
    """The validation score of the weights after some step."""

    step: int
    score: float


class Stage(BaseModel):
    """One run, from the weights that the last one left."""

    what: str
    minutes: float
    steps: int | None = None
    data: str = ""


class Checkpoint(BaseModel):
    """The state of a run: its recipe, weights, optimiser and history.

    `weights` are the best so far, which export and later runs take. The run itself resumes from `latest_weights`, which
    are empty if they are the same.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    format: Literal[3] = 3
    recipe: AnyRecipe
    weights: dict[str, torch.Tensor] = {}
    latest_weights: dict[str, torch.Tensor] = {}
    start: Score | None = None
    best: Score | None = None
    origin: "Checkpoint | None" = None  # The provenance of the starting weights, without any tensors.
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

    @property
    def keeps_start(self) -> bool:
        """Whether training has found nothing better than the starting weights."""
        return self.start is not None and self.best == self.start and self.step > self.start.step

    def kept(self) -> "Checkpoint":
        """Return the checkpoint that describes `weights`: this one or, if it has not changed them, its origin."""
        if self.origin and self.best and self.best.step == 0:
            return self.origin.model_copy(update={"weights": self.weights})
        return self

    def stages(self) -> list[Stage]:
        """List the runs that led to these weights, this one last."""
        if not self.step:
            return self.earlier_stages
        recipe = self.recipe
        keys = recipe.model_dump(exclude_defaults=True, exclude={"data": {"credit", "terms"}})
        parts = [f"{section} {keys[section]}" for section in ("data", "loss", "learning") if keys.get(section)]
        what = "; ".join([recipe.task, *parts]).replace("'", "")
        own = Stage(what=what, minutes=round(self.minutes, 1), steps=self.step, data=recipe.data.credit)
        return [*self.earlier_stages, own]

    def successor(self, recipe: AnyRecipe) -> "Checkpoint":
        """Return the start of a new run with these weights."""
        source = self.kept()
        origin = source.model_copy(update={"weights": {}, "latest_weights": {}, "optimiser": {}, "origin": None})
        return Checkpoint(
            recipe=recipe,
            weights=self.weights,
            origin=origin if recipe.network == source.recipe.network else None,
            earlier_minutes=source.earlier_minutes + source.minutes,
            earlier_stages=source.stages(),
        )

    def save(self, path: Path) -> None:
        """Write the checkpoint, so that a crash leaves the last one whole."""
        with write_atomically(path) as file:
            torch.save(self.model_dump(), file)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint of any released format, with its tensors on the host."""
        with path.open("rb") as file:
            try:
                stored = torch.load(file, map_location="cpu", weights_only=True)
                return cls.model_validate(migrated(stored))
            except _DAMAGE:
                raise TrainingError(f"{path} is damaged, or is no checkpoint of format 1, 2 or 3.") from None
