"""Who may queue and who may compute, by count and by estimated memory."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pdvision.api.problems import RefusalError
from pdvision.api.turns import Turn, Turns
from pdvision.errors import TooLargeError

_BODIES_SHARE = 0.5  # Of the room. The rest stays free for the work that empties the queue.
_SMALL_SHARE = 0.05  # Larger requests together leave this much to smaller ones.
Stage = Literal["arriving", "admitted", "short of memory", "sending", "kept"]


class Admission:
    """`room` is the bytes that requests may take together."""

    def __init__(self, places: int, room: int, workers: int) -> None:
        self.places, self.room, self.turns = places, room, Turns(workers)
        self.tickets: set[Ticket] = set()
        self.changed = self.turns.changed
        self.usual_seconds = 0.1

    def count(self, *stages: Stage) -> int:
        with self.changed:
            return sum(ticket.stage in stages for ticket in self.tickets)

    @property
    def claimed(self) -> int:
        with self.changed:
            return sum(ticket.claimed for ticket in self.tickets)

    @property
    def admitted(self) -> int:
        return self.count("admitted", "short of memory")

    @property
    def working(self) -> int:
        return len(self.turns.holders)

    def busy(self, code: str, what: str) -> RefusalError:
        wait = min(math.ceil(self.usual_seconds * self.admitted / self.turns.count / 2), 30)
        return RefusalError(503, code, f"{what} is full. Try again shortly.", {"Retry-After": str(max(wait, 1))})

    def require_place(self) -> None:
        if self.admitted >= self.places:
            raise self.busy("queue_full", "The queue")

    def keep(self, size: int) -> "Ticket":
        ticket = Ticket(self)
        with self.changed:
            self.tickets.add(ticket)
            ticket.hold_answer(size, "kept")
        return ticket

    def expect(self, body: int) -> "Ticket":
        """Refuses at once what would not fit now. Else it holds nothing yet, or idle connections would lock all out."""
        with self.changed:
            self.require_place()
            ticket = Ticket(self)
            ticket.hold_body(body)
            ticket.body = ticket.claimed = 0
            self.tickets.add(ticket)
            return ticket


class Ticket:
    """One request's place and memory, from its first byte to its answer's last. `done` is the share of its work."""

    def __init__(self, admission: Admission) -> None:
        self._admission, self.body, self.claimed, self._wanted = admission, 0, 0, 0
        self.stage: Stage = "arriving"
        self.turn, self.done = Turn(admission.turns, self.check), 0.0
        self.has_started = self._stopped = False

    def _fits(self, total: int) -> bool:
        room, others = self._admission.room, self._admission.claimed - self.claimed
        if total > room:
            detail = f"It needs about {total / 1e6:,.0f} MB, and this server has {room / 1e6:,.0f} MB for requests."
            raise TooLargeError("too_large", f"{detail} Crop or shrink it, or raise the server's --memory.")
        spared = _SMALL_SHARE * room
        return others + total <= room - spared * (min(total, others) > spared)

    def hold_body(self, size: int) -> None:
        """Never waits."""
        admission = self._admission
        with admission.changed:
            if size <= self.body:
                return
            others = sum(ticket.body for ticket in admission.tickets if ticket is not self)
            crowded = min(others, size) + others > _BODIES_SHARE * admission.room
            if not self._fits(size) or (crowded and size > _SMALL_SHARE * admission.room / admission.places):
                raise admission.busy("memory_full", "The server's memory")
            self.body = self.claimed = size

    def admit(self) -> None:
        """Its body has arrived."""
        with self._admission.changed:
            self._admission.require_place()
            self.stage = "admitted"

    def _will_free(self) -> bool:
        return self._fits(self._wanted) if self.stage == "short of memory" else self.stage in ("admitted", "sending")

    def _await_room(self, total: int) -> None:
        admission = self._admission
        self.turn.give_up()
        self.stage, self._wanted = "short of memory", total
        try:
            while not self._fits(total):
                if not any(ticket._will_free() for ticket in admission.tickets):
                    raise admission.busy("memory_full", "The server's memory")
                admission.changed.wait()
                self.check()
        finally:
            self.stage = "admitted"
        self.claimed = total
        self.turn.take()

    def claim(self, size: int) -> None:
        """At least that much beside the body. It waits for as long as other requests may yet free some."""
        total = self.body + size
        self.progress()
        with self._admission.changed:
            if total > self.claimed and not self._fits(total):
                self._await_room(total)
            self.claimed = max(self.claimed, total)

    def stop(self) -> None:
        with self._admission.changed:
            self._stopped = True
            self._admission.changed.notify_all()

    def check(self) -> None:
        if self._stopped:
            raise RefusalError(499, "stopped", "Nobody waits for the answer.")

    def progress(self, done: float = 0) -> None:
        self.done = max(self.done, done)
        self.check()
        self.turn.offer()

    @contextmanager
    def work(self) -> Iterator[None]:
        self.check()
        self.turn.take()
        self.has_started = True
        try:
            yield
        finally:
            self.turn.give_up()
        self._admission.usual_seconds += (self.turn.seconds - self._admission.usual_seconds) / 10

    def hold_answer(self, size: int, stage: Stage) -> None:
        """It leaves the queue, and keeps only that memory."""
        with self._admission.changed:
            self.body, self.claimed, self.stage = 0, size, stage
            self._admission.changed.notify_all()

    def release(self) -> None:
        with self._admission.changed:
            self._admission.tickets.discard(self)
            self._admission.changed.notify_all()
