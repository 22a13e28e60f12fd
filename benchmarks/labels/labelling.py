"""Cuts and 8-label Potts beside PyMaxflow. Both sides are timed from arrays to labels.

By default on three BSD68 photos scaled to 512 x 512, with noise of sigma 0.1, where a label costs its grey level's
squared distance from the pixel. With --random, on costs drawn evenly from 0 to 1, which are the hard case for max-flow.
With --models, it solves the UAI files that the folder's energies.tsv lists instead.
"""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import maxflow
import numpy as np
from maxflow.fastmin import aexpansion_grid
from numpy.typing import NDArray
from PIL import Image

import pdvision
from common import best_in_bold, parser, photos, print_table, timed

TIMES = ["pdvision, ms", "PyMaxflow, ms", "Ratio"]
RANDOM_CUTS = {(560, 700): (0.5, 1, 2, 4, 8), (70, 70, 80): (0.2, 0.5, 2)}  # Each space has its weights.


class Comparison(NamedTuple):
    """Both sides' times, and some shares of the energy."""

    seconds: float
    their_seconds: float
    shares: list[float]


def potts_energy(costs: NDArray[Any], weight: float, labels: NDArray[Any]) -> float:
    changes = sum(np.count_nonzero(np.diff(labels, axis=axis)) for axis in range(labels.ndim))
    return float(np.take_along_axis(costs, labels[None].astype(int), 0).sum() + weight * changes)


def noisy_photos(folder: Path) -> list[NDArray[Any]]:
    random = np.random.default_rng(0)
    scaled = (np.array(Image.fromarray(photo).resize((512, 512))) for photo in photos(folder, 3))
    return [photo + 0.1 * random.standard_normal(photo.shape) for photo in scaled]


def label_costs(photo: NDArray[Any], levels: NDArray[Any]) -> NDArray[Any]:
    return np.square(photo - levels[:, None, None])


def their_cut(costs: NDArray[Any], weight: float) -> NDArray[Any]:
    axes = costs.ndim - 1
    graph = maxflow.Graph[float](costs[0].size, axes * costs[0].size)
    nodes = graph.add_grid_nodes(costs[0].shape)
    graph.add_grid_edges(nodes, weight, maxflow.vonNeumann_structure(axes, directed=True), symmetric=True)
    graph.add_grid_tedges(nodes, costs[1], costs[0])
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def compare_cuts(photo: NDArray[Any], weight: float) -> Comparison:
    costs = label_costs(photo, np.array([0.3, 0.7]))
    seconds, ours = timed(pdvision.graph_cut, costs, weight=weight, repeats=5)
    their_seconds, theirs = timed(their_cut, costs, weight, repeats=5)
    network = pdvision.graph_cut(costs, weight=weight, method="network")
    minimum = potts_energy(costs, weight, theirs)
    excess = [potts_energy(costs, weight, result.labels) / minimum - 1 for result in (ours, network)]
    return Comparison(seconds, their_seconds, excess)


def compare_potts(photo: NDArray[Any], weight: float) -> Comparison:
    costs = label_costs(photo, np.linspace(0, 1, 8))
    seconds, ours = timed(pdvision.mrf, costs, weight=weight, repeats=1)
    labels_last = np.moveaxis(costs, 0, -1).copy()
    their_seconds, theirs = timed(aexpansion_grid, labels_last, weight * (1 - np.eye(8)), repeats=1)
    energy = potts_energy(costs, weight, ours.labels)
    excess = energy / potts_energy(costs, weight, theirs) - 1
    gap = 1 - ours.report.lower_bound / energy
    return Comparison(seconds, their_seconds, [excess, gap])


def compare_random_cuts(space: tuple[int, ...], weight: float) -> Comparison:
    costs = np.random.default_rng(1).random((2, *space))
    seconds, ours = timed(pdvision.graph_cut, costs, weight=weight, volume=len(space) == 3, repeats=2)
    their_seconds, theirs = timed(their_cut, costs, weight, repeats=2)
    excess = potts_energy(costs, weight, ours.labels) / potts_energy(costs, weight, theirs) - 1
    return Comparison(seconds, their_seconds, [excess])


def row(name: object, comparisons: list[Comparison]) -> list[object]:
    """Return the mean times, their ratio, and the worst of each share."""
    seconds, their_seconds, shares = zip(*comparisons, strict=True)
    ours = 1000 * np.mean(seconds)
    theirs = 1000 * np.mean(their_seconds)
    worst = [f"{share:.3%}" for share in np.max(shares, 0)]
    return [name, *best_in_bold([ours, theirs], ".0f"), f"{theirs / ours:.1f}", *worst]


def on_photos(folder: Path) -> None:
    images = noisy_photos(folder)

    def rows(compare: Callable[[NDArray[Any], float], Comparison], weights: list[float]) -> list[list[object]]:
        return [row(weight, [compare(photo, weight) for photo in images]) for weight in weights]

    pdvision.mrf(np.random.default_rng(0).random((3, 64, 64)), weight=0.5)  # Loads the kernels.
    columns = [*TIMES, "Our worst excess energy"]
    print_table(["Cut, by weight", *columns, "The network's"], rows(compare_cuts, [0.02, 0.1, 0.5, 3]))
    potts_rows = rows(compare_potts, [0.003, 0.01, 0.05, 0.3])
    print_table(["8-label Potts, by weight", *columns, "Widest proven gap"], potts_rows)


def on_random_costs() -> None:
    rows = [
        row(f"{'×'.join(map(str, space))}, weight {weight}", [compare_random_cuts(space, weight)])
        for space, weights in RANDOM_CUTS.items()
        for weight in weights
    ]
    print_table(["Cut of random costs", *TIMES, "Our excess energy"], rows)


def on_models(folder: Path) -> None:
    rows = []
    for model in csv.DictReader((folder / "energies.tsv").read_text().splitlines(), delimiter="\t"):
        seconds, result = timed(pdvision.mrf, graph=folder / model["file"], repeats=2)
        found = [f"{result.report.energy:.6f}", f"{result.report.lower_bound:.6f}"]
        rows.append([model["file"], model["optimal_energy"], *found, f"{1000 * seconds:.0f}"])
    print_table(["Model", "Known optimum", "Energy", "Lower bound", "ms, with reading"], rows)


def main() -> None:
    options = parser(__doc__, "BSD68, or the UAI models")
    options.add_argument("--models", action="store_true")
    options.add_argument("--random", action="store_true")
    arguments = options.parse_args()
    if arguments.random:
        on_random_costs()
    elif arguments.models:
        on_models(arguments.folder)
    else:
        on_photos(arguments.folder)


if __name__ == "__main__":
    main()
