"""Turns a request with the header `Prefer: respond-async` into a job."""

import asyncio
import hashlib
import re
import secrets
from datetime import UTC, datetime

from fastapi import Request, Response

from pdvision.api.bodies import declared_length
from pdvision.api.calls import Call
from pdvision.api.jobs.interface import Jobs, JobStatus, Submission
from pdvision.api.keys import owner_of
from pdvision.api.scheduler import Caller
from pdvision.api.workers import Read, Workers, refusing_at_shutdown
from pdvision.errors import InputError

_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)
_IDEMPOTENCY_KEY = re.compile(r"[ -~]{1,255}")
_ID_BYTES = 16


def wants_a_job(request: Request) -> bool:
    """Return whether the request asks to be answered later."""
    return bool(_RESPOND_ASYNC.search(",".join(request.headers.getlist("prefer"))))


def _job_id(owner: str, idempotency_key: str | None) -> str:
    """Return a new id or, for an Idempotency-Key, the one that every replica gives it."""
    if idempotency_key is None:
        return secrets.token_hex(_ID_BYTES)
    if not _IDEMPOTENCY_KEY.fullmatch(idempotency_key):
        detail = "It must be 1 to 255 ASCII characters, such as a UUID."
        raise InputError("malformed_request", detail, "Idempotency-Key")
    return hashlib.sha256(f"{owner} {idempotency_key}".encode()).digest()[:_ID_BYTES].hex()


async def submit(request: Request, read: Read[Call], workers: Workers, jobs: Jobs) -> Response:
    """Read the request, and answer 202 with its job."""
    owner = owner_of(request)
    idempotency_key = request.headers.get("idempotency-key")
    job_id = _job_id(owner, idempotency_key)
    workers.require_ready()
    jobs.check_before_reading(owner, job_id, declared_length(request, workers.limits))
    with refusing_at_shutdown():
        ticket, call = await workers.receive(request, read, Caller(owner, is_job=True))
        with ticket.released_on_error():
            fingerprint = await asyncio.to_thread(call.fingerprint) if idempotency_key else ""
            workers.require_ready()  # The server may have begun to stop.
            created = datetime.now(UTC)
            new = JobStatus(id=job_id, task=call.task, batch=call.batch, status="queued", progress=0, created=created)
            status = await jobs.add(Submission(owner, new, call, fingerprint, request.state.ids), ticket)
    request.state.job = job_id
    headers = {"Location": f"/v1/jobs/{job_id}", "Preference-Applied": "respond-async"}
    return Response(status.model_dump_json(), 202, headers, "application/json")
