"""The studies of Vogel and Pock at one small budget, beside their figures.

Each variant trains on the first folder for 400 steps of two 80 x 80 crops, with SOAP. Unless a study changes it, it has
6 levels of 6 iterations, 8 channels, 1 x 1 thresholds, shared weights and the l1 loss, and starts as a classical
solver. It is scored against the exact solution on the middle 256 x 256 pixels of 9 photos of the second folder, at the
paper's six weights (four for tv-l1). Trained variants are kept in ~/.cache/pdvision/studies, and not trained again.
"""

import functools
import hashlib
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from common import PAPER_WEIGHTS, TV_WEIGHTS, parser, photos, print_table, psnr
from pdvision.arrays import drop_leaving_edges
from pdvision.solvers import tv
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.datasets.tv import TvDataset
from pdvision_training.loop.run import train
from pdvision_training.networks.pdcnn import PDCNN
from pdvision_training.networks.trainable import NetworkTrainable
from pdvision_training.recipe import Recipe

CACHE = Path.home() / ".cache/pdvision"
SIDE = 256


class Variant(NamedTuple):
    """What a study may change of the network and its training."""

    task: str = "rof"
    levels: int = 6
    iterations: int = 6
    channels: int = 8
    shared: bool = True
    form: str = "classical"
    loss: tuple[str, ...] = ("l1",)
    learns: str = "all"  # Or what Table 1 stops at: two steps, steps or filters.

    def recipe(self) -> Recipe:
        sets = min(self.levels, 2) if self.shared else self.levels
        network = {"form": self.form, "levels": self.levels, "iterations": [self.iterations] * sets, "mixing_size": 1}
        weights = TV_WEIGHTS[self.task]
        return Recipe.model_validate(
            {
                "task": self.task,
                "network": network | {"channels": self.channels, "features": self.channels},
                "data": {"crops": [80], "crops_per_image": 1, "validation": 1, "weights": [0.8 * weights[0], 3]},
                "loss": dict.fromkeys(self.loss, 1),
                "training": {"steps": 400},
            }
        )


class Score(NamedTuple):
    """A result against the exact solution: PSNR, mean absolute difference, and share of the least energy."""

    psnr: float
    difference: float
    energy: float


# The variant, and the paper's PSNR and share of the least energy.
STUDIES: dict[str, dict[str, tuple[Variant, str]]] = {
    "Table 1": {
        "i. Two step sizes are learned": (Variant(channels=2, learns="two steps"), "18.57"),
        "ii. Two for each iteration": (Variant(channels=2, learns="steps"), "30.92"),
        "iii. The filters too": (Variant(channels=2, learns="filters"), "32.23"),
        "iv. Features, thresholds and data term too": (Variant(channels=2), "35.34"),
        "v. 8 channels for 2": (Variant(), "45.38"),
        "v, from the paper's random start": (Variant(form="paper"), "45.38"),
    },
    "Table 2": {
        f"`{task}`, {'shared' if shared else 'not shared'}": (Variant(task, shared=shared), figure)
        for task, figures in {"rof": "52.78 53.75", "wrof": "49.21 49.83", "tv-l1": "46.12 46.45"}.items()
        for shared, figure in zip((True, False), figures.split(), strict=True)
    },
    "Table 4": {
        f"`wrof`, 10 iterations, {start}{name}": (Variant("wrof", iterations=10, form=form, loss=loss), figure)
        for form, start in (("classical", ""), ("paper", "random start, "))
        for name, loss, figure in (("one loss", ("l1",), "41.72"), ("a loss a level", ("l1", "per_level"), "51.86"))
    },
    "Supplement 1": {
        f"Levels × iterations: {levels} × {iterations}": (Variant("rof", levels, iterations, shared=False), figure)
        for (levels, iterations), figure in {
            (1, 6): "37.58",
            (2, 6): "42.83",
            (4, 6): "50.14",
            (6, 1): "43.00",
            (6, 2): "46.13",
            (6, 4): "49.71",
            (6, 6): "53.75",
        }.items()
    },
    "Supplement 2": {
        "`rof`, ℓ1": (Variant(), "53.75, 102.1%"),
        "`rof`, energy": (Variant(loss=("energy",)), "46.36, 100.7%"),
        "`rof`, their sum": (Variant(loss=("l1", "energy")), ""),
        "`wrof`, ℓ1": (Variant("wrof"), "49.83, 111.6%"),
        "`wrof`, energy": (Variant("wrof", loss=("energy",)), "42.92, 104.9%"),
        "`wrof`, their sum": (Variant("wrof", loss=("l1", "energy")), ""),
    },
}
# The last weight is 1.5 times the largest in training, which the paper calls its limit.
BY_WEIGHT = dict(zip((*PAPER_WEIGHTS, 4.5), ("53.10", "53.21", "52.71", "52.00", "51.22", "49.89", ""), strict=True))


def restrict(network: PDCNN, learns: str) -> None:
    """Freeze all but what `learns` names. Without its corrections, the network is the plain multiscale algorithm."""
    steps = [step for level in network.sets for step in level.steps]
    network.requires_grad_(False)
    for step in steps:
        step.T.weight.zero_()
        step.D.requires_grad_(learns == "filters")
        if learns == "two steps":
            step.log_sigma, step.log_tau = steps[0].log_sigma, steps[0].log_tau
        step.log_sigma.requires_grad_()
        step.log_tau.requires_grad_()


@functools.cache
def trained(variant: Variant, folder: Path) -> PDCNN:
    """Train a variant, or finish or load its cached training."""
    recipe = variant.recipe()
    trainable = NetworkTrainable(recipe, TvDataset(recipe, folder, CACHE / "targets"), "cpu")
    if variant.learns != "all":
        restrict(trainable.model, variant.learns)
    name = hashlib.sha256(f"{recipe} {variant.learns} {folder.resolve()}".encode()).hexdigest()[:16]
    path = CACHE / f"studies/{name}.pt"
    with redirect_stdout(sys.stderr):
        if not train(trainable, Checkpoint.load(path) if path.exists() else Checkpoint(recipe=recipe), path):
            sys.exit("Stopped. The same command resumes.")
    return trainable.model


def middle(photo: NDArray[Any]) -> NDArray[Any]:
    top, left = ((side - SIDE) // 2 for side in photo.shape)
    return photo[top : top + SIDE, left : left + SIDE]


@functools.cache
def exact_solutions(folder: Path, task: str, weight: float) -> list[tuple[tv.Problem, tv.Solution]]:
    """Solve the test crops. For wrof, the next photo is the guide."""
    crops = [middle(photo)[..., None] for photo in photos(folder, 9)]
    problems = []
    for crop, guide in zip(crops, crops[1:] + crops[:1], strict=True):
        edges = np.full((2, SIDE, SIDE), weight, np.float32) * (tv.guide_weights(guide, 0.1) if task == "wrof" else 1)
        drop_leaving_edges(edges)
        problems.append(tv.Problem(crop, (1, 1), edges, l1=task == "tv-l1"))
    return [(problem, tv.solve(problem, tolerance=3e-4)) for problem in problems]


@torch.no_grad()
def answer(network: PDCNN, problem: tv.Problem) -> NDArray[Any]:
    """Run the network as the service would."""
    f = torch.tensor(problem.image[None, None, ..., 0])
    x = network(f, torch.tensor(problem.edge_weights)[None], f.mean(), f.std())
    return x[0, 0, ..., None].numpy().clip(*problem.extremes)


@functools.cache
def score(variant: Variant, weight: float, training: Path, test: Path) -> Score:
    """Return the variant's mean score on the test photos at one weight."""
    scores = []
    for problem, exact in exact_solutions(test, variant.task, weight):
        x = answer(trained(variant, training), problem)
        energy_share = tv.energy_of(problem, x) / exact.energy
        scores.append(Score(psnr(x, exact.image), np.abs(x - exact.image).mean(), energy_share))
    return Score(*np.mean(scores, 0))


def cells(mean: Score, rivals: list[Score]) -> list[str]:
    """Return a score's figures. Each is bold if there are rivals, and none of them is better."""
    texts = [f"{mean.psnr:.2f}", f"{mean.difference:.4f}", f"{mean.energy:.1%}"]
    is_best = [
        all(mean.psnr >= rival.psnr for rival in rivals),
        all(round(mean.difference, 4) <= round(rival.difference, 4) for rival in rivals),
        all(mean.energy <= rival.energy for rival in rivals),
    ]
    return [f"**{text}**" if best and rivals else text for text, best in zip(texts, is_best, strict=True)]


def main() -> None:
    options = parser(__doc__, "BSD432")
    options.add_argument("test", type=Path, help="BSD68")
    options.add_argument("--studies", nargs="+", default=[*STUDIES, "Table 3"], choices=[*STUDIES, "Table 3"])
    arguments = options.parse_args()
    torch.set_flush_denormal(True)

    rows = []
    for study in sorted(arguments.studies, key=lambda name: (name.startswith("Supplement"), name)):
        if study == "Table 3":
            cases = [(f"Weight {weight}", Variant(), [weight], figure) for weight, figure in BY_WEIGHT.items()]
        else:
            cases = [(name, kind, TV_WEIGHTS[kind.task], figure) for name, (kind, figure) in STUDIES[study].items()]
        means = {
            name: Score(*np.mean([score(variant, weight, arguments.folder, arguments.test) for weight in weights], 0))
            for name, variant, weights, _ in cases
        }
        for index, (name, variant, _, figure) in enumerate(cases):
            rivals = [means[other] for other, kind, _, _ in cases if kind != variant and kind.task == variant.task]
            rows.append(["" if index else study, name, *cells(means[name], rivals), figure])
    print_table(["Study", "Variant", "PSNR, dB", "Mean absolute difference", "Energy, of the least", "The paper"], rows)


if __name__ == "__main__":
    main()
