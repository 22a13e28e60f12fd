"""Takes one key's jobs from Valkey, and runs them on this replica.

SAQ is the queue. It delivers each job's id to one replica, and delivers it again if that replica's heartbeat stops.
A delivery may come twice, so the first answer wins and a later run stops. Each key has a queue of its own, so that
no key waits behind another's jobs.
"""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import saq
from fastapi import Response
from redis.asyncio import Redis
from redis.exceptions import RedisError
from saq.queue.redis import RedisQueue

from pdvision.api.admission import Ticket
from pdvision.api.jobs.interface import JobStatus, answer_job
from pdvision.api.jobs.records import STORED_COPIES, Records, Start
from pdvision.api.problems import RefusalError, as_problem
from pdvision.api.scheduler import Caller
from pdvision.api.workers import Workers
from pdvision.errors import TooLargeError

_log = logging.getLogger("pdvision")
_MOST_STARTS = 3  # A job that kills its replica must not kill them all, again and again.
_JOBS_PER_WORKER = 2  # One computes while the other is fetched or stored. More would be kept from idle replicas.
_CHECKS_PER_TAKEOVER = 4  # Heartbeats, and sweeps for jobs that have none, within `--queue-takeover`.
_LONGEST_BEAT_SECONDS = 0.5  # A heartbeat also brings the progress to Valkey, and news of a DELETE back.
_DEQUEUE_SECONDS = 1
_RETRY_SECONDS = 0.25


class _Run:
    """One run of a job on this replica. It has a ticket once there is memory for the request."""

    def __init__(self, start: Start) -> None:
        self.start = start
        self.ticket: Ticket | None = None

    def status(self) -> JobStatus:
        return self.start.status.following(self.ticket) if self.ticket else self.start.status


class Runner:
    """One owner's queue and records, and this replica's part in working through them."""

    def __init__(self, workers: Workers, valkey: Redis, owner: str) -> None:
        settings = workers.settings
        self.records = Records(valkey, owner)
        self.share = settings.queue_memory // len(workers.owners)  # bytes
        self.waiting = 0  # The jobs that no replica has taken, as last seen.
        self.is_reachable = False
        self.running: set[asyncio.Task[None]] = set()
        self._workers = workers
        self._settings = settings
        self._caller = Caller(owner, is_job=True)
        self._queue = RedisQueue(valkey, self.records.name)

    async def enqueue(self, job_id: str) -> None:
        """Put a job's id on the queue, unless it is there or under way."""
        # The records have the time limit, the count of starts and the answer, so SAQ needs none of its own.
        await self._queue.enqueue("job", key=job_id, heartbeat=self._settings.queue_takeover, timeout=0, ttl=-1)

    async def withdraw(self, job_id: str) -> None:
        """Take a deleted job's id off the queue. A replica that runs the job finds out at its next heartbeat."""
        delivery = await self._queue.job(job_id)
        if delivery and delivery.status == saq.Status.QUEUED:
            await self._queue.abort(delivery, "deleted")

    async def take_jobs(self) -> None:
        """Start jobs as they come, until the server stops."""
        most_running = _JOBS_PER_WORKER * self._settings.workers
        while not self._workers.is_stopping:
            if len(self.running) >= most_running:
                await asyncio.wait(self.running, return_when=asyncio.FIRST_COMPLETED)
            elif delivery := await self._next_delivery():
                task = asyncio.create_task(self._handle(delivery))
                self.running.add(task)
                task.add_done_callback(self.running.discard)

    async def _next_delivery(self) -> saq.Job | None:
        with suppress(RedisError):
            # A small request may have a huge answer, so jobs wait while the owner's answers fill its share.
            if self._workers.ready and await self.records.answer_bytes() < self.share:
                return await self._queue.dequeue(_DEQUEUE_SECONDS)
        await asyncio.sleep(_RETRY_SECONDS)
        return None

    async def _handle(self, delivery: saq.Job) -> None:
        with suppress(RedisError):  # The delivery then has no heartbeat, and a sweep repeats it.
            await delivery.update(status=saq.Status.ACTIVE)
            if start := await self.records.start(delivery.key):
                await self._run_while_wanted(_Run(start), delivery)
            await delivery.finish(saq.Status.COMPLETE)

    async def _run_while_wanted(self, run: _Run, delivery: saq.Job) -> None:
        beat = min(self._settings.queue_takeover / _CHECKS_PER_TAKEOVER, _LONGEST_BEAT_SECONDS)
        work = asyncio.create_task(self._run(run))
        try:
            await asyncio.wait([work], timeout=beat)
            while not work.done():
                with suppress(RedisError):  # The work goes on while Valkey is away.
                    await delivery.update()
                    if not await self.records.update(run.status()):
                        return
                await asyncio.wait([work], timeout=beat)
            work.result()
        except asyncio.CancelledError:  # The grace period is over. Another replica may start at once.
            await self.records.update(run.start.status, undo_start=True)
            await delivery.retry("handed back")
            raise
        finally:
            work.cancel()

    async def _run(self, run: _Run) -> None:
        try:
            if run.start.count > _MOST_STARTS:
                detail = f"It was started {_MOST_STARTS} times, and each time its server died. It may be too large."
                raise RefusalError(500, "worker_lost", detail)
            ticket = run.ticket = await self._admitted(run.start)
        except (RefusalError, TooLargeError) as error:
            _log.warning("Job %s cannot run. %s", run.start.status.id, error)
            return await self._store(run, as_problem(error))
        with ticket.released_on_error():
            submission = await self.records.submission(run.start.status)
        if submission is None:
            return ticket.release()
        answer = await answer_job(self._workers, submission, ticket)
        del submission  # The ticket will no longer count the request.
        with _holding(answer, ticket):
            await self._store(run, answer)

    async def _admitted(self, start: Start) -> Ticket:
        """Wait until this replica has the memory for a job's request, and a place for it."""
        status = start.status
        while True:
            with suppress(RefusalError):
                ticket = self._workers.admission.hold(STORED_COPIES * start.size, self._caller)
                with ticket.released_on_error():
                    ticket.admit(f"{status.task}/batch" if status.batch else status.task)
                return ticket
            await asyncio.sleep(_RETRY_SECONDS)

    async def _store(self, run: _Run, answer: Response) -> None:
        """Store the answer, as soon as Valkey takes it."""
        if len(answer.body) > self._settings.max_job_bytes:
            answer = as_problem(too_large_for_a_job("Its answer", self._settings.max_job_bytes))
        while True:
            with suppress(RedisError):
                return await self.records.finish(run.start.status, answer, self._settings.job_lifetime)
            await asyncio.sleep(_RETRY_SECONDS)

    async def recover_jobs(self) -> None:
        """Keep putting jobs back on the queue that a replica has dropped."""
        period = max(self._settings.queue_takeover // _CHECKS_PER_TAKEOVER, 1)
        while True:
            try:
                await self._recover(period)
                self.is_reachable = True
            except RedisError:
                self.is_reachable = False
            await asyncio.sleep(period)

    async def _recover(self, period: int) -> None:
        # After an outage every heartbeat is old, so the replicas get one period to renew theirs.
        if self.is_reachable:
            with suppress(RuntimeError):  # SAQ raises it if a job ends while it is being swept.
                # With `abort=None` it does not wait for the dead replica to confirm.
                await self._queue.sweep(lock=period, abort=None)  # type: ignore[arg-type]
        # A replica may die between storing a job and enqueueing it, or in the middle of a sweep.
        if await self.records.unfinished_count() > await self._queue.count("incomplete"):
            for job_id in await self.records.unfinished_ids():
                await self.enqueue(job_id)
        self.waiting = await self._queue.count("queued")


@contextmanager
def _holding(answer: Response, ticket: Ticket) -> Iterator[None]:
    """Count an answer's memory for the time of the block. Failed work has released its ticket by itself."""
    if answer.status_code != 200:
        yield
        return
    ticket.hold_answer(STORED_COPIES * len(answer.body), "sending")
    try:
        yield
    finally:
        ticket.release()


def too_large_for_a_job(what: str, limit: int) -> TooLargeError:
    """Return the 413 for a request or an answer that Valkey is not to hold."""
    detail = f"{what} is past the limit of {limit:,} bytes for a shared job. Send it without Prefer: respond-async."
    return TooLargeError("too_large", detail)
