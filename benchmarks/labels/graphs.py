"""Any graph beside PyMaxflow and gco, and a network's output beside pydensecrf. All are timed from arrays to labels.

Superpixels are the cells of jittered seeds on a BSD68 photo, with noise of sigma 0.1 on their means. The 3D graph joins
each of that many random points to its four nearest, in a noisy volume of blobs. A label costs its squared distance from
the node's value. The network's output is simulated from the GrabCut set's truth: bent, with smooth noise on its logits,
at 1/16 of the size.
"""

import itertools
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
from common import parser, photos, print_table, timed
from labels.segmenting import overlap, read_case

Array = NDArray[Any]


def superpixels(photo: Array, nodes: int, random: np.random.Generator) -> tuple[Array, Array]:
    side = round(nodes**0.5)
    seeds = (np.indices((side, side)).reshape(2, -1).T + random.random((side**2, 2))) / side
    starts, neighbours = Delaunay(seeds).vertex_neighbor_vertices
    edges = np.stack([np.repeat(np.arange(side**2), np.diff(starts)), neighbours], 1)
    return photo[*(seeds * photo.shape).astype(int).T], edges[edges[:, 0] < edges[:, 1]]


def cloud(photo: Array, nodes: int, random: np.random.Generator) -> tuple[Array, Array]:
    points = random.random((nodes, 3))
    points = points[np.lexsort((points * nodes ** (1 / 3)).astype(int).T)]
    pairs = np.sort(np.stack([np.repeat(np.arange(nodes), 4), KDTree(points).query(points, 5)[1][:, 1:].ravel()], 1))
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


def graphs(folder: Path, largest: int) -> None:
    photo, rows = photos(folder / "denoise/bsd68", 3)[1], []
    for (name, make), power in itertools.product(
        {"superpixels": superpixels, "3D": cloud}.items(), range(3, largest + 1)
    ):
        random, row = np.random.default_rng(0), [f"{name}, 10^{power}"]
        values, edges = make(photo, 10**power, random)
        values, contrasts = values + random.normal(0, 0.1, len(values)), random.uniform(0.5, 1.5, len(edges))
        for levels, ours, theirs, weight in (
            ([0.3, 0.7], pdvision.graph_cut, their_cut, 0.05),
            (np.linspace(0, 1, 8), pdvision.mrf, their_potts, 0.01),
        ):
            given = np.square(values - np.c_[levels]), weight * contrasts, edges
            repeats = {3: 20, 4: 5, 5: 2}.get(power, 1)
            (seconds, result), (their_seconds, labels) = (
                timed(ours, *given[:2], edges=edges, repeats=repeats),
                timed(theirs, *given, repeats=repeats),
            )
            mine, other = (
                given[0][found, np.arange(len(found))].sum() + given[1] @ (found[edges[:, 0]] != found[edges[:, 1]])
                for found in (result.labels, labels)
            )
            row += [f"{1000 * seconds:.1f}", f"{1000 * their_seconds:.1f}", f"{mine / other - 1:+.3%}"]
        rows.append(row)
    print_table(["Nodes", "Cut, ms", "PyMaxflow", "Our energy", "8-label Potts, ms", "gco", "Our energy"], rows)


def softmax(truth: Array, random: np.random.Generator) -> Array:
    def smooth_noise(cell: int) -> Array:
        small = random.standard_normal((truth.shape[0] // cell + 2, truth.shape[1] // cell + 2), np.float32)
        return cv2.resize(small, truth.shape[::-1], interpolation=cv2.INTER_CUBIC)

    y, x = np.indices(truth.shape, np.float32)
    bent = cv2.remap(np.float32(truth > 127), x + 5 * smooth_noise(64), y + 5 * smooth_noise(64), cv2.INTER_LINEAR)
    coarse = cv2.resize(cv2.GaussianBlur(bent, (0, 0), 6), None, fx=1 / 16, fy=1 / 16, interpolation=cv2.INTER_AREA)
    inside = 1 / (1 + np.exp(3 - 6 * cv2.resize(coarse, truth.shape[::-1]) - smooth_noise(32)))
    return np.stack([1 - inside, inside])


def dense(chances: Array, image: Array, reach: float, colour: float, weight: float) -> Array:
    crf = densecrf.DenseCRF2D(*image.shape[1::-1], len(chances))
    crf.setUnaryEnergy(-np.log(chances).reshape(len(chances), -1))
    crf.addPairwiseGaussian(3, 3)
    crf.addPairwiseBilateral(sxy=reach, srgb=colour, rgbim=image, compat=weight)
    return np.argmax(crf.inference(5), 0).reshape(image.shape[:2])


def clean_up(folder: Path, tuning: bool) -> None:
    random, scenes = np.random.default_rng(0), sorted(folder.glob("segment/grabcut/*/"))
    cases = [(softmax(truth, random), image, truth) for image, truth, _ in map(read_case, scenes)]
    ways: dict[str, Any] = {
        "The most likely label": lambda chances, image: chances.argmax(0),
        "`mrf`, defaults": lambda chances, image: pdvision.mrf(probabilities=chances, guide=image).labels,
    }
    settings = {"its example's settings": (80, 13, 10), "tuned": (30, 6, 10)}
    if tuning:
        settings |= {str(each): each for each in ((15, 13, 10), (30, 13, 10), (30, 13, 4), (15, 13, 25))}
        for weight, contrast in itertools.product((12, 30, 80), (0.03, 0.05, 0.1)):
            options = {"weight": weight, "contrast": contrast}
            ways[str(options)] = lambda p, image, options=options: (
                pdvision.mrf(probabilities=p, guide=image, **options).labels
            )
    ways |= {
        f"pydensecrf, {name}": lambda p, image, each=each: dense(p, image, *each) for name, each in settings.items()
    }
    rows = []
    for name, way in ways.items():
        runs = [(*timed(way, *given, repeats=1), truth) for *given, truth in cases[not tuning :: 2]]
        means = np.mean([(overlap(labels > 0, truth), seconds) for seconds, labels, truth in runs], 0)
        rows.append([name, *(f"{mean:.3f}" for mean in means)])
    print_table([f"A simulated softmax, on the half {'not ' * (not tuning)}tuned on", "IoU", "Seconds"], rows)


if __name__ == "__main__":
    options = parser(__doc__, "the data sets")
    options.add_argument("part", choices=["edges", "softmax"])
    options.add_argument("--largest", type=int, default=6, help="the power of ten of the most nodes")
    options.add_argument("--tuning", action="store_true", help="try other settings, on the tuning half")
    arguments = options.parse_args()
    pdvision.mrf(np.eye(3))
    if arguments.part == "edges":
        graphs(arguments.folder, arguments.largest)
    else:
        clean_up(arguments.folder, arguments.tuning)
