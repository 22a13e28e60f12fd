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
    503: "Starting or full; see Retry-After",
    504: "Past the time limit",
}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {MEDIA_TYPE: {"schema": Problem.model_json_schema()}}
    return {str(status): {"description": _ERRORS[status], "content": content} for status in sorted(statuses)}


def _as_form_field(schema: dict[str, Any]) -> dict[str, Any]:
    """A form has no null, and writes lists with commas."""
    field = {key: value for key, value in schema.items() if key != "anyOf" and value is not None}
    kinds = schema.get("anyOf", [{}])
    return field | ({"type": "string"} if any(kind.get("type") == "array" for kind in kinds) else kinds[0])


def _left_blank(field: dict[str, Any]) -> dict[str, Any]:
    """Swagger UI sends whatever it has filled in, and without an example it makes values up. A blank is the default."""
    default = f" Default: {field['default']}." if "default" in field else ""
    return {"examples": [""]} | field | {"description": field["description"] + default}


def operation(task: Task[Any]) -> dict[str, Any]:
    options = task.options.model_json_schema()["properties"] | Delivery.model_json_schema()["properties"]

    def body(source: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
        inputs = {item.name: source | {"description": item.description} for item in task.inputs}
        required = [item.name for item in task.inputs if item.required]
        schema = {"type": "object", "properties": inputs | fields, "additionalProperties": False}
        return {"schema": schema | {"required": required}}

    form = {name: _left_blank(_as_form_field(schema)) for name, schema in options.items()}
    outputs = {"type": "object", "properties": dict.fromkeys(task.outputs, _FILE_OR_LISTS)}
    answer = {"type": "object", "properties": {"outputs": outputs, "report": TypeAdapter(Report).json_schema()}}
    success = {
        "description": "The output as a file or, for JSON and `Accept: application/json`, with the report.",
        "headers": {"X-Report": {"description": "The report as JSON, beside a file.", "schema": {"type": "string"}}},
        "content": {kind: {"schema": _FILE} for kind in MEDIA_TYPES.values()}
        | {"application/json": {"schema": answer}},
    }
    accepted = {
        "description": "With the header `Prefer: respond-async`: a job, at `Location`.",
        "content": {"application/json": {"schema": JobStatus.model_json_schema()}},
    }
    return {
        "requestBody": {
            "required": True,
            "content": {
                "multipart/form-data": body(_FILE | {"examples": [""]}, form),
                "application/json": body(_FILE_OR_LISTS, options),
            },
        },
        "responses": problems(*_ERRORS.keys() - {404, 409}) | {"200": success, "202": accepted},
    }
