"""Who may queue and who may compute, by count and by estimated memory."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from pdvision.api.problems import RefusalError
from pdvision.errors import TooLargeError

_BODIES_SHARE = 0.5  # Of the room. The rest stays free for the work that empties the queue.


class Admission:
    """`room` is the bytes that requests may take together."""

    def __init__(self, places: int, room: int, workers: int) -> None:
        self.places, self.room, self.workers = places, room, workers
        self.tickets: set[Ticket] = set()
        self.changed = threading.Condition()
        self.usual_seconds = 0.1

    @property
    def claimed(self) -> int:
        with self.changed:
            return sum(ticket.claimed for ticket in self.tickets)

    @property
    def working(self) -> int:
        with self.changed:
            return sum(ticket.is_working for ticket in self.tickets)

    def busy(self, code: str, what: str) -> RefusalError:
        wait = min(math.ceil(self.usual_seconds * len(self.tickets) / self.workers / 2), 30)
        return RefusalError(503, code, f"{what} is full. Try again shortly.", {"Retry-After": str(max(wait, 1))})

    def admit(self, body: int) -> "Ticket":
        """Never waits. `body` is the bytes that reading the request will take."""
        with self.changed:
            if len(self.tickets) >= self.places:
                raise self.busy("queue_full", "The queue")
            ticket = Ticket(self)
            ticket.hold_body(body)
            self.tickets.add(ticket)
            return ticket


class Ticket:
    """One request's place and memory."""

    def __init__(self, admission: Admission) -> None:
        self._admission, self.body, self.claimed = admission, 0, 0
        self.is_working = self._stopped = False

    def _fits(self, total: int) -> bool:
        room = self._admission.room
        if total > room:
            detail = f"It needs about {total / 1e6:,.0f} MB, and this server has {room / 1e6:,.0f} MB for requests."
            raise TooLargeError("too_large", f"{detail} Crop or shrink it, or raise the server's --memory.")
        return self._admission.claimed - self.claimed + total <= room

    def hold_body(self, size: int) -> None:
        """Never waits."""
        admission = self._admission
        with admission.changed:
            if size <= self.body:
                return
            others = sum(ticket.body for ticket in admission.tickets if ticket is not self)
            if not self._fits(size) or (others and min(others, size) + others > _BODIES_SHARE * admission.room):
                raise admission.busy("memory_full", "The server's memory")
            self.body = self.claimed = size

    def await_body(self) -> None:
        """From here on it holds only what has arrived, or idle connections would lock everyone else out."""
        with self._admission.changed:
            self.body = self.claimed = 0

    def claim(self, size: int) -> None:
        """At least that much beside the body. It waits for as long as other work may yet free some."""
        admission, total = self._admission, self.body + size
        with admission.changed:
            while total > self.claimed and not self._fits(total):
                self.is_working = False
                if not admission.working:
                    raise admission.busy("memory_full", "The server's memory")
                admission.changed.wait()
                self.check()
            self.is_working, self.claimed = True, max(self.claimed, total)

    def stop(self) -> None:
        with self._admission.changed:
            self._stopped = True
            self._admission.changed.notify_all()

    def check(self, done: float = 0) -> None:
        """A `Progress`."""
        if self._stopped:
            raise RefusalError(499, "stopped", "Nobody waits for the answer.")

    @contextmanager
    def work(self) -> Iterator[None]:
        started, admission = time.monotonic(), self._admission
        self.check()
        self.is_working = True
        yield
        admission.usual_seconds += (time.monotonic() - started - admission.usual_seconds) / 10

    def release(self) -> None:
        with self._admission.changed:
            self._admission.tickets.discard(self)
            self._admission.changed.notify_all()
