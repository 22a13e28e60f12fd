"""The GPU beside the CPU, from host array to host array: the shortest of five calls, after one that warms up.

The inputs are the repository's samples, tiled to each size, so it needs no data. It fails without a working GPU.
"""

import subprocess
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

import pdvision
from common import ROOT, noisy_sample, parser, print_table, timed


def tiled(values: Any, *shape: int) -> Any:
    more = [(0, max(side - own, 0)) for side, own in zip(shape, values.shape, strict=False)]
    padded = np.pad(values, more + [(0, 0)] * (values.ndim - len(shape)), "symmetric")
    return np.ascontiguousarray(padded[tuple(map(slice, shape))])


def used_megabytes() -> int:
    return int(
        subprocess.check_output(["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]).split()[0]
    )


def milliseconds(call: Any, device: str) -> float:
    seconds, result = timed(call, device=device, repeats=1)
    assert result.report.device == device
    assert result.report.converged is not False
    return 1000 * timed(call, device=device, repeats=5 if seconds < 3 else 1)[0]


def main() -> None:
    parser(__doc__).parse_args()
    grey, colour = (noisy_sample(mode, (481, 321)) for mode in ("L", "RGB"))
    volume = np.stack([np.roll(tiled(grey, 384, 384), layer, 1) for layer in range(384)])
    pair = [
        tiled(np.array(Image.open(ROOT / f"samples/{side}.jpg").convert("L")), 375, 1242) for side in ("left", "right")
    ]
    calls = {
        "`rof`, 481×321, weight 0.38": partial(pdvision.rof, grey, weight=0.38),
        "`rof`, 24 megapixels": partial(pdvision.rof, tiled(grey, 4000, 6000)),
        "`rof`, 384³": partial(pdvision.rof, volume, volume=True),
        "`rof` with `method=network`, 481×321": partial(pdvision.rof, grey, weight=0.38, method="network"),
        "`denoise`, 481×321": partial(pdvision.denoise, grey),
        "`denoise`, 12 megapixels, colour": partial(pdvision.denoise, tiled(colour, 3000, 4000)),
        "`stereo`, 1242×375, 128 labels": partial(pdvision.stereo, *pair),
    }
    rows = (
        [name, *(f"{milliseconds(call, device):.1f}" for device in ("cuda", "cpu"))] for name, call in calls.items()
    )
    print_table(["Work", "CUDA, ms", "CPU, ms"], rows)

    new, seen, memory = [], [], []
    for sides in np.random.default_rng(0).integers(200, 700, (200, 2)):
        for times in (new, seen):
            times.append(timed(pdvision.denoise, tiled(grey, *sides), sigma=0.03, device="cuda", repeats=1)[0])
        memory.append(used_megabytes())
    ratios = np.divide(new, seen)
    print(f"Of 200 sizes, a new one takes {np.median(ratios):.1f} times a seen one, and {ratios.max():.0f} at worst.")
    print(f"The GPU's memory in use is {memory[19]} MB after 20 of them, and {memory[-1]} MB after all.")


if __name__ == "__main__":
    main()
