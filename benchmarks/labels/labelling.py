"""Cuts and 8-label Potts beside PyMaxflow, on three BSD68 photos scaled to 512 x 512, with noise of sigma 0.1.

A label costs its grey level's squared distance from the pixel. Both sides are timed from arrays to labels.
With --models, it solves the UAI files that the folder's energies.tsv lists instead.
"""

import csv
from pathlib import Path
from typing import Any

import maxflow
import numpy as np
from maxflow.fastmin import aexpansion_grid
from numpy.typing import NDArray
from PIL import Image

import pdvision
from common import parser, photos, print_table, timed


def potts_energy(costs: NDArray[Any], weight: float, labels: NDArray[Any]) -> float:
    changes = np.count_nonzero(labels[1:] != labels[:-1]) + np.count_nonzero(labels[:, 1:] != labels[:, :-1])
    return float(np.take_along_axis(costs, labels[None].astype(int), 0).sum() + weight * changes)


def noisy_photos(folder: Path) -> list[NDArray[Any]]:
    random = np.random.default_rng(0)
    scaled = (np.array(Image.fromarray(f).resize((512, 512))) for f in photos(folder, 3))
    return [f + 0.1 * random.standard_normal(f.shape) for f in scaled]


def label_costs(f: NDArray[Any], levels: NDArray[Any]) -> NDArray[Any]:
    return np.square(f - levels[:, None, None])


def their_cut(costs: NDArray[Any], weight: float) -> NDArray[Any]:
    graph = maxflow.Graph[float](costs[0].size, 2 * costs[0].size)
    nodes = graph.add_grid_nodes(costs[0].shape)
    graph.add_grid_edges(nodes, weight, np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]]), symmetric=True)
    graph.add_grid_tedges(nodes, costs[1], costs[0])
    graph.maxflow()
    return graph.get_grid_segments(nodes)


def compare_cuts(f: NDArray[Any], weight: float) -> list[float]:
    costs = label_costs(f, np.array([0.3, 0.7]))
    seconds, ours = timed(pdvision.graph_cut, costs, weight=weight, repeats=5)
    their_seconds, theirs = timed(their_cut, costs, weight, repeats=5)
    network = pdvision.graph_cut(costs, weight=weight, method="network")
    excess = [
        potts_energy(costs, weight, result.labels) / potts_energy(costs, weight, theirs) - 1
        for result in (ours, network)
    ]
    return [seconds, their_seconds, *excess]


def compare_potts(f: NDArray[Any], weight: float) -> list[float]:
    costs = label_costs(f, np.linspace(0, 1, 8))
    seconds, ours = timed(pdvision.mrf, costs, weight=weight, repeats=1)
    their_seconds, theirs = timed(
        aexpansion_grid, np.moveaxis(costs, 0, -1).copy(), weight * (1 - np.eye(8)), repeats=1
    )
    energy = potts_energy(costs, weight, ours.labels)
    return [
        seconds,
        their_seconds,
        energy / potts_energy(costs, weight, theirs) - 1,
        1 - ours.report.lower_bound / energy,
    ]


def grids(folder: Path) -> None:
    images = noisy_photos(folder)
    pdvision.mrf(np.random.default_rng(0).random((3, 64, 64)), weight=0.5)
    for title, compare, weights, last_column in (
        ("Cut", compare_cuts, (0.02, 0.1, 0.5, 3), "The network's"),
        ("8-label Potts", compare_potts, (0.003, 0.01, 0.05, 0.3), "Widest proven gap"),
    ):
        rows = []
        for weight in weights:
            measured = np.array([compare(f, weight) for f in images])
            ours, theirs = 1000 * measured[:, :2].mean(0)
            rows.append(
                [
                    weight,
                    f"{ours:.0f}",
                    f"{theirs:.0f}",
                    f"{theirs / ours:.1f}",
                    *(f"{share:.3%}" for share in measured[:, 2:].max(0)),
                ]
            )
        times = ["pdvision, ms", "PyMaxflow, ms", "Ratio"]
        print_table([f"{title}, by weight", *times, "Our worst excess energy", last_column], rows)


def models(folder: Path) -> None:
    rows = []
    for model in csv.DictReader((folder / "energies.tsv").read_text().splitlines(), delimiter="\t"):
        seconds, result = timed(pdvision.mrf, graph=folder / model["file"], repeats=2)
        found = (f"{value:.6f}" for value in (result.report.energy, result.report.lower_bound))
        rows.append([model["file"], model["optimal_energy"], *found, f"{1000 * seconds:.0f}"])
    print_table(["Model", "Known optimum", "Energy", "Lower bound", "ms, with reading"], rows)


if __name__ == "__main__":
    options = parser(__doc__, "BSD68, or the UAI models")
    options.add_argument("--models", action="store_true")
    arguments = options.parse_args()
    (models if arguments.models else grids)(arguments.folder)
