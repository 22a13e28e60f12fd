"""The blocking client and the one for asyncio. Both take the steps of `steps.py`."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Self
from urllib.parse import quote

import httpx

from pdvision_client.attempts import request_timeout
from pdvision_client.batches import Batches, Item
from pdvision_client.calls import Request, read_call, task_request
from pdvision_client.errors import Error, InputError
from pdvision_client.results import Job, Result, read_jobs, read_result
from pdvision_client.steps import Outcome, Progress, Sender, Steps
from pdvision_client.tasks import Tasks

_URL = "http://127.0.0.1:8000"
_TIMEOUT = 600  # seconds
_RETRIES = 12
_BATCH_SIZE = 64
_this_thread = threading.local()  # In `map`, it has an event that is set once nobody wants its answer.
_MODELS = {"method": "GET", "url": "v1/models"}
_JOBS = {"method": "GET", "url": "v1/jobs"}


def _connection(url: str, api_key: str | None, timeout: float | None) -> dict[str, Any]:
    """Return the arguments of httpx's clients."""
    if not url.startswith(("http://", "https://")):
        raise InputError("It must start with http:// or https://.", "invalid_option", "url")
    return {
        "base_url": url,
        "headers": {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {},
        "timeout": request_timeout(timeout),
    }


def _deletion(job_id: str) -> Request:
    return {"method": "DELETE", "url": f"v1/jobs/{quote(job_id, safe='')}"}


def _delivered(answers: list[Result | Error], return_errors: bool) -> Iterator[Result | Error]:
    """Yield a batch's answers, and raise the first error among them unless the caller wants errors returned."""
    for answer in answers:
        if isinstance(answer, Error) and not return_errors:
            raise answer
        yield answer


def _sleep(seconds: float) -> None:
    """Sleep, and then give up if this thread works for a `map` that its caller has left."""
    time.sleep(seconds)
    if hasattr(_this_thread, "abandoned") and _this_thread.abandoned.is_set():
        raise CancelledError


class Client(Tasks[Result]):
    """Calls a pdvision server, with a method for each task.

    `timeout` is the seconds to wait for an answer, or for a whole job. A busy or unreachable server is tried `retries`
    more times.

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
        self._sender = Sender(timeout, retries, jobs, progress)

    def _take(self, steps: Steps[Outcome]) -> Outcome:
        """Take the steps to their outcome. An interruption is thrown into them, so they can cancel their job."""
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
        call = read_call(task, inputs, outputs, arguments)
        return read_result(self._take(self._sender.run(task_request(call))), call.outputs)

    def models(self) -> list[dict[str, Any]]:
        """Return the card of each of the server's models."""
        return self._take(self._sender.send(_MODELS)).json()["models"]

    def jobs(self) -> list[Job]:
        """Return the jobs that belong to the API key, newest first."""
        return read_jobs(self._take(self._sender.send(_JOBS)))

    def delete_job(self, job_id: str) -> None:
        """Stop a job and free its answer, such as one that a killed process has left behind."""
        self._take(self._sender.send(_deletion(job_id)))

    def map(
        self,
        task: str,
        items: Iterable[Item],
        *,
        concurrency: int = 4,
        batch_size: int = _BATCH_SIZE,
        return_errors: bool = False,
        **options: Any,
    ) -> Iterator[Any]:
        """Yield each item's `Result` in order or, with `return_errors`, its `Error`. A tuple holds several inputs.

        Quick items go in batches of up to `batch_size`, with `concurrency` requests under way at once.
        """
        batches = Batches(task, items, options, batch_size)
        pending: deque[Future[list[Result | Error]]] = deque()
        abandoned = threading.Event()

        def start_thread() -> None:
            _this_thread.abandoned = abandoned

        with ThreadPoolExecutor(concurrency, initializer=start_thread) as pool:
            try:
                while batch := batches.gather():
                    pending.append(pool.submit(self._take, batches.answer(batch, self._sender)))
                    if len(pending) == concurrency:
                        yield from _delivered(pending.popleft().result(), return_errors)
                while pending:
                    yield from _delivered(pending.popleft().result(), return_errors)
            finally:
                abandoned.set()
        batches.raise_if_items_failed()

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
        self._sender = Sender(timeout, retries, jobs, progress)

    async def _take(self, steps: Steps[Outcome]) -> Outcome:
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
        call = await asyncio.to_thread(read_call, task, inputs, outputs, arguments)
        return read_result(await self._take(self._sender.run(task_request(call))), call.outputs)

    async def models(self) -> list[dict[str, Any]]:
        """Return the card of each of the server's models."""
        return (await self._take(self._sender.send(_MODELS))).json()["models"]

    async def jobs(self) -> list[Job]:
        """Return the jobs that belong to the API key, newest first."""
        return read_jobs(await self._take(self._sender.send(_JOBS)))

    async def delete_job(self, job_id: str) -> None:
        """Stop a job and free its answer, such as one that a killed process has left behind."""
        await self._take(self._sender.send(_deletion(job_id)))

    async def map(
        self,
        task: str,
        items: Iterable[Item],
        *,
        concurrency: int = 4,
        batch_size: int = _BATCH_SIZE,
        return_errors: bool = False,
        **options: Any,
    ) -> AsyncIterator[Any]:
        """As `Client.map`, for `async for`. The items are read on another thread."""
        batches = Batches(task, items, options, batch_size)
        pending: deque[asyncio.Task[list[Result | Error]]] = deque()
        try:
            while True:
                batch = await asyncio.to_thread(batches.gather)
                if batch:
                    pending.append(asyncio.ensure_future(self._take(batches.answer(batch, self._sender))))
                    if len(pending) < concurrency:
                        continue
                if not pending:
                    break
                for answer in _delivered(await pending.popleft(), return_errors):
                    yield answer
        finally:
            for request in pending:
                request.cancel()
            await asyncio.gather(*pending, return_exceptions=True)
        batches.raise_if_items_failed()

    async def aclose(self) -> None:
        """Close the connections."""
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
