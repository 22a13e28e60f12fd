"""Chooses which admitted requests compute now: those that have computed least, so short ones pass long ones."""

import itertools
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SHORT_SECONDS = 0.5  # Work falls back a rank after this long, and then each time that its total has about doubled.


class Scheduler:
    """Lets `workers` requests compute at once. `changed` guards its state, and that of the `Admission` that owns it."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self.changed = threading.Condition()
        self.arrivals = itertools.count()
        self.running: set[WorkerClaim] = set()
        self.waiting: set[WorkerClaim] = set()


class WorkerClaim:
    """One request's claim to a worker. `check_wanted` raises once nobody waits for the request's answer."""

    def __init__(self, scheduler: Scheduler, check_wanted: Callable[[], None]) -> None:
        self.seconds = 0.0  # For which it has held a worker.
        self._scheduler = scheduler
        self._check_wanted = check_wanted
        self._arrival = next(scheduler.arrivals)
        self._held_since = 0.0
        self._holding_thread: int | None = None

    def _rank(self) -> tuple[int, int]:
        return int(math.log2(1 + self.seconds / _SHORT_SECONDS)), self._arrival

    def _is_next(self) -> bool:
        scheduler = self._scheduler
        return len(scheduler.running) < scheduler.workers and min(scheduler.waiting, key=WorkerClaim._rank) is self

    def acquire(self) -> None:
        """Wait until a worker is free and no request of a better rank wants it."""
        scheduler = self._scheduler
        with scheduler.changed:
            scheduler.waiting.add(self)
            try:
                while not self._is_next():
                    self._check_wanted()
                    scheduler.changed.wait()
            finally:
                scheduler.waiting.remove(self)
                scheduler.changed.notify_all()
            scheduler.running.add(self)
            self._held_since = time.monotonic()
            self._holding_thread = threading.get_ident()

    def release(self) -> None:
        """Free the worker, if it holds one."""
        with self._scheduler.changed:
            if self in self._scheduler.running:
                self._scheduler.running.remove(self)
                self.seconds += time.monotonic() - self._held_since
                self._holding_thread = None
                self._scheduler.changed.notify_all()

    def is_held_by_this_thread(self) -> bool:
        """Return False on the pool's threads, which help a request and call its `progress` too."""
        return self._holding_thread == threading.get_ident()

    def let_better_ranks_pass(self) -> None:
        """Wait while requests of a better rank need the worker."""
        if self._scheduler.waiting and self.is_held_by_this_thread():
            with self._scheduler.changed:
                self.release()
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
