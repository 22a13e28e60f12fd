"""The blocking client and the one for asyncio. Both take the steps of `steps.py`."""

import asyncio
import itertools
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Self

import httpx

from pdvision_client.calls import Attempts, Request, Source, task_request
from pdvision_client.errors import Error, InputError
from pdvision_client.results import Result, read_result
from pdvision_client.steps import Progress, Steps, as_job, progress_bar, sent
from pdvision_client.tasks import Tasks

_URL = "http://127.0.0.1:8000"
_TIMEOUT, _CONNECT_TIMEOUT = 600, 10  # seconds
_RETRIES = 12
_this_thread = threading.local()  # In `map`, it has an event that is set once nobody wants its answer.
_MODELS = {"method": "GET", "url": "v1/models"}


def _connection(url: str, api_key: str | None, timeout: float | None) -> dict[str, Any]:
    """Return the arguments of httpx's clients."""
    if not url.startswith(("http://", "https://")):
        raise InputError("It must start with http:// or https://.", "invalid_option", "url")
    return {
        "base_url": url,
        "headers": {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {},
        "timeout": httpx.Timeout(timeout, connect=min(timeout or _CONNECT_TIMEOUT, _CONNECT_TIMEOUT), pool=None),
    }


def _task_named(client: Tasks[Any], task: str) -> Callable[..., Any]:
    name = task.replace("-", "_")
    if name.startswith("_") or name not in vars(Tasks):
        raise InputError("There is no such task.", "invalid_option", "task")
    return getattr(client, name)


def _inputs(item: Source | tuple[Source, ...]) -> tuple[Any, ...]:
    return item if isinstance(item, tuple) else (item,)


def _steps(request: Request, retries: int, jobs: bool, progress: bool | Progress) -> Steps:
    if progress:
        return as_job(request, retries, progress if callable(progress) else progress_bar)
    if jobs:
        return as_job(request, retries, lambda done: None)
    return sent(request, Attempts(retries))


def _sleep(seconds: float) -> None:
    """Sleep, and then give up if this thread works for a `map` that its caller has left."""
    time.sleep(seconds)
    if hasattr(_this_thread, "abandoned") and _this_thread.abandoned.is_set():
        raise CancelledError


class Client(Tasks[Result]):
    """Calls a pdvision server, with a method for each task.

    `timeout` is the seconds to wait for each answer. A busy or unreachable server is tried `retries` more times.

    With `jobs`, each task runs as a job that is polled, so no connection has to last. `progress` does that too,
    and shows a bar or is called with the share done.
    """

    def __init__(
        self,
        url: str = _URL,
        *,
        api_key: str | None = None,
        timeout: float | None = _TIMEOUT,
        retries: int = _RETRIES,
        jobs: bool = False,
        progress: bool | Progress = False,
    ) -> None:
        self._http = httpx.Client(**_connection(url, api_key, timeout))
        self._retries = retries
        self._jobs = jobs
        self._progress = progress

    def _take(self, steps: Steps) -> httpx.Response:
        """Take the steps to their response. An interruption is thrown into them, so they can cancel their job."""
        resume: Callable[[], Request | float] = steps.__next__
        while True:
            try:
                step = resume()
            except StopIteration as end:
                return end.value
            try:
                if isinstance(step, dict):
                    resume = partial(steps.send, self._http.request(**step))
                else:
                    _sleep(step)
                    resume = steps.__next__
            except httpx.RequestError as failure:
                resume = partial(steps.send, failure)
            except BaseException as interruption:
                resume = partial(steps.throw, interruption)

    def _run(self, task: str, inputs: list[str], outputs: list[str], arguments: dict[str, Any]) -> Result:
        request, names = task_request(task, inputs, outputs, arguments)
        return read_result(self._take(_steps(request, self._retries, self._jobs, self._progress)), names)

    def models(self) -> list[dict[str, Any]]:
        """Return the card of each of the server's models."""
        return self._take(sent(_MODELS, Attempts(self._retries))).json()["models"]

    def map(
        self,
        task: str,
        items: Iterable[Source | tuple[Source, ...]],
        *,
        concurrency: int = 4,
        return_errors: bool = False,
        **options: Any,
    ) -> Iterator[Any]:
        """Yield each item's `Result` in order or, with `return_errors`, its `Error`. A tuple holds several inputs."""
        run = _task_named(self, task)

        def attempt(item: Any) -> Result | Error:
            try:
                return run(*_inputs(item), **options)
            except Error as error:
                if return_errors:
                    return error
                raise

        pending: deque[Future[Result | Error]] = deque()
        abandoned = threading.Event()

        def start_thread() -> None:
            _this_thread.abandoned = abandoned

        with ThreadPoolExecutor(concurrency, initializer=start_thread) as pool:
            try:
                for item in items:
                    pending.append(pool.submit(attempt, item))
                    if len(pending) == concurrency:
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
            finally:
                abandoned.set()

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Tasks[Coroutine[Any, Any, Result]]):
    """`Client` for asyncio. Cancelling a call stops its work on the server."""

    def __init__(
        self,
        url: str = _URL,
        *,
        api_key: str | None = None,
        timeout: float | None = _TIMEOUT,
        retries: int = _RETRIES,
        jobs: bool = False,
        progress: bool | Progress = False,
    ) -> None:
        self._http = httpx.AsyncClient(**_connection(url, api_key, timeout))
        self._retries = retries
        self._jobs = jobs
        self._progress = progress

    async def _take(self, steps: Steps) -> httpx.Response:
        resume: Callable[[], Request | float] = steps.__next__
        while True:
            try:
                step = resume()
            except StopIteration as end:
                return end.value
            try:
                outcome = await (self._http.request(**step) if isinstance(step, dict) else asyncio.sleep(step))
                resume = partial(steps.send, outcome)
            except httpx.RequestError as failure:
                resume = partial(steps.send, failure)
            except BaseException as interruption:
                resume = partial(steps.throw, interruption)

    async def _run(self, task: str, inputs: list[str], outputs: list[str], arguments: dict[str, Any]) -> Result:
        request, names = await asyncio.to_thread(task_request, task, inputs, outputs, arguments)
        return read_result(await self._take(_steps(request, self._retries, self._jobs, self._progress)), names)

    async def models(self) -> list[dict[str, Any]]:
        """Return the card of each of the server's models."""
        return (await self._take(sent(_MODELS, Attempts(self._retries)))).json()["models"]

    async def map(
        self,
        task: str,
        items: Iterable[Source | tuple[Source, ...]],
        *,
        concurrency: int = 4,
        return_errors: bool = False,
        **options: Any,
    ) -> AsyncIterator[Any]:
        """As `Client.map`, for `async for`."""
        run = _task_named(self, task)
        waiting = iter(items)
        pending: deque[asyncio.Task[Result]] = deque()
        try:
            while True:
                starting = itertools.islice(waiting, max(concurrency, 1) - len(pending))
                pending.extend(asyncio.ensure_future(run(*_inputs(item), **options)) for item in starting)
                if not pending:
                    return
                try:
                    yield await pending.popleft()
                except Error as error:
                    if not return_errors:
                        raise
                    yield error
        finally:
            for call in pending:
                call.cancel()
            await asyncio.gather(*pending, return_exceptions=True)

    async def aclose(self) -> None:
        """Close the connections."""
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
