"""The bare TV networks against the exact solver, at the paper's six weights.

Nothing is random. For wrof the guide is the next photo of the folder, turned to fit, with contrast 0.1.
The reference is proven to 3e-4 (70 dB) or, for tv-l1, to a gap of 1e-4.
"""

import numpy as np

import pdvision
from common import PAPER_WEIGHTS, parser, photos, print_table, psnr, record_scores

# Up to a weight of 1/4 TV-l1 returns its input, which would flatter a mean.
WEIGHTS = {"rof": PAPER_WEIGHTS, "wrof": PAPER_WEIGHTS, "tv-l1": PAPER_WEIGHTS[2:]}


def main() -> None:
    options = parser(__doc__, "BSD68")
    options.add_argument("--tasks", nargs="+", choices=WEIGHTS, default=list(WEIGHTS))
    options.add_argument("--record", action="store_true", help="write the means into the models' cards")
    arguments = options.parse_args()
    images, rows = photos(arguments.folder), []
    for task in arguments.tasks:
        run, measured = getattr(pdvision, task.replace("-", "_")), []
        for f, following in zip(images, images[1:] + images[:1], strict=True):
            guide = {"guide": following if following.shape == f.shape else following.T} if task == "wrof" else {}
            for weight in WEIGHTS[task]:
                exact = run(f, weight=weight, method="solver", tolerance=1e-4 if task == "tv-l1" else 3e-4, **guide)
                if not exact.report.converged:
                    print(f"A {task} reference at weight {weight} stopped early: {exact.report}")
                network = run(f, weight=weight, method="network", **guide)
                difference = np.abs(network.image - exact.image).mean()
                measured.append([psnr(network.image, exact.image), difference, network.report.elapsed_ms])
        by_weight = np.reshape(measured, (len(images), -1, 3))[..., 0].mean(0)
        mean, difference, milliseconds = np.mean(measured, 0)
        cells = ["–"] * (len(PAPER_WEIGHTS) - len(by_weight)) + [f"{score:.2f}" for score in by_weight]
        rows.append([task, *cells, f"**{mean:.2f}**", f"{difference:.4f}", f"{milliseconds:.0f}"])
        if arguments.record:
            record_scores(task, {"bsd68_psnr": mean})
    print_table(["PSNR, dB", *PAPER_WEIGHTS, "mean", "mean absolute difference", "ms"], rows)


if __name__ == "__main__":
    main()
