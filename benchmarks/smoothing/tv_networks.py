"""The bare TV networks against the exact solver, at the paper's six weights.

Nothing is random. For wrof the guide is the next photo of the folder, turned to fit, with contrast 0.1.
The reference is proven to 3e-4 (70 dB) or, for tv-l1, to a gap of 1e-4.
"""

import numpy as np
from numpy.typing import NDArray

import pdvision
from common import PAPER_WEIGHTS, TV_WEIGHTS, parser, photos, print_table, psnr, record_scores

PUBLISHED = {"rof": 52.78, "wrof": 49.21, "tv-l1": 46.12}
REFERENCE_TOLERANCES = {"rof": 3e-4, "wrof": 3e-4, "tv-l1": 1e-4}


def compare(task: str, photo: NDArray[np.float32], guide: NDArray[np.float32], weight: float) -> tuple[float, float]:
    """Return the network's PSNR against the solver, and their mean absolute difference."""
    smooth = getattr(pdvision, task.replace("-", "_"))
    inputs = {"guide": guide if guide.shape == photo.shape else guide.T} if task == "wrof" else {}
    exact = smooth(photo, weight=weight, method="solver", tolerance=REFERENCE_TOLERANCES[task], **inputs)
    if not exact.report.converged:
        gap = 1 - exact.report.lower_bound / exact.report.energy
        print(f"A {task} reference at weight {weight} stopped early, at a gap of {gap:.1e}.\n")
    network = smooth(photo, weight=weight, method="network", **inputs)
    return psnr(network.image, exact.image), float(np.abs(network.image - exact.image).mean())


def main() -> None:
    options = parser(__doc__, "BSD68")
    options.add_argument("--tasks", nargs="+", choices=TV_WEIGHTS, default=list(TV_WEIGHTS))
    options.add_argument("--record", action="store_true", help="write the means into the models' cards")
    arguments = options.parse_args()
    images = photos(arguments.folder)
    photos_and_guides = list(zip(images, images[1:] + images[:1], strict=True))
    rows = []
    for task in arguments.tasks:
        measured = [[compare(task, *pair, weight) for pair in photos_and_guides] for weight in TV_WEIGHTS[task]]
        scores, differences = np.mean(measured, 1).T
        untried = ["–"] * (len(PAPER_WEIGHTS) - len(scores))
        by_weight = [f"{score:.2f}" for score in scores]
        means = scores.mean(), PUBLISHED[task]
        overall = [f"**{mean:.2f}**" if mean == max(means) else f"{mean:.2f}" for mean in means]
        rows.append([f"`{task}`", *untried, *by_weight, *overall, f"{differences.mean():.4f}"])
        if arguments.record:
            record_scores(task, {"bsd68_psnr": scores.mean()})
    print_table(["Weight", *PAPER_WEIGHTS, "Mean", "The paper", "Mean absolute difference"], rows)


if __name__ == "__main__":
    main()
