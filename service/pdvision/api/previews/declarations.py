"""A task's declaration in the form from which the page builds its fields."""

from typing import Any, Literal

from pydantic import BaseModel

from pdvision.pipeline.options import is_blank
from pdvision.pipeline.task import Task

Schema = dict[str, Any]  # JSON Schema
Control = Literal["switch", "choice", "number", "numbers", "text"]


class InputField(BaseModel):
    name: str
    description: str
    kind: str


class OptionField(BaseModel):
    name: str
    description: str
    control: Control
    choices: list[str]
    default: Any  # None where the task chooses a value that suits the input
    may_be_negative: bool


class Declaration(BaseModel):
    """All that a task takes and returns."""

    inputs: list[InputField]
    options: list[OptionField]
    outputs: list[str]


def declaration_of(task: Task[Any]) -> Declaration:
    """Return the task's inputs, options and outputs, in the order of its help."""
    schemas = task.options.model_json_schema()["properties"]
    return Declaration(
        inputs=[InputField.model_validate(item, from_attributes=True) for item in task.inputs],
        options=[_option(name, schemas[name], field.default) for name, field in task.options.model_fields.items()],
        outputs=list(task.outputs),
    )


def _option(name: str, schema: Schema, default: Any) -> OptionField:
    alternatives = [each for each in schema.get("anyOf", [schema]) if each.get("type") != "null"]
    choices = [word for each in alternatives for word in _words(each)]
    first = alternatives[0]
    return OptionField(
        name=name,
        description=schema["description"],
        control=_control(alternatives),
        choices=choices,
        default=None if is_blank(default) else default,
        may_be_negative=first.get("minimum", first.get("exclusiveMinimum", -1)) < 0,
    )


def _words(schema: Schema) -> list[str]:
    """Return the only values that a schema allows, or nothing if it has no such list."""
    words = [schema["const"]] if "const" in schema else schema.get("enum", [])
    return [str(word) for word in words]


def _control(alternatives: list[Schema]) -> Control:
    types = {each.get("type") for each in alternatives}
    if all(map(_words, alternatives)):
        return "choice"
    if types == {"boolean"}:
        return "switch"
    if types <= {"number", "integer"}:
        return "number"
    item_types = {each.get("items", {}).get("type") for each in alternatives}
    return "numbers" if item_types & {"number", "integer"} else "text"
