"""The default `tgv` call beside isotropic `rof` at the same weight, each with its proof.

The photos are read in grey, and get Gaussian noise. Times are geometric means over them.
"""

import numpy as np
from numpy.typing import NDArray

import pdvision
from common import geometric_mean, parser, print_table, read_photo, timed

NOISES_AND_WEIGHTS = ((0.06, 0.06), (0.02, 0.02), (0.03, 0.1), (0.1, 0.4))
PHOTOS = 3


def compare(noisy: NDArray[np.float32], weight: float) -> tuple[float, float, int]:
    """Return the seconds of `tgv` and of `rof`, and the iterations of `tgv`."""
    seconds, result = timed(pdvision.tgv, noisy, weight=weight, device="cpu", repeats=2)
    if not result.report.converged:
        raise SystemExit(f"tgv did not prove its tolerance at the weight {weight}.")
    rof_seconds, _ = timed(pdvision.rof, noisy, weight=weight, norm="isotropic", device="cpu")
    return seconds, rof_seconds, result.report.iterations


def main() -> None:
    paths = sorted(parser(__doc__, "the CC crops, of 512×512").parse_args().folder.glob("*/mean.png"))
    photos = [read_photo(paths[len(paths) * number // PHOTOS]) for number in range(PHOTOS)]
    random = np.random.default_rng(0)
    rows = []
    for noise, weight in NOISES_AND_WEIGHTS:
        noisy = [photo + noise * random.standard_normal(photo.shape, np.float32) for photo in photos]
        tgv, rof, iterations = geometric_mean([compare(each, weight) for each in noisy], 0)
        rows.append([noise, weight, f"{1000 * tgv:.0f}", f"{iterations:.0f}", f"{1000 * rof:.0f}", f"{tgv / rof:.1f}"])
    print_table(["Noise", "Weight", "`tgv`, ms", "Its iterations", "Isotropic `rof`, ms", "Ratio"], rows)


if __name__ == "__main__":
    main()
