"""The memory that each task adds at its peak, as a share of the estimate that admits it (Linux).

Iterations are cut short, since the peak comes early. The estimate has 8 MB more, which the server sets aside once.
"""

import ctypes
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from common import memory, noisy_sample, parser, print_table
from pdvision.pipeline.task import Context
from pdvision.runtime.store import ModelStore
from pdvision.tasks import TASKS

SIDES = (100, 400, 1000)
LABELS = (3, 30, 300)
MOST_COSTS = 40_000_000
SET_ASIDE_BYTES = 8e6


def requests(side: int) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each task with the options that change its memory, on an image of that side."""
    random = np.random.default_rng(0)
    colour = noisy_sample("RGB", (side, side))
    grey = noisy_sample("L", (side, side))
    holes = random.random(grey.shape) < 0.02
    pixels = np.arange(grey.size)
    edges = np.stack([pixels, (pixels + side + 1) % grey.size], 1)
    few = {"max_iterations": 3}
    for task in ("rof", "tv-l1", "tgv"):
        yield task, {"image": colour, **few}
    yield "tgv", {"image": np.stack([grey[:300, :300]] * 8), "volume": True, "tolerance": 1e-6, **few}
    yield "wrof", {"image": colour, "guide": grey, **few}
    yield "denoise", {"image": colour}
    for options in ({"image": grey}, {"image": colour, **few}, {"image": grey, "regulariser": "tgv", **few}):
        yield "deblur", {"psf": random.random((15, 15)), **options}
        yield "inpaint", {"mask": holes, **options}
    yield "segment", {"image": colour, "box": (10, 10, side // 2, side // 2), "soft": True}
    yield "segment", {"image": colour, "scribbles": np.diag(np.arange(side) * 6 // side + 1)}
    for labels in (2, *LABELS):
        if labels * grey.size <= MOST_COSTS:
            costs = np.square(grey / np.float32(255) - np.linspace(0, 1, labels, dtype="f")[:, None, None])
            task = "mrf" if labels > 2 else "graph-cut"
            yield task, {"costs": costs, "weight": 0.01, **few}
            yield task, {"costs": costs.reshape(labels, -1), "edges": edges, "weight": 0.01, **few}
        if labels > 2 and labels * grey.size <= MOST_COSTS // 4:
            yield "mrf", {"costs": costs, "weight": 0.01, "pairwise": "linear", **few}
        if labels > 2:
            yield "stereo", {"left": colour, "right": np.roll(colour, -2, 1), "max_disparity": min(labels, side - 1)}
    yield "crf", {"features": random.random((10, side // 4, side // 4)), "model": "pn-potts", **few}
    yield "cluster", {"points": random.normal(size=(3 * side, 2)), **few}


def share(task: str, fields: dict[str, Any], context: Context) -> float:
    """Return the memory that the request adds at its peak, over its estimate."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = memory(kind="VmRSS")
    job = TASKS[task].prepare(fields, context)
    job.run()
    return (memory() - before) / (job.memory + SET_ASIDE_BYTES)


def main() -> None:
    parser(__doc__).parse_args()
    context = Context(ModelStore())
    worst = {task: dict.fromkeys(SIDES, 0.0) for task in TASKS}
    for task, fields in requests(40):  # Loads the kernels and the models.
        share(task, fields, context)
    for side in SIDES:
        for task, fields in requests(side):
            worst[task][side] = max(worst[task][side], share(task, fields, context))
    rows = [[f"`{task}`", *(f"{each:.0%}" for each in shares.values())] for task, shares in worst.items()]
    print_table(
        [f"The most, over options and {LABELS[0]} to {LABELS[-1]} labels", *(f"{side}²" for side in SIDES)], rows
    )


if __name__ == "__main__":
    main()
