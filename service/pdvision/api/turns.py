"""Which admitted requests compute now. Those that have computed least go first, so a short one passes long ones."""

import itertools
import math
import threading
import time
from collections.abc import Callable

_SHORT = 0.5  # Seconds. Work falls back a rank after this long, and then each time that its total has doubled.


class Turns:
    def __init__(self, count: int) -> None:
        self.count, self.changed, self.arrivals = count, threading.Condition(), itertools.count()
        self.holders: set[Turn] = set()
        self.waiting: set[Turn] = set()


class Turn:
    """One request's. `check` raises once it is no longer wanted."""

    def __init__(self, turns: Turns, check: Callable[[], None]) -> None:
        self._turns, self._check, self._arrival = turns, check, next(turns.arrivals)
        self._since, self._thread, self.seconds = 0.0, 0, 0.0

    def _rank(self) -> tuple[int, int]:
        return int(math.log2(1 + self.seconds / _SHORT)), self._arrival

    def take(self) -> None:
        turns = self._turns
        with turns.changed:
            turns.waiting.add(self)
            try:
                while len(turns.holders) >= turns.count or min(turns.waiting, key=Turn._rank) is not self:
                    self._check()
                    turns.changed.wait()
            finally:
                turns.waiting.remove(self)
                turns.changed.notify_all()
            turns.holders.add(self)
            self._since, self._thread = time.monotonic(), threading.get_ident()

    def give_up(self) -> None:
        with self._turns.changed:
            if self in self._turns.holders:
                self._turns.holders.remove(self)
                self.seconds, self._thread = self.seconds + time.monotonic() - self._since, 0
                self._turns.changed.notify_all()

    @property
    def is_held(self) -> bool:
        """By the calling thread, and not by one that it helps."""
        return self._thread == threading.get_ident()

    def offer(self) -> None:
        """Waits while work of a better rank does."""
        if self._turns.waiting and self.is_held:
            with self._turns.changed:
                self.give_up()
                self.take()
