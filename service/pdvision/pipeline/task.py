"""A task is declared once. Its route, its subcommand and its Python function follow from that."""

import dataclasses
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pdvision.devices import CPU
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.batches import axes_of_batch, item_axes, plan_items
from pdvision.pipeline.job import Context, Inputs, Job
from pdvision.pipeline.options import ImageOptions, TaskOptions
from pdvision.pipeline.report import Answer
from pdvision.pipeline.sources import TEXT_KINDS, Kind, read_source, read_text

__all__ = ["Context", "Input", "Inputs", "Job", "Output", "PreparedJob", "Task"]

OptionsT = TypeVar("OptionsT", bound=TaskOptions)
_NO_ROOM = "It did not fit in the GPU's memory, so it ran on the CPU."
_GPU_FAILED = "The GPU has failed, so it ran on the CPU."
_LONGEST_ECHO = 64  # characters of an unknown field's name


@dataclass(frozen=True)
class Input:
    """One array or file that a task takes."""

    name: str
    description: str
    required: bool = True
    kind: Kind = "array"
    follows: str | None = None  # On the command line it may follow the first input, unless this option is given.
    may_have_holes: bool = False  # The task leaves its missing pixels out. Any other input with a mask is refused.
    second: str | None = None  # The input that takes a second file of this kind. The command line repeats one flag.


@dataclass(frozen=True)
class Output:
    """One array that a task returns."""

    name: str
    description: str
    needs: str | None = None  # the options that it is not made without
    on_request: bool = False  # It is large and seldom wanted, so the client fetches it only by name.


@dataclass(frozen=True)
class PreparedJob:
    """A job that is bound to its device. Its memory counts the inputs too."""

    expected: dict[str, Raster]
    memory: int
    run: Callable[[], Answer]


@dataclass(frozen=True)
class Task(Generic[OptionsT]):
    """A task's inputs, options and outputs, and the plan that turns a request into a job."""

    name: str
    summary: str
    inputs: tuple[Input, ...]
    options: type[OptionsT]
    returns: tuple[Output, ...]  # The first is the default.
    plan: Callable[[Inputs, OptionsT, Context], Job]
    example: tuple[str, str]  # for the docstring: the arguments of a call, and an expression on its `result`
    prints: str  # that expression's value
    warm_ups: tuple[Callable[[], None], ...] = ()  # They compile its kernels before the server is ready.

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(output.name for output in self.returns)

    def prepare(self, given: Mapping[str, Any], context: Context) -> PreparedJob:
        """Check the inputs and options in `given`, cheapest first, and return their job."""
        self.check_names(given)
        options = self.options.parse({name: given.get(name) for name in self.options.model_fields})
        inputs = self._read_inputs(given, context.limits)
        job = self._plan_batch(inputs, options, context) if options.batch else self.plan(inputs, options, context)
        warnings = [f"{name}: {raster.warning}" for name, raster in inputs.items() if raster.warning]
        memory = job.memory + sum(raster.values.nbytes for raster in inputs.values())
        return PreparedJob(job.expected, memory, lambda: _run(job, context, warnings))

    def check_names(self, given: Iterable[str]) -> None:
        """Refuse a field that is neither an input nor an option."""
        known = [item.name for item in self.inputs] + list(self.options.model_fields)
        for name in given:
            if name not in known:
                detail = f"{self.name} has no such field. It takes: {', '.join(known)}."
                raise InputError("unknown_field", detail, name[:_LONGEST_ECHO])

    def _read_inputs(self, given: Mapping[str, Any], limits: Limits) -> Inputs:
        for item in self.inputs:
            if item.required and given.get(item.name) is None:
                raise InputError("missing_field", f"It is required. {item.description}", item.name)
        inputs = Inputs()
        for item in self.inputs:
            source = given.get(item.name)
            if source is None:
                continue
            if item.kind in TEXT_KINDS:
                inputs.texts[item.name] = read_text(source, item.name, item.kind, limits)
                continue
            raster = read_source(source, item.name, item.kind, limits)
            if raster.known is not None and not item.may_have_holes and not raster.known.all():
                detail = "It has masked values, and this input needs them all. Fill them first."
                raise InputError("invalid_array", detail, item.name)
            inputs[item.name] = raster
        return inputs

    def _plan_batch(self, inputs: Inputs, options: OptionsT, context: Context) -> Job:
        changes: dict[str, Any] = {"batch": False}
        if isinstance(options, ImageOptions):
            first = self.inputs[0].name
            if list(inputs) == [first]:  # The items are then the frames of one stack, which run together.
                changes["axes"] = axes_of_batch(inputs[first], first, options.axes, getattr(options, "volume", None))
                return self.plan(inputs, options.model_copy(update=changes), context)
            changes["axes"] = item_axes(options.axes)
        each = options.model_copy(update=changes)
        return plan_items(lambda item, item_context: self.plan(item, each, item_context), inputs, context)


def _run(job: Job, context: Context, input_warnings: list[str]) -> Answer:
    """Compute the job on its device, and add that device and the time to the report."""
    started = time.perf_counter()
    wanted = CPU if job.gpu_memory is None else context.device
    answer, used = wanted.run(job.compute, job.gpu_memory or 0, context.progress)
    warnings = input_warnings + answer.report.warnings
    if used is not wanted:
        warnings.append(_GPU_FAILED if wanted.fault else _NO_ROOM)
    elapsed_ms = round(1000 * (time.perf_counter() - started), 3)
    report = dataclasses.replace(answer.report, device=used.name, elapsed_ms=elapsed_ms, warnings=warnings)
    return Answer(answer.outputs, report)
