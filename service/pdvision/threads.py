"""The one thread pool that every kernel shares."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(max(THREADS - 1, 1), thread_name_prefix="pdvision")


_pool: ThreadPoolExecutor
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)  # A child has none of its parent's threads.


def run_parts(work: Callable[[int], T], parts: int) -> list[T]:
    """`work(0) ... work(parts - 1)`, side by side.

    The caller takes back each part that no worker has started, so a busy pool never holds it up.
    """
    if parts == 1:
        return [work(0)]
    futures = [_pool.submit(work, part) for part in range(1, parts)]
    results = {0: work(0)}
    for part in range(parts - 1, 0, -1):
        if futures[part - 1].cancel():
            results[part] = work(part)
    return [results[part] if part in results else futures[part - 1].result() for part in range(parts)]


def run_in_spans(
    work: Callable[[range], object], count: int, values_each: int = 1, progress: Progress = silent
) -> None:
    """Shares `range(count)` out among the threads."""
    length = max(min(-(-count // THREADS), _SPAN_VALUES // values_each), 1)
    spans = [range(start, min(start + length, count)) for start in range(0, count, length)]
    for first in range(0, len(spans), THREADS):
        progress(0)
        batch = spans[first : first + THREADS]
        run_parts(lambda part, batch=batch: work(batch[part]), len(batch))  # type: ignore[misc]
