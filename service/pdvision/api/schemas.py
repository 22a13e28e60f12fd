"""A task's entry in the OpenAPI document."""

from typing import Any

from pydantic import TypeAdapter

from pdvision.api.jobs import JobStatus
from pdvision.api.problems import MEDIA_TYPE, Problem
from pdvision.formats import MEDIA_TYPES
from pdvision.pipeline.delivery import Delivery
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Task

_FILE = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
_FILE_OR_LISTS = {"anyOf": [{"type": "string", "contentEncoding": "base64"}, {"type": "array", "items": {}}]}
_ERRORS = {
    401: "No valid key",
    404: "No such job",
    408: "The body arrived too slowly",
    409: "The job has not finished",
    413: "Past a size limit",
    415: "Unknown content type",
    422: "Bad input",
    503: "Starting or full, see Retry-After; or the GPU has failed",
    504: "Past the time limit",
}
_ERRORS_OF_JOBS = {404, 409}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the entries of the errors with those statuses."""
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {str(status): {"description": _ERRORS[status], "content": content} for status in sorted(statuses)}


def _as_form_field(schema: dict[str, Any]) -> dict[str, Any]:
    """Return an option's schema for a form, which has no null, and writes lists with commas."""
    field = {key: value for key, value in schema.items() if key != "anyOf" and value is not None}
    kinds = schema.get("anyOf", [{}])
    if any(kind.get("type") == "array" for kind in kinds):
        return field | {"type": "string"}
    return field | kinds[0]


def _left_blank(field: dict[str, Any]) -> dict[str, Any]:
    """Give the field a blank example. Without one, Swagger UI makes a value up and sends it."""
    default = f" Default: {field['default']}." if "default" in field else ""
    return {"examples": [""]} | field | {"description": field["description"] + default}


def _body(task: Task[Any], input_schema: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    inputs = {item.name: input_schema | {"description": item.description} for item in task.inputs}
    required = [item.name for item in task.inputs if item.required]
    schema = {"type": "object", "properties": inputs | options, "additionalProperties": False, "required": required}
    return {"schema": schema}


def _success(task: Task[Any]) -> dict[str, Any]:
    outputs = {"type": "object", "properties": dict.fromkeys(task.outputs, _FILE_OR_LISTS)}
    answer = {"type": "object", "properties": {"outputs": outputs, "report": TypeAdapter(Report).json_schema()}}
    files = {kind: {"schema": _FILE} for kind in MEDIA_TYPES.values()}
    return {
        "description": "The output as a file or, for JSON and `Accept: application/json`, with the report.",
        "headers": {"X-Report": {"description": "The report as JSON, beside a file.", "schema": {"type": "string"}}},
        "content": files | {"application/json": {"schema": answer}},
    }


def operation(task: Task[Any]) -> dict[str, Any]:
    """Return the request body and the responses of a task's route."""
    options = task.options.model_json_schema()["properties"] | Delivery.model_json_schema()["properties"]
    form_options = {name: _left_blank(_as_form_field(schema)) for name, schema in options.items()}
    bodies = {
        "multipart/form-data": _body(task, _FILE | {"examples": [""]}, form_options),
        "application/json": _body(task, _FILE_OR_LISTS, options),
    }
    accepted = {
        "description": "With the header `Prefer: respond-async`: a job, at `Location`.",
        "content": {"application/json": {"schema": JobStatus.model_json_schema()}},
    }
    errors = problems(*_ERRORS.keys() - _ERRORS_OF_JOBS)
    return {
        "requestBody": {"required": True, "content": bodies},
        "responses": errors | {"200": _success(task), "202": accepted},
    }
