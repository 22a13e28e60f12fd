"""Tasks as Python functions."""

import functools
import inspect
import os
from pathlib import Path
from typing import Any, Protocol

from pdvision.runtime.store import ModelStore
from pdvision.tasks.report import Result
from pdvision.tasks.task import Context, Task

_SETTINGS = {
    "device": ("auto", "Where networks run: auto, cpu or cuda."),
    "models": (None, "A folder of your own models."),
}


class TaskFunction(Protocol):
    def __call__(self, *inputs: Any, **options: Any) -> Result: ...


@functools.lru_cache(maxsize=8)
def _store(device: str, folder: Path | None, stamps: tuple[int, ...]) -> ModelStore:
    """`stamps` makes a model that was exported since the last call count."""
    return ModelStore(device, folder)


def _context(device: str, models: str | os.PathLike[str] | None) -> Context:
    folder = None if models is None else Path(models).absolute()
    cards = [*folder.glob("card.json"), *folder.glob("*/card.json")] if folder else []
    return Context(_store(device, folder, tuple(card.stat().st_mtime_ns for card in cards)))


def as_function(task: Task[Any]) -> TaskFunction:
    names = [item.name for item in task.inputs]

    def function(
        *inputs: Any, device: str = "auto", models: str | os.PathLike[str] | None = None, **options: Any
    ) -> Result:
        if len(inputs) > len(names) or set(names[: len(inputs)]) & set(options):
            raise TypeError(f"Give each of {', '.join(names)} at most once, and options by keyword.")
        given = dict(zip(names, inputs, strict=False)) | options
        return Result(task.prepare(given, _context(device, models)).run())

    Parameter = inspect.Parameter
    keywords = {
        name: (field.default, field.description) for name, field in task.options.model_fields.items()
    } | _SETTINGS
    parameters = [
        Parameter(item.name, Parameter.POSITIONAL_OR_KEYWORD, default=Parameter.empty if item.required else None)
        for item in task.inputs
    ]
    parameters += [Parameter(name, Parameter.KEYWORD_ONLY, default=default) for name, (default, _) in keywords.items()]
    lines = [f"{item.name}: {item.description}" for item in task.inputs]
    lines += [f"{name}: {description}" for name, (_, description) in keywords.items()]
    function.__doc__ = "\n".join(
        [task.summary, "", "Inputs are arrays, nested lists, paths or a file's bytes.", "", *lines]
    )
    function.__name__ = function.__qualname__ = task.name.replace("-", "_")
    function.__module__ = "pdvision"
    function.__signature__ = inspect.Signature(parameters, return_annotation=Result)  # type: ignore[attr-defined]
    return function
