"""A call as the steps that either client takes: a request to send, or seconds to sleep."""

import sys
from collections.abc import Callable, Generator
from typing import Any

import httpx

from pdvision_client import errors
from pdvision_client.calls import Attempts

Request = dict[str, Any]
Progress = Callable[[float], None]
# A request is answered with its response or its failure, and a sleep with None.
Steps = Generator[Request | float, Any, httpx.Response]
_FIRST_POLL, _LONGEST_POLL, _BAR = 0.05, 1.0, 30
_UNFINISHED = ("queued", "running")


def progress_bar(done: float) -> None:
    print(f"\r[{'#' * int(done * _BAR):<{_BAR}}] {done:4.0%}", end="\n" * (done == 1), file=sys.stderr, flush=True)


def sent(request: Request, attempts: Attempts) -> Steps:
    while True:
        outcome = yield attempts.next(request)
        if isinstance(outcome, httpx.Response) and outcome.is_success:
            return outcome
        yield attempts.wait_after(outcome, request["method"])


def _awaited(url: str, retries: int, progress: Progress) -> Steps:
    wait, result = _FIRST_POLL, {"method": "GET", "url": f"{url}/result"}
    while (job := (yield from sent({"method": "GET", "url": url}, Attempts(retries))).json())["status"] in _UNFINISHED:
        progress(min(job["progress"], 0.99))
        yield wait
        wait = min(1.5 * wait, _LONGEST_POLL)
    # A failed job's error is final, whatever its kind.
    response = yield from sent(result, Attempts(retries if job["status"] == "done" else 0))
    progress(1)
    return response


def as_job(request: Request, retries: int, progress: Progress) -> Steps:
    """A job that its server has lost is sent again, and so is one that found no memory."""
    attempts, request = Attempts(retries), request | {"headers": request["headers"] | {"Prefer": "respond-async"}}
    while (accepted := (yield from sent(request, attempts))).status_code == 202:
        url = f"v1/jobs/{accepted.json()['id']}"
        try:
            return (yield from _awaited(url, retries, progress))
        except errors.Error as error:
            if error.code not in ("unknown_job", "memory_full"):
                raise
            attempts.spend(error, lost=error.code == "unknown_job")
        finally:
            yield {"method": "DELETE", "url": url, "timeout": 5}
        yield _LONGEST_POLL
    return accepted  # From a server that has no jobs.
