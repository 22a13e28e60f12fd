"""A task is declared once. Its route, its subcommand and its Python function follow from that."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.progress import Progress, silent
from pdvision.runtime.store import ModelStore
from pdvision.tasks.options import Options
from pdvision.tasks.report import Answer
from pdvision.tasks.sources import Kind, read_source

OptionsT = TypeVar("OptionsT", bound=Options)
Inputs = Mapping[str, Raster]


@dataclass(frozen=True)
class Input:
    name: str
    description: str
    required: bool = True
    kind: Kind = "array"


@dataclass(frozen=True)
class Context:
    store: ModelStore
    limits: Limits = dataclasses.field(default_factory=Limits)
    progress: Progress = silent


@dataclass(frozen=True)
class Job:
    """Checked work. `expected` has the outputs' shapes and types, so a format is refused before the work is done.

    `memory` estimates its peak in bytes, from above. `benchmarks/scaling.py` compares that with the truth.
    """

    expected: dict[str, Raster]
    compute: Callable[[], Answer]
    memory: int

    def run(self) -> Answer:
        started = time.perf_counter()
        answer = self.compute()
        elapsed_ms = round(1000 * (time.perf_counter() - started), 3)
        return Answer(answer.outputs, dataclasses.replace(answer.report, elapsed_ms=elapsed_ms))


@dataclass(frozen=True)
class Task(Generic[OptionsT]):
    name: str
    summary: str
    inputs: tuple[Input, ...]
    options: type[OptionsT]
    outputs: tuple[str, ...]
    plan: Callable[[Inputs, OptionsT, Context], Job]
    warm_up: Callable[[], None] = lambda: None
    needs: Mapping[str, str] = dataclasses.field(default_factory=dict)  # what an output is not made without

    def prepare(self, given: Mapping[str, Any], context: Context) -> Job:
        """Checks the inputs and options in `given`, cheapest first."""
        known = [item.name for item in self.inputs] + list(self.options.model_fields)
        for name in given:
            if name not in known:
                raise InputError(
                    "unknown_field", f"{self.name} has no such field. It takes: {', '.join(known)}.", name[:64]
                )
        options = self.options.parse({name: given.get(name) for name in self.options.model_fields})
        present = [item for item in self.inputs if given.get(item.name) is not None]
        for item in self.inputs:
            if item.required and item not in present:
                raise InputError("missing_field", f"It is required. {item.description}", item.name)
        inputs = {item.name: read_source(given[item.name], item.name, item.kind, context.limits) for item in present}
        job = self.plan(inputs, options, context)
        return dataclasses.replace(job, memory=job.memory + sum(raster.values.nbytes for raster in inputs.values()))
