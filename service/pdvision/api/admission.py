"""Decides which requests may queue, by their number and by their estimated memory."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pdvision.api.problems import RefusalError
from pdvision.api.scheduler import Scheduler, WorkerClaim
from pdvision.errors import TooLargeError
from pdvision.progress import lend_worker

_BODIES_SHARE = 0.5  # Of the room. The rest stays free for the work that empties the queue.
_SMALL_SHARE = 0.05  # Larger requests together leave this much to smaller ones.
_LONGEST_RETRY_SECONDS = 30
_NEWEST_WEIGHT = 0.1  # Of the latest request in the running mean of the time that requests take.
Stage = Literal["arriving", "admitted", "short of memory", "sending", "kept"]


class Admission:
    """The tickets of all requests. `places` is how many may be admitted, and `room` the bytes that all may take."""

    def __init__(self, places: int, room: int, workers: int) -> None:
        self.places = places
        self.room = room
        self.scheduler = Scheduler(workers)
        self.changed = self.scheduler.changed
        self.tickets: set[Ticket] = set()
        self.usual_seconds = 0.1

    def count(self, *stages: Stage) -> int:
        """Return how many requests are in one of those stages."""
        with self.changed:
            return sum(ticket.stage in stages for ticket in self.tickets)

    @property
    def claimed(self) -> int:
        """The bytes that all requests hold."""
        with self.changed:
            return sum(ticket.claimed for ticket in self.tickets)

    @property
    def admitted(self) -> int:
        """The requests that hold a place in the queue, the computing ones included."""
        return self.count("admitted", "short of memory")

    @property
    def working(self) -> int:
        """The requests that hold a worker."""
        return len(self.scheduler.running)

    def busy(self, code: str, what: str) -> RefusalError:
        """Return a 503 which says that `what` is full, and to come back when half the queue should be done."""
        queue_seconds = self.usual_seconds * self.admitted / self.scheduler.workers
        wait = min(max(math.ceil(queue_seconds / 2), 1), _LONGEST_RETRY_SECONDS)
        return RefusalError(503, code, f"{what} is full. Try again shortly.", {"Retry-After": str(wait)})

    def require_place(self) -> None:
        """Refuse if the queue is full."""
        if self.admitted >= self.places:
            raise self.busy("queue_full", "The queue")

    def keep(self, size: int) -> "Ticket":
        """Return a ticket that only holds the memory of a finished job."""
        ticket = Ticket(self)
        with self.changed:
            self.tickets.add(ticket)
            ticket.hold_answer(size, "kept")
        return ticket

    def expect(self, body: int) -> "Ticket":
        """Return the ticket of a request that announces a body of that size, or refuse it if that would not fit now.

        The ticket holds nothing until the body arrives, or idle connections would lock all others out.
        """
        with self.changed:
            self.require_place()
            ticket = Ticket(self)
            ticket.require_room_for_body(body)
            self.tickets.add(ticket)
            return ticket


class Ticket:
    """One request's place and memory, from its first byte to its answer's last."""

    def __init__(self, admission: Admission) -> None:
        self.stage: Stage = "arriving"
        self.body = 0  # The bytes that its body takes.
        self.claimed = 0  # The bytes that it holds in all.
        self.done = 0.0  # The share of its work.
        self.has_started = False
        self._admission = admission
        self._worker = WorkerClaim(admission.scheduler, self._check_wanted)
        self._awaited_bytes = 0
        self._stopped = False

    def _fits(self, total: int) -> bool:
        room = self._admission.room
        if total > room:
            detail = f"It needs about {total / 1e6:,.0f} MB, and this server has {room / 1e6:,.0f} MB for requests."
            raise TooLargeError("too_large", f"{detail} Crop or shrink it, or raise the server's --memory.")
        others = self._admission.claimed - self.claimed
        kept_for_small = _SMALL_SHARE * room
        if total > kept_for_small and others > kept_for_small:
            return others + total <= room - kept_for_small
        return others + total <= room

    def require_room_for_body(self, size: int) -> None:
        """Refuse a body that does not fit now. It never waits, since the event loop calls it."""
        admission = self._admission
        other_bodies = sum(ticket.body for ticket in admission.tickets if ticket is not self)
        # A body counts for no more than the others together, so that a lone large one gets in.
        crowded = other_bodies + min(size, other_bodies) > _BODIES_SHARE * admission.room
        is_small = size <= _SMALL_SHARE * admission.room / admission.places
        if size and (not self._fits(size) or (crowded and not is_small)):
            raise admission.busy("memory_full", "The server's memory")

    def hold_body(self, size: int) -> None:
        """Hold the memory of as much of the body as has arrived."""
        with self._admission.changed:
            if size > self.body:
                self.require_room_for_body(size)
                self.body = size
                self.claimed = size

    def admit(self) -> None:
        """Take a place in the queue, once the body has arrived."""
        with self._admission.changed:
            self._admission.require_place()
            self.stage = "admitted"

    def _will_free_memory(self) -> bool:
        if self.stage == "short of memory":
            return self._fits(self._awaited_bytes)
        return self.stage in ("admitted", "sending")

    def _await_room(self, total: int) -> None:
        admission = self._admission
        holds_worker = self._worker.is_held_by_this_thread()
        if holds_worker:
            self._worker.release()
        self.stage = "short of memory"
        self._awaited_bytes = total
        try:
            while not self._fits(total):
                if not any(ticket._will_free_memory() for ticket in admission.tickets):
                    raise admission.busy("memory_full", "The server's memory")
                admission.changed.wait()
                self._check_wanted()
        finally:
            self.stage = "admitted"
        self.claimed = max(self.claimed, total)
        if holds_worker:
            self._worker.acquire()

    def claim(self, size: int) -> None:
        """Hold at least `size` bytes beside the body. It waits for as long as other requests may yet free some."""
        total = self.body + size
        self.progress()
        with self._admission.changed:
            if total > self.claimed and not self._fits(total):
                self._await_room(total)
            self.claimed = max(self.claimed, total)

    def stop(self) -> None:
        """Make the work raise at its next call of `progress`."""
        with self._admission.changed:
            self._stopped = True
            self._admission.changed.notify_all()

    def _check_wanted(self) -> None:
        if self._stopped:
            raise RefusalError(499, "stopped", "Nobody waits for the answer.")

    def progress(self, done: float = 0) -> None:
        """Note how far the work is, end it if it was stopped, and let shorter work pass."""
        self.done = max(self.done, done)
        self._check_wanted()
        self._worker.let_better_ranks_pass()

    @contextmanager
    def work(self) -> Iterator[None]:
        """Hold a worker for the time of the block, except while the block waits for a GPU."""
        self._check_wanted()
        self._worker.acquire()
        self.has_started = True
        token = lend_worker.set(self._worker.lent)
        try:
            yield
        finally:
            lend_worker.reset(token)
            self._worker.release()
        admission = self._admission
        admission.usual_seconds += _NEWEST_WEIGHT * (self._worker.seconds - admission.usual_seconds)

    def hold_answer(self, size: int, stage: Stage) -> None:
        """Leave the queue, and keep only the answer's memory."""
        with self._admission.changed:
            self.body = 0
            self.claimed = size
            self.stage = stage
            self._admission.changed.notify_all()

    def release(self) -> None:
        """Give up all that the request holds."""
        with self._admission.changed:
            self._admission.tickets.discard(self)
            self._admission.changed.notify_all()
