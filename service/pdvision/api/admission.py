"""Decides which requests may queue, by their estimated memory and by the work that is already waiting."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pdvision.api.problems import RefusalError
from pdvision.api.scheduler import Caller, Scheduler, WorkerClaim
from pdvision.errors import TooLargeError
from pdvision.progress import lend_worker

MOST_UNDER_WAY = 64  # Of one caller's requests. Each takes a thread, and the caller's others wait without one.
_BODIES_SHARE = 0.5  # Of the room. The rest stays free for the work that empties the queue.
_SMALL_SHARE = 0.05  # Larger requests together leave this much to smaller ones.
_JOBS_SHARE = 0.25  # Of the room, for the bodies and the answers of jobs, whose callers may never come back.
_RUNNING_JOBS_SHARE = 0.5  # Of the room, for the work of one key's jobs, not counting its largest job.
_LONGEST_RETRY_SECONDS = 30
_NEWEST_WEIGHT = 0.1  # Of the latest request in the running mean of the time that such requests take.
_UNNAMED_CALLER = Caller()
# A "queued" request waits for its caller's other requests, and an "admitted" one has a worker or waits for one.
Stage = Literal["arriving", "queued", "admitted", "short of memory", "sending", "kept"]
_IN_QUEUE: tuple[Stage, ...] = ("queued", "admitted", "short of memory")


class Admission:
    """The tickets of all requests.

    `places` is how many may be admitted, and `room` the bytes that all may take. `max_wait` is the seconds of work that
    one caller may queue, and `owners` the number of keys that share the server.
    """

    def __init__(self, places: int, room: int, workers: int, max_wait: float = math.inf, owners: int = 1) -> None:
        self.places = places
        self.room = room
        self.scheduler = Scheduler(workers)
        self.changed = threading.Condition(self.scheduler.lock)
        self.tickets: set[Ticket] = set()
        self._max_wait = max_wait
        self._owners = owners
        self._usual_seconds: dict[tuple[str, int], float] = {}  # By `Ticket.kind`.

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
        return self.count(*_IN_QUEUE)

    @property
    def working(self) -> int:
        """The requests that hold a worker."""
        return len(self.scheduler.running)

    @property
    def job_bytes_per_owner(self) -> float:
        """One key's share of the memory for jobs."""
        return _JOBS_SHARE * self.room / self._owners

    def kept_bytes(self, caller: Caller) -> int:
        """Return the memory that the answers of the caller's finished jobs take."""
        with self.changed:
            return sum(ticket.claimed for ticket in self.tickets if ticket.stage == "kept" and ticket.caller == caller)

    def in_queue(self, caller: Caller) -> list["Ticket"]:
        """Return the tickets of the caller's unfinished requests."""
        with self.changed:
            return [ticket for ticket in self.tickets if ticket.stage in _IN_QUEUE and ticket.caller == caller]

    def note_duration(self, ticket: "Ticket", seconds: float) -> None:
        """Learn from a finished request how long others of its kind will take."""
        usual = self._usual_seconds.get(ticket.kind, seconds)
        self._usual_seconds[ticket.kind] = usual + _NEWEST_WEIGHT * (seconds - usual)

    def _seconds_for(self, tickets: list["Ticket"]) -> float:
        """Return how long the workers should take for these requests. A kind that has never run counts as nothing."""
        return sum(self._usual_seconds.get(ticket.kind, 0) for ticket in tickets) / self.scheduler.workers

    def busy(self, caller: Caller, code: str, what: str) -> RefusalError:
        """Return a 503 which says that `what` is full, and to come back when half the caller's work should be done."""
        wait = min(max(math.ceil(self._seconds_for(self.in_queue(caller)) / 2), 1), _LONGEST_RETRY_SECONDS)
        return RefusalError(503, code, f"{what} is full. Try again shortly.", {"Retry-After": str(wait)})

    def require_place(self, caller: Caller) -> None:
        """Refuse if the queue is full, or if a direct call would wait too long behind its caller's others."""
        if self.admitted >= self.places:
            raise self.busy(caller, "queue_full", "The queue")
        if not caller.is_job:
            ahead = self.in_queue(caller)
            if len(ahead) >= MOST_UNDER_WAY and self._seconds_for(ahead) > self._max_wait:
                raise self.busy(caller, "queue_full", "This key's queue")

    def keep(self, size: int, caller: Caller) -> "Ticket":
        """Return a ticket that only holds the memory of a finished job."""
        ticket = Ticket(self, caller)
        with self.changed:
            self.tickets.add(ticket)
            ticket.hold_answer(size, "kept")
        return ticket

    def hold(self, size: int, caller: Caller) -> "Ticket":
        """Return a ticket that holds a body of that size, or refuse if that would not fit now."""
        ticket = Ticket(self, caller)
        with self.changed:
            ticket.hold_body(size)
            self.tickets.add(ticket)
        return ticket

    def expect(self, body: int, caller: Caller = _UNNAMED_CALLER) -> "Ticket":
        """Return the ticket of a request that announces a body of that size, or refuse it if that would not fit now.

        The ticket holds nothing until the body arrives, or idle connections would lock all others out.
        """
        with self.changed:
            self.require_place(caller)
            ticket = Ticket(self, caller)
            ticket.require_room_for_body(body)
            self.tickets.add(ticket)
            return ticket


class Ticket:
    """One request's place and memory, from its first byte to its answer's last."""

    def __init__(self, admission: Admission, caller: Caller) -> None:
        self.caller = caller
        self.stage: Stage = "arriving"
        self.kind = ("", 0)  # Its task, and its body's size as a power of two. One kind takes about one time.
        self.body = 0  # The bytes that its body takes.
        self.claimed = 0  # The bytes that it holds in all.
        self.done = 0.0  # The share of its work.
        self.has_started = False
        self._admission = admission
        self._worker = WorkerClaim(admission.scheduler, caller, self._check_wanted)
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

    def _may_grow_to(self, total: int) -> bool:
        """Return whether the work may take that much now. One key's long jobs must leave memory to other callers."""
        if not self._fits(total):
            return False
        if not self.caller.is_job:
            return True
        others = [ticket for ticket in self._admission.in_queue(self.caller) if ticket is not self]
        if not any(ticket.stage == "admitted" and ticket.claimed > ticket.body for ticket in others):
            return True  # None of them is computing, so none would free memory.
        sizes = [total - self.body, *(ticket.claimed - ticket.body for ticket in others)]
        return sum(sizes) - max(sizes) <= _RUNNING_JOBS_SHARE * self._admission.room

    def require_room_for_body(self, size: int) -> None:
        """Refuse a body that does not fit now. It never waits, since the event loop calls it."""
        admission = self._admission
        others = [ticket.body for ticket in admission.tickets if ticket is not self]
        # A body counts for no more than the others together, so that a lone large one gets in.
        crowded = sum(others) + min(size, sum(others)) > _BODIES_SHARE * admission.room
        if size and (not self._fits(size) or (crowded and not self._fits_among_small_bodies(size, others))):
            raise admission.busy(self.caller, "memory_full", "The server's memory")

    def _fits_among_small_bodies(self, size: int, others: list[int]) -> bool:
        kept_for_small = _SMALL_SHARE * self._admission.room
        largest = kept_for_small / MOST_UNDER_WAY
        return size <= largest and size + sum(body for body in others if body <= largest) <= kept_for_small

    def hold_body(self, size: int) -> None:
        """Hold the memory of as much of the body as has arrived."""
        with self._admission.changed:
            if size > self.body:
                self.require_room_for_body(size)
                self.body = size
                self.claimed = size

    def admit(self, task: str = "") -> None:
        """Take a place in the queue, once the body has arrived."""
        with self._admission.changed:
            self._admission.require_place(self.caller)
            self.kind = (task, self.body.bit_length())
            self.stage = "admitted"

    @contextmanager
    def queued(self) -> Iterator[None]:
        """Mark a block that waits for the caller's other requests. Nobody may then wait for this one's memory."""
        with self._admission.changed:
            self.stage = "queued"
            self._admission.changed.notify_all()
        try:
            yield
        finally:
            self.stage = "admitted"

    def _will_free_memory(self) -> bool:
        if self.stage == "short of memory":
            return self._may_grow_to(self._awaited_bytes)
        return self.stage in ("admitted", "sending")

    def _await_room(self, total: int) -> None:
        admission = self._admission
        holds_worker = self._worker.is_held_by_this_thread()
        if holds_worker:
            self._worker.release()
        self.stage = "short of memory"
        self._awaited_bytes = total
        admission.changed.notify_all()  # Its caller's other jobs may have been waiting for this one.
        try:
            while not self._may_grow_to(total):
                if not any(ticket._will_free_memory() for ticket in admission.tickets):
                    raise admission.busy(self.caller, "memory_full", "The server's memory")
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
            if total > self.claimed and not self._may_grow_to(total):
                self._await_room(total)
            self.claimed = max(self.claimed, total)

    def stop(self) -> None:
        """Make the work raise at its next call of `progress`."""
        with self._admission.changed:
            self._stopped = True
            self._worker.wake()
            self._admission.changed.notify_all()

    def _check_wanted(self) -> None:
        if self._stopped:
            raise RefusalError(499, "stopped", "Nobody waits for the answer.")

    def progress(self, done: float = 0) -> None:
        """Note how far the work is, end it if it was stopped, and let shorter work pass."""
        self.done = max(self.done, done)
        self._check_wanted()
        self._worker.let_better_claims_pass()

    def _answers_fill_their_share(self) -> bool:
        admission = self._admission
        return self.caller.is_job and admission.kept_bytes(self.caller) >= admission.job_bytes_per_owner

    def _await_room_for_answer(self) -> None:
        """Hold a job back until its owner has deleted answers. A small request may have a huge one."""
        with self._admission.changed:
            while self._answers_fill_their_share():
                with self._worker.lent(), self.queued():
                    while self._answers_fill_their_share():
                        self._check_wanted()
                        self._admission.changed.wait()

    @contextmanager
    def work(self) -> Iterator[None]:
        """Hold a worker for the time of the block, except while the block waits for a GPU."""
        self._check_wanted()
        self._worker.acquire()
        token = lend_worker.set(self._worker.lent)
        try:
            self._await_room_for_answer()
            self.has_started = True
            yield
        finally:
            lend_worker.reset(token)
            self._worker.release()
        self._admission.note_duration(self, self._worker.seconds)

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

    @contextmanager
    def released_on_error(self) -> Iterator[None]:
        """Release the ticket if the block raises."""
        try:
            yield
        except BaseException:
            self.release()
            raise
