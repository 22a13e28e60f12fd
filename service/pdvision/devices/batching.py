"""Joins the work of threads that wait for the same thing, so that a GPU does it in one run.

Nothing waits for a batch to fill. An item that finds its key idle runs at once, and those that arrive meanwhile
make up the next batch. So a lone caller loses nothing, and batches grow with the load.
"""

import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(eq=False)
class _Entry:
    item: Any
    outcome: Future[Any] = field(default_factory=Future)


class Batcher:
    """Keeps a queue for each batch key."""

    def __init__(self) -> None:
        # An entry stays in its queue until it has its outcome. The thread of the first one runs the batch.
        self._queues: dict[Hashable, list[_Entry]] = {}
        self._changed = threading.Condition()

    def queued(self) -> int:
        """Return how many items wait or run."""
        with self._changed:
            return sum(map(len, self._queues.values()))

    def run(
        self, key: Hashable, item: Item, run_batch: Callable[[list[Item]], Sequence[Result]], sizes: Sequence[int]
    ) -> Result:
        """Return the item's result from `run_batch`, which may also get other threads' items of the same key.

        A batch has one of `sizes`, which must include 1. If a batch fails, each of its threads raises that error.
        """
        entry = _Entry(item)
        with self._changed:
            queue = self._queues.setdefault(key, [])
            queue.append(entry)
            try:
                self._changed.wait_for(lambda: entry.outcome.done() or queue[0] is entry)
            except BaseException:  # Ctrl-C. Those behind must not wait for this thread to lead them.
                self._leave(key, [entry])
                raise
            if entry.outcome.done():
                return entry.outcome.result()
            batch = queue[: max(size for size in sizes if size <= len(queue))]
        try:
            for member, result in zip(batch, run_batch([member.item for member in batch]), strict=True):
                member.outcome.set_result(result)
        except Exception as error:
            for member in batch:
                member.outcome.set_exception(error)
        finally:
            # If this thread was interrupted, the others keep their places, and the next one leads.
            self._leave(key, [member for member in batch if member is entry or member.outcome.done()])
        return entry.outcome.result()

    def _leave(self, key: Hashable, entries: list[_Entry]) -> None:
        with self._changed:
            queue = self._queues.get(key, [])
            queue[:] = [entry for entry in queue if entry not in entries]
            if not queue:
                self._queues.pop(key, None)
            self._changed.notify_all()
