"""The time to a true 50 dB on ROF: ours beside prox_tv (anisotropic) and scikit-image (isotropic).

Every side runs on all cores, with the fewest iterations that reach 50 dB against a solution proven to 80 dB.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import prox_tv
from numpy.typing import NDArray
from skimage.restoration import denoise_tv_chambolle

import pdvision
from common import PAPER_WEIGHTS, geometric_mean, parser, photos, print_table, psnr, timed
from pdvision.threads import THREADS

Run = Callable[[int], NDArray[Any]]
PATIENCE = 100  # A peer is stopped at this many times our time, which understates the ratio.


def time_to_reach(decibels: float, run: Run, exact: NDArray[Any], limit: float = math.inf) -> float:
    failing, passing = 0, 1
    while True:
        seconds, result = timed(run, passing, repeats=1)
        if psnr(result, exact) >= decibels:
            break
        if seconds > limit:
            return limit
        failing, passing = passing, 2 * passing
    while passing - failing > max(1, passing // 10):
        middle = (failing + passing) // 2
        failing, passing = (failing, middle) if psnr(run(middle), exact) >= decibels else (middle, passing)
    return min(timed(run, passing, repeats=3 if seconds < 0.5 else 1)[0], limit)


def compare(f: NDArray[np.float32], weight: float, norm: str) -> tuple[float, float]:
    """Our time and the peer's."""
    ours = partial(pdvision.rof, f, weight=weight, norm=norm, method="solver")
    exact = ours(tolerance=1e-4).image
    seconds = time_to_reach(50, lambda count: ours(tolerance=0, max_iterations=count).image, exact)
    double = f.astype(float)
    peers: list[Run] = [lambda count: denoise_tv_chambolle(f, weight, eps=0, max_num_iter=count)]
    if norm == "anisotropic":
        peers = [partial(prox_tv.tv1_2d, double, weight, THREADS, method=name) for name in ("dr", "pd", "yang")]
    best = PATIENCE * seconds
    for peer in peers:
        best = time_to_reach(50, peer, exact, best)
    return seconds, best


def main() -> None:
    arguments = parser(__doc__, "BSD68").parse_args()
    for norm, peer, count in (("anisotropic", "prox_tv", 10), ("isotropic", "scikit-image", 3)):
        images = photos(arguments.folder, count)
        times = 1000 * geometric_mean([[compare(f, weight, norm) for weight in PAPER_WEIGHTS] for f in images], 0)
        ours, theirs = np.vstack([times, geometric_mean(times, 0)]).T
        rows = {"pdvision, ms": ours, f"{peer}, ms": theirs, "Ratio": theirs / ours}
        header = [f"{norm.capitalize()}, {count} photos, by weight", *PAPER_WEIGHTS, "Geometric mean"]
        print_table(header, ([name, *(f"{value:.1f}" for value in row)] for name, row in rows.items()))

    f = photos(arguments.folder, 1)[0].astype(float)
    agreement = min(
        psnr(pdvision.rof(f, weight=weight, tolerance=1e-5).image, prox_tv.tv1_2d(f, weight, THREADS, 300))
        for weight in PAPER_WEIGHTS
    )
    print(f"Run to convergence on the first photo, pdvision and prox_tv agree to at least {agreement:.0f} dB.")


if __name__ == "__main__":
    main()
