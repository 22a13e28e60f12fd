"""Finds models by name, among the shipped ones and a user's own."""

from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pdvision.errors import InputError, SetupError
from pdvision.runtime.card import CARD_FILE, GRAPH_FILE
from pdvision.runtime.features import FeatureModel
from pdvision.runtime.folder import open_model
from pdvision.runtime.model import Model

_Kind = TypeVar("_Kind", Model, FeatureModel)
SHIPPED = Path(__file__).parent.parent / "models"


def _model_folders(root: Path) -> list[Path]:
    """Return the model folders in `root`, which may itself be one."""
    candidates = [root, *sorted(path for path in root.glob("*") if not path.name.startswith("."))]
    return [path for path in candidates if (path / CARD_FILE).exists() or (path / GRAPH_FILE).exists()]


class ModelStore:
    """The shipped models and those in `folder`, which take the place of shipped ones of the same name."""

    def __init__(self, folder: Path | None = None) -> None:
        if folder is not None and not folder.is_dir():
            raise SetupError(f"The models folder {folder} does not exist.")
        self._own = [open_model(path) for path in _model_folders(folder.absolute())] if folder else []

    @cached_property
    def models(self) -> dict[str, Model | FeatureModel]:
        """All models by name. The shipped ones are read when this is first used."""
        shipped = [open_model(path) for path in _model_folders(SHIPPED)]
        return {model.name: model for model in shipped + self._own}

    def is_replaced(self, name: str) -> bool:
        """Return whether the user has a model of that name."""
        return any(model.name == name for model in self._own)

    def _find(self, kind: type[_Kind], task: str, name: str | None) -> _Kind:
        fitting = {
            model.name: model for model in self.models.values() if isinstance(model, kind) and model.card.task == task
        }
        choices = f"Choose from: {', '.join(fitting)}."
        if name is None:
            raise InputError("missing_field", f"It is required. {choices}", "model")
        if name not in fitting:
            raise InputError("unknown_model", f"No {task} model has that name. {choices}", "model")
        return fitting[name]

    def find(self, task: str, name: str) -> Model:
        """Return the task's PD-CNN of that name, or refuse the request with the names that there are."""
        return self._find(Model, task, name)

    def find_features(self, task: str, name: str | None) -> FeatureModel:
        """Return the task's CRF or estimator of that name, or refuse the request with the names that there are."""
        return self._find(FeatureModel, task, name)
