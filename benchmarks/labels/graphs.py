"""Any graph beside PyMaxflow and gco, and a network's output beside pydensecrf. All are timed from arrays to labels.

Superpixels are the cells of jittered seeds on a BSD68 photo, with noise of sigma 0.1 on their means. The 3D graph joins
each of that many random points to its four nearest, in a noisy volume of blobs. A label costs its squared distance from
the node's value. The network's output is simulated from the GrabCut set's truth: bent, with smooth noise on its logits,
at 1/16 of the size.
"""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import gco
import maxflow
import numpy as np
from numpy.typing import NDArray
from pydensecrf import densecrf
from scipy.spatial import Delaunay, KDTree

import pdvision
from common import best_in_bold, parser, photos, print_table, timed
from labels.segmenting import overlap, read_case

Array = NDArray[Any]
REPEATS = {3: 20, 4: 5, 5: 2}  # By the power of ten of the nodes. Larger graphs are solved once.
# pydensecrf's reach in pixels, its width in colour, and its weight.
DENSE_SETTINGS = {"its example's settings": (80, 13, 10), "tuned": (30, 6, 10)}
DENSE_TRIALS = ((15, 13, 10), (30, 13, 10), (30, 13, 4), (15, 13, 25))


def superpixels(photo: Array, nodes: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Return each node's value, and the edges."""
    side = round(nodes**0.5)
    seeds = (np.indices((side, side)).reshape(2, -1).T + random.random((side**2, 2))) / side
    starts, neighbours = Delaunay(seeds).vertex_neighbor_vertices
    edges = np.stack([np.repeat(np.arange(side**2), np.diff(starts)), neighbours], 1)
    return photo[*(seeds * photo.shape).astype(int).T], edges[edges[:, 0] < edges[:, 1]]


def cloud(photo: Array, nodes: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Return the same for points in a volume, in an order that keeps neighbours near. It ignores the photo."""
    points = random.random((nodes, 3))
    points = points[np.lexsort((points * nodes ** (1 / 3)).astype(int).T)]
    nearest = KDTree(points).query(points, 5)[1][:, 1:]
    pairs = np.sort(np.stack([np.repeat(np.arange(nodes), 4), nearest.ravel()], 1))
    edges = np.stack(np.divmod(np.unique(pairs[:, 0] * nodes + pairs[:, 1]), nodes), 1)
    return 0.5 + 0.4 * np.tanh(np.sin(9 * points).sum(1)), edges


def their_cut(costs: Array, weights: Array, edges: Array) -> Array:
    graph = maxflow.Graph[float](costs.shape[1], len(edges))
    nodes = graph.add_nodes(costs.shape[1])
    graph.add_edges(edges[:, 0], edges[:, 1], weights, weights)
    graph.add_grid_tedges(nodes, costs[1], costs[0])
    graph.maxflow()
    return graph.get_grid_segments(nodes).astype(int)


def their_potts(costs: Array, weights: Array, edges: Array) -> Array:
    scale = 1 / max(costs.max(), weights.max())  # It rounds to integers.
    return gco.cut_general_graph(
        edges, scale * weights, scale * costs.T.copy(), 1 - np.eye(len(costs)), down_weight_factor=1
    )


def potts_energy(costs: Array, weights: Array, edges: Array, labels: Array) -> float:
    return costs[labels, np.arange(len(labels))].sum() + weights @ (labels[edges[:, 0]] != labels[edges[:, 1]])


def compare(costs: Array, weights: Array, edges: Array, repeats: int) -> list[str]:
    """Return our time, the peer's, and by how much our energy exceeds theirs."""
    ours, theirs = (pdvision.graph_cut, their_cut) if len(costs) == 2 else (pdvision.mrf, their_potts)
    seconds, result = timed(ours, costs, weights, edges=edges, repeats=repeats)
    their_seconds, their_labels = timed(theirs, costs, weights, edges, repeats=repeats)
    ratio = potts_energy(costs, weights, edges, result.labels) / potts_energy(costs, weights, edges, their_labels)
    return [*best_in_bold([1000 * seconds, 1000 * their_seconds], ".1f"), f"{ratio - 1:+.3%}"]


def graphs(folder: Path, largest: int) -> None:
    photo = photos(folder / "denoise/bsd68", 3)[1]
    rows = []
    for name, make_graph in {"superpixels": superpixels, "3D": cloud}.items():
        for power in range(3, largest + 1):
            random = np.random.default_rng(0)
            values, edges = make_graph(photo, 10**power, random)
            values = values + random.normal(0, 0.1, len(values))
            contrasts = random.uniform(0.5, 1.5, len(edges))
            row = [f"{name}, 10^{power}"]
            for levels, weight in ((np.array([0.3, 0.7]), 0.05), (np.linspace(0, 1, 8), 0.01)):
                row += compare(np.square(values - levels[:, None]), weight * contrasts, edges, REPEATS.get(power, 1))
            rows.append(row)
    print_table(["Nodes", "Cut, ms", "PyMaxflow", "Our energy", "8-label Potts, ms", "gco", "Our energy"], rows)


def softmax(truth: Array, random: np.random.Generator) -> Array:
    """Return the two labels' chances, as a coarse network might give them."""

    def smooth_noise(cell: int) -> Array:
        small = random.standard_normal((truth.shape[0] // cell + 2, truth.shape[1] // cell + 2), np.float32)
        return cv2.resize(small, truth.shape[::-1], interpolation=cv2.INTER_CUBIC)

    y, x = np.indices(truth.shape, np.float32)
    bent = cv2.remap(np.float32(truth > 127), x + 5 * smooth_noise(64), y + 5 * smooth_noise(64), cv2.INTER_LINEAR)
    coarse = cv2.resize(cv2.GaussianBlur(bent, (0, 0), 6), None, fx=1 / 16, fy=1 / 16, interpolation=cv2.INTER_AREA)
    inside = 1 / (1 + np.exp(3 - 6 * cv2.resize(coarse, truth.shape[::-1]) - smooth_noise(32)))
    return np.stack([1 - inside, inside])


def dense(reach: float, colour: float, weight: float, chances: Array, image: Array) -> Array:
    crf = densecrf.DenseCRF2D(*image.shape[1::-1], len(chances))
    crf.setUnaryEnergy(-np.log(chances).reshape(len(chances), -1))
    crf.addPairwiseGaussian(3, 3)
    crf.addPairwiseBilateral(sxy=reach, srgb=colour, rgbim=image, compat=weight)
    return np.argmax(crf.inference(5), 0).reshape(image.shape[:2])


def by_mrf(chances: Array, image: Array, **options: Any) -> Array:
    return pdvision.mrf(probabilities=chances, guide=image, **options).labels


def labellers(tuning: bool) -> dict[str, Callable[[Array, Array], Array]]:
    """Return the ways from chances and a photo to labels, by name."""
    ways: dict[str, Callable[[Array, Array], Array]] = {
        "The most likely label": lambda chances, image: chances.argmax(0),
        "`mrf`, defaults": by_mrf,
    }
    for name, settings in DENSE_SETTINGS.items():
        ways[f"pydensecrf, {name}"] = partial(dense, *settings)
    if tuning:
        for settings in DENSE_TRIALS:
            ways[f"pydensecrf, {settings}"] = partial(dense, *settings)
        for weight, contrast in itertools.product((12, 30, 80), (0.03, 0.05, 0.1)):
            ways[f"`mrf`, weight {weight}, contrast {contrast}"] = partial(by_mrf, weight=weight, contrast=contrast)
    return ways


def clean_up(folder: Path, tuning: bool) -> None:
    random = np.random.default_rng(0)
    scenes = sorted(folder.glob("segment/grabcut/*/"))
    cases = [(softmax(truth, random), image, truth) for image, truth, _ in map(read_case, scenes)]
    half = cases[::2] if tuning else cases[1::2]
    means = {}
    for name, find_labels in labellers(tuning).items():
        scores = []
        for chances, image, truth in half:
            seconds, labels = timed(find_labels, chances, image, repeats=1)
            scores.append((overlap(labels > 0, truth), seconds))
        means[name] = np.mean(scores, 0)
    overlaps, times = np.transpose(list(means.values()))
    rows = zip(means, best_in_bold(overlaps, ".3f", max), best_in_bold(times, ".3f"), strict=True)
    title = f"A simulated softmax, on the half {'tuned' if tuning else 'not tuned'} on"
    print_table([title, "IoU", "Seconds"], rows)


def main() -> None:
    options = parser(__doc__, "the data sets")
    options.add_argument("part", choices=["edges", "softmax"])
    options.add_argument("--largest", type=int, default=6, help="the power of ten of the most nodes")
    options.add_argument("--tuning", action="store_true", help="try other settings, on the tuning half")
    arguments = options.parse_args()
    pdvision.mrf(np.eye(3))  # Loads the kernels.
    if arguments.part == "edges":
        graphs(arguments.folder, arguments.largest)
    else:
        clean_up(arguments.folder, arguments.tuning)


if __name__ == "__main__":
    main()
