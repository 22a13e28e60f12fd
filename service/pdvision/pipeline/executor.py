"""Runs a task over the frames of a stack, in batches.

Small frames are read, uploaded, rounded and downloaded together. On the CPU each core takes whole batches of them,
while a large frame is a batch by itself, whose solver uses every core. Either way a frame gets the result that it would
get alone.
"""

import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from pdvision.devices import CPU, Device, DeviceArray, Gpu
from pdvision.pipeline.planes import Frame, ImageWriter, Index, Stack, as_batch
from pdvision.pipeline.report import Report, combined
from pdvision.progress import Progress, part_of
from pdvision.threads import THREADS, on_this_thread, run_parts

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
# Takes one frame, and returns its result in the same shape and units, with a report.
FrameSolver = Callable[[Frame, Progress], tuple[DeviceArray, Report]]
_SMALL_FRAME = 2**19  # values. A solver keeps every core busy with a larger frame.
_GPU_BATCH_VALUES = 2**20
_GPU_ITEMS_AT_ONCE = 32  # One batch of 16 runs while the next gathers.
_CPU_BATCH_VALUES = 2**16  # Few enough that the cores finish together, and reuse their memory.
_BATCH_BYTES_PER_VALUE = 48  # The input and the result in float64, each apart and stacked, and the rounding.


class _StoppedError(Exception):
    """Another thread's item has failed, so this one is no longer wanted."""


def host_memory(stack: Stack, frame_memory: int) -> int:
    """Return the most bytes that `run_frames` takes beside the output, if solving one frame takes `frame_memory`."""
    if stack.count == 1 or stack.frame_size > _SMALL_FRAME:
        return frame_memory
    return THREADS * frame_memory + _BATCH_BYTES_PER_VALUE * _GPU_BATCH_VALUES


def batch_size(stack: Stack, values: int = _GPU_BATCH_VALUES) -> int:
    """Return how many of the stack's frames fit into so many values, but at least one."""
    return max(values // stack.frame_size, 1)


def gpu_memory(stack: Stack, frame_memory: int) -> int:
    """Return the most bytes that `run_frames` takes on a GPU, which solves one frame at a time."""
    batch_values = min(max(_GPU_BATCH_VALUES, stack.frame_size), stack.values.size)
    return frame_memory + _BATCH_BYTES_PER_VALUE * batch_values


def batches(stack: Stack, indices: Iterable[Index], values: int = _GPU_BATCH_VALUES) -> list[list[Index]]:
    """Split frames of the stack into batches of at most so many values, or of one frame."""
    frames = list(indices)
    size = batch_size(stack, values)
    return [frames[start : start + size] for start in range(0, len(frames), size)]


def run_frames(stack: Stack, solve: FrameSolver, writer: ImageWriter, device: Device, progress: Progress) -> Report:
    """Solve every frame of the stack into the writer, and return the report of them all."""

    def run_batch(indices: list[Index], batch_progress: Progress) -> list[tuple[Report, int]]:
        planes = stack.read(indices, device)
        frames = planes.frames()
        solved = [solve(frame, part_of(batch_progress, number, len(frames))) for number, frame in enumerate(frames)]
        writer.write(planes, as_batch([result for result, _ in solved]))
        return [(report, frame.known_size) for (_, report), frame in zip(solved, frames, strict=True)]

    if device is CPU:
        values = min(_CPU_BATCH_VALUES, stack.values.size // THREADS)
        side_by_side = stack.frame_size <= _SMALL_FRAME
    else:
        values, side_by_side = _GPU_BATCH_VALUES, False
    outcomes = run_each(run_batch, batches(stack, stack.indices(), values), progress, side_by_side=side_by_side)
    reports, known_sizes = zip(*itertools.chain.from_iterable(outcomes), strict=True)
    return combined(list(reports), list(known_sizes))


def _run_on_own_threads(work: Callable[[int], None], count: int) -> None:
    """Run `work` on more threads than there are cores, since they mostly wait for a GPU."""
    pool = ThreadPoolExecutor(count, thread_name_prefix="gpu")
    futures = [pool.submit(work, thread) for thread in range(count)]
    pool.shutdown(wait=False)  # An interrupt must reach the caller, who stops the work.
    wait(futures)


def run_each(
    work: Callable[[Item, Progress], Outcome],
    items: Sequence[Item],
    progress: Progress,
    *,
    side_by_side: bool,
    device: Device = CPU,
) -> list[Outcome]:
    """Return `work(item, progress)` for each item, in order.

    With `side_by_side` the cores share the items out, which suits small ones. On a GPU many items are then under way at
    once, so that their runs of one network join into batches. The first error stops all.
    """
    outcomes: dict[int, Outcome] = {}
    errors: list[BaseException] = []
    numbers = itertools.count()
    lock = threading.Lock()
    done = [0.0] * len(items)
    total_done = 0.0

    def progress_of(number: int) -> Progress:
        def report(share: float) -> None:
            nonlocal total_done
            if errors:
                raise _StoppedError
            with lock:
                total_done += share - done[number]
                done[number] = share
            progress(min(max(total_done / len(items), 0.0), 1.0))

        return report

    def work_through(_thread: int) -> None:
        try:
            while (number := next(numbers)) < len(items):
                item_progress = progress_of(number)
                item_progress(0)
                outcomes[number] = work(items[number], item_progress)
                item_progress(1)
        except BaseException as error:
            errors.append(error)

    def work_on_one_core(thread: int) -> None:
        with on_this_thread():
            work_through(thread)

    def work_on_the_stream(gpu: Gpu, thread: int) -> None:
        with gpu.stream:
            work_through(thread)

    try:
        if side_by_side and isinstance(device, Gpu) and len(items) > 1:
            _run_on_own_threads(functools.partial(work_on_the_stream, device), min(len(items), _GPU_ITEMS_AT_ONCE))
        elif side_by_side and len(items) >= THREADS:
            run_parts(work_on_one_core, THREADS)
        else:  # The items' own work may then take the idle cores.
            run_parts(work_through, len(items) if side_by_side else 1)
    except BaseException as error:  # An interrupt, while this thread waited for the others.
        errors.append(error)
    if errors:
        raise errors[0]
    return [outcomes[number] for number in range(len(items))]
