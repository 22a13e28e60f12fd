"""What a store of jobs offers, and what the two stores have in common."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from fastapi import Response
from pydantic import BaseModel, Field

from pdvision.api.admission import Ticket
from pdvision.api.calls import Call
from pdvision.api.problems import EXPECTED, RefusalError, as_problem, problem_of
from pdvision.api.workers import Workers, now
from pdvision.errors import InputError

_log = logging.getLogger("pdvision")
LEAST_BYTES = 50_000  # What a job counts as, however small its request or its answer.
Gauges = dict[str, tuple[str, Callable[[], float]]]  # By name: a description, and what reads the value.


class JobStatus(BaseModel):
    """How far a job is."""

    id: str
    task: str
    batch: bool = Field(description="Whether it was sent to the task's batch route.")
    status: Literal["queued", "running", "done", "failed"]
    progress: float = Field(description="From 0 to 1, as far as it is known. A solver may finish long before 1.")
    created: datetime

    def following(self, ticket: Ticket) -> "JobStatus":
        """Return the status of this job while the ticket's work is under way."""
        stage = "running" if ticket.has_started else "queued"
        return self.model_copy(update={"status": stage, "progress": round(ticket.done, 4)})

    def ending_with(self, answer: Response) -> "JobStatus":
        """Return the status of this job once it has that answer."""
        return self.model_copy(update={"status": "done" if answer.status_code == 200 else "failed", "progress": 1.0})


class JobList(BaseModel):
    """A key's jobs, the newest first."""

    jobs: list[JobStatus]


@dataclass(frozen=True)
class Submission:
    """A new job. `fingerprint` tells a repeat of its request from another, and `ids` name its request in the log."""

    owner: str
    status: JobStatus
    call: Call
    fingerprint: str
    ids: dict[str, str]


class Jobs(ABC):
    """The jobs of all keys. Each method sees only those of its `owner`."""

    @abstractmethod
    def check_before_reading(self, owner: str, job_id: str, length: int) -> None:
        """Refuse a job whose body, of that announced length, is not worth reading."""

    @abstractmethod
    async def add(self, submission: Submission, ticket: Ticket) -> JobStatus:
        """Accept a job, or find the one that it repeats. Unless it raises, it takes over the body's ticket."""

    @abstractmethod
    async def status(self, owner: str, job_id: str) -> JobStatus:
        """Return how far a job is."""

    @abstractmethod
    async def statuses(self, owner: str) -> list[JobStatus]:
        """Return how far each job is, in any order."""

    @abstractmethod
    async def result(self, owner: str, job_id: str) -> Response:
        """Return a finished job's answer."""

    @abstractmethod
    async def delete(self, owner: str, job_id: str) -> None:
        """Stop a job's work, and free its answer."""

    @abstractmethod
    def awaited(self) -> int:
        """Return how many jobs a stopping server should wait for."""

    @abstractmethod
    def gauges(self) -> Gauges:
        """Return what /metrics shows of the jobs."""

    @abstractmethod
    async def serve(self) -> None:
        """Do the store's background work until it is cancelled, and then give up the unfinished jobs."""


def unknown_job() -> RefusalError:
    """Return the 404 for a job that the key does not have."""
    detail = "This key has no such job. It has expired, was deleted, or was lost in a restart."
    return RefusalError(404, "unknown_job", detail)


def not_finished() -> RefusalError:
    """Return the 409 for the result of a job that has none yet."""
    return RefusalError(409, "not_finished", "The job has not finished. Poll it first.", {"Retry-After": "1"})


def key_reused() -> InputError:
    """Return the 422 for an Idempotency-Key that came before with another request."""
    detail = "It belongs to a job with another request. Use a new one for each request, or delete that job."
    return InputError("idempotency_key_reused", detail, "Idempotency-Key")


async def answer_job(workers: Workers, submission: Submission, ticket: Ticket) -> Response:
    """Compute a job, and return its answer or its problem document. Only an answer leaves the ticket held."""
    call, job_id = submission.call, submission.status.id
    fields: dict[str, Any] = submission.ids | {"job": job_id, "task": call.name}
    started = now()
    try:
        answer, report = await workers.compute(call.name, call.answer, ticket, started)
        if report:
            fields |= {"method": report.method, "device": report.device}
    except Exception as error:
        if not isinstance(error, EXPECTED):
            _log.exception("Job %s failed.", job_id, extra={"fields": fields})
        answer = as_problem(error)
        fields["code"] = problem_of(error).code
    milliseconds = 1000 * (now() - started)
    fields |= {"status": answer.status_code, "ms": round(milliseconds, 1)}
    _log.info("Job %s %d in %.0f ms", job_id, answer.status_code, milliseconds, extra={"fields": fields})
    return answer
