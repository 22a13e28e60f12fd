"""Chooses which admitted requests compute now.

A free worker goes to the caller who holds the fewest. Among that caller's requests it goes to the one that has computed
least, so short ones pass long ones.
"""

import itertools
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

_SHORT_SECONDS = 0.5  # Work falls back a rank after this long, and then each time that its total has about doubled.


class Caller(NamedTuple):
    """Whoever gets one share of the workers: a key's direct calls, or that key's jobs."""

    owner: str = ""
    is_job: bool = False


class Scheduler:
    """Lets `workers` requests compute at once. `lock` guards its state, and that of the `Admission` that owns it."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.lock = threading.RLock()
        self.arrivals = itertools.count()
        self.running: set[WorkerClaim] = set()
        self.waiting: set[WorkerClaim] = set()

    def hand_out_workers(self) -> None:
        """Give each free worker to the best claim that waits, and wake only that one."""
        while self.waiting and len(self.running) < self.workers:
            held = Counter(claim.caller for claim in self.running)
            best = min(self.waiting, key=lambda claim: (held[claim.caller], claim.rank, claim.arrival))
            self.waiting.remove(best)
            self.running.add(best)
            best.wake()


class WorkerClaim:
    """One request's claim to a worker. `check_wanted` raises once nobody waits for the request's answer."""

    def __init__(self, scheduler: Scheduler, caller: Caller, check_wanted: Callable[[], None]) -> None:
        self.caller = caller
        self.arrival = next(scheduler.arrivals)
        self.seconds = 0.0  # For which it has held a worker.
        self.rank = 0
        self._scheduler = scheduler
        self._check_wanted = check_wanted
        self._woken = threading.Condition(scheduler.lock)
        self._held_since = 0.0
        self._holding_thread: int | None = None

    def wake(self) -> None:
        """Make a waiting `acquire` look whether it has a worker, and whether it is still wanted."""
        with self._woken:
            self._woken.notify()

    def acquire(self) -> None:
        """Wait until a worker is free and no better claim wants it."""
        scheduler = self._scheduler
        with scheduler.lock:
            scheduler.waiting.add(self)
            scheduler.hand_out_workers()
            try:
                while self not in scheduler.running:
                    self._check_wanted()
                    self._woken.wait()
            finally:
                scheduler.waiting.discard(self)
            self._held_since = time.monotonic()
            self._holding_thread = threading.get_ident()

    def _stop_running(self) -> None:
        self._scheduler.running.remove(self)
        self._holding_thread = None
        self.seconds += time.monotonic() - self._held_since
        self.rank = int(math.log2(1 + self.seconds / _SHORT_SECONDS))

    def release(self) -> None:
        """Free the worker, if it holds one."""
        with self._scheduler.lock:
            if self in self._scheduler.running:
                self._stop_running()
                self._scheduler.hand_out_workers()

    def is_held_by_this_thread(self) -> bool:
        """Return False on the pool's threads, which help a request and call its `progress` too."""
        return self._holding_thread == threading.get_ident()

    def let_better_claims_pass(self) -> None:
        """Wait while better claims need the worker."""
        if self._scheduler.waiting and self.is_held_by_this_thread():
            with self._scheduler.lock:
                self._stop_running()
                self.acquire()

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Free the worker for the time of a block that needs no core."""
        if not self.is_held_by_this_thread():
            yield
            return
        self.release()
        try:
            yield
        finally:
            self.acquire()
