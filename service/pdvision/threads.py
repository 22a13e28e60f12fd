"""The one thread pool that every kernel shares."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

T = TypeVar("T")

# numba counts the cores that this process may use, and honours NUMBA_NUM_THREADS.
THREADS: int = numba.config.NUMBA_NUM_THREADS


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
    futures = [_pool.submit(work, part) for part in range(1, parts)]
    results = {0: work(0)}
    for part in range(parts - 1, 0, -1):
        if futures[part - 1].cancel():
            results[part] = work(part)
    return [results[part] if part in results else futures[part - 1].result() for part in range(parts)]
