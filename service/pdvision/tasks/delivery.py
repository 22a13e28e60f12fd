"""The `output` and `format` options of the doors that return files."""

from typing import Annotated, Any

from pydantic import Field

from pdvision.errors import InputError
from pdvision.formats import Format, check_format, default_format
from pdvision.tasks.options import COMMAS, Options
from pdvision.tasks.task import Job, Task


class Delivery(Options):
    output: Annotated[tuple[str, ...], Field(min_length=1), COMMAS] | None = Field(
        None, description="The outputs to return, separated by commas. The default is the first."
    )
    format: Format | None = Field(None, description="The result's file format. The default follows the input's.")

    def names(self, task: Task[Any]) -> tuple[str, ...]:
        names = tuple(dict.fromkeys(self.output or task.outputs[:1]))
        if not set(names) <= set(task.outputs):
            raise InputError("invalid_option", f"The outputs of {task.name} are: {', '.join(task.outputs)}.", "output")
        return names

    def format_of(self, task: Task[Any], job: Job, name: str) -> Format:
        if name not in job.expected:
            raise InputError("missing_field", f"{name} needs {task.needs[name]}.", "output")
        kind = self.format or default_format(job.expected[name])
        check_format(job.expected[name], kind)
        return kind
