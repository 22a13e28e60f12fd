"""How long work tells of itself, and is stopped."""

from collections.abc import Callable

# Called between chunks of work with the share done, as far as that is known. It stops the work by raising.
Progress = Callable[[float], None]


def silent(done: float) -> None:
    """The `Progress` of a caller who only waits."""


def part_of(progress: Progress, number: int, count: int) -> Progress:
    """For the part of that number, from 0, among `count` equal ones."""
    return lambda done: progress((number + done) / count)
