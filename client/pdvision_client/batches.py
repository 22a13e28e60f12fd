"""Groups the items of `map` into batches, and takes each batch to its results."""

import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pdvision_client.calls import Call, Source, batch_request, read_call, task_request
from pdvision_client.errors import Error, InputError, TimeLimitError, TooLargeError
from pdvision_client.results import Result, read_batch, read_result
from pdvision_client.steps import Sender, Steps
from pdvision_client.tasks import Tasks

Item = Source | tuple[Source, ...]
Batch = list[Call | Error]  # An item that could not be read keeps its place.
_TARGET_SECONDS = 1.0  # For a batch's answer. Longer batches save nothing more, and hold their first results back.
_GATHERING_SECONDS = 0.1  # Items that come slowly, as from a camera, do not wait for a batch to fill.
_GROWTH = 4  # A batch has at most this many times the items of the last one that was answered.
_MOST_BYTES = 8_000_000


class _CallReader(Tasks[Call]):
    """Has the tasks' methods, which return their calls and send nothing."""

    def _run(self, task: str, inputs: list[str], outputs: list[str], arguments: dict[str, Any]) -> Call:
        return read_call(task, inputs, outputs, arguments)


def _read_calls(task: str, items: Iterable[Item], options: Mapping[str, Any]) -> Iterator[Call | Error]:
    name = task.replace("-", "_")
    if name.startswith("_") or name not in vars(Tasks):
        raise InputError("There is no such task.", "invalid_option", "task")
    method = getattr(_CallReader(), name)
    for item in items:
        inputs = item if isinstance(item, tuple) else (item,)
        try:
            yield method(*inputs, **options)
        except Error as error:
            yield error


def _answered_alone(call: Call, sender: Sender) -> Steps[Result | Error]:
    try:
        response = yield from sender.run(task_request(call))
        return read_result(response, call.outputs)
    except Error as error:
        return error


class Batches:
    """The batches of one `map`. The first hold one item each, and later ones as many as are answered in a second.

    Only the server knows what an item costs, so the size follows the answers. Slow items then go one by one.
    """

    def __init__(self, task: str, items: Iterable[Item], options: Mapping[str, Any], most_items: int) -> None:
        self._calls = _read_calls(task, items, options)
        self._most_items = most_items
        self._size = 1
        self._held_over: Call | None = None  # It was read, and did not fit the last batch.
        self._failure: Exception | None = None

    def _next_call(self) -> Call | Error | None:
        if self._held_over:
            call = self._held_over
            self._held_over = None
            return call
        try:
            return next(self._calls, None)
        except Exception as failure:  # The items before it still get their results.
            self._failure = failure
            return None

    def gather(self) -> Batch:
        """Read the items of the next batch. It is empty once they have ended."""
        batch: Batch = []
        first: Call | None = None
        size = 0
        end = time.monotonic() + _GATHERING_SECONDS
        while (call := self._next_call()) is not None:
            if isinstance(call, Call):
                size += call.size
                if first and (size > _MOST_BYTES or not call.fits_batch_of(first)):
                    self._held_over = call
                    break
                first = first or call
            batch.append(call)
            if len(batch) >= self._size or time.monotonic() > end:
                break
        return batch

    def raise_if_items_failed(self) -> None:
        """Raise the exception that ended the reading of the items, if one did."""
        if self._failure:
            raise self._failure

    def answer(self, batch: Batch, sender: Sender) -> Steps[list[Result | Error]]:
        """Send a batch, and return each item's result or error."""
        calls = [call for call in batch if isinstance(call, Call)]
        started = time.monotonic()
        answers = iter((yield from self._answer_calls(calls, sender)))
        if calls:
            self._resize(len(calls), time.monotonic() - started)
        return [next(answers) if isinstance(call, Call) else call for call in batch]

    def _resize(self, count: int, seconds: float) -> None:
        factor = _GROWTH if _GROWTH * seconds <= _TARGET_SECONDS else _TARGET_SECONDS / seconds
        self._size = max(1, min(int(factor * count), self._most_items))

    def _answer_calls(self, calls: list[Call], sender: Sender) -> Steps[list[Result | Error]]:
        if len(calls) > 1:
            try:
                response = yield from sender.run(batch_request(calls))
                return read_batch(response, calls[0].outputs, len(calls))
            except (TooLargeError, TimeLimitError):  # Each item may still be within the limit.
                self._most_items = min(self._most_items, len(calls) // 2)
            except Error as error:
                return [error] * len(calls)
        answers = []
        for call in calls:
            yield 0.0  # A map that its caller has left stops at a wait.
            answer = yield from _answered_alone(call, sender)
            answers.append(answer)
        return answers
