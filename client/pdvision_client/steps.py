"""A call as the steps that either client takes: a request to send, or seconds to sleep."""

import sys
import uuid
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, TypeVar

import httpx

from pdvision_client import errors
from pdvision_client.attempts import Attempts, Deadline
from pdvision_client.calls import Request
from pdvision_client.results import read_job

Progress = Callable[[float], None]
Outcome = TypeVar("Outcome")
# A request is answered with its response or its failure, and a sleep with None.
Steps = Generator[Request | float, Any, Outcome]
_FIRST_POLL, _LONGEST_POLL = 0.05, 1.0  # seconds
_DELETE_TIMEOUT = 5  # seconds
_BAR_WIDTH = 30
_UNFINISHED = ("queued", "running")


def _progress_bar(done: float) -> None:
    """Draw the share done on standard error."""
    bar = ("#" * int(done * _BAR_WIDTH)).ljust(_BAR_WIDTH)
    print(f"\r[{bar}] {done:4.0%}", end="\n" if done == 1 else "", file=sys.stderr, flush=True)


def _sent(request: Request, attempts: Attempts) -> Steps[httpx.Response]:
    """Send a request until it succeeds, or its attempts are spent."""
    while True:
        outcome = yield attempts.next(request)
        if isinstance(outcome, httpx.Response) and outcome.is_success:
            return outcome
        yield attempts.wait_after(outcome, request["method"])


@dataclass(frozen=True)
class Sender:
    """Turns requests into steps, as a client's arguments ask."""

    timeout: float | None
    retries: int
    jobs: bool
    progress: bool | Progress

    def send(self, request: Request) -> Steps[httpx.Response]:
        """Send a request that the server answers at once."""
        return _sent(request, Attempts(self.retries))

    def run(self, request: Request) -> Steps[httpx.Response]:
        """Send a task's or a batch's request, as a job if the client was told to."""
        return self._as_job(request) if self.jobs or self.progress else self.send(request)

    def _show(self, done: float) -> None:
        if callable(self.progress):
            self.progress(done)
        elif self.progress:
            _progress_bar(done)

    def _as_job(self, request: Request) -> Steps[httpx.Response]:
        """Run a request as a job, and then delete the job. One that was lost, or found no memory, is sent again."""
        deadline = Deadline(self.timeout)
        attempts = Attempts(self.retries, deadline)
        while True:
            # If the server takes the job and its answer is lost, the key makes the next attempt find the same job.
            headers = request["headers"] | {"Prefer": "respond-async", "Idempotency-Key": uuid.uuid4().hex}
            accepted = yield from _sent(request | {"headers": headers}, attempts)
            if accepted.status_code != 202:  # A server that has no jobs answers at once.
                return accepted
            url = f"v1/jobs/{read_job(accepted).id}"
            try:
                return (yield from self._result_of_job(url, deadline))
            except errors.Error as error:
                if error.code not in ("unknown_job", "memory_full"):
                    raise
                attempts.spend(error, lost=1 if error.code == "unknown_job" else 0)
            finally:
                yield {"method": "DELETE", "url": url, "timeout": _DELETE_TIMEOUT}
            yield deadline.bound_wait(_LONGEST_POLL)

    def _result_of_job(self, url: str, deadline: Deadline) -> Steps[httpx.Response]:
        wait = _FIRST_POLL
        while True:
            status = yield from _sent({"method": "GET", "url": url}, Attempts(self.retries, deadline))
            job = read_job(status)
            if job.status not in _UNFINISHED:
                break
            self._show(min(job.progress, 0.99))
            yield deadline.bound_wait(wait)
            wait = min(1.5 * wait, _LONGEST_POLL)
        retries = self.retries if job.status == "done" else 0  # A failed job's error is final, whatever its kind.
        result = yield from _sent({"method": "GET", "url": f"{url}/result"}, Attempts(retries, deadline))
        self._show(1)
        return result
