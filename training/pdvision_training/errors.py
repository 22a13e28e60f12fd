import importlib.util


class TrainingError(Exception):
    """Something that the user can mend. The commands print it without a traceback."""


def require_torch() -> None:
    if importlib.util.find_spec("torch") is None:
        raise TrainingError("This needs PyTorch: install pdvision with its [train] extra.")
