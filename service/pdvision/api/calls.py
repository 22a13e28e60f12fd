"""A request to a task's route, as plain data. It can be answered at once, or stored as a job and answered elsewhere."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass
from typing import Any

from fastapi import Request, Response

from pdvision.api.answers import answer_as_file, answer_in_json
from pdvision.api.batches import answer_batch, batch_of_form, batch_of_json
from pdvision.api.bodies import (
    JSON_COPIES,
    LONGEST_ECHOED_NAME,
    MOST_PARTS,
    Chunks,
    Parts,
    each_once,
    media_types,
    parse_json,
    read_bytes,
    read_parts,
)
from pdvision.api.problems import RefusalError
from pdvision.errors import InputError
from pdvision.limits import Limits
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Context, Task
from pdvision.tasks import TASKS

_JSON = "application/json"
_RAW_FILES = ("image/", "application/octet-stream", "application/x-npy")


@dataclass(frozen=True)
class Call:
    """What a caller has asked of a task. `body` is a form's parts, or JSON that is not yet parsed."""

    task: str
    batch: bool
    wants_json: bool
    body: Parts | bytes

    @property
    def name(self) -> str:
        """Its route under /v1, which names it in the log and the metrics."""
        return f"{self.task}/batch" if self.batch else self.task

    @property
    def size(self) -> int:
        """The bytes of its body, without a form's framing."""
        if isinstance(self.body, bytes):
            return len(self.body)
        return sum(len(name) + len(content or "") for name, content in self.body)

    def fingerprint(self) -> str:
        """Return a hash that a repeat of the request has too, whatever its multipart boundary and order of fields."""
        body = self.body if isinstance(self.body, bytes) else sorted(self.body, key=lambda part: part[0])
        summary = json.dumps([self.name, self.wants_json, body], default=lambda file: hashlib.sha256(file).hexdigest())
        return hashlib.sha256(summary.encode()).hexdigest()

    def answer(self, context: Context) -> tuple[Response, Report | None]:
        """Decode the request, compute, and encode the answer. It blocks, so it runs off the event loop."""
        task = TASKS[self.task]
        if isinstance(self.body, bytes):
            fields = parse_json(self.body, context.limits)
            context = _holding(JSON_COPIES * len(self.body), context)
            if self.batch:
                return answer_batch(task, batch_of_json(fields), context)
        elif self.batch:
            return answer_batch(task, batch_of_form(task, self.body), context)
        else:
            fields = each_once(self.body)
        if not self.wants_json:
            return answer_as_file(task, fields, context)
        content, report = answer_in_json(task, fields, context)
        return Response(content, media_type=_JSON), report


def _holding(held: int, context: Context) -> Context:
    """Return a context whose claims of memory come on top of so many bytes."""
    limits = dataclasses.replace(context.limits, claim=lambda size: context.limits.claim(held + size))
    return dataclasses.replace(context, limits=limits)


async def _read_body(task: Task[Any], batch: bool, request: Request, chunks: Chunks, limits: Limits) -> Parts | bytes:
    kind = media_types(request.headers.get("content-type", ""))[0]
    if kind.startswith(_RAW_FILES) and not batch:
        options: Parts = [(name, value or None) for name, value in request.query_params.multi_items()]
        return [(task.inputs[0].name, await read_bytes(request, chunks, limits)), *options]
    if kind not in (_JSON, "multipart/form-data"):
        detail = "Send multipart/form-data or application/json."
        if not batch:
            detail += " For one file by itself, send application/octet-stream."
        raise RefusalError(415, "unsupported_media_type", detail)
    if request.query_params:
        name = next(iter(request.query_params))
        raise InputError("unknown_field", "Options go in the body, not in the URL.", name[:LONGEST_ECHOED_NAME])
    if kind == _JSON:
        return await read_bytes(request, chunks, limits)
    repeated_parts = limits.max_batch_items * len(task.inputs) if batch else 0
    return await read_parts(request, chunks, limits, MOST_PARTS + repeated_parts)


async def read_call(task: Task[Any], batch: bool, request: Request, chunks: Chunks, limits: Limits) -> Call:
    """Read a request to the task's route, or to its batch route."""
    body = await _read_body(task, batch, request, chunks, limits)
    accepts_json = media_types(request.headers.get("accept", ""))[0] == _JSON
    return Call(task.name, batch, batch or accepts_json or isinstance(body, bytes), body)
