"""Requests that were answered with 202: their status, and their answers until they are deleted or expire."""

import asyncio
import logging
import math
import secrets
import time
from typing import Literal

from fastapi import Response
from pydantic import BaseModel, Field

from pdvision.api.admission import Admission, Ticket
from pdvision.api.connections import CountedResponse
from pdvision.api.problems import EXPECTED, RefusalError, as_problem, internal_error

_log = logging.getLogger("pdvision")
# A job's caller may never come back, so jobs get only a part of the queue, and their answers a part of the memory.
_PLACES_SHARE = 0.5
_KEPT_SHARE = 0.25
_FETCHING_SECONDS = 10  # A stopping server waits this long for a finished job to be fetched.
_LEAST_BYTES = 50_000  # What a job counts as, however small its answer.


class JobStatus(BaseModel):
    id: str
    task: str
    status: Literal["queued", "running", "done", "failed"]
    progress: float = Field(description="From 0 to 1, as far as it is known. A solver may finish long before 1.")


class AsyncJob:
    """A request whose answer is kept for its `owner`, the key that sent it."""

    def __init__(self, task: str, owner: str, ticket: Ticket) -> None:
        self.id = secrets.token_hex(16)
        self.task = task
        self.owner = owner
        self.ticket = ticket
        self.answer: Response | None = None
        self.work: asyncio.Future[None]
        self.ended = math.inf
        self._references = 1  # To its answer: from the list of jobs, and from each download.

    def status(self) -> JobStatus:
        """Return how far the job is."""
        if self.answer:
            status: Literal["done", "failed"] = "done" if self.answer.status_code == 200 else "failed"
            return JobStatus(id=self.id, task=self.task, status=status, progress=1)
        stage: Literal["running", "queued"] = "running" if self.ticket.has_started else "queued"
        return JobStatus(id=self.id, task=self.task, status=stage, progress=round(self.ticket.done, 4))

    def result(self) -> Response:
        """Return the finished job's answer, which keeps its memory until it has been sent."""
        if not self.answer:
            raise RefusalError(409, "not_finished", "The job has not finished. Poll it first.", {"Retry-After": "1"})
        self._references += 1
        return CountedResponse(self.answer, self.drop_reference)

    def drop_reference(self) -> None:
        """Free the answer once the job is deleted and no download is under way."""
        self._references -= 1
        if not self._references and self.answer:
            self.answer = None
            self.ticket.release()


class Jobs:
    """The server's jobs. A finished one keeps its answer for `lifetime` seconds."""

    def __init__(self, admission: Admission, lifetime: float) -> None:
        self._admission = admission
        self._lifetime = lifetime
        self._jobs: dict[str, AsyncJob] = {}

    def require_place(self) -> None:
        """Refuse if the jobs have used up their share of the queue or of the memory."""
        admission = self._admission
        unfinished = sum(not job.answer for job in self._jobs.values())
        if unfinished >= max(_PLACES_SHARE * admission.places, 1):
            raise admission.busy("queue_full", "The queue for jobs")
        kept_bytes = sum(job.ticket.claimed for job in self._jobs.values() if job.answer)
        if kept_bytes > _KEPT_SHARE * admission.room:
            raise admission.busy("memory_full", "The memory for finished jobs, which DELETE frees,")

    async def _keep_answer(self, job: AsyncJob, answer: asyncio.Future[Response]) -> None:
        try:
            job.answer = await answer
        except asyncio.CancelledError:
            if not answer.cancelled():  # It had just finished.
                job.ticket.release()
            raise
        except EXPECTED as error:
            job.answer = as_problem(error)
        except Exception:
            _log.exception("A job failed.")
            job.answer = internal_error()
        if job.answer.status_code != 200:  # Its own ticket goes once the work has stopped.
            job.ticket = self._admission.keep(_LEAST_BYTES)
        job.ticket.hold_answer(max(len(job.answer.body), _LEAST_BYTES), "kept")
        job.ended = time.monotonic()
        await asyncio.sleep(self._lifetime)
        self.delete(job)

    def start(self, job: AsyncJob, answer: asyncio.Future[Response]) -> None:
        """List the job, and keep its `answer` when that comes."""
        self._jobs[job.id] = job
        job.work = asyncio.ensure_future(self._keep_answer(job, answer))

    @property
    def awaited(self) -> int:
        """How many jobs are unfinished, or so new that their caller may be about to fetch them."""
        return sum(job.ended > time.monotonic() - _FETCHING_SECONDS for job in self._jobs.values())

    def find(self, name: str, owner: str) -> AsyncJob:
        """Return the job with that id, if it belongs to `owner`."""
        job = self._jobs.get(name)
        if not job or job.owner != owner:
            detail = "This key has no such job here. It has expired, was deleted, or was lost in a restart."
            raise RefusalError(404, "unknown_job", detail)
        return job

    def delete(self, job: AsyncJob) -> None:
        """Stop the job's work, and free its answer."""
        del self._jobs[job.id]
        job.work.cancel()
        job.drop_reference()
