"""The `output` and `format` options of HTTP and the command line, which return files."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from pdvision.errors import InputError
from pdvision.formats import Format, check_format, default_format, losses
from pdvision.pipeline.options import COMMAS, NUMBER, Options
from pdvision.pipeline.report import Answer, Report
from pdvision.pipeline.task import PreparedJob, Task


class Delivery(Options):
    """Which outputs a caller gets, and in what format."""

    output: Annotated[tuple[str, ...], Field(min_length=1), COMMAS] | None = Field(
        None, description="The outputs to return, separated by commas. The default is the first."
    )
    format: Format | None = Field(None, description="The result's file format. The default follows the input's.")
    jpeg_quality: Annotated[int, Field(ge=1, le=100), NUMBER] = Field(95, description="For jpeg and webp.")

    def names(self, task: Task[Any]) -> tuple[str, ...]:
        """Return the outputs that were asked for, each once."""
        names = tuple(dict.fromkeys(self.output or task.outputs[:1]))
        if not set(names) <= set(task.outputs):
            raise InputError("invalid_option", f"The outputs of {task.name} are: {', '.join(task.outputs)}.", "output")
        return names

    def format_of(self, task: Task[Any], job: PreparedJob, name: str) -> Format:
        """Return an output's format, or refuse one that cannot hold it."""
        if name not in job.expected:
            needs = next(output.needs for output in task.returns if output.name == name)
            raise InputError("missing_field", f"{name} needs {needs}.", "output")
        kind = self.format or default_format(job.expected[name])
        check_format(job.expected[name], kind)
        return kind


def delivered_report(answer: Answer, formats: Mapping[str, Format]) -> Report:
    """Return the answer's report, with a warning of what these formats lose."""
    lost = [f"{name}: {loss}" for name, kind in formats.items() for loss in losses(answer.outputs[name], kind)]
    return dataclasses.replace(answer.report, warnings=answer.report.warnings + lost)
