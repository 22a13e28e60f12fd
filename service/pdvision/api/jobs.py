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
from pdvision.api.problems import EXPECTED, RefusalError, as_problem, problem

_log = logging.getLogger("pdvision")
_PLACES_SHARE, _KEPT_SHARE = 0.5, 0.25  # Of the queue and of the room: a job's caller may never come back.
_FETCHING_SECONDS = 10
_LEAST_BYTES = 50_000  # What a job counts as, however small its answer.


class JobStatus(BaseModel):
    id: str
    task: str
    status: Literal["queued", "running", "done", "failed"]
    progress: float = Field(description="From 0 to 1, as far as it is known. A solver may finish long before 1.")


class Job:
    def __init__(self, task: str, owner: str, ticket: Ticket) -> None:
        self.id, self.task, self.owner, self.ticket = secrets.token_hex(16), task, owner, ticket
        self.answer: Response | None = None
        self.work: asyncio.Future[None]
        self.ended = math.inf
        self._holders = 1  # The list of jobs, and each download.

    def status(self) -> JobStatus:
        if self.answer:
            status: Literal["done", "failed"] = "done" if self.answer.status_code == 200 else "failed"
            return JobStatus(id=self.id, task=self.task, status=status, progress=1)
        started, done = self.ticket.has_started, round(self.ticket.done, 4)
        return JobStatus(id=self.id, task=self.task, status="running" if started else "queued", progress=done)

    def result(self) -> Response:
        if not self.answer:
            raise RefusalError(409, "not_finished", "The job has not finished. Poll it first.", {"Retry-After": "1"})
        self._holders += 1
        return CountedResponse(self.answer, self.let_go)

    def let_go(self) -> None:
        self._holders -= 1
        if not self._holders and self.answer:
            self.answer = None
            self.ticket.release()


class Jobs:
    def __init__(self, admission: Admission, lifetime: float) -> None:
        self._admission, self._lifetime = admission, lifetime
        self._jobs: dict[str, Job] = {}

    def require_place(self) -> None:
        admission, jobs = self._admission, self._jobs.values()
        if sum(not job.answer for job in jobs) >= max(_PLACES_SHARE * admission.places, 1):
            raise admission.busy("queue_full", "The queue for jobs")
        if sum(job.ticket.claimed for job in jobs if job.answer) > _KEPT_SHARE * admission.room:
            raise admission.busy("memory_full", "The memory for finished jobs, which DELETE frees,")

    def start(self, job: Job, answer: asyncio.Future[Response]) -> None:
        async def keep() -> None:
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
                job.answer = problem(500, "internal_error", "The server failed, and has logged why.")
            if job.answer.status_code != 200:  # Its own ticket goes once the work has stopped.
                job.ticket = self._admission.keep(_LEAST_BYTES)
            job.ticket.hold_answer(max(len(job.answer.body), _LEAST_BYTES), "kept")
            job.ended = time.monotonic()
            await asyncio.sleep(self._lifetime)
            self.delete(job)

        self._jobs[job.id], job.work = job, asyncio.ensure_future(keep())

    @property
    def awaited(self) -> int:
        """How many are unfinished, or so new that their caller may be about to fetch them."""
        return sum(job.ended > time.monotonic() - _FETCHING_SECONDS for job in self._jobs.values())

    def find(self, name: str, owner: str) -> Job:
        job = self._jobs.get(name)
        if not job or job.owner != owner:
            detail = "This key has no such job here. It has expired, was deleted, or was lost in a restart."
            raise RefusalError(404, "unknown_job", detail)
        return job

    def delete(self, job: Job) -> None:
        del self._jobs[job.id]
        job.work.cancel()
        job.let_go()
