"""Runs a task for a caller in Python."""

import functools
from pathlib import Path
from typing import Any

from pdvision.pipeline.report import Result
from pdvision.pipeline.startup import choose_device
from pdvision.pipeline.task import Context, Task
from pdvision.runtime.store import ModelStore


@functools.lru_cache(maxsize=8)
def _store(folder: Path | None, stamps: tuple[int, ...]) -> ModelStore:
    """Return the models of a folder. `stamps` is in the cache's key, so a model exported since the last call counts."""
    return ModelStore(folder)


def _current_store(models: str | Path | None) -> ModelStore:
    if models is None:
        return _store(None, ())
    folder = Path(models).absolute()
    cards = [*folder.glob("card.json"), *folder.glob("*/card.json")]
    return _store(folder, tuple(card.stat().st_mtime_ns for card in cards))


def call(task: Task[Any], arguments: dict[str, Any]) -> Result:
    """Run a task. `arguments` are the `locals()` of its function in `pdvision.functions`."""
    fields = dict(arguments)
    store = _current_store(fields.pop("models"))
    device = choose_device(fields.pop("device"))
    fields |= fields.pop("unknown")  # `prepare` refuses them by name.
    job = task.prepare(fields, Context(store, device))
    return Result(job.run())
