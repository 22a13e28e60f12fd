"""When to send a request again, and when to give up."""

import math
import random
import time

import httpx

from pdvision_client import errors
from pdvision_client.calls import Request

_CONNECT_TIMEOUT = 10  # seconds
_FIRST_WAIT, _LONGEST_BACKOFF = 0.1, 8  # seconds
_MOST_DOUBLINGS = 20
_MOST_LOST_DELIVERIES = 3


def request_timeout(seconds: float | None) -> httpx.Timeout:
    """Return the timeout of a request whose answer may take that long. Connecting must always be quick."""
    return httpx.Timeout(seconds, connect=min(seconds or _CONNECT_TIMEOUT, _CONNECT_TIMEOUT), pool=None)


class Deadline:
    """The time by which all the requests and waits of a job must have ended. With None there is no such time."""

    def __init__(self, seconds: float | None) -> None:
        self._end = math.inf if seconds is None else time.monotonic() + seconds

    def _seconds_left(self) -> float:
        left = self._end - time.monotonic()
        if left <= 0:
            raise errors.TimeLimitError("The job did not finish within the client's timeout.", "timeout")
        return left

    def bound_request(self, request: Request) -> Request:
        """Return the request with the time that is left as its timeout. Raise if none is left."""
        if math.isinf(self._end):
            return request
        return request | {"timeout": request_timeout(self._seconds_left())}

    def bound_wait(self, seconds: float) -> float:
        """Return a wait that ends by the deadline. Raise if that has passed."""
        return min(seconds, self._seconds_left())


_NO_DEADLINE = Deadline(None)


def _lost_deliveries(outcome: httpx.Response | httpx.RequestError) -> int:
    """Return how often a server got the request and then gave no answer, as when the request kills it."""
    if isinstance(outcome, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout):
        return 0
    if isinstance(outcome, httpx.RequestError):
        return 1
    # The shipped proxy lists each server's status, and after a semicolon the bytes that it sent to each.
    statuses, separator, sizes = outcome.headers.get("x-upstream-tries", "").partition(";")
    if not separator:
        return 1 if outcome.status_code == 502 else 0
    tries = zip(statuses.split(","), sizes.split(","), strict=False)
    return sum(status.strip() == "502" and size.strip() != "0" for status, size in tries)


class Attempts:
    """Counts one request's attempts, and says when to make the next.

    Tasks change nothing, so a repeat is safe. But a request that kills servers must not be given them all.
    """

    def __init__(self, retries: int, deadline: Deadline = _NO_DEADLINE) -> None:
        self._retries = retries
        self._deadline = deadline
        self._failed = 0
        self._deliveries_left = _MOST_LOST_DELIVERIES

    def next(self, request: Request) -> Request:
        """Return the request with the header that tells the proxy whether it may still try a second server."""
        headers = request.get("headers", {}) | {"X-Deliveries-Left": str(self._deliveries_left)}
        return self._deadline.bound_request(request | {"headers": headers})

    def spend(self, error: errors.Error, lost: int) -> None:
        """Count a failed attempt and its lost deliveries. Raise its error if it was the last."""
        self._failed += 1
        self._deliveries_left -= lost
        if self._failed > self._retries or self._deliveries_left <= 0:
            raise error

    def wait_after(self, outcome: httpx.Response | httpx.RequestError, method: str) -> float:
        """Return the seconds until the next attempt, or raise if there should be none."""
        retry_after = ""
        if isinstance(outcome, httpx.Response):
            error = errors.from_response(outcome)
            retry_after = outcome.headers.get("retry-after", "")
        else:
            error = errors.from_failure(outcome)
            error.__cause__ = outcome
        if not isinstance(error, errors.BusyError | errors.UnreachableError):
            raise error
        self.spend(error, _lost_deliveries(outcome) if method == "POST" else 0)
        backoff = min(_FIRST_WAIT * 2 ** min(self._failed - 1, _MOST_DOUBLINGS), _LONGEST_BACKOFF)
        wait = max(int(retry_after), backoff) if retry_after.isdecimal() else backoff
        wait *= random.uniform(1, 1.5)  # Or the callers that were refused together would return together.
        return self._deadline.bound_wait(wait)
