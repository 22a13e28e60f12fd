"""A task is declared once. Its route, its subcommand and its Python function follow from that."""

import dataclasses
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pdvision.devices import CPU, Device
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.options import Options
from pdvision.pipeline.report import Answer
from pdvision.pipeline.sources import TEXT_KINDS, Kind, read_source, read_text
from pdvision.progress import Progress, silent
from pdvision.runtime.store import ModelStore

OptionsT = TypeVar("OptionsT", bound=Options)
_NO_ROOM = "It did not fit in the GPU's memory, so it ran on the CPU."
_GPU_FAILED = "The GPU has failed, so it ran on the CPU."


class Inputs(dict[str, Raster]):
    """A request's rasters by name. Its text files, such as a calibration, are apart in `texts`."""

    def __init__(self) -> None:
        super().__init__()
        self.texts: dict[str, bytes] = {}


@dataclass(frozen=True)
class Input:
    name: str
    description: str
    required: bool = True
    kind: Kind = "array"
    follows: str | None = None  # On the command line it may follow the first input, unless this option is given.


@dataclass(frozen=True)
class Output:
    name: str
    description: str
    needs: str | None = None  # the options that it is not made without
    on_request: bool = False  # It is large and seldom wanted, so the client fetches it only by name.


@dataclass(frozen=True)
class Context:
    store: ModelStore
    device: Device = CPU
    limits: Limits = dataclasses.field(default_factory=Limits)
    progress: Progress = silent
    outputs: Collection[str] | None = None  # those that the caller will take; None is all

    def wants(self, output: str) -> bool:
        return self.outputs is None or output in self.outputs


@dataclass(frozen=True)
class Job:
    """Checked work. `expected` has the outputs' shapes and types, so a format is refused before the work is done.

    `memory` and `gpu_memory` estimate its peaks in bytes, from above. Without the latter it stays on the CPU.
    """

    expected: dict[str, Raster]
    compute: Callable[[Device], Answer]
    memory: int
    gpu_memory: int | None = None


@dataclass(frozen=True)
class PreparedJob:
    expected: dict[str, Raster]
    memory: int
    run: Callable[[], Answer]


def _run(job: Job, context: Context, warnings: list[str]) -> Answer:
    started, wanted = time.perf_counter(), CPU if job.gpu_memory is None else context.device
    answer, used = wanted.run(job.compute, job.gpu_memory or 0, context.progress)
    warnings = warnings + answer.report.warnings
    if used is not wanted:
        warnings.append(_GPU_FAILED if wanted.fault else _NO_ROOM)
    report = dataclasses.replace(
        answer.report,
        device=used.name,
        elapsed_ms=round(1000 * (time.perf_counter() - started), 3),
        warnings=warnings,
    )
    return Answer(answer.outputs, report)


@dataclass(frozen=True)
class Task(Generic[OptionsT]):
    """`example` is the arguments of a call, and an expression on its `result`; `prints` is that expression's value."""

    name: str
    summary: str
    inputs: tuple[Input, ...]
    options: type[OptionsT]
    returns: tuple[Output, ...]
    plan: Callable[[Inputs, OptionsT, Context], Job]
    example: tuple[str, str]
    prints: str
    warm_ups: tuple[Callable[[], None], ...] = ()

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(output.name for output in self.returns)

    def prepare(self, given: Mapping[str, Any], context: Context) -> PreparedJob:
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
        inputs = Inputs()
        for item in present:
            if item.kind in TEXT_KINDS:
                inputs.texts[item.name] = read_text(given[item.name], item.name, item.kind, context.limits)
            else:
                inputs[item.name] = read_source(given[item.name], item.name, item.kind, context.limits)
        job = self.plan(inputs, options, context)
        warnings = [f"{name}: {raster.warning}" for name, raster in inputs.items() if raster.warning]
        memory = job.memory + sum(raster.values.nbytes for raster in inputs.values())
        return PreparedJob(job.expected, memory, lambda: _run(job, context, warnings))
