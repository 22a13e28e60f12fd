"""The bare TV networks against the exact solver, at the paper's six weights.

Nothing is random. For wrof the guide is the next photo of the folder, turned to fit, with contrast 0.1.
The reference is proven to 3e-4 (70 dB) or, for tv-l1, to a gap of 1e-4.
"""

import numpy as np

import pdvision
from common import PAPER_WEIGHTS, TV_WEIGHTS, parser, photos, print_table, psnr, record_scores

PUBLISHED = {"rof": 52.78, "wrof": 49.21, "tv-l1": 46.12}


def main() -> None:
    options = parser(__doc__, "BSD68")
    options.add_argument("--tasks", nargs="+", choices=TV_WEIGHTS, default=list(TV_WEIGHTS))
    options.add_argument("--record", action="store_true", help="write the means into the models' cards")
    arguments = options.parse_args()
    images, rows = photos(arguments.folder), []
    for task in arguments.tasks:
        run, measured = getattr(pdvision, task.replace("-", "_")), []
        for f, following in zip(images, images[1:] + images[:1], strict=True):
            guide = {"guide": following if following.shape == f.shape else following.T} if task == "wrof" else {}
            for weight in TV_WEIGHTS[task]:
                exact = run(f, weight=weight, method="solver", tolerance=1e-4 if task == "tv-l1" else 3e-4, **guide)
                if not exact.report.converged:
                    gap = 1 - exact.report.lower_bound / exact.report.energy
                    print(f"A {task} reference at weight {weight} stopped early, at a gap of {gap:.1e}.\n")
                network = run(f, weight=weight, method="network", **guide)
                difference = np.abs(network.image - exact.image).mean()
                measured.append([psnr(network.image, exact.image), difference])
        by_weight = np.reshape(measured, (len(images), -1, 2))[..., 0].mean(0)
        mean, difference = np.mean(measured, 0)
        cells = ["–"] * (len(PAPER_WEIGHTS) - len(by_weight)) + [f"{score:.2f}" for score in by_weight]
        rows.append([f"`{task}`", *cells, f"**{mean:.2f}**", PUBLISHED[task], f"{difference:.4f}"])
        if arguments.record:
            record_scores(task, {"bsd68_psnr": mean})
    print_table(["Weight", *PAPER_WEIGHTS, "Mean", "The paper", "Mean absolute difference"], rows)


if __name__ == "__main__":
    main()
