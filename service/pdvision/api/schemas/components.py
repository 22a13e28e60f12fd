"""The named schemas, which become the types of a generated client."""

from collections.abc import Collection, Iterable
from typing import Any

from pydantic import TypeAdapter

from pdvision.api.jobs import JobStatus
from pdvision.api.problems import Problem
from pdvision.pipeline.delivery import Delivery
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Input, Task

Schema = dict[str, Any]  # JSON Schema
_BASE64 = {"type": "string", "contentEncoding": "base64"}
_NULL = {"type": "null"}
_LISTED_VALUES = [{"type": "number"}, {"type": "boolean"}, _NULL]
_MOST_LISTED_AXES = 7  # One for each of the axes NTZCYXS.


def reference(name: str) -> Schema:
    """Return a schema that stands for the named one."""
    return {"$ref": f"#/components/schemas/{name}"}


def type_name(task: Task[Any], kind: str) -> str:
    """Return the name of one of a task's schemas, such as `GraphCutBatchRequest` for the kind `BatchRequest`."""
    return task.name.title().replace("-", "") + kind


def closed_object(properties: dict[str, Schema], required: Iterable[str] = ()) -> Schema:
    """Return the schema of a request's object, which may have no other properties."""
    return _object(properties, required) | {"additionalProperties": False}


def _object(properties: dict[str, Schema], required: Iterable[str]) -> Schema:
    names = list(required)
    return {"type": "object", "properties": properties} | ({"required": names} if names else {})


def _array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _without(schema: Schema, keys: Collection[str]) -> Schema:
    return {key: value for key, value in schema.items() if key not in keys}


def _nested_lists(values: list[Schema]) -> Schema:
    """Return the schema of an array as nested lists, spelled out to a fixed depth so that no type is recursive."""
    lists = _array({"anyOf": values})
    for _ in range(_MOST_LISTED_AXES - 1):
        lists = _array({"anyOf": [*values, lists]})
    return lists


def _answered(kind: type) -> Schema:
    """Return the schema of a class that the server answers with. It always writes every field, if only as null."""
    schema = TypeAdapter[Any](kind).json_schema()
    properties = {name: _without(field, ("title", "default")) for name, field in schema["properties"].items()}
    return _object(properties, required=properties)


def _option(schema: Schema) -> Schema:
    """Return an option's schema with its default in words.

    Generators would make an option with a `default` required, or send that value. But a `weight` that is left out
    follows the image's range, and the same number, once sent, does not.
    """
    option = _without(schema, ("title", "default"))
    default = schema.get("default")
    if default is not None:
        option["description"] += f" Default: {str(default).lower() if isinstance(default, bool) else default}."
    return option


def options_of(task: Task[Any]) -> dict[str, Schema]:
    """Return the schemas of a task's options, and of those that choose its outputs and their format."""
    schemas = task.options.model_json_schema()["properties"] | Delivery.model_json_schema()["properties"]
    options = {name: _option(schema) for name, schema in schemas.items()}
    names = _array({"type": "string", "enum": list(task.outputs)}) | {"minItems": 1}
    description = f"The outputs to return, out of {', '.join(task.outputs)}. Default: {task.outputs[0]}."
    options["output"] = {"anyOf": [names, _NULL], "description": description}
    return options


def _input(item: Input) -> Schema:
    kinds = [_BASE64, reference("InputLists")]
    if item.kind == "uai":
        kinds = [_BASE64]
    elif item.kind == "text":
        kinds = [_BASE64, {"type": "object", "additionalProperties": True}]
    return {"anyOf": kinds, "description": item.description}


def _answer(outputs: Schema) -> Schema:
    return _object({"outputs": outputs, "report": reference("Report")}, required=["outputs", "report"])


def _batch_answer(answer_name: str) -> Schema:
    items = _array({"oneOf": [reference(answer_name), reference("FailedItem")]})
    return _object({"items": items | {"description": "In the order of the request's items."}}, required=["items"])


def _task_schemas(task: Task[Any]) -> dict[str, Schema]:
    fields = {item.name: _input(item) for item in task.inputs} | options_of(task)
    items = _array(reference(type_name(task, "BatchItem"))) | {
        "minItems": 1,
        "description": "The other fields apply to every item, unless it has its own.",
    }
    outputs = {output.name: reference("Output") | {"description": output.description} for output in task.returns}
    always_returned = task.outputs if len(task.outputs) == 1 else ()
    schemas = {
        "Request": closed_object(fields, required=[item.name for item in task.inputs if item.required]),
        "Answer": _answer(_object(outputs, required=always_returned)),
        "BatchItem": closed_object(fields),
        "BatchRequest": closed_object({"items": items} | fields, required=["items"]),
        "BatchAnswer": _batch_answer(type_name(task, "Answer")),
    }
    return {type_name(task, kind): schema for kind, schema in schemas.items()}


def _model_list() -> Schema:
    card = _object({"name": {"type": "string"}, "task": {"type": "string"}}, required=["name", "task"])
    cards = _array(card | {"additionalProperties": True})
    return _object({"device": {"type": "string"}, "models": cards}, required=["device", "models"])


def named_schemas(tasks: Iterable[Task[Any]]) -> dict[str, Schema]:
    """Return every schema that the operations refer to, by name."""
    infinities = {"type": "string", "enum": ["inf", "-inf"]}
    schemas = {
        "InputLists": _nested_lists([*_LISTED_VALUES, infinities])
        | {"description": "An array as nested lists. null is NaN."},
        "Output": {
            "anyOf": [_BASE64, _nested_lists(_LISTED_VALUES)],
            "description": "A file in base64. It is nested lists if the input was, or with the format list.",
        },
        "Report": _answered(Report) | {"description": "What ran, what it cost and what it proved."},
        "Problem": _answered(Problem) | {"description": "An error, with a stable code and the field at fault."},
        "FailedItem": _object({"error": reference("Problem")}, required=["error"]),
        "Answer": _answer({"type": "object", "additionalProperties": reference("Output")})
        | {"description": "The answer of any task."},
        "BatchAnswer": _batch_answer("Answer"),
        "Job": _answered(JobStatus),
        "JobList": _object({"jobs": _array(reference("Job"))}, required=["jobs"]),
        "ModelList": _model_list(),
    }
    for task in tasks:
        schemas |= _task_schemas(task)
    return schemas
