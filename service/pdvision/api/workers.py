"""Takes a request from the queue through its work, off the event loop, for as long as its answer is wanted."""

import asyncio
import dataclasses
import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager, nullcontext
from functools import partial
from typing import TypeVar

from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from pdvision.api.admission import MOST_UNDER_WAY, Admission, Ticket
from pdvision.api.bodies import BODY_COPIES, Chunks, declared_length, limited_chunks
from pdvision.api.connections import CountedResponse
from pdvision.api.freed_memory import resident_bytes, return_freed_memory
from pdvision.api.keys import owner_of, owners_of
from pdvision.api.problems import RefusalError
from pdvision.api.scheduler import Caller
from pdvision.api.settings import Settings
from pdvision.devices import Device
from pdvision.errors import SetupError
from pdvision.limits import Limits
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Context
from pdvision.runtime.sessions import KEPT_BYTES
from pdvision.runtime.store import ModelStore
from pdvision.tasks import compile_kernels

_log = logging.getLogger("pdvision")
_UNESTIMATED_BYTES = 50_000_000  # What no request claims: connections, and the sessions of more depths.
BodyT = TypeVar("BodyT")
Outcome = tuple[Response, Report | None]
Read = Callable[[Request, Chunks, Limits], Awaitable[BodyT]]
Compute = Callable[[BodyT, Context], Outcome]
Work = Callable[[Context], Outcome]


def now() -> float:
    """Return the event loop's time, in seconds."""
    return asyncio.get_running_loop().time()


@contextmanager
def refusing_at_shutdown() -> Iterator[None]:
    """Answer with a 503 if uvicorn cancels the request, as it does at the end of the grace period."""
    try:
        yield
    except asyncio.CancelledError:
        detail = "The server had to stop before the answer. Send it again."
        raise RefusalError(503, "shutting_down", detail, {"Retry-After": "1"}) from None


async def _until_disconnect(request: Request) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass


async def _unless_client_leaves(answer: asyncio.Future[Outcome], request: Request) -> Outcome:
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
    """The server's state: its device and models, its queue, and the threads that compute."""

    def __init__(self, store: ModelStore, device: Device, settings: Settings) -> None:
        self.store = store
        self.device = device
        self.settings = settings
        self.limits = settings.limits
        self.owners = frozenset(owners_of(settings.api_keys))
        self.admission = Admission(
            settings.max_queue, settings.memory, settings.workers, settings.max_wait, len(self.owners)
        )
        # Work that waits for a worker keeps its thread, so each caller gets only so many.
        self.pool = ThreadPoolExecutor(settings.max_queue + 1, thread_name_prefix="request")
        self._threads: dict[Caller, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(MOST_UNDER_WAY))
        self.on_answer: Callable[[str, Report, float], None] = lambda task, report, seconds: None
        self.ready = False
        self._warm_up_failed = False
        self.is_stopping = False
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
        if self.is_stopping:
            raise RefusalError(503, "shutting_down", "The server is stopping. Send it again.", {"Retry-After": "1"})
        if self._warm_up_failed:
            raise RefusalError(503, "not_ready", "The warm-up failed; the log says why.", {"Retry-After": "2"})
        if not self.ready:
            raise RefusalError(503, "not_ready", "The service is starting. Try again shortly.", {"Retry-After": "2"})

    def _work(self, work: Work, ticket: Ticket) -> Outcome:
        with ticket.work():
            limits = dataclasses.replace(self.limits, claim=ticket.claim)
            context = Context(self.store, self.device, limits, ticket.progress)
            return_freed_memory(self._idle_bytes)  # Failed work frees its arrays only once it has been answered.
            outcome = work(context)
            return_freed_memory(self._idle_bytes)
            return outcome

    @asynccontextmanager
    async def _within_time_limit(self, started: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout_at(started + self.settings.time_limit):
                yield
        except TimeoutError:
            detail = f"It took longer than the limit of {self.settings.time_limit:g} s."
            raise RefusalError(504, "time_limit", f"{detail} Shrink it, or loosen the tolerance.") from None

    @asynccontextmanager
    async def _thread_for(self, ticket: Ticket) -> AsyncIterator[None]:
        threads = self._threads[ticket.caller]
        with ticket.queued() if threads.locked() else nullcontext():
            await threads.acquire()
        try:
            yield
        finally:
            threads.release()

    async def receive(self, request: Request, read: Read[BodyT], caller: Caller) -> tuple[Ticket, BodyT]:
        """Read a request's body, and return it with the ticket that holds its memory."""
        self.require_ready()
        ticket = self.admission.expect(BODY_COPIES * declared_length(request, self.limits), caller)
        with ticket.released_on_error():
            async with self._within_time_limit(now()):
                chunks = limited_chunks(request, self.limits, ticket.hold_body, self.settings.patience)
                return ticket, await read(request, chunks, self.limits)

    async def compute(self, name: str, work: Work, ticket: Ticket, started: float) -> Outcome:
        """Do the work of an admitted ticket on a thread, within the time limit, which counts from `started`.

        After an error the ticket is released here. Otherwise it is the caller's, to hold the answer.
        """
        future = None
        try:
            async with self._within_time_limit(started), self._thread_for(ticket):
                future = self.pool.submit(self._work, work, ticket)
                response, report = await asyncio.wrap_future(future)
        except BaseException:
            ticket.stop()
            if future:
                future.add_done_callback(lambda _: ticket.release())  # Work keeps its memory until it has stopped.
            else:
                ticket.release()
            del future  # The traceback holds this frame, and would hold its own arrays until a collection.
            raise
        if report:
            self.on_answer(name, report, now() - started)
        return response, report

    async def run(self, request: Request, name: str, read: Read[BodyT], compute: Compute[BodyT]) -> Response:
        """Answer a request under the server's limits and admission. Its router must depend on `key_check`.

        `read` takes the body from the connection. `compute` turns that into the response, on a worker's thread, and
        claims its memory through `context.limits.claim`. `name` is the task in the log and the metrics.
        """
        request.state.task = name
        started = now()
        with refusing_at_shutdown():
            ticket, body = await self.receive(request, read, Caller(owner_of(request)))
            with ticket.released_on_error():
                ticket.admit(name)
            computing = self.compute(name, partial(compute, body), ticket, started)
            response, request.state.report = await _unless_client_leaves(asyncio.ensure_future(computing), request)
        ticket.hold_answer(len(response.body), "sending")
        return CountedResponse(response, ticket.release)

    def stop(self) -> None:
        """Stop all work, without waiting for it."""
        for ticket in list(self.admission.tickets):
            ticket.stop()
        self.pool.shutdown(wait=False, cancel_futures=True)
