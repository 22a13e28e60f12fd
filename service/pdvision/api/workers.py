"""Takes a request from the queue through its work, off the event loop, for as long as its answer is wanted."""

import asyncio
import dataclasses
import logging
import re
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.responses import JSONResponse
from starlette.datastructures import State
from starlette.requests import ClientDisconnect

from pdvision.api.admission import Admission, Ticket
from pdvision.api.answers import respond
from pdvision.api.bodies import BODY_COPIES, Body, declared_length, media_types, read_body
from pdvision.api.connections import CountedResponse
from pdvision.api.jobs import Job, Jobs
from pdvision.api.leftovers import release_leftovers, resident_bytes
from pdvision.api.problems import RefusalError
from pdvision.api.settings import Settings
from pdvision.devices import Device
from pdvision.errors import SetupError
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Context, Task
from pdvision.runtime.sessions import KEPT_BYTES
from pdvision.runtime.store import ModelStore
from pdvision.tasks import compile_kernels

_log = logging.getLogger("pdvision")
_RESPOND_ASYNC = re.compile(r"(^|,)\s*respond-async\s*($|[,;])", re.IGNORECASE)
_UNSEEN_BYTES = 50_000_000  # By any estimate: connections, and the sessions of more depths.


async def _departure(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


class Workers:
    def __init__(self, store: ModelStore, device: Device, settings: Settings) -> None:
        self.store, self.device, self.settings, self.limits = store, device, settings, settings.limits
        self.admission = Admission(settings.max_queue, settings.memory, settings.workers)
        # Work that waits for its turn keeps its thread.
        self.pool = ThreadPoolExecutor(settings.max_queue + 1, thread_name_prefix="request")
        self.jobs = Jobs(self.admission, settings.job_lifetime)
        self.on_answer: Callable[[str, Report, float], None] = lambda task, report, seconds: None
        self.ready = self.failed = self._draining = False
        self._idle_bytes = 0  # The most that the process keeps between requests.

    def warm_up(self) -> None:
        """Compiles the kernels and runs each model, and then knows how much memory is left for requests."""
        try:
            compile_kernels()
            for model in self.store.models.values():
                model.probe(self.device)
            release_leftovers()
            self._idle_bytes = resident_bytes() + KEPT_BYTES
            resting = self._idle_bytes + _UNSEEN_BYTES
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
        if self._draining:
            raise RefusalError(503, "shutting_down", "The server is stopping. Send it again.", {"Retry-After": "1"})
        if not self.ready:
            why = (
                "The warm-up failed; the log says why."
                if self.failed
                else "The service is starting. Try again shortly."
            )
            raise RefusalError(503, "not_ready", why, {"Retry-After": "2"})

    def _work(self, task: Task[Any], bodies: list[Body], as_json: bool, ticket: Ticket) -> tuple[Response, Report]:
        """Takes the body out of its list, so that nothing else keeps it in memory."""
        with ticket.work():
            limits = dataclasses.replace(self.limits, claim=ticket.claim)
            context = Context(self.store, self.device, limits, ticket.progress)
            release_leftovers(self._idle_bytes)  # Failed work frees its arrays only once it has been answered.
            answer = respond(task, bodies.pop(), as_json, context)
            release_leftovers(self._idle_bytes)
            return answer

    @asynccontextmanager
    async def _until(self, deadline: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout_at(deadline):
                yield
        except TimeoutError:
            detail = f"It took longer than the limit of {self.settings.time_limit:g} s."
            raise RefusalError(504, "time_limit", f"{detail} Shrink it, or loosen the tolerance.") from None

    async def _computed(
        self, work: Callable[[], tuple[Response, Report]], ticket: Ticket, deadline: float, state: State
    ) -> Response:
        """With an answer, the ticket is the caller's to release."""
        future = self.pool.submit(work)
        try:
            async with self._until(deadline):
                response, state.report = await asyncio.wrap_future(future)
        except BaseException:
            ticket.stop()
            future.add_done_callback(lambda _: ticket.release())  # Work keeps its memory until it has stopped.
            del future  # The traceback holds this frame, and would hold its own arrays until a collection.
            raise
        self.on_answer(state.task, state.report, asyncio.get_running_loop().time() - state.started)
        return response

    async def _answer(self, task: Task[Any], request: Request, owner: str) -> Response:
        state, as_job = request.state, _RESPOND_ASYNC.search(",".join(request.headers.getlist("prefer")))
        state.task, state.started = task.name, asyncio.get_running_loop().time()
        deadline = state.started + self.settings.time_limit
        if as_job:
            self.jobs.require_place()
        ticket = self.admission.expect(BODY_COPIES * declared_length(request, self.limits))
        try:
            async with self._until(deadline):
                bodies = [await read_body(request, self.limits, ticket.hold_body, self.settings.patience)]
            if as_job:
                self.require_ready()  # The server may have begun to stop.
                self.jobs.require_place()
            ticket.admit()
        except BaseException:
            ticket.release()
            raise
        accepted = media_types(request.headers.get("accept", ""))[0]
        work = partial(self._work, task, bodies, isinstance(bodies[0], bytes) or accepted == "application/json", ticket)
        answer = asyncio.ensure_future(self._computed(work, ticket, deadline, state))
        if as_job:
            self.jobs.start(job := Job(task.name, owner, ticket), answer)
            await asyncio.sleep(0)  # Both have begun before anyone can cancel them.
            headers = {"Location": f"/v1/jobs/{job.id}", "Preference-Applied": "respond-async"}
            return JSONResponse(job.status().model_dump(), 202, headers)
        departure = asyncio.ensure_future(_departure(request))
        departure.add_done_callback(answer.cancel)
        try:
            response = await answer
        except asyncio.CancelledError:
            if departure.done():
                raise ClientDisconnect from None
            raise
        finally:
            departure.remove_done_callback(answer.cancel)
            departure.cancel()
            del answer
        ticket.hold_answer(len(response.body), "sending")
        return CountedResponse(response, ticket.release)

    async def answer(self, task: Task[Any], request: Request, owner: str) -> Response:
        self.require_ready()
        try:
            return await self._answer(task, request, owner)
        except asyncio.CancelledError:  # By uvicorn, at the end of the grace.
            detail = "The server had to stop before the answer. Send it again."
            raise RefusalError(503, "shutting_down", detail, {"Retry-After": "1"}) from None

    async def drain(self, must_end: Callable[[], bool]) -> None:
        """Takes no more work, and waits for the jobs, which need the server to listen until they are fetched."""
        self._draining = True
        if self.jobs.awaited:
            _log.info("Waiting for jobs: %d.", self.jobs.awaited)
        while self.jobs.awaited and not must_end():
            await asyncio.sleep(0.1)
        if self.jobs.awaited:
            _log.warning("Dropping jobs: %d.", self.jobs.awaited)

    def stop(self) -> None:
        for ticket in list(self.admission.tickets):
            ticket.stop()
        self.pool.shutdown(wait=False, cancel_futures=True)
