"""64 small noisy images as one batch, beside the same images one by one, with default options.

The two ways take turns, and the medians of their times are compared.
"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pdvision
from common import best_in_bold, noisy_sample, parser, print_table

COUNT, SIDE = 64, 128


def crops() -> NDArray[np.uint8]:
    """Return overlapping parts of the noisy sample photo."""
    photo = noisy_sample("L", (451, 300))
    corners = np.random.default_rng(0).integers(np.subtract(photo.shape, SIDE), size=(COUNT, 2))
    return np.stack([photo[top : top + SIDE, left : left + SIDE] for top, left in corners])


def seconds(task: Callable[..., Any], images: NDArray[np.uint8]) -> tuple[float, float]:
    """Return the time of the images one by one, and as a batch."""
    started = time.perf_counter()
    for image in images:
        task(image, device="cpu")
    between = time.perf_counter()
    task(images, batch=True, device="cpu")
    return between - started, time.perf_counter() - between


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--tasks", nargs="+", default=["rof", "denoise"])
    options.add_argument("--repeats", type=int, default=5)
    arguments = options.parse_args()
    images = crops()
    rows = []
    for name in arguments.tasks:
        task = getattr(pdvision, name.replace("-", "_"))
        seconds(task, images[:4])  # Loads the kernels and the models.
        alone, together = np.median([seconds(task, images) for _ in range(arguments.repeats)], 0)
        rows.append([f"`{name}`", *best_in_bold([1000 * alone, 1000 * together], ".0f"), f"{together / alone:.2f}"])
    print_table([f"{COUNT} images of {SIDE}×{SIDE}", "One by one, ms", "As a batch, ms", "Ratio"], rows)


if __name__ == "__main__":
    main()
