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
    """`stamps` makes a model that was exported since the last call count."""
    return ModelStore(folder)


def call(task: Task[Any], arguments: dict[str, Any]) -> Result:
    """`arguments` are the `locals()` of the task's function."""
    fields = dict(arguments)
    device, models, unknown = (fields.pop(name) for name in ("device", "models", "unknown"))
    folder = None if models is None else Path(models).absolute()
    cards = [*folder.glob("card.json"), *folder.glob("*/card.json")] if folder else []
    store = _store(folder, tuple(card.stat().st_mtime_ns for card in cards))
    return Result(task.prepare(fields | unknown, Context(store, choose_device(device))).run())
