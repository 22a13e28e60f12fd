"""The option `batch`: the first axis of each array input counts separate problems.

An input that is one picture or a text file, or whose first axis has the length 1, serves every item.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import placeholder
from pdvision.devices import CPU, Device
from pdvision.errors import InputError, TooLargeError
from pdvision.formats import Raster
from pdvision.pipeline.executor import run_each
from pdvision.pipeline.job import Context, Inputs, Job
from pdvision.pipeline.planes.axes import name_axes
from pdvision.pipeline.report import Answer, combined
from pdvision.progress import Progress
from pdvision.threads import THREADS

_MOST_ITEMS = 10_000  # Each is planned, and its plan kept, before any is computed.
_SMALL_JOB = 64_000_000  # bytes. Larger jobs keep every core busy by themselves.
_PLANNED_BYTES_PER_VALUE = 16  # What a plan may keep of its inputs, such as their logarithms or edge weights.


def axes_of_batch(stack: Raster, field: str, axes: str | None, volume: bool | None) -> str:
    """Return the axes of a batch of images as one stack: N, and then those of one item."""
    if _count_of(stack) is None:
        raise _no_batch(field)
    return "N" + name_axes(_item_of(stack, 0), field, item_axes(axes), volume)


def item_axes(axes: str | None) -> str | None:
    """Return the option `axes` for one item. The batch's own axis may be named N or left out."""
    if axes and "N" in axes[1:]:
        raise InputError("conflicting_options", "With batch=true the first axis is N, and no other.", "axes")
    return axes and axes.removeprefix("N")


def plan_items(plan: Callable[[Inputs, Context], Job], inputs: Inputs, context: Context) -> Job:
    """Plan each item by itself, and return one job whose outputs are the items', stacked."""
    count = _common_count(inputs)
    progresses: list[Progress] = [context.progress] * count  # Each item's own is known only once it runs.
    batch_memory = _PLANNED_BYTES_PER_VALUE * sum(raster.values.size for raster in inputs.values())
    # What an item claims comes on top of what the batch holds by then.
    item_limits = dataclasses.replace(context.limits, claim=lambda size: context.limits.claim(batch_memory + size))
    jobs = []
    for number in range(count):
        context.limits.go_on()
        item_context = dataclasses.replace(context, limits=item_limits, progress=_late_bound(progresses, number))
        try:
            jobs.append(plan(_inputs_of(inputs, number), item_context))
        except InputError as error:
            raise type(error)(error.code, f"Item {number}: {error.detail}", error.field) from None
    largest = max(job.memory for job in jobs)
    are_small = largest <= _SMALL_JOB and not any(job.may_grow for job in jobs)

    def compute(device: Device) -> Answer:
        def run(number: int, progress: Progress) -> Answer:
            progresses[number] = progress
            return jobs[number].compute(device)

        answers = run_each(run, range(count), context.progress, side_by_side=are_small and device is CPU)
        outputs = {name: _stacked([answer.outputs[name] for answer in answers]) for name in answers[0].outputs}
        return Answer(outputs, combined([answer.report for answer in answers], [1] * count))

    expected = {name: _expected(raster, count) for name, raster in jobs[0].expected.items()}
    batch_memory += 2 * sum(raster.values.nbytes for raster in expected.values())  # The outputs, and their stack.
    memory = batch_memory + largest * (THREADS if are_small else 1)
    gpu_memory = max((job.gpu_memory for job in jobs if job.gpu_memory is not None), default=None)
    return Job(expected, compute, memory, gpu_memory)


def _late_bound(progresses: list[Progress], number: int) -> Progress:
    return lambda done: progresses[number](done)


def _no_batch(field: str | None) -> InputError:
    return InputError("invalid_shape", "With batch=true it must be an array or a TIFF stack of the items.", field)


def _count_of(raster: Raster) -> int | None:
    """Return the length of an input's first axis, or None if it is one picture."""
    is_one_picture = raster.is_picture and not raster.pages
    return None if is_one_picture or raster.values.ndim < 2 else len(raster.values)


def _common_count(inputs: Inputs) -> int:
    counts = {name: count for name, raster in inputs.items() if (count := _count_of(raster))}
    if not counts:
        raise _no_batch(next(iter(inputs), "batch"))
    leader = next((name for name, count in counts.items() if count > 1), next(iter(counts)))
    count = counts[leader]
    if count > _MOST_ITEMS:
        raise TooLargeError("too_large", f"It has {count:,} items, and the limit is {_MOST_ITEMS:,}. Split it.", leader)
    for name, own in counts.items():
        if own not in (1, count):
            detail = f"Its first axis has {own} items, and {leader} has {count}. One of the length 1 serves all."
            raise InputError("shape_mismatch", detail, name)
    return count


def _inputs_of(inputs: Inputs, number: int) -> Inputs:
    item = Inputs()
    item.texts = inputs.texts
    for name, raster in inputs.items():
        count = _count_of(raster)
        item[name] = raster if count is None else _item_of(raster, number if count > 1 else 0)
    return item


def _item_of(raster: Raster, number: int) -> Raster:
    axes = raster.axes and raster.axes[1:]
    return dataclasses.replace(
        raster,
        values=raster.values[number],
        alpha=None if raster.alpha is None else raster.alpha[number],
        known=None if raster.known is None else raster.known[number],
        axes=axes,
        pages=raster.pages and axes not in ("YX", "YXS"),
    )


def _with_batch_axis(item: Raster, values: NDArray[Any], **maps: Any) -> Raster:
    """Return the raster of a batch whose items are like `item`."""
    if item.cloud or item.values.ndim < 2:  # Rows of numbers, and no images.
        return dataclasses.replace(item, values=values, origin="list" if item.origin == "list" else "npy", cloud=False)
    axes = item.axes or ("ZYXS" if item.pages else "YXS")[: item.values.ndim]
    origin = "tiff" if item.is_picture else item.origin  # No other picture file holds a stack.
    return dataclasses.replace(item, values=values, origin=origin, axes="N" + axes, pages=True, **maps)


def _expected(item: Raster, count: int) -> Raster:
    def repeated(values: NDArray[Any]) -> NDArray[Any]:
        return placeholder((count, *values.shape), values.dtype)

    alpha = None if item.alpha is None else repeated(item.alpha)
    known = None if item.known is None else repeated(item.known)
    return _with_batch_axis(item, repeated(item.values), alpha=alpha, known=known)


def _stacked(items: Sequence[Raster]) -> Raster:
    maps = {}
    for name in ("alpha", "known"):
        if getattr(items[0], name) is not None:
            maps[name] = np.stack([getattr(item, name) for item in items])
    return _with_batch_axis(items[0], _padded_stack([item.values for item in items]), **maps)


def _padded_stack(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """Stack arrays. Shorter ones, such as lists of points or exemplars, are padded with NaN or -1."""
    if len({len(values) for values in arrays}) == 1:
        return np.stack(arrays)
    shape = (len(arrays), max(map(len, arrays)), *arrays[0].shape[1:])
    padded = np.full(shape, np.nan, arrays[0].dtype) if arrays[0].dtype.kind == "f" else np.full(shape, -1)
    for row, values in zip(padded, arrays, strict=True):
        row[: len(values)] = values
    return padded
