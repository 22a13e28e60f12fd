"""Jobs in Valkey or Redis, which any replica takes, reports, cancels and answers."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fastapi import Response
from redis.asyncio import Redis
from redis.exceptions import RedisError

from pdvision.api.admission import Ticket
from pdvision.api.connections import CountedResponse
from pdvision.api.jobs.interface import Gauges, Jobs, JobStatus, Submission, key_reused, not_finished, unknown_job
from pdvision.api.jobs.records import STORED_COPIES, packed_request
from pdvision.api.jobs.runner import Runner, too_large_for_a_job
from pdvision.api.problems import RefusalError
from pdvision.api.scheduler import Caller
from pdvision.api.workers import Workers
from pdvision.errors import SetupError

_log = logging.getLogger("pdvision")
_CONNECT_SECONDS = 2
_COMMAND_SECONDS = 15  # Enough to move the largest job, and to write it to Valkey's disk.
_PING_SECONDS = 1
_HAND_BACK_SECONDS = 0.5
_RETRY_AFTER = {"Retry-After": "2"}


class SharedJobs(Jobs):
    """The jobs of all replicas that use one Valkey. Each key gets an equal share of `--queue-memory`."""

    def __init__(self, workers: Workers, url: str) -> None:
        try:
            self._valkey = Redis.from_url(url, socket_connect_timeout=_CONNECT_SECONDS, socket_timeout=_COMMAND_SECONDS)
        except ValueError:  # Its text may hold a part of the password.
            raise SetupError("--queue-url is malformed. In a password, write characters such as / as %2F.") from None
        self._workers = workers
        self._runners = {owner: Runner(workers, self._valkey, owner) for owner in workers.owners}
        self._answers_pings: bool | None = None

    @contextmanager
    def _refusing_without_valkey(self) -> Iterator[None]:
        try:
            yield
        except RedisError as error:
            if self._answers_pings:  # Otherwise the log has said so once.
                _log.warning("A command to Valkey failed: %s", error)
            detail = "The store of jobs is unavailable. Try again shortly, or send it without Prefer: respond-async."
            raise RefusalError(503, "queue_unavailable", detail, _RETRY_AFTER) from None

    def _check_size(self, size: int) -> None:
        limit = self._workers.settings.max_job_bytes
        if size > limit:
            raise too_large_for_a_job("It", limit)

    def check_before_reading(self, owner: str, job_id: str, length: int) -> None:
        self._check_size(length)

    async def add(self, submission: Submission, ticket: Ticket) -> JobStatus:
        runner = self._runners[submission.owner]
        self._check_size(submission.call.size)  # A chunked body announces no length.
        ticket.hold_body(STORED_COPIES * submission.call.size)
        time_limit = self._workers.settings.time_limit
        with self._refusing_without_valkey():
            stored = await runner.records.add(submission, packed_request(submission), runner.share, time_limit)
        if stored is None:
            detail = "This key's memory for jobs, which DELETE frees, is full. Try again shortly."
            raise RefusalError(503, "memory_full", detail, _RETRY_AFTER)
        fingerprint, status = stored
        if fingerprint != submission.fingerprint:
            raise key_reused()
        ticket.release()
        if status.created == submission.status.created:
            with suppress(RedisError):  # It is stored, so `recover_jobs` will enqueue it.
                await runner.enqueue(status.id)
        return status

    async def status(self, owner: str, job_id: str) -> JobStatus:
        with self._refusing_without_valkey():
            status = await self._runners[owner].records.status(job_id)
        if status is None:
            raise unknown_job()
        return status

    async def statuses(self, owner: str) -> list[JobStatus]:
        with self._refusing_without_valkey():
            return await self._runners[owner].records.statuses()

    async def result(self, owner: str, job_id: str) -> Response:
        records = self._runners[owner].records
        with self._refusing_without_valkey():
            size = await records.answer_size(job_id)
            if not size:
                await self.status(owner, job_id)
                raise not_finished()
            ticket = self._workers.admission.hold(STORED_COPIES * size, Caller(owner, is_job=True))
            with ticket.released_on_error():
                answer = await records.answer(job_id)
                if answer is None:
                    raise unknown_job()
        ticket.hold_answer(size, "sending")
        return CountedResponse(answer, ticket.release)

    async def delete(self, owner: str, job_id: str) -> None:
        runner = self._runners[owner]
        with self._refusing_without_valkey():
            if not await runner.records.delete(job_id):
                raise unknown_job()
        with suppress(RedisError):  # Whoever takes the id will find no job.
            await runner.withdraw(job_id)

    def _running(self) -> list[asyncio.Task[None]]:
        return [task for runner in self._runners.values() for task in runner.running]

    def awaited(self) -> int:
        """Return how many jobs this replica is running. Answers outlive it, so it does not wait for their readers."""
        return len(self._running())

    def gauges(self) -> Gauges:
        def waiting() -> int:
            return sum(runner.waiting for runner in self._runners.values())

        return {
            "shared_jobs_waiting": ("Jobs in Valkey that no replica has taken.", waiting),
            "valkey_up": ("1 while Valkey answers.", lambda: bool(self._answers_pings)),
        }

    async def _watch_valkey(self) -> None:
        """Log once each time that Valkey comes or goes."""
        while True:
            try:
                await self._valkey.ping()  # type: ignore[misc]
            except RedisError as error:
                if self._answers_pings is not False:
                    _log.warning("Valkey is unavailable, so jobs get a 503 until it is back: %s", error)
                self._answers_pings = False
            else:
                if not self._answers_pings:
                    _log.info("Sharing jobs through Valkey.")
                self._answers_pings = True
            await asyncio.sleep(_PING_SECONDS)

    async def _run_loops(self) -> None:
        async with asyncio.TaskGroup() as loops:
            loops.create_task(self._watch_valkey())
            for runner in self._runners.values():
                loops.create_task(runner.take_jobs())
                loops.create_task(runner.recover_jobs())

    async def serve(self) -> None:
        try:
            while True:
                try:
                    await self._run_loops()
                except Exception:
                    _log.exception("Taking jobs from Valkey failed, and starts again.")
                    await asyncio.sleep(_PING_SECONDS)
        finally:
            if running := self._running():
                for task in running:
                    task.cancel()
                await asyncio.wait(running, timeout=_HAND_BACK_SECONDS)
            await self._valkey.aclose()
