"""A call as the steps that either client takes: a request to send, or seconds to sleep."""

import sys
from collections.abc import Callable, Generator
from typing import Any

import httpx

from pdvision_client import errors
from pdvision_client.calls import Attempts, Request

Progress = Callable[[float], None]
# A request is answered with its response or its failure, and a sleep with None.
Steps = Generator[Request | float, Any, httpx.Response]
_FIRST_POLL, _LONGEST_POLL = 0.05, 1.0  # seconds
_DELETE_TIMEOUT = 5  # seconds
_BAR_WIDTH = 30
_UNFINISHED = ("queued", "running")


def progress_bar(done: float) -> None:
    """Draw the share done on standard error."""
    bar = ("#" * int(done * _BAR_WIDTH)).ljust(_BAR_WIDTH)
    print(f"\r[{bar}] {done:4.0%}", end="\n" if done == 1 else "", file=sys.stderr, flush=True)


def sent(request: Request, attempts: Attempts) -> Steps:
    """Send a request until it succeeds, or its attempts are spent."""
    while True:
        outcome = yield attempts.next(request)
        if isinstance(outcome, httpx.Response) and outcome.is_success:
            return outcome
        yield attempts.wait_after(outcome, request["method"])


def as_job(request: Request, retries: int, progress: Progress) -> Steps:
    """Run a request as a job, and delete that afterwards. A job that was lost, or found no memory, is sent again."""
    attempts = Attempts(retries)
    request = request | {"headers": request["headers"] | {"Prefer": "respond-async"}}
    while True:
        accepted = yield from sent(request, attempts)
        if accepted.status_code != 202:  # A server that has no jobs answers at once.
            return accepted
        url = f"v1/jobs/{accepted.json()['id']}"
        try:
            return (yield from _result_of_job(url, retries, progress))
        except errors.Error as error:
            if error.code not in ("unknown_job", "memory_full"):
                raise
            attempts.spend(error, lost=1 if error.code == "unknown_job" else 0)
        finally:
            yield {"method": "DELETE", "url": url, "timeout": _DELETE_TIMEOUT}
        yield _LONGEST_POLL


def _result_of_job(url: str, retries: int, progress: Progress) -> Steps:
    wait = _FIRST_POLL
    while True:
        status = yield from sent({"method": "GET", "url": url}, Attempts(retries))
        job = status.json()
        if job["status"] not in _UNFINISHED:
            break
        progress(min(job["progress"], 0.99))
        yield wait
        wait = min(1.5 * wait, _LONGEST_POLL)
    attempts = Attempts(retries if job["status"] == "done" else 0)  # A failed job's error is final, whatever its kind.
    result = yield from sent({"method": "GET", "url": f"{url}/result"}, attempts)
    progress(1)
    return result
