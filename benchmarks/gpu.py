"""The GPU beside the CPU, from host array to host array, and beside the times that are the aim on an H100.

A GPU's time is the shortest of five calls, after one that warms up. The inputs are the repository's sample, tiled to
each size, so it needs no data. It fails if a call does not run on the GPU, or if its answer is not the CPU's.
"""

import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import pdvision
from common import noisy_sample, parser, print_table, timed
from pdvision.tasks import TASKS

Call = Callable[..., pdvision.Result]
SLOW_SECONDS = 1  # A slower call is not repeated.
# Of the output's range. The CPU's networks compute in 8 bits, and the two solvers stop at different iterates.
LARGEST_MEAN_DIFFERENCE = 0.01
CPU_ONLY = {"mrf", "segment", "cluster"}
CALLERS = 32


class Inputs:
    """The sample at any size. A rehearsal shrinks every side to a few pixels, and repeats little."""

    def __init__(self, rehearsal: bool) -> None:
        self.rehearsal = rehearsal
        self.repeats = 1 if rehearsal else 5
        self._samples = {"grey": noisy_sample("L", (481, 321)), "colour": noisy_sample("RGB", (481, 321))}

    def side(self, length: int) -> int:
        return 32 + length % 13 if self.rehearsal else length

    def image(self, name: str, height: int, width: int) -> Any:
        sample = self._samples[name]
        space = (self.side(height), self.side(width))
        more = [(0, max(side - own, 0)) for side, own in zip(space, sample.shape, strict=False)]
        tiled = np.pad(sample, more + [(0, 0)] * (sample.ndim - 2), "symmetric")
        return np.ascontiguousarray(tiled[: space[0], : space[1]])

    def volume(self, side: int) -> Any:
        plane = self.image("grey", side, side)
        return np.stack([np.roll(plane, layer, 1) for layer in range(len(plane))])

    def stereo(self, height: int, width: int, labels: int) -> Call:
        """Return the call for a scene of three depths. A real pair, once tiled, would have parts without a match."""
        labels = 8 if self.rehearsal else labels
        left = self.image("grey", height, width)
        bands = np.array_split(left, 3)
        right = np.concatenate([np.roll(band, -(1 + depth * labels // 4), 1) for depth, band in enumerate(bands)])
        return partial(pdvision.stereo, left, right, max_disparity=labels - 1)


def milliseconds(call: Call, device: str, repeats: int) -> tuple[float, pdvision.Result]:
    seconds, result = timed(call, device=device, repeats=1)
    if device == "cuda" or seconds < SLOW_SECONDS:
        seconds = timed(call, device=device, repeats=repeats if seconds < SLOW_SECONDS else 1)[0]
    return 1000 * seconds, result


def compared(name: str, call: Call, repeats: int, faults: list[str]) -> list[str]:
    """Return the two times and the answers' difference, and note what is wrong in `faults`."""
    task = name.split("`")[1]
    try:
        gpu_ms, on_gpu = milliseconds(call, "cuda", repeats)
    except Exception as error:  # The other rows may still work.
        faults.append(f"{name} raised {error!r}.")
        return ["failed", "", ""]
    cpu_ms, on_cpu = milliseconds(call, "cpu", repeats)
    found, expected = (getattr(result, TASKS[task].outputs[0]).astype(np.float32) for result in (on_gpu, on_cpu))
    difference = np.abs(found - expected).mean() / (np.ptp(expected) or 1)
    if not difference <= LARGEST_MEAN_DIFFERENCE:
        faults.append(f"{name} differs from the CPU's answer.")
    if on_gpu.report.device != "cuda" and task not in CPU_ONLY:
        faults.append(f"{name} ran on the CPU: {on_gpu.report.warnings}")
    if on_cpu.report.converged and not on_gpu.report.converged:
        faults.append(f"{name} did not converge on the GPU.")
    return [f"{gpu_ms:.1f}", f"{cpu_ms:.1f}", f"{difference:.1e}"]


def every_task(inputs: Inputs) -> dict[str, Call]:
    grey = inputs.image("grey", 321, 481)
    colour = inputs.image("colour", 321, 481)
    height, width = grey.shape
    random = np.random.default_rng(0)
    costs = np.square(grey / 255 - np.linspace(0.2, 0.7, 8)[:, None, None])
    return {
        "`rof`": partial(pdvision.rof, colour),
        "`rof` by its network": partial(pdvision.rof, grey, method="network"),
        "`wrof`": partial(pdvision.wrof, grey, guide=colour),
        "`tv-l1`": partial(pdvision.tv_l1, grey),
        "`tgv`": partial(pdvision.tgv, grey),
        "`denoise`": partial(pdvision.denoise, colour),
        "`deblur`": partial(pdvision.deblur, grey, blur=1),
        "`inpaint`": partial(pdvision.inpaint, colour, random.random(grey.shape) < 0.1),
        "`graph-cut`": partial(pdvision.graph_cut, costs[::7], weight=0.05),
        "`segment`": partial(pdvision.segment, colour, box=(width // 4, height // 4, width // 2, height // 2)),
        "`mrf`": partial(pdvision.mrf, costs, weight=0.01),
        "`stereo`": inputs.stereo(321, 481, 64),
        "`crf`": partial(pdvision.crf, features=random.random((10, height // 4, width // 4)), model="pn-potts"),
        "`cluster`": partial(pdvision.cluster, random.normal(size=(height, 2))),
    }


def with_targets(inputs: Inputs) -> Iterator[tuple[str, int, Call]]:
    """Yield each call's name and its target in milliseconds, the quick ones first."""
    yield "`rof`, proven, 481×321", 2, partial(pdvision.rof, inputs.image("grey", 321, 481), weight=0.38)
    yield "`denoise`, 481×321", 5, partial(pdvision.denoise, inputs.image("grey", 321, 481))
    yield "`stereo`, 1242×375, 128 labels", 12, inputs.stereo(375, 1242, 128)
    yield "`rof`, proven, 24 megapixels", 150, partial(pdvision.rof, inputs.image("grey", 4000, 6000))
    yield "`denoise`, 12 megapixels, colour", 300, partial(pdvision.denoise, inputs.image("colour", 3000, 4000))
    yield "`rof`, proven, 384³", 600, partial(pdvision.rof, inputs.volume(384), volume=True)


def used_gpu_memory() -> str:
    if not shutil.which("nvidia-smi"):
        return "unknown"
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader"]
    return subprocess.check_output(query, text=True).splitlines()[0]


def new_sizes(inputs: Inputs) -> list[str]:
    """Return the row on the first call at a size, beside the second."""
    ratios = []
    for height, width in np.random.default_rng(0).integers(200, 700, (3 if inputs.rehearsal else 100, 2)):
        call = partial(pdvision.denoise, inputs.image("grey", height, width), sigma=0.03, device="cuda")
        first, second = (timed(call, repeats=1)[0] for _ in range(2))
        ratios.append(first / second)
    measured = f"{np.median(ratios):.1f} in the median, {max(ratios):.0f} at worst"
    return [f"`denoise` at {len(ratios)} new sizes: times a seen size's time", "2 at most", measured]


def calls_per_second(call: Call, callers: int, calls: int) -> float:
    with ThreadPoolExecutor(callers) as pool:
        started = time.perf_counter()
        list(pool.map(lambda _: call(device="cuda"), range(calls)))
        return calls / (time.perf_counter() - started)


def many_callers(name: str, call: Call, inputs: Inputs) -> list[str]:
    """Return the row on the throughput of many threads, beside one's."""
    calls = 6 if inputs.rehearsal else 10 * CALLERS
    calls_per_second(call, CALLERS, calls)  # It opens the sessions for batches.
    together, alone = (calls_per_second(call, callers, calls) for callers in (CALLERS, 1))
    measured = f"{together / alone:.1f}, at {together:.0f} calls a second"
    return [f"{name}, 256×256, {CALLERS} callers: times one caller's throughput", "8 at least", measured]


def ratios(inputs: Inputs) -> Iterator[list[str]]:
    small = inputs.image("grey", 256, 256)
    yield new_sizes(inputs)
    yield many_callers("`denoise`", partial(pdvision.denoise, small), inputs)
    yield many_callers("`rof`", partial(pdvision.rof, small), inputs)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--only", choices=["tasks", "targets"], help="default: both")
    options.add_argument("--rehearsal", action="store_true", help="tiny inputs, for the emulator")
    arguments = options.parse_args()
    inputs = Inputs(arguments.rehearsal)
    pdvision.rof([[0, 1]], device="cuda")  # Without a working GPU, it ends here and says why.
    faults: list[str] = []
    columns = ["CUDA, ms", "CPU, ms", "Mean difference, of the range"]
    if arguments.only != "targets":
        rows = ([name, *compared(name, call, inputs.repeats, faults)] for name, call in every_task(inputs).items())
        print_table(["Task, on 481×321 pixels", *columns], rows)
    if arguments.only != "tasks":
        rows = (
            [name, str(ms), *compared(name, call, inputs.repeats, faults)] for name, ms, call in with_targets(inputs)
        )
        print_table(["Work", "Target, ms", *columns], rows)
        print_table(["Ratio", "Target", "Measured"], ratios(inputs))
        print(f"The GPU's memory in use at the end: {used_gpu_memory()}.")
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
