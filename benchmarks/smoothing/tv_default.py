"""The default `rof` call, proof included, beside the time that prox_tv takes to reach the accuracy that it proves.

prox_tv gets its fastest method and the fewest iterations whose true RMS error is within our `error_bound`, against a
solution proven to 1e-4. It proves nothing. Times are geometric means over the photos.
"""

from functools import partial

import numpy as np
import prox_tv

import pdvision
from common import PAPER_WEIGHTS, geometric_mean, parser, photos, print_table, timed
from pdvision.threads import THREADS
from smoothing.tv_speed import time_to_reach


def main() -> None:
    options = parser(__doc__, "BSD68")
    options.add_argument("--photos", type=int, default=4)
    arguments, times = options.parse_args(), []
    for f in photos(arguments.folder, arguments.photos):
        for weight in PAPER_WEIGHTS:
            seconds, result = timed(pdvision.rof, f, weight=weight, device="cpu")
            exact, decibels = (
                pdvision.rof(f, weight=weight, tolerance=1e-4).image,
                -20 * np.log10(result.report.error_bound),
            )
            row = [seconds]
            for threads in (1, THREADS):
                row.append(np.inf)
                for method in ("dr", "pd", "yang"):
                    peer = partial(prox_tv.tv1_2d, f.astype(float), weight, threads, method=method)
                    row[-1] = time_to_reach(decibels, peer, exact, row[-1])
            times.append(row)
    means = 1000 * geometric_mean(np.reshape(times, (-1, len(PAPER_WEIGHTS), 3)), 0)
    ours, alone, threaded = np.vstack([means, geometric_mean(means, 0)]).T
    rows = {"pdvision, ms": ours, "prox_tv on one thread, ms": alone, "Ratio to that": alone / ours}
    rows |= {f"prox_tv on {THREADS} threads, ms": threaded, "Ratio": threaded / ours}
    header = [f"{arguments.photos} photos, by weight", *PAPER_WEIGHTS, "Geometric mean"]
    print_table(header, ([name, *(f"{value:.1f}" for value in row)] for name, row in rows.items()))


if __name__ == "__main__":
    main()
