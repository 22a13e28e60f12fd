"""What a task's plan is given, and the job that it returns."""

import dataclasses
from collections.abc import Callable, Collection
from dataclasses import dataclass

from pdvision.devices import CPU, Device
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.report import Answer
from pdvision.progress import Progress, silent
from pdvision.runtime.store import ModelStore


class Inputs(dict[str, Raster]):
    """A request's rasters by name. Its text files, such as a calibration, are apart in `texts`."""

    def __init__(self) -> None:
        super().__init__()
        self.texts: dict[str, bytes] = {}


@dataclass(frozen=True)
class Context:
    """What a request runs with, beside its inputs and options."""

    store: ModelStore
    device: Device = CPU
    limits: Limits = dataclasses.field(default_factory=Limits)
    progress: Progress = silent
    outputs: Collection[str] | None = None  # those that the caller will take; None is all

    def wants(self, output: str) -> bool:
        """Return whether the caller will take this output. A job may leave out one that it will not."""
        return self.outputs is None or output in self.outputs


@dataclass(frozen=True)
class Job:
    """Work that has been checked, and not yet done.

    `expected` has the outputs' shapes and types, so that a format is refused before the work is done. `memory` and
    `gpu_memory` estimate its peaks in bytes, from above. Without the latter it stays on the CPU. A job that
    `may_grow` learns its size as it runs, and then claims the rest through `Limits.claim`.
    """

    expected: dict[str, Raster]
    compute: Callable[[Device], Answer]
    memory: int
    gpu_memory: int | None = None
    may_grow: bool = False
