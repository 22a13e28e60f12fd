"""How long work tells of itself, and is stopped."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

# Called between chunks of work with the share done, as far as that is known. It stops the work by raising.
Progress = Callable[[float], None]


def silent(done: float) -> None:
    """The `Progress` of a caller who only waits."""


def part_of(progress: Progress, number: int, count: int) -> Progress:
    """For the part of that number, from 0, among `count` equal ones."""
    return lambda done: progress((number + done) / count)


# How the calling thread lends its place among a server's workers to other work. Without a server there is none.
lend_worker: ContextVar[Callable[[], AbstractContextManager[None]]] = ContextVar("lend_worker", default=nullcontext)


def waiting() -> AbstractContextManager[None]:
    """Mark a block that waits for a GPU and leaves the cores free, so that a server starts other work meanwhile.

    Leaving the block may wait for a worker, so hold no lock across its end.
    """
    return lend_worker.get()()
