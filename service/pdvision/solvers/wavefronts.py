"""Takes many steps of a local iteration in one pass over memory, on all threads.

A grid is a pile of slabs, such as an image's rows, and a step at one slab reads only the slabs beside it. So the next
step can follow one slab behind, while the values are still in the cache: the steps cross the grid as a wavefront.

Each thread takes a band of slabs, which shrinks by one slab a step at both ends, so that no band needs another. The
wedges that are left between the bands then grow by as much. Every value is computed as one thread would compute it.
"""

import math
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.jit import inlined
from pdvision.threads import THREADS, run_parts

SHRINKING, FIXED, GROWING = -1, 0, 1  # By how many slabs each end of a span moves outwards at each step.
# A kernel takes a table with a row for each step, and the first slab, the last slab and the growth of its span.
Kernel = Callable[[NDArray[Any], int, int, int], None]

# An update is one step of TV at one value, and takes about half a nanosecond.
_UPDATES_PER_THREAD = 300_000  # With fewer, waking a thread costs more than it saves.
_UPDATES_UNREPORTED = 100_000_000
_UPDATES_IN_A_PASS = 4  # Reading a value from memory takes as long as this many updates in the cache.
_FEWEST_SLABS_PER_THREAD = 4
_CACHE_BYTES = 800_000
_SHALLOWEST, _DEEPEST = 6, 80  # steps in a wavefront


@inlined
def fronts(slabs: int, steps: int, first: int, last: int, growth: int) -> tuple[int, int]:
    """Return the range of a span's fronts. Step t of a front works on the slab `front - t`."""
    reach = steps if growth == GROWING else 0
    return max(first - reach - 1, -1), min(last + reach + 1, slabs) + steps


@inlined
def has_edge(slab: int, step: int, first: int, last: int, growth: int) -> bool:
    """Return whether a span's step works on the edge from `slab` to the next, which may be slab -1 or the last."""
    return first - growth * step - (growth != SHRINKING) <= slab < last + growth * step - (growth == SHRINKING)


@inlined
def has_slab(slab: int, step: int, first: int, last: int, growth: int) -> bool:
    """Return whether a span's step has both edges of `slab`, and so goes on to update the slab's own values."""
    return first - growth * (step + 1) <= slab < last + growth * (step + 1)


class Wavefronts:
    """Shares out the work on a grid of `slabs`, whose state takes `state_bytes` and one step `updates`."""

    def __init__(self, slabs: int, updates: int, state_bytes: int, progress: Progress) -> None:
        self._slabs = slabs
        self._updates = updates
        self._progress = progress
        in_cache = min(max(_CACHE_BYTES * slabs // state_bytes, _SHALLOWEST), _DEEPEST)
        self._depth = max(min(in_cache, _UPDATES_UNREPORTED * THREADS // updates), 1)

    def _cuts(self, steps: int) -> list[int]:
        """Return where the threads' bands begin and end."""
        worthwhile = self._updates * steps // _UPDATES_PER_THREAD
        bands = max(min(THREADS, worthwhile, self._slabs // _FEWEST_SLABS_PER_THREAD), 1)
        return [self._slabs * band // bands for band in range(bands + 1)]

    def in_bands(self, work: Callable[[int, int], None]) -> None:
        """Call `work` with the first and last slab of each band, for a pass whose slabs do not depend on each other."""
        self._progress(0)
        cuts = self._cuts(_UPDATES_IN_A_PASS)
        run_parts(lambda band: work(cuts[band], cuts[band + 1]), len(cuts) - 1)

    def run(self, kernel: Kernel, steps: NDArray[Any]) -> None:
        """Take a step for each row of `steps`."""
        cuts = self._cuts(min(len(steps), self._depth) // 2)
        has_threads = len(cuts) > 2
        depth = min(self._depth, cuts[1] // 2) if has_threads else self._depth
        rounds = math.ceil(len(steps) / depth)
        for number in range(rounds):
            self._progress(0)
            own_steps = steps[len(steps) * number // rounds : len(steps) * (number + 1) // rounds]
            if has_threads:
                self._run_bands_and_wedges(kernel, own_steps, cuts)
            else:
                kernel(own_steps, 0, self._slabs, FIXED)

    def _run_bands_and_wedges(self, kernel: Kernel, steps: NDArray[Any], cuts: list[int]) -> None:
        def band(number: int) -> None:
            kernel(steps, cuts[number], cuts[number + 1], SHRINKING)

        def wedge(number: int) -> None:
            kernel(steps, cuts[number], cuts[number], GROWING)
            if number == 0:  # The two at the grid's borders are half as large as the others.
                kernel(steps, self._slabs, self._slabs, GROWING)

        run_parts(band, len(cuts) - 1)
        run_parts(wedge, len(cuts) - 1)
