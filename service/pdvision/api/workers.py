"""Takes a request from the queue through its work, off the event loop, for as long as its answer is wanted."""

import asyncio
import dataclasses
import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any, cast

import psutil
from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from pdvision.api.admission import Admission, Ticket
from pdvision.api.answers import respond
from pdvision.api.bodies import BODY_COPIES, declared_length, media_types, read_body
from pdvision.api.problems import RefusalError
from pdvision.api.settings import Settings
from pdvision.devices import Device
from pdvision.errors import SetupError
from pdvision.runtime.sessions import KEPT_BYTES
from pdvision.runtime.store import ModelStore
from pdvision.taskkit.report import Report
from pdvision.taskkit.task import Context, Task
from pdvision.tasks import compile_kernels

_log = logging.getLogger("pdvision")
_SLACK = KEPT_BYTES + 50_000_000  # For what no estimate sees: connections, more sessions, the allocator's gaps.


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


class Workers:
    def __init__(self, store: ModelStore, device: Device, settings: Settings) -> None:
        self.store, self.device, self.settings, self.limits = store, device, settings, settings.limits
        self.admission = Admission(settings.max_queue, settings.memory, settings.workers)
        self.pool = ThreadPoolExecutor(settings.workers, thread_name_prefix="request")
        self.ready = self.failed = False

    def warm_up(self) -> None:
        """Compiles the kernels and runs each model, and then knows how much memory is left for requests."""
        try:
            compile_kernels()
            for model in self.store.models.values():
                model.probe(self.device)
            resting = psutil.Process().memory_info().rss + _SLACK
            self.admission.room = self.settings.memory - resting
            if self.admission.room <= 0:
                raise SetupError(f"The service takes {resting / 1e6:,.0f} MB at rest. Raise --memory above that.")
        except Exception:
            self.failed = True
            _log.exception("The warm-up failed, so the service will not become ready.")
        else:
            self.ready = True
            _log.info("Ready, with %s MB for requests.", f"{self.admission.room / 1e6:,.0f}")

    def require_ready(self) -> None:
        if not self.ready:
            why = (
                "The warm-up failed; the log says why."
                if self.failed
                else "The service is starting. Try again shortly."
            )
            raise RefusalError(503, "not_ready", why, {"Retry-After": "2"})

    def _work(
        self, task: Task[Any], body: dict[str, Any] | bytes, as_json: bool, ticket: Ticket
    ) -> tuple[Response, Report]:
        with ticket.work():
            limits = dataclasses.replace(self.limits, claim=ticket.claim)
            return respond(task, body, as_json, Context(self.store, self.device, limits, ticket.check))

    async def _answer(self, task: Task[Any], request: Request) -> Response:
        ticket = self.admission.admit(BODY_COPIES * declared_length(request, self.limits))
        ticket.await_body()
        try:
            body = await read_body(request, self.limits, ticket.hold_body)
            as_json = isinstance(body, bytes) or media_types(request.headers.get("accept", ""))[0] == "application/json"
            future = self.pool.submit(self._work, task, body, as_json, ticket)
        except BaseException:
            ticket.release()
            raise
        # Work that is told to stop keeps its memory until it has.
        future.add_done_callback(lambda _: ticket.release())
        work, departure = asyncio.wrap_future(future), asyncio.ensure_future(_departure(request))
        try:
            await asyncio.wait(cast(list[asyncio.Future[Any]], [work, departure]), return_when=asyncio.FIRST_COMPLETED)
            if not work.done():
                raise ClientDisconnect
            response, request.state.report = work.result()
            return response
        finally:
            ticket.stop()
            work.cancel()
            departure.cancel()
            # An error's traceback holds this frame, and so would hold its own future and arrays until a collection.
            del work, future, body

    async def answer(self, task: Task[Any], request: Request) -> Response:
        self.require_ready()
        try:
            async with asyncio.timeout(self.settings.time_limit):
                return await self._answer(task, request)
        except TimeoutError:
            detail = (
                f"It took longer than the limit of {self.settings.time_limit:g} s. Shrink it, or loosen the tolerance."
            )
            raise RefusalError(504, "time_limit", detail) from None
