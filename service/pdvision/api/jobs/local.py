"""Jobs that live in this process, with their answers, until they are deleted or expire."""

import asyncio
from collections import defaultdict

from fastapi import Response

from pdvision.api.admission import Ticket
from pdvision.api.connections import CountedResponse
from pdvision.api.jobs.interface import (
    LEAST_BYTES,
    Gauges,
    Jobs,
    JobStatus,
    Submission,
    answer_job,
    key_reused,
    not_finished,
    unknown_job,
)
from pdvision.api.scheduler import Caller
from pdvision.api.workers import Workers

_PLACES_SHARE = 0.5  # Of the queue, for all keys' jobs. The rest stays free for direct calls.


class _Job:
    """One job. Its ticket holds the memory of its work, and then that of its answer."""

    def __init__(self, submission: Submission, ticket: Ticket) -> None:
        self.fingerprint = submission.fingerprint
        self.ticket = ticket
        self.answer: Response | None = None
        self.has_begun = False  # From then on, cancelling its work releases the ticket.
        self.was_fetched = False
        self.pending: asyncio.Task[None] | asyncio.TimerHandle  # Its work, and then its expiry.
        self._accepted = submission.status
        self._references = 1  # To its answer: from the list of jobs, and from each download.

    def status(self) -> JobStatus:
        return self._accepted.ending_with(self.answer) if self.answer else self._accepted.following(self.ticket)

    def result(self) -> Response:
        """Return the finished job's answer, which keeps its memory until it has been sent."""
        if not self.answer:
            raise not_finished()
        self._references += 1
        return CountedResponse(self.answer, self._end_download)

    def _end_download(self) -> None:
        self.was_fetched = True
        self.drop_reference()

    def drop_reference(self) -> None:
        """Free the answer once the job is deleted and no download is under way."""
        self._references -= 1
        if not self._references and self.answer:
            self.answer = None
            self.ticket.release()


class LocalJobs(Jobs):
    """The jobs of one server. Each key gets an equal share of the places and of the memory for jobs."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._admission = workers.admission
        self._jobs: dict[str, dict[str, _Job]] = defaultdict(dict)  # By owner and id.

    def _require_share(self, owner: str) -> None:
        admission = self._admission
        caller = Caller(owner, is_job=True)
        unfinished = admission.in_queue(caller)
        if len(unfinished) >= max(_PLACES_SHARE * admission.places / len(self._workers.owners), 1):
            raise admission.busy(caller, "queue_full", "This key's queue for jobs")
        if sum(ticket.body for ticket in unfinished) + admission.kept_bytes(caller) >= admission.job_bytes_per_owner:
            raise admission.busy(caller, "memory_full", "This key's memory for jobs, which DELETE frees,")

    def check_before_reading(self, owner: str, job_id: str, length: int) -> None:
        if job_id not in self._jobs[owner]:
            self._require_share(owner)

    async def _run(self, job: _Job, submission: Submission) -> None:
        job.has_begun = True
        job.answer = await answer_job(self._workers, submission, job.ticket)
        size = max(len(job.answer.body), LEAST_BYTES)
        if job.answer.status_code == 200:
            job.ticket.hold_answer(size, "kept")
        else:  # Its own ticket goes once the work has stopped.
            job.ticket = self._admission.keep(size, job.ticket.caller)
        lifetime = self._workers.settings.job_lifetime
        job.pending = asyncio.get_running_loop().call_later(
            lifetime, self._remove, submission.owner, submission.status.id
        )

    async def add(self, submission: Submission, ticket: Ticket) -> JobStatus:
        own_jobs = self._jobs[submission.owner]
        if earlier := own_jobs.get(submission.status.id):
            if earlier.fingerprint != submission.fingerprint:
                raise key_reused()
            ticket.release()
            return earlier.status()
        self._require_share(submission.owner)
        ticket.admit(submission.call.name)
        job = own_jobs[submission.status.id] = _Job(submission, ticket)
        job.pending = asyncio.create_task(self._run(job, submission))
        return job.status()

    def _find(self, owner: str, job_id: str) -> _Job:
        if job_id not in self._jobs[owner]:
            raise unknown_job()
        return self._jobs[owner][job_id]

    def _remove(self, owner: str, job_id: str) -> None:
        job = self._find(owner, job_id)
        del self._jobs[owner][job_id]
        job.pending.cancel()
        job.drop_reference()
        if not job.has_begun:
            job.ticket.release()

    async def status(self, owner: str, job_id: str) -> JobStatus:
        return self._find(owner, job_id).status()

    async def statuses(self, owner: str) -> list[JobStatus]:
        return [job.status() for job in self._jobs[owner].values()]

    async def result(self, owner: str, job_id: str) -> Response:
        return self._find(owner, job_id).result()

    async def delete(self, owner: str, job_id: str) -> None:
        self._remove(owner, job_id)

    def awaited(self) -> int:
        """Return how many jobs are unfinished or unread. They would be lost with the process."""
        return sum(not job.was_fetched for own_jobs in self._jobs.values() for job in own_jobs.values())

    def gauges(self) -> Gauges:
        return {}  # The server's own queue has them.

    async def serve(self) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            for own_jobs in self._jobs.values():
                for job in own_jobs.values():
                    job.pending.cancel()
