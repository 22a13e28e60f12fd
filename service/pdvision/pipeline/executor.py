"""Runs a task over the frames of a stack, in batches.

A large frame is a batch by itself, and its solver uses every core. Small frames are read, uploaded, rounded and
downloaded together, and on the CPU each core solves whole frames. Either way a frame gets the result that it would get
alone.
"""

import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from pdvision.devices import CPU, Device, DeviceArray
from pdvision.pipeline.planes import Frame, ImageWriter, Index, Stack, as_batch
from pdvision.pipeline.report import Report, combined
from pdvision.progress import Progress, part_of
from pdvision.threads import THREADS, run_parts

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
# Takes one frame, and returns its result in the same shape and units, with a report.
FrameSolver = Callable[[Frame, Progress], tuple[DeviceArray, Report]]
_BATCH_VALUES = 2**20  # Beyond this, a batch saves no more overhead and only takes memory.
_BATCH_BYTES_PER_VALUE = 48  # The input and the result in float64, each apart and stacked, and the rounding.


class _StoppedError(Exception):
    """Another thread's item has failed, so this one is no longer wanted."""


def batch_size(stack: Stack) -> int:
    """Return the most frames of the stack that are worked on at once."""
    return 1 if stack.count == 1 else max(_BATCH_VALUES // stack.frame_size, 1)


def host_memory(stack: Stack, frame_memory: int) -> int:
    """Return the most bytes that `run_frames` takes beside the output, if solving one frame takes `frame_memory`."""
    frames = batch_size(stack)
    if frames == 1:
        return frame_memory
    return min(frames, THREADS) * frame_memory + _BATCH_BYTES_PER_VALUE * frames * stack.frame_size


def batches(stack: Stack, indices: Iterable[Index]) -> list[list[Index]]:
    """Split frames of the stack into batches, in their order."""
    frames = list(indices)
    size = batch_size(stack)
    return [frames[start : start + size] for start in range(0, len(frames), size)]


def run_frames(
    stack: Stack, solve: FrameSolver, writer: ImageWriter, device: Device, progress: Progress, *, upload: bool = True
) -> Report:
    """Solve every frame of the stack into the writer, and return the report of them all.

    Without `upload` the frames stay on the host, for a solver that moves its own data.
    """
    reports: list[Report] = []
    known_sizes: list[int] = []
    groups = batches(stack, stack.indices())
    for number, indices in enumerate(groups):
        planes = stack.read(indices, device if upload else CPU)
        frames = planes.frames()
        solved = run_each(solve, frames, part_of(progress, number, len(groups)), side_by_side=device is CPU)
        writer.write(planes, as_batch([result for result, _ in solved]))
        reports += [report for _, report in solved]
        known_sizes += [frame.known_size for frame in frames]
    return combined(reports, known_sizes)


def run_each(
    work: Callable[[Item, Progress], Outcome], items: Sequence[Item], progress: Progress, *, side_by_side: bool
) -> list[Outcome]:
    """Return `work(item, progress)` for each item, in order.

    With `side_by_side` the cores share the items out, which suits small ones on the CPU. The first error stops all.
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

    try:
        run_parts(work_through, min(THREADS, len(items)) if side_by_side else 1)
    except BaseException as error:  # An interrupt, while this thread waited for the others.
        errors.append(error)
    if errors:
        raise errors[0]
    return [outcomes[number] for number in range(len(items))]
