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
from common import PAPER_WEIGHTS, best_in_bold, geometric_mean, parser, photos, print_table, psnr, timed
from pdvision.threads import THREADS

Run = Callable[[int], NDArray[Any]]  # Takes so many iterations, and returns the image.
PROX_TV_METHODS = ("dr", "pd", "yang")
DECIBELS = 50
SLOWEST_PEER = 100  # A peer is stopped at this many times our time, which understates the ratio.
REPEATED_BELOW = 0.5  # seconds


def time_to_reach(decibels: float, run: Run, exact: NDArray[Any], limit: float = math.inf) -> tuple[float, int]:
    """Return the seconds and the fewest iterations, within a tenth, that reach that PSNR. Give up after `limit`."""
    failing, passing = 0, 1
    while True:
        seconds, result = timed(run, passing, repeats=1)
        if psnr(result, exact) >= decibels:
            break
        if seconds > limit:
            return limit, passing
        failing, passing = passing, 2 * passing
    while passing - failing > max(1, passing // 10):
        middle = (failing + passing) // 2
        if psnr(run(middle), exact) >= decibels:
            passing = middle
        else:
            failing = middle
    seconds = timed(run, passing, repeats=3 if seconds < REPEATED_BELOW else 1)[0]
    return min(seconds, limit), passing


def with_mean(values: NDArray[Any]) -> list[float]:
    """Return a value for each weight, and their geometric mean."""
    return [*values, geometric_mean(values)]


def row_by_weight(name: str, values: NDArray[Any]) -> list[str]:
    return [name, *(f"{value:.1f}" for value in with_mean(values))]


def time_rows(ours: NDArray[Any], theirs: NDArray[Any], peer: str) -> list[list[str]]:
    """Return the table's rows for both sides' milliseconds by weight, and for their ratio."""
    pairs = [best_in_bold(pair, ".1f") for pair in zip(with_mean(ours), with_mean(theirs), strict=True)]
    our_cells, their_cells = zip(*pairs, strict=True)
    return [["pdvision, ms", *our_cells], [f"{peer}, ms", *their_cells], row_by_weight("Ratio", theirs / ours)]


def compare(photo: NDArray[np.float32], weight: float, norm: str) -> tuple[float, float]:
    """Return our seconds and the peer's."""
    ours = partial(pdvision.rof, photo, weight=weight, norm=norm, method="solver")
    exact = ours(tolerance=1e-4).image
    seconds, _ = time_to_reach(DECIBELS, lambda count: ours(tolerance=0, max_iterations=count).image, exact)
    peers: list[Run]
    if norm == "anisotropic":
        peers = [partial(prox_tv.tv1_2d, photo.astype(float), weight, THREADS, method=name) for name in PROX_TV_METHODS]
    else:
        peers = [lambda count: denoise_tv_chambolle(photo, weight, eps=0, max_num_iter=count)]
    fastest = SLOWEST_PEER * seconds
    for peer in peers:
        fastest, _ = time_to_reach(DECIBELS, peer, exact, fastest)
    return seconds, fastest


def print_agreement(photo: NDArray[np.float64]) -> None:
    """Print how close our answers are to prox_tv's, when both run to convergence."""
    scores = []
    for weight in PAPER_WEIGHTS:
        ours = pdvision.rof(photo, weight=weight, tolerance=1e-5).image
        scores.append(psnr(ours, prox_tv.tv1_2d(photo, weight, THREADS, max_iters=300)))
    print(f"Run to convergence on the first photo, pdvision and prox_tv agree to at least {min(scores):.0f} dB.")


def main() -> None:
    options = parser(__doc__, "BSD68")
    options.add_argument("norm", choices=["anisotropic", "isotropic"])
    arguments = options.parse_args()
    peer, count = ("prox_tv", 10) if arguments.norm == "anisotropic" else ("scikit-image", 3)
    images = photos(arguments.folder, count)
    seconds = [[compare(photo, weight, arguments.norm) for weight in PAPER_WEIGHTS] for photo in images]
    ours, theirs = 1000 * geometric_mean(seconds, 0).T
    rows = time_rows(ours, theirs, peer)
    print_table([f"{arguments.norm.capitalize()}, {count} photos, by weight", *PAPER_WEIGHTS, "Geometric mean"], rows)
    if arguments.norm == "anisotropic":
        print_agreement(images[0].astype(float))


if __name__ == "__main__":
    main()
