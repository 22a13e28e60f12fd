"""The shipped models and a user's own."""

from functools import cached_property
from pathlib import Path

from pdvision.errors import InputError, SetupError
from pdvision.runtime.card import CARD_FILE, GRAPH_FILE
from pdvision.runtime.devices import Device, choose_device
from pdvision.runtime.model import Model

SHIPPED = Path(__file__).parent.parent / "models"


def _model_folders(root: Path) -> list[Path]:
    """`root` may itself be a model folder."""
    candidates = [root, *sorted(path for path in root.glob("*") if not path.name.startswith("."))]
    return [path for path in candidates if (path / CARD_FILE).exists() or (path / GRAPH_FILE).exists()]


class ModelStore:
    """A user's model takes the place of a shipped one of the same name."""

    def __init__(self, device: str = "auto", folder: Path | None = None) -> None:
        self.device: Device = choose_device(device)
        if folder is not None and not folder.is_dir():
            raise SetupError(f"The models folder {folder} does not exist.")
        self._own = [Model(path, self.device) for path in _model_folders(folder.absolute())] if folder else []

    @cached_property
    def models(self) -> dict[str, Model]:
        shipped = [Model(path, self.device) for path in _model_folders(SHIPPED)]
        return {model.name: model for model in shipped + self._own}

    def find(self, task: str, name: str) -> Model:
        fitting = [known for known, model in self.models.items() if model.card.task == task]
        if name not in fitting:
            raise InputError(
                "unknown_model", f"No {task} model has that name. Choose from: {', '.join(fitting)}.", "model"
            )
        return self.models[name]
