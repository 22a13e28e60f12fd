"""The device that every host has."""

from collections.abc import Callable
from typing import Any, TypeVar

from pdvision.progress import Progress, silent

T = TypeVar("T")


class Device:
    name = "cpu"

    @property
    def onnx_provider(self) -> tuple[str, dict[str, Any]]:
        return "CPUExecutionProvider", {}

    def run(self, work: Callable[["Device"], T], memory: int, progress: Progress = silent) -> tuple[T, "Device"]:
        """The result of `work`, and the device that it was given: this one, if it has `memory` bytes for it."""
        return work(self), self


CPU = Device()
