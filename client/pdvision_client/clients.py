"""The two ways to wait."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

import httpx

from pdvision_client.calls import Source, task_request, wait_after
from pdvision_client.errors import Error, InputError
from pdvision_client.results import Result, read_result
from pdvision_client.tasks import Tasks

_URL, _TIMEOUT, _RETRIES = "http://127.0.0.1:8000", 600, 12
_MODELS = {"method": "GET", "url": "v1/models"}


def _connection(url: str, api_key: str | None, timeout: float | None) -> dict[str, Any]:
    if not url.startswith(("http://", "https://")):
        raise InputError("It must start with http:// or https://.", "invalid_option", "url")
    return {
        "base_url": url,
        "headers": {"Authorization": f"Bearer {api_key.strip()}"} if api_key else {},
        "timeout": httpx.Timeout(timeout, connect=min(timeout or 10, 10), pool=None),
    }


def _task_named(client: Tasks[Any], task: str) -> Callable[..., Any]:
    name = task.replace("-", "_")
    if name.startswith("_") or name not in vars(Tasks):
        raise InputError("There is no such task.", "invalid_option", "task")
    return getattr(client, name)


def _inputs(item: Source | tuple[Source, ...]) -> tuple[Any, ...]:
    return item if isinstance(item, tuple) else (item,)


class Client(Tasks[Result]):
    """`timeout` is the seconds to wait for each answer. A busy or unreachable server is tried `retries` more times."""

    def __init__(
        self, url: str = _URL, *, api_key: str | None = None, timeout: float | None = _TIMEOUT, retries: int = _RETRIES
    ) -> None:
        self._http, self._retries = httpx.Client(**_connection(url, api_key, timeout)), retries

    def _send(self, request: dict[str, Any]) -> httpx.Response:
        attempts = itertools.count()
        while True:
            try:
                if (response := self._http.request(**request)).is_success:
                    return response
            except httpx.RequestError as failure:
                time.sleep(wait_after(failure, next(attempts), self._retries))
            else:
                time.sleep(wait_after(response, next(attempts), self._retries))

    def _run(self, task: str, inputs: str, outputs: str, arguments: dict[str, Any]) -> Result:
        request, names = task_request(task, inputs, outputs, arguments)
        return read_result(self._send(request), names)

    def models(self) -> list[dict[str, Any]]:
        """Each model's card."""
        return self._send(_MODELS).json()["models"]

    def map(
        self,
        task: str,
        items: Iterable[Source | tuple[Source, ...]],
        *,
        concurrency: int = 4,
        return_errors: bool = False,
        **options: Any,
    ) -> Iterator[Any]:
        """Each item's `Result` in order or, with `return_errors`, its `Error`. A tuple holds several inputs."""
        run = _task_named(self, task)

        def attempt(item: Any) -> Result | Error:
            try:
                return run(*_inputs(item), **options)
            except Error as error:
                if return_errors:
                    return error
                raise

        pending: deque[Future[Result | Error]] = deque()
        with ThreadPoolExecutor(concurrency) as pool:
            for item in items:
                pending.append(pool.submit(attempt, item))
                if len(pending) == concurrency:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Tasks[Coroutine[Any, Any, Result]]):
    """`Client` for asyncio. Cancelling a call stops its work on the server."""

    def __init__(
        self, url: str = _URL, *, api_key: str | None = None, timeout: float | None = _TIMEOUT, retries: int = _RETRIES
    ) -> None:
        self._http, self._retries = httpx.AsyncClient(**_connection(url, api_key, timeout)), retries

    async def _send(self, request: dict[str, Any]) -> httpx.Response:
        attempts = itertools.count()
        while True:
            try:
                if (response := await self._http.request(**request)).is_success:
                    return response
            except httpx.RequestError as failure:
                await asyncio.sleep(wait_after(failure, next(attempts), self._retries))
            else:
                await asyncio.sleep(wait_after(response, next(attempts), self._retries))

    async def _run(self, task: str, inputs: str, outputs: str, arguments: dict[str, Any]) -> Result:
        request, names = await asyncio.to_thread(task_request, task, inputs, outputs, arguments)
        return read_result(await self._send(request), names)

    async def models(self) -> list[dict[str, Any]]:
        """Each model's card."""
        return (await self._send(_MODELS)).json()["models"]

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
        run, waiting = _task_named(self, task), iter(items)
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
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
