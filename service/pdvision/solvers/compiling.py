"""Compiles kernels before their first use. numba takes one core, so several processes fill a cold cache."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor

from pdvision.solvers.jit import cache_is_cold
from pdvision.threads import THREADS

Step = Callable[[], object]
_MOST_PROCESSES = 4  # Each takes some 300 MB.


def warm_up(steps: Sequence[Step]) -> None:
    """Run each step in this process. A step is a module's function, and shares few kernels with the others."""
    processes = min(THREADS, _MOST_PROCESSES)
    if processes > 1 and cache_is_cold():
        share_out(steps, processes)
    for step in steps:  # This loads what the other processes have compiled, and compiles what they failed at.
        step()


def share_out(steps: Sequence[Step], processes: int) -> None:
    """Run each step once, in one of so many processes. This one is among them, and ignores the others' errors."""
    spawning = multiprocessing.get_context("spawn")  # A fork would copy the locks of the server's threads.
    with ProcessPoolExecutor(processes - 1, spawning, initializer=_end_with_parent) as pool:
        futures = [pool.submit(_run, step) for step in steps]
        for step, future in reversed(list(zip(steps, futures, strict=True))):
            if future.cancel():
                step()


def _run(step: Step) -> None:
    step()  # What it returns may not cross to another process.


def _end_with_parent() -> None:
    """Make this worker exit when its parent is killed. It would otherwise wait for work for ever."""

    def watch() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
