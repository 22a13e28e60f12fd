"""`POST /v1/<task>/batch`: many separate requests in one, each with its own answer or its own error."""

import dataclasses
import json
import logging
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastapi import Response

from pdvision.api.answers import answer_in_json
from pdvision.api.bodies import Parts, each_once, input_source
from pdvision.api.problems import EXPECTED, RefusalError, problem_of
from pdvision.errors import InputError, TooLargeError
from pdvision.pipeline.delivery import Delivery
from pdvision.pipeline.executor import run_each
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Context, Task
from pdvision.progress import Progress

_log = logging.getLogger("pdvision")
_SMALL_ITEM = 256_000_000  # bytes. A larger item keeps every core busy by itself.
_ITEMS_IN_A_ROUND = 64
_ANSWER_COPIES = 2  # Each item's by itself, and all of them joined.
Fields = dict[str, Any]


@dataclass(frozen=True)
class Batch:
    """The fields that all items share, and each item's own, which win over those."""

    shared: Fields
    items: list[Any]


def batch_of_json(fields: Fields) -> Batch:
    """Return the batch that a JSON body describes."""
    items = fields.pop("items", None)
    if not isinstance(items, list):
        raise InputError("missing_field", "It is required: a list with an object of fields for each item.", "items")
    return Batch(fields, items)


def batch_of_form(task: Task[Any], parts: Parts) -> Batch:
    """Return the batch of a form that repeats its inputs. An input that is given once serves every item."""
    input_names = {item.name for item in task.inputs}
    shared = each_once(part for part in parts if part[0] not in input_names)
    inputs = defaultdict(list)
    for name, content in parts:
        if name in input_names:
            inputs[name].append(content)
    if not inputs:
        raise InputError("missing_field", "It is required, once for each item.", task.inputs[0].name)
    leader = max(inputs, key=lambda name: len(inputs[name]))
    items: list[Fields] = [{} for _ in inputs[leader]]
    for name, contents in inputs.items():
        if len(contents) == len(items):
            for item, content in zip(items, contents, strict=True):
                item[name] = content
        elif len(contents) == 1:
            shared[name] = contents[0]
        else:
            detail = f"It is given {len(contents)} times, and {leader} {len(items)} times. Give it as often, or once."
            raise InputError("shape_mismatch", detail, name)
    return Batch(shared, items)


def _checked_shared_fields(task: Task[Any], shared: Fields) -> Fields:
    """Return the shared fields with their files decoded. Refuse one that is wrong, whatever the item."""
    task.check_names([name for name in shared if name not in Delivery.model_fields])
    Delivery.parse({name: shared.get(name) for name in Delivery.model_fields}).names(task)
    try:
        task.options.parse({name: shared.get(name) for name in task.options.model_fields})
    except InputError as error:
        if error.field in shared:  # Otherwise it is missing, and the items may bring it.
            raise
    return shared | {item.name: input_source(shared.get(item.name), item.name) for item in task.inputs}


class _NeedsToRunAloneError(Exception):
    """The item is too large to run beside others."""


class _BatchRun:
    """Computes a batch's items, and claims the memory of those under way and of the answers so far."""

    def __init__(self, task: Task[Any], batch: Batch, context: Context) -> None:
        self.answers: dict[int, bytes] = {}
        self.reports: dict[int, Report] = {}
        self._task = task
        self._shared = _checked_shared_fields(task, batch.shared)
        self._items = batch.items
        self._context = context
        self._lock = threading.Lock()
        self._claims: dict[int, int] = {}
        self._answer_bytes = 0

    def _claim(self, number: int, size: int, alone: bool) -> None:
        if size > _SMALL_ITEM and not alone:
            raise _NeedsToRunAloneError
        with self._lock:
            self._claims[number] = max(size, self._claims.get(number, 0))
            total = _ANSWER_COPIES * self._answer_bytes + sum(self._claims.values())
        try:
            self._context.limits.claim(total)
        except TooLargeError:
            if alone:
                raise
            raise _NeedsToRunAloneError from None

    def _answer(self, number: int, progress: Progress, alone: bool) -> bytes:
        own = self._items[number]
        limits = dataclasses.replace(self._context.limits, claim=lambda size: self._claim(number, size, alone))
        context = dataclasses.replace(self._context, limits=limits, progress=progress)
        try:
            if not isinstance(own, dict):
                raise InputError("malformed_request", 'Each item must be an object of fields, as in {"image": …}.')
            answer, self.reports[number] = answer_in_json(self._task, self._shared | own, context)
        except (RefusalError, _NeedsToRunAloneError):  # Neither is the item's fault.
            raise
        except Exception as error:
            progress(1)  # It raises if the error was only the end of the whole batch.
            if not isinstance(error, EXPECTED):
                _log.exception("Item %d of a batch failed.", number)
            return json.dumps({"error": problem_of(error).model_dump()}).encode()
        return answer

    def _run_item(self, number: int, progress: Progress, alone: bool) -> None:
        try:
            answer = self._answer(number, progress, alone)
            with self._lock:
                self.answers[number] = answer
                self._answer_bytes += len(answer)
        except _NeedsToRunAloneError:
            pass  # It has no answer, so it runs again at the end.
        finally:
            with self._lock:
                self._claims.pop(number, None)

    def _run_items(self, numbers: Sequence[int], alone: bool) -> None:
        finished = len(self.answers)

        def progress(done: float) -> None:
            # An item that will have to run alone is not done, whatever `done` says.
            items_done = finished + done * len(numbers) if alone else len(self.answers)
            self._context.progress(items_done / len(self._items))

        run_item = partial(self._run_item, alone=alone)
        run_each(run_item, numbers, progress, side_by_side=not alone, device=self._context.device)

    def run(self) -> None:
        """Run the small items side by side, and then the large ones in turn."""
        numbers = range(len(self._items))
        for start in numbers[::_ITEMS_IN_A_ROUND]:
            self._context.progress(0)  # Other requests may pass here, while none of the batch's threads is busy.
            self._run_items(numbers[start : start + _ITEMS_IN_A_ROUND], alone=False)
        self._run_items([number for number in numbers if number not in self.answers], alone=True)


def answer_batch(task: Task[Any], batch: Batch, context: Context) -> tuple[Response, Report | None]:
    """Return the items' answers in order, and the report of the first that succeeded."""
    count, limit = len(batch.items), context.limits.max_batch_items
    if count > limit:
        raise TooLargeError("too_large", f"It has {count:,} items, and the limit is {limit:,}. Split it.", "items")
    if not count:
        raise InputError("invalid_shape", "It is empty. Send at least one item.", "items")
    run = _BatchRun(task, batch, context)
    run.run()
    pieces = [b'{"items":[', run.answers[0]]
    for number in range(1, count):
        pieces += [b",", run.answers[number]]
    response = Response(b"".join([*pieces, b"]}"]), media_type="application/json")
    return response, run.reports[min(run.reports)] if run.reports else None
