"""The two OpenAPI documents: the full one that /docs shows, and /openapi.json for generating clients.

A task's route answers with a file, JSON or a job, depending on the request. OpenAPI cannot say which request gets
which, so a client that is generated from the full document has to tell them apart at every call. In /openapi.json
each operation takes JSON and has one kind of success.
"""

import copy
from functools import cache
from typing import Any

from fastapi import FastAPI
from fastapi.responses import JSONResponse

from pdvision.api.schemas.components import named_schemas
from pdvision.api.schemas.operations import (
    JSON,
    Operation,
    batch_operation,
    job_operation,
    job_result,
    json_content,
    task_operation,
)
from pdvision.tasks import TASKS

Document = dict[str, Any]
FULL_DOCUMENT_URL = "/docs/openapi.json"
_BEARER = {"type": "http", "scheme": "bearer", "description": "One of the server's --api-keys, if it has any."}
_ANSWERS = {"/v1/jobs": "JobList", "/v1/jobs/{job}": "Job", "/v1/models": "ModelList"}


def _operations(document: Document, prefix: str) -> list[Operation]:
    paths = [methods for path, methods in document["paths"].items() if path.startswith(prefix)]
    return [operation for methods in paths for operation in methods.values()]


def _require_key(document: Document, needs_key: bool) -> None:
    """Declare the key even where the server has none, so that a client made from it serves one that has."""
    document["components"]["securitySchemes"] = {"apiKey": _BEARER}
    for operation in _operations(document, "/v1/"):
        operation["security"] = [{"apiKey": []}] if needs_key else [{"apiKey": []}, {}]


def _full_document(routes: Document, needs_key: bool) -> Document:
    """Return FastAPI's description of the routes, completed with the bodies, which they read and write themselves."""
    document = copy.deepcopy(routes)
    document["components"] = {"schemas": named_schemas(TASKS.values())}
    for operation in _operations(document, "/"):
        responses = operation["responses"]
        if JSON in responses.get("422", {}).get("content", {}):  # FastAPI's own validation error, which never comes.
            del responses["422"]
    paths = document["paths"]
    for task in TASKS.values():
        paths[f"/v1/{task.name}"]["post"] |= task_operation(task)
        paths[f"/v1/{task.name}/batch"]["post"] |= batch_operation(task)
    for path, name in _ANSWERS.items():
        paths[path]["get"]["responses"]["200"]["content"] = json_content(name)
    paths["/v1/jobs/{job}/result"]["get"]["responses"]["200"] = job_result()
    _require_key(document, needs_key)
    return document


def _keep_only_json(body: dict[str, Any]) -> None:
    body["content"] = {JSON: body["content"][JSON]}
    body.pop("headers", None)  # X-Report comes only beside a file.


def _client_document(full: Document, needs_key: bool) -> Document:
    """Return the part of the full document that takes and gives JSON, with jobs as operations of their own."""
    document = copy.deepcopy(full)
    document["info"]["description"] = f"The JSON interface. {FULL_DOCUMENT_URL} also describes forms and files."
    paths = document["paths"]
    answers = [paths["/v1/jobs/{job}/result"]["get"]["responses"]["200"]]
    for operation in _operations(document, "/v1/"):
        if "requestBody" in operation:
            _keep_only_json(operation["requestBody"])
            del operation["parameters"]
            del operation["responses"]["202"]
            answers.append(operation["responses"]["200"])
    for answer in answers:
        _keep_only_json(answer)
        answer["description"] = "The outputs and the report, or a batch's items."

    # These are the tasks' own URLs again. The templates give the header Prefer and its 202 a place of their own.
    start_job = {"operationId": "start_job", "summary": "Run a task as a job."}
    start_batch_job = {"operationId": "start_batch_job", "summary": "Run a batch as a job."}
    paths["/v1/{task}"] = {"post": start_job | job_operation(TASKS.values(), "Request")}
    paths["/v1/{task}/batch"] = {"post": start_batch_job | job_operation(TASKS.values(), "BatchRequest")}
    _require_key(document, needs_key)
    return document


def add_documents(app: FastAPI, needs_key: bool) -> None:
    """Serve both documents. The app's own `openapi_url` must be `FULL_DOCUMENT_URL`."""

    @cache
    def full() -> Document:
        return _full_document(FastAPI.openapi(app), needs_key)

    @cache
    def for_clients() -> Document:
        return _client_document(full(), needs_key)

    app.openapi = full  # type: ignore[method-assign]  # FastAPI's documented way to change its document.

    @app.get("/openapi.json", include_in_schema=False)
    async def client_document() -> JSONResponse:
        return JSONResponse(for_clients())
