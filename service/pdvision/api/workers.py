"""Takes a request from the queue through its work, off the event loop, for as long as its answer is wanted."""

import asyncio
import dataclasses
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.datastructures import State
from starlette.requests import ClientDisconnect

from pdvision.api.admission import Admission, Ticket
from pdvision.api.answers import respond
from pdvision.api.bodies import BODY_COPIES, Body, Chunks, declared_length, limited_chunks, media_types, read_body
from pdvision.api.connections import CountedResponse
from pdvision.api.freed_memory import resident_bytes, return_freed_memory
from pdvision.api.jobs import AsyncJob, Jobs
from pdvision.api.problems import RefusalError
from pdvision.api.settings import Settings
from pdvision.devices import Device
from pdvision.errors import SetupError
from pdvision.limits import Limits
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Context, Task
from pdvision.runtime.sessions import KEPT_BYTES
from pdvision.runtime.store import ModelStore
from pdvision.tasks import compile_kernels

_log = logging.getLogger("pdvision")
_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)
_UNESTIMATED_BYTES = 50_000_000  # What no request claims: connections, and the sessions of more depths.
_DRAIN_POLL_SECONDS = 0.1
BodyT = TypeVar("BodyT")
Read = Callable[[Request, Chunks, Limits], Awaitable[BodyT]]
Compute = Callable[[BodyT, Context], tuple[Response, Report | None]]
Work = Callable[[], tuple[Response, Report | None]]


def _wants_a_job(request: Request) -> bool:
    return bool(_RESPOND_ASYNC.search(",".join(request.headers.getlist("prefer"))))


def _wants_json(request: Request, body: Body) -> bool:
    sent_json = isinstance(body, bytes)
    return sent_json or media_types(request.headers.get("accept", ""))[0] == "application/json"


async def _until_disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _unless_client_leaves(answer: asyncio.Future[Response], request: Request) -> Response:
    disconnect = asyncio.ensure_future(_until_disconnect(request))
    disconnect.add_done_callback(answer.cancel)
    try:
        return await answer
    except asyncio.CancelledError:
        if disconnect.done():
            raise ClientDisconnect from None
        raise
    finally:
        disconnect.remove_done_callback(answer.cancel)
        disconnect.cancel()
        del answer  # An error's traceback holds this frame, which would hold the error and its arrays in a cycle.


class Workers:
    """The server's state: its device and models, its queue and jobs, and the threads that compute."""

    def __init__(self, store: ModelStore, device: Device, settings: Settings) -> None:
        self.store = store
        self.device = device
        self.settings = settings
        self.limits = settings.limits
        self.admission = Admission(settings.max_queue, settings.memory, settings.workers)
        # Work that waits for a worker keeps its thread.
        self.pool = ThreadPoolExecutor(settings.max_queue + 1, thread_name_prefix="request")
        self.jobs = Jobs(self.admission, settings.job_lifetime)
        self.on_answer: Callable[[str, Report, float], None] = lambda task, report, seconds: None
        self.ready = False
        self._warm_up_failed = False
        self._draining = False
        self._idle_bytes = 0  # The most that the process keeps between requests.

    def warm_up(self) -> None:
        """Compile the kernels, run each model, and find how much memory that leaves for requests."""
        try:
            compile_kernels()
            for model in self.store.models.values():
                self.device.run(model.probe, 0)
            return_freed_memory()
            self._idle_bytes = resident_bytes() + KEPT_BYTES
            resting = self._idle_bytes + _UNESTIMATED_BYTES
            self.admission.room = self.settings.memory - resting
            if self.admission.room <= 0:
                raise SetupError(f"The service takes {resting / 1e6:,.0f} MB at rest. Raise --memory above that.")
        except Exception:
            self._warm_up_failed = True
            _log.exception("The warm-up failed, so the service will not become ready.")
        else:
            self.ready = True
            _log.info("Ready, with %s MB for requests.", f"{self.admission.room / 1e6:,.0f}")

    async def require_health(self) -> None:
        """Refuse if only a restart can mend the process."""
        if self._warm_up_failed:
            self.require_ready()
        if await asyncio.to_thread(self.device.check_health):  # A busy driver may keep the call waiting.
            raise RefusalError(503, "gpu_failed", "The GPU has failed, and the log says how. Restart the server.")

    def require_ready(self) -> None:
        """Refuse while the server starts or stops."""
        if self._draining:
            raise RefusalError(503, "shutting_down", "The server is stopping. Send it again.", {"Retry-After": "1"})
        if self._warm_up_failed:
            raise RefusalError(503, "not_ready", "The warm-up failed; the log says why.", {"Retry-After": "2"})
        if not self.ready:
            raise RefusalError(503, "not_ready", "The service is starting. Try again shortly.", {"Retry-After": "2"})

    def _work(self, compute: Compute[BodyT], bodies: list[BodyT], ticket: Ticket) -> tuple[Response, Report | None]:
        """Compute the answer. It takes the body out of its list, so that nothing else keeps that in memory."""
        with ticket.work():
            limits = dataclasses.replace(self.limits, claim=ticket.claim)
            context = Context(self.store, self.device, limits, ticket.progress)
            return_freed_memory(self._idle_bytes)  # Failed work frees its arrays only once it has been answered.
            answer = compute(bodies.pop(), context)
            return_freed_memory(self._idle_bytes)
            return answer

    @asynccontextmanager
    async def _until(self, deadline: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout_at(deadline):
                yield
        except TimeoutError:
            detail = f"It took longer than the limit of {self.settings.time_limit:g} s."
            raise RefusalError(504, "time_limit", f"{detail} Shrink it, or loosen the tolerance.") from None

    async def _computed(self, work: Work, ticket: Ticket, deadline: float, state: State) -> Response:
        """Return the work's response, and leave the ticket to the caller. After an error, release it here."""
        future = self.pool.submit(work)
        try:
            async with self._until(deadline):
                response, state.report = await asyncio.wrap_future(future)
        except BaseException:
            ticket.stop()
            future.add_done_callback(lambda _: ticket.release())  # Work keeps its memory until it has stopped.
            del future  # The traceback holds this frame, and would hold its own arrays until a collection.
            raise
        if state.report:
            self.on_answer(state.task, state.report, asyncio.get_running_loop().time() - state.started)
        return response

    async def _admitted(
        self, request: Request, read: Read[BodyT], compute: Compute[BodyT], deadline: float, as_job: bool
    ) -> tuple[Ticket, Work]:
        """Read the request's body, and give it a place in the queue."""
        if as_job:
            self.jobs.require_place()
        ticket = self.admission.expect(BODY_COPIES * declared_length(request, self.limits))
        try:
            async with self._until(deadline):
                chunks = limited_chunks(request, self.limits, ticket.hold_body, self.settings.patience)
                body = await read(request, chunks, self.limits)
            if as_job:
                self.require_ready()  # The server may have begun to stop.
                self.jobs.require_place()
            ticket.admit()
        except BaseException:
            ticket.release()
            raise
        return ticket, partial(self._work, compute, [body], ticket)

    async def _start_job(self, job: AsyncJob, answer: asyncio.Future[Response]) -> Response:
        self.jobs.start(job, answer)
        await asyncio.sleep(0)  # The job and its work have both begun before anyone can cancel them.
        headers = {"Location": f"/v1/jobs/{job.id}", "Preference-Applied": "respond-async"}
        return JSONResponse(job.status().model_dump(), 202, headers)

    async def _answer(
        self, request: Request, name: str, read: Read[BodyT], compute: Compute[BodyT], owner: str | None
    ) -> Response:
        self.require_ready()
        request.state.task = name
        request.state.started = asyncio.get_running_loop().time()
        deadline = request.state.started + self.settings.time_limit
        try:
            ticket, work = await self._admitted(request, read, compute, deadline, owner is not None)
            computing = self._computed(work, ticket, deadline, request.state)
            if owner is not None:
                return await self._start_job(AsyncJob(name, owner, ticket), asyncio.ensure_future(computing))
            response = await _unless_client_leaves(asyncio.ensure_future(computing), request)
        except asyncio.CancelledError:  # By uvicorn, at the end of the grace.
            detail = "The server had to stop before the answer. Send it again."
            raise RefusalError(503, "shutting_down", detail, {"Retry-After": "1"}) from None
        ticket.hold_answer(len(response.body), "sending")
        return CountedResponse(response, ticket.release)

    async def run(self, request: Request, name: str, read: Read[BodyT], compute: Compute[BodyT]) -> Response:
        """Answer a request under the server's limits and admission. Its router must depend on `key_check`.

        `read` takes the body from the connection. `compute` turns that into the response, on a worker's thread, and
        claims its memory through `context.limits.claim`. `name` is the task in the log and the metrics.
        """
        return await self._answer(request, name, read, compute, None)

    async def answer(self, task: Task[Any], request: Request, owner: str) -> Response:
        """Return the task's answer to a request, or a job that belongs to `owner`."""

        def compute(body: Body, context: Context) -> tuple[Response, Report]:
            return respond(task, body, _wants_json(request, body), context)

        return await self._answer(request, task.name, read_body, compute, owner if _wants_a_job(request) else None)

    async def drain(self, must_end: Callable[[], bool]) -> None:
        """Take no more work, and wait for the jobs, which need the server to listen until they are fetched."""
        self._draining = True
        if self.jobs.awaited:
            _log.info("Waiting for jobs: %d.", self.jobs.awaited)
        while self.jobs.awaited and not must_end():
            await asyncio.sleep(_DRAIN_POLL_SECONDS)
        if self.jobs.awaited:
            _log.warning("Dropping jobs: %d.", self.jobs.awaited)

    def stop(self) -> None:
        """Stop all work, without waiting for it."""
        for ticket in list(self.admission.tickets):
            ticket.stop()
        self.pool.shutdown(wait=False, cancel_futures=True)
