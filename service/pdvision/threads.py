"""The one thread pool that every kernel shares."""

import ctypes
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TypeVar

import numba

from pdvision.host import cpu_quota
from pdvision.progress import Progress, silent

T = TypeVar("T")
_SPAN_VALUES = 100_000_000  # A few tenths of a second between two calls of `progress`.

# numba counts the cores that this process may use, and honours NUMBA_NUM_THREADS.
THREADS: int = numba.config.NUMBA_NUM_THREADS
if "NUMBA_NUM_THREADS" not in os.environ:
    THREADS = min(THREADS, cpu_quota() or THREADS)

_stays_on_this_thread = ContextVar("stays_on_this_thread", default=False)
_pool: ThreadPoolExecutor
_sleeping: set[int]  # The system's ids of the workers that wait for work.


def _start_pool() -> None:
    global _pool, _sleeping
    _pool = ThreadPoolExecutor(max(THREADS - 1, 1), thread_name_prefix="pdvision")
    _sleeping = set()


_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)  # A child has none of its parent's threads.

if sys.platform == "linux":
    _current_core = ctypes.PyDLL(None).sched_getcpu

    def _keep_workers_off_this_core() -> set[int]:
        """Make the sleeping workers wake on other cores than the caller's, and return all cores that they may use.

        Linux often wakes a thread on the core of its waker, and takes milliseconds to move it: as long as a whole part.
        """
        cores = os.sched_getaffinity(0)
        others = cores - {_current_core()}
        for worker in _sleeping.copy():
            _allow_cores(worker, others or cores)
        return cores

    def _allow_cores(thread: int, cores: set[int]) -> None:
        with suppress(OSError):  # A sandbox may forbid it, which only costs speed.
            os.sched_setaffinity(thread, cores)

else:

    def _keep_workers_off_this_core() -> set[int]:
        return set()

    def _allow_cores(thread: int, cores: set[int]) -> None:
        """Do nothing: only Linux has this call."""


def _run_as_worker(work: Callable[[int], T], part: int, cores: set[int]) -> T:
    worker = threading.get_native_id()
    _sleeping.discard(worker)
    _allow_cores(worker, cores)  # Threads that `work` starts inherit these.
    try:
        return work(part)
    finally:
        _sleeping.add(worker)


@contextmanager
def on_this_thread() -> Iterator[None]:
    """Make `run_parts` do all parts itself, for a caller who knows that every other thread is busy."""
    token = _stays_on_this_thread.set(True)
    try:
        yield
    finally:
        _stays_on_this_thread.reset(token)


def free_threads() -> int:
    """Return how many threads the caller may count on, its own included."""
    return 1 if _stays_on_this_thread.get() else THREADS


def run_parts(work: Callable[[int], T], parts: int) -> list[T]:
    """Return `work(0) ... work(parts - 1)`, which run side by side.

    The caller takes back each part that no worker has started. So a busy pool never holds it up, and `work` may itself
    call `run_parts`. If a part raises, the error comes only after the parts that have started have ended.
    """
    if parts == 1 or _stays_on_this_thread.get():
        return [work(part) for part in range(parts)]
    cores = _keep_workers_off_this_core()
    futures = {part: _pool.submit(_run_as_worker, work, part, cores) for part in range(1, parts)}
    try:
        own = {0: work(0)}
        for part in reversed(futures):
            if futures[part].cancel():
                own[part] = work(part)
        return [own[part] if part in own else futures[part].result() for part in range(parts)]
    except BaseException:
        wait([future for future in futures.values() if not future.cancel()])
        raise


def run_in_spans(
    work: Callable[[range], object], count: int, values_each: int = 1, progress: Progress = silent
) -> None:
    """Share `range(count)` out among the threads, in spans short enough to call `progress` between them."""
    length = max(min(math.ceil(count / THREADS), _SPAN_VALUES // values_each), 1)
    spans = [range(start, min(start + length, count)) for start in range(0, count, length)]
    for first in range(0, len(spans), THREADS):
        progress(0)
        _run_spans(work, spans[first : first + THREADS])


def _run_spans(work: Callable[[range], object], spans: list[range]) -> None:
    run_parts(lambda part: work(spans[part]), len(spans))
