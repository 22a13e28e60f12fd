"""The errors that the training and export commands report."""

import importlib.util


class TrainingError(Exception):
    """Something that the user can mend. The commands print it without a traceback."""


def require_torch() -> None:
    """Say what to install if PyTorch is missing."""
    if importlib.util.find_spec("torch") is None:
        raise TrainingError("This needs PyTorch: install pdvision with its [train] extra.")
