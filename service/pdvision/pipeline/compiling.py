"""Compiles kernels before their first use. numba takes one core, so several processes fill a cold cache."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pdvision.solvers.jit import cache_is_cold
from pdvision.threads import THREADS

_MOST_PROCESSES = 4  # Each takes some 300 MB.


def warm_up(steps: list[Callable[[], None]]) -> None:
    """Each step is a module's function, and shares few kernels with the others."""
    waiting = list(steps)

    def helper() -> None:
        program = "import importlib, sys\nfor line in sys.stdin:\n module, name = line.split()\n"
        program += " getattr(importlib.import_module(module), name)()\n print(flush=True)"
        with subprocess.Popen(
            [sys.executable, "-P", "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as process:
            assert process.stdin
            assert process.stdout
            for step in taken():
                print(step.__module__, step.__name__, file=process.stdin, flush=True)
                if not process.stdout.readline():
                    break

    def taken() -> Iterator[Callable[[], None]]:
        with suppress(IndexError):
            while True:
                yield waiting.pop(0)

    helpers = min(THREADS, _MOST_PROCESSES) - 1
    if helpers and cache_is_cold():
        with ThreadPoolExecutor(helpers) as pool:
            for _ in range(helpers):
                pool.submit(helper)
            for step in taken():
                step()
    # What a helper has compiled is loaded, and what it has failed at is compiled.
    for step in steps:
        step()
