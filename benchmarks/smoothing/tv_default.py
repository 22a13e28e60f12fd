"""The default `rof` call, proof included, beside the time that prox_tv takes to reach the accuracy that it proves.

prox_tv gets its fastest method and the fewest iterations whose true RMS error is within our `error_bound`, against a
solution proven to 1e-4. It proves nothing. Times are geometric means over the photos, which are read in grey.
"""

import math
from functools import partial

import numpy as np
import prox_tv
from numpy.typing import NDArray

import pdvision
from common import PAPER_WEIGHTS, geometric_mean, parser, print_table, read_photo, timed
from pdvision.threads import THREADS
from smoothing.tv_speed import PROX_TV_METHODS, row_by_weight, time_rows, time_to_reach


def compare(photo: NDArray[np.float32], weight: float) -> tuple[float, float, float]:
    """Return our seconds, prox_tv's on as many threads, and prox_tv's for the same iterations on one thread."""
    seconds, result = timed(pdvision.rof, photo, weight=weight, device="cpu")
    exact = pdvision.rof(photo, weight=weight, tolerance=1e-4).image
    decibels = -20 * math.log10(result.report.error_bound)
    peer = partial(prox_tv.tv1_2d, photo.astype(float), weight)
    fastest = (math.inf, 0, "")
    for method in PROX_TV_METHODS:
        peer_seconds, iterations = time_to_reach(decibels, partial(peer, THREADS, method=method), exact, fastest[0])
        if peer_seconds < fastest[0]:
            fastest = (peer_seconds, iterations, method)
    peer_seconds, iterations, method = fastest
    return seconds, peer_seconds, timed(peer, 1, iterations, method=method, repeats=1)[0]


def main() -> None:
    options = parser(__doc__, "the photos")
    options.add_argument("--pattern", default="*", help="of the photos' paths within the folder")
    options.add_argument("--photos", type=int, default=4, help="so many are taken evenly from the sorted list")
    arguments = options.parse_args()
    paths = sorted(arguments.folder.glob(arguments.pattern))
    photos = [read_photo(paths[len(paths) * number // arguments.photos]) for number in range(arguments.photos)]

    seconds = [[compare(photo, weight) for weight in PAPER_WEIGHTS] for photo in photos]
    ours, theirs, theirs_alone = 1000 * geometric_mean(seconds, 0).T
    rows = [*time_rows(ours, theirs, "prox_tv"), row_by_weight("prox_tv on one thread, ms", theirs_alone)]
    size = "×".join(str(side) for side in sorted(photos[0].shape, reverse=True))
    print_table([f"{len(photos)} photos of {size}, by weight", *PAPER_WEIGHTS, "Geometric mean"], rows)


if __name__ == "__main__":
    main()
