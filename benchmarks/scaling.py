"""Each task on its usual size and on ten times the pixels: time, memory, and the estimate that admits it (Linux).

The larger input is the same content ten times over, so that the problem is as hard.
"""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from common import ROOT, memory, noisy_sample, parser, print_table, timed
from pdvision.pipeline.task import Context
from pdvision.runtime.store import ModelStore
from pdvision.tasks import TASKS


def requests(down: int, across: int) -> dict[str, dict[str, Any]]:
    """Return each task's request, with its input repeated so many times down and across."""

    def repeated(image: Any) -> Any:
        more = [(0, side * (times - 1)) for side, times in zip(image.shape, (down, across, 1), strict=False)]
        return np.pad(image, more, "symmetric")

    colour, grey = (repeated(noisy_sample(mode, (600, 400))) for mode in ("RGB", "L"))
    strokes = np.zeros((400, 600), np.uint8)
    strokes[20, 20:200], strokes[150, 200:260] = 1, 2
    views = {side: np.array(Image.open(ROOT / f"samples/{side}.jpg")) for side in ("left", "right")}
    random = np.random.default_rng(0)

    def costs(labels: int) -> Any:
        return np.square(grey / np.float32(255) - np.linspace(0.2, 0.7, labels, dtype=np.float32)[:, None, None])

    return {
        "rof": {"image": grey},
        "rof network": {"image": grey, "method": "network"},
        "wrof": {"image": grey, "guide": grey, "weight": 0.1},
        "tv-l1": {"image": grey},
        "tgv": {"image": grey},
        "denoise": {"image": colour},
        "deblur": {"image": grey, "blur": 1.6},
        "inpaint": {"image": grey, "mask": repeated(random.random((400, 600)) < 0.1)},
        "graph-cut": {"costs": costs(2), "weight": 0.05},
        "segment": {"image": colour, "scribbles": repeated(strokes)},
        "mrf": {"costs": costs(8), "weight": 0.01},
        "stereo": {side: np.tile(view, (down, across, 1)) for side, view in views.items()},
        "crf": {"features": np.tile(random.random((10, 50, 50)), (1, down, across)), "model": "pn-potts"},
        "cluster": {
            "points": random.normal(size=(300 * down * across, 2))
            + 8 * random.integers(2, size=(300 * down * across, 2))
        },
    }


def cost(name: str, fields: dict[str, Any], context: Context) -> tuple[float, float, float]:
    """Return a request's seconds, and the megabytes that it added and that it claimed."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = memory(kind="VmRSS")
    job = TASKS[name.split()[0]].prepare(fields, context)
    seconds = timed(job.run, repeats=1)[0]
    added = memory() - before
    if seconds < 4:
        seconds = min(seconds, timed(job.run, repeats=2)[0])
    return seconds, added / 1e6, job.memory / 1e6


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--tasks", nargs="+", help="default: all")
    usual, large = requests(1, 1), requests(5, 2)
    rows = []
    for name in options.parse_args().tasks or usual:
        context = Context(ModelStore())
        cost(name, usual[name], context)
        seconds, added, _ = cost(name, usual[name], context)
        large_seconds, large_added, large_claimed = cost(name, large[name], context)
        times = [f"{seconds:.3f}", f"{large_seconds / seconds:.1f}"]
        memories = [f"{added:.0f}", f"{large_added / added:.1f}", f"{large_added / large_claimed:.0%}"]
        rows.append([f"`{name}`", *times, *memories])
    print_table(["Task", "Seconds", "Times as long", "MB added", "Times as much", "Share of its estimate"], rows)


if __name__ == "__main__":
    main()
