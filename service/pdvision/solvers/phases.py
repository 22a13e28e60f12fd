"""Lets threads share many short phases of work within one call of a kernel.

A phase is some tasks that do not depend on each other, and it starts when the one before has ended. Waking a sleeping
thread would take as long as a phase, so the threads wait in the kernel.

Each thread has its own share of the tasks, the same in every phase, so that their data stay in its cache. When it is
through, it helps the others: no thread relies on another to come. One that has waited too long, because the system has
paused another in mid-task, leaves the rest to that one.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from pdvision.solvers.jit import inlined
from pdvision.threads import run_parts

NO_TASK = -1
# The first counter has the finished tasks, and each further one the tasks taken from a thread's share.
_FINISHED = 0
_COUNTER_STRIDE = 16  # Two cache lines, so that no two counters share one.


class Team(NamedTuple):
    """What the threads of one call share. A phase has `threads * share` tasks."""

    counters: Any
    threads: int
    share: int
    last_phase: int
    patience: int  # How often a thread looks, for a few nanoseconds each, whether the phase before has ended.


def _counter(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return a pointer to the counter that an intrinsic's first two arguments name."""
    counters = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(counters.data, [arguments[1]])


@intrinsic
def _atomic_read(_: Any, counters: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, signature, arguments), "acquire", align=8)

    return types.int64(counters, types.intp), generate


@intrinsic
def _atomic_increment(_: Any, counters: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        one = context.get_constant(types.int64, 1)
        return builder.atomic_rmw("add", _counter(context, builder, signature, arguments), one, "acq_rel")

    return types.int64(counters, types.intp), generate


@intrinsic
def _atomic_replace(_: Any, counters: Any, index: Any, old: Any, new: Any) -> Any:
    """Set a counter to `new` if it still holds `old`, and return whether it did."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        counter = _counter(context, builder, signature, arguments)
        return builder.extract_value(builder.cmpxchg(counter, arguments[2], arguments[3], "acq_rel", "acquire"), 1)

    return types.boolean(counters, types.intp, types.int64, types.int64), generate


@inlined
def take_task(team: Team, thread: int) -> tuple[int, int]:
    """Return the phase and the number of a task that may start, or `NO_TASK` if this thread should leave."""
    for _ in range(team.patience):
        phase = _atomic_read(team.counters, _FINISHED) // (team.threads * team.share)
        if phase >= team.last_phase:
            break
        for distance in range(team.threads):
            owner = (thread + distance) % team.threads
            counter = (1 + owner) * _COUNTER_STRIDE
            taken = _atomic_read(team.counters, counter)
            within_share = taken - phase * team.share
            if within_share < team.share and _atomic_replace(team.counters, counter, taken, taken + 1):
                return phase, owner * team.share + within_share
    return 0, NO_TASK


@inlined
def finish_task(team: Team) -> None:
    """Announce that the task which this thread took last is done."""
    _atomic_increment(team.counters, _FINISHED)


@inlined
def items_of(team: Team, task: int, items: int) -> tuple[int, int]:
    """Return the range of a task's items, when a phase has that many."""
    tasks = team.threads * team.share
    return items * task // tasks, items * (task + 1) // tasks


def run_phases(kernel: Callable[[Team, int], None], phases: range, items: int, threads: int, patience: int) -> None:
    """Run phases of at most so many items each. The kernel gets the team, and its thread's number."""
    share = math.ceil(items / threads)
    counters = np.full((1 + threads) * _COUNTER_STRIDE, phases.start * share, np.int64)
    counters[_FINISHED] *= threads
    team = Team(counters, threads, share, phases.stop, patience)
    run_parts(lambda thread: kernel(team, thread), threads)
