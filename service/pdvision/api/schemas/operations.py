"""The request bodies, headers and responses of the routes."""

from collections.abc import Collection
from typing import Any

from pdvision.api.problems import MEDIA_TYPE
from pdvision.api.schemas.components import Schema, closed_object, options_of, reference, type_name
from pdvision.formats import MEDIA_TYPES
from pdvision.pipeline.task import Task

Operation = dict[str, Any]
JSON = "application/json"
_FILE = {"type": "string", "format": "binary", "contentMediaType": "application/octet-stream"}
_BLANK = {"examples": [""]}  # Without an example, Swagger UI makes a value up and sends it.
_ERRORS = {
    401: "No valid key",
    403: "The server has no keys, and so cannot tell the callers apart",
    404: "No such job",
    408: "The body arrived too slowly",
    409: "The job has not finished",
    413: "Past a size limit",
    415: "Unknown content type",
    422: "Bad input",
    500: "The server failed",
    503: "Starting or full, see Retry-After; or the GPU has failed",
    504: "Past the time limit",
}
_ERRORS_OF_TASKS = _ERRORS.keys() - {404, 409}
_PREFER = {
    "name": "Prefer",
    "in": "header",
    "description": "Answer at once with a job, whose result is fetched later.",
    "schema": {"type": "string", "enum": ["respond-async"]},
}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "For a job: the same request, sent again with the same key, gets the same job.",
    "schema": {"type": "string", "pattern": "^[!-~]{1,255}$"} | _BLANK,
}


def json_content(name: str) -> dict[str, Any]:
    """Return the content of a body that is JSON of the named schema."""
    return {JSON: {"schema": reference(name)}}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the responses of the errors with those statuses."""
    content = {MEDIA_TYPE: {"schema": reference("Problem")}}
    return {str(status): {"description": _ERRORS[status], "content": content} for status in sorted(statuses)}


def _accepted() -> dict[str, Any]:
    return {
        "description": "The job has been accepted.",
        "headers": {"Location": {"description": "The job's path.", "schema": {"type": "string"}}},
        "content": json_content("Job"),
    }


def _file_or_json(schema: Schema) -> dict[str, Any]:
    """Return the response of a task. Swagger UI asks for the first type, and shows a picture only as a file."""
    return {
        "description": "The outputs and the report. A request that is not JSON gets a file, unless it accepts JSON.",
        "headers": {"X-Report": {"description": "The report as JSON, beside a file.", "schema": {"type": "string"}}},
        "content": {kind: {"schema": _FILE} for kind in MEDIA_TYPES.values()} | {JSON: {"schema": schema}},
    }


def _as_form_field(option: Schema) -> Schema:
    """Return an option's schema for a form, which has no null, and writes lists with commas."""
    field = _BLANK | {key: value for key, value in option.items() if key != "anyOf"}
    kinds = [kind for kind in option.get("anyOf", [{}]) if kind.get("type") != "null"]
    if len(kinds) > 1 or kinds[0].get("type") == "array":
        return field | {"type": "string"}
    return field | kinds[0]


def _form(task: Task[Any], input_schema: Schema) -> dict[str, Any]:
    inputs = {item.name: input_schema | {"description": item.description} for item in task.inputs}
    options = {name: _as_form_field(schema) for name, schema in options_of(task).items()}
    required = [item.name for item in task.inputs if item.required]
    return {"multipart/form-data": {"schema": closed_object(inputs | options, required)}}


def _operation(bodies: dict[str, Any], success: dict[str, Any]) -> Operation:
    return {
        "parameters": [_PREFER, _IDEMPOTENCY_KEY],
        "requestBody": {"required": True, "content": bodies},
        "responses": {"200": success, "202": _accepted()} | problems(*_ERRORS_OF_TASKS),
    }


def task_operation(task: Task[Any]) -> Operation:
    """Return the parameters, the bodies and the responses of a task's route."""
    raw_file = _FILE | {"description": f"The file of {task.inputs[0].name}. The options then go in the query."}
    bodies = _form(task, _FILE | _BLANK) | json_content(type_name(task, "Request"))
    bodies["application/octet-stream"] = {"schema": raw_file}
    return _operation(bodies, _file_or_json(reference(type_name(task, "Answer"))))


def batch_operation(task: Task[Any]) -> Operation:
    """Return the parameters, the bodies and the responses of a task's batch route."""
    bodies = _form(task, {"type": "array", "items": _FILE | _BLANK}) | json_content(type_name(task, "BatchRequest"))
    success = {"description": "Each item's answer or error.", "content": json_content(type_name(task, "BatchAnswer"))}
    return _operation(bodies, success)


def job_result() -> dict[str, Any]:
    """Return the response with the answer of a job, which may be of any task."""
    return _file_or_json({"oneOf": [reference("Answer"), reference("BatchAnswer")]})


def job_operation(tasks: Collection[Task[Any]], request_kind: str) -> Operation:
    """Return an operation that starts a job of any task, whose body is that task's schema of the `request_kind`."""
    names = {"type": "string", "enum": [task.name for task in tasks]}
    requests = {"anyOf": [reference(type_name(task, request_kind)) for task in tasks]}
    return {
        "tags": ["jobs"],
        "parameters": [
            {"name": "task", "in": "path", "required": True, "schema": names},
            _PREFER | {"required": True},
            _IDEMPOTENCY_KEY,
        ],
        "requestBody": {"required": True, "content": {JSON: {"schema": requests}}},
        "responses": {"202": _accepted()} | problems(*_ERRORS_OF_TASKS),
    }
