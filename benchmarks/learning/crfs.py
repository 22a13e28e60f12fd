"""The shipped CRFs on fresh data, each beside its untrained start. Each part draws its plot into docs/plots.

piecewise-constant, pn-potts, cluster   make their own data; pn-potts also trains its pairwise rivals
stereo-potts                            give the Middlebury 2001 folder
cluster-digits                          give the folder that pdvision_training.tools.make_digits wrote
"""

import itertools
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.metrics import adjusted_rand_score

import pdvision
from common import ROOT, best_in_bold, parser, print_table, record_scores, save_plot
from pdvision.runtime.store import ModelStore
from pdvision.solvers.clustering import cluster
from pdvision.solvers.mrf.potentials import Potentials
from pdvision_export.folder import trained_network
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.crf.data import stereo_scene
from pdvision_training.crf.synthetic import made_up
from pdvision_training.crf.trainables import CrfTrainable, build_crf
from pdvision_training.loop.run import train

Scores = dict[str, float]


def fresh(recipe: Any, count: int, side: int | None = None) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """Make samples that training has not seen: it draws from the seed 0."""
    random = np.random.default_rng(1)
    return [made_up(recipe, random, side) for _ in range(count)]


@torch.no_grad()
def potentials(model: Any, features: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Return a torch model's potentials as arrays."""
    return {name: values.numpy() for name, values in model(torch.tensor(features, dtype=torch.float32)).items()}


def labels_of(model: Any, features: NDArray[Any]) -> NDArray[Any]:
    """Solve a torch model's CRF on a grid."""
    return Potentials(**potentials(model, features)).solve().labels.reshape(features.shape[1:])


def show(axes: Any, pictures: dict[str, NDArray[Any]], **options: Any) -> None:
    """Draw one titled picture on each axis."""
    for axis, (title, picture) in zip(axes, pictures.items(), strict=True):
        axis.imshow(picture, interpolation="nearest", **options)
        axis.set(title=title, xticks=[], yticks=[])


def piecewise_constant(state: Checkpoint, axes: Any, folder: Path) -> Scores:
    """Score the denoising CRF, and draw its learned V."""
    samples = fresh(state.recipe, 8, 64)
    start = build_crf(state.recipe)
    served = [pdvision.crf(features=noisy, model="piecewise-constant") for noisy, _ in samples]
    results = {
        "input": [255 * noisy[0] for noisy, _ in samples],
        "untrained": [labels_of(start, noisy) for noisy, _ in samples],
        "trained": [result.labels for result in served],
    }
    print(f"{np.mean([result.report.elapsed_ms for result in served]):.0f} ms for 64 x 64 pixels.\n")
    show(
        axes[1:],
        {"clean": samples[0][1], "noisy": results["input"][0], "result": served[0].labels},
        cmap="gray",
        vmin=0,
        vmax=255,
    )
    axes[0].plot(potentials(trained_network(state), samples[0][0])["pairwise"][0, :48])
    axes[0].set(xlabel="|x_p − x_q|", ylabel="V")
    truths = np.array([truth for _, truth in samples])
    return {
        f"mean absolute error, {name}": np.abs(np.array(images) - truths).mean() for name, images in results.items()
    }


def stereo_potts(state: Checkpoint, axes: Any, folder: Path) -> Scores:
    """Score the Potts stereo CRF on three scenes, and draw its learned edge weights."""
    model = ModelStore().find_features("stereo", "stereo-potts")
    start = build_crf(state.recipe)
    scores = {}
    maps = {}
    for scene in ("sawtooth", "poster", "bull"):
        features, truth = stereo_scene(state.recipe, folder / scene, rounded=False)
        maps[scene] = Potentials(**model.run(features)).solve().labels
        found = {"untrained": labels_of(start, features), "trained": maps[scene]}
        for name, options in (("learned cost", {"method": "crf", "max_iterations": 20}), ("`stereo`'s default", {})):
            views = (folder / scene / f"{side}.png" for side in ("left", "right"))
            found[name] = pdvision.stereo(*views, max_disparity=state.recipe.network.labels - 1, **options).disparity
        for name, labels in found.items():
            scores[f"{scene}, % wrong by more than 1, {name}"] = 100 * (np.abs(labels - truth) > 1)[truth >= 0].mean()
    show(axes[1:], maps, vmin=2, vmax=21)
    axes[0].plot(state.recipe.network.knots, state.weights["edges.values"], ".-")
    axes[0].set(xlabel="|∇I|, grey levels", ylabel="f", ylim=0)
    return scores


def pn_potts(state: Checkpoint, axes: Any, folder: Path) -> Scores:
    """Score the Pn Potts CRF beside pairwise ones that are trained here."""
    samples = fresh(state.recipe, 50)
    start = CrfTrainable(state.recipe, None, "cpu").model
    results = {"untrained": [labels_of(start, features) for features, _ in samples[:10]]}
    for size in (1, 3, 5):
        recipe = state.recipe.model_copy(
            update={"network": state.recipe.network.model_copy(update={"windows": False, "size": size})}
        )
        trainable = CrfTrainable(recipe, None, "cpu")
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
            train(trainable, Checkpoint(recipe=recipe), Path(scratch) / "pairwise.pt")
        results[f"pairwise, {size}×{size} costs"] = [labels_of(trainable.model, features) for features, _ in samples]
    results["trained"] = [pdvision.crf(features=features, model="pn-potts").labels for features, _ in samples]
    truths = np.array([truth for _, truth in samples])
    wrong = {name: 100 * (labels != truths[: len(labels)]).mean((1, 2)) for name, labels in results.items()}
    best = min((name for name in wrong if "pairwise" in name), key=lambda name: wrong[name].mean())
    wins = (wrong["trained"] < wrong[best]).sum()
    print(f"The Pn model makes fewer errors than the best pairwise one on {wins} of 50.\n")
    show(
        axes[1:],
        {"truth": truths[0], "best pairwise": results[best][0], "Pⁿ Potts": results["trained"][0]},
        vmin=0,
        vmax=4,
    )
    axes[0].plot(wrong[best], wrong["trained"], ".")
    axes[0].axline((4, 4), slope=1, color="grey")
    axes[0].set(xlabel="best pairwise, % wrong", ylabel="Pⁿ Potts, % wrong")
    return {f"% wrong, {name}": shares.mean() for name, shares in wrong.items()}


def exemplars_of(model: Any, points: NDArray[Any]) -> NDArray[Any]:
    """Cluster points by a torch model's distance."""
    embedded, penalty = potentials(model, points).values()
    return cluster(embedded, float(penalty)).labels


def default_clusters(state: Checkpoint, axes: Any, folder: Path) -> Scores:
    """Count how often the default model finds the true number of clusters."""
    samples = fresh(state.recipe, 100, 200)
    start = build_crf(state.recipe)
    results = {
        "untrained": [exemplars_of(start, points) for points, _ in samples],
        "trained": [pdvision.cluster(points).labels for points, _ in samples],
    }
    flat = [
        (points, labels)
        for (points, _), labels in zip(samples, results["trained"], strict=True)
        if points.shape[1] == 2
    ]
    for axis, (points, labels) in zip(axes, flat, strict=False):
        axis.scatter(*points.T, 6, labels, cmap="tab10", vmin=0, vmax=9)
        axis.set(xticks=[], yticks=[], title=f"{labels.max() + 1} found")
    scores = {}
    for name, found in results.items():
        is_right = [len(set(labels)) == len(set(truth)) for labels, (_, truth) in zip(found, samples, strict=True)]
        scores[f"% of sets with the right number, {name}"] = 100 * np.mean(is_right)
    return scores


def cluster_digits(state: Checkpoint, axes: Any, folder: Path) -> Scores:
    """Score the learned distance on the digits' test half, beside the Euclidean one at its best."""
    points, truth = (np.load(folder / f"test/{kind}/digits.npy") for kind in ("points", "labels"))
    learned = pdvision.cluster(points, model="cluster-digits").labels
    start = CrfTrainable(state.recipe, folder / "training", "cpu").model
    scale = len(points) * points.var(0).sum()
    euclidean = [cluster(points, share * scale, max_iterations=100).labels for share in np.geomspace(0.002, 0.05, 12)]
    best = max(euclidean, key=lambda labels: adjusted_rand_score(truth, labels))
    results = {"untrained": exemplars_of(start, points), "Euclidean, at its best penalty": best, "trained": learned}
    weights = state.weights["weights"].numpy().reshape(2, 8, 8)
    show(
        axes[:2], {"weights of the pixels": weights[0], "of the noise columns": weights[1]}, vmin=0, vmax=weights.max()
    )
    for axis, (title, labels) in zip(axes[2:], {"Euclidean": best, "learned": learned}.items(), strict=True):
        table = np.histogram2d(truth, np.unique(labels, return_inverse=True)[1], (10, len(set(labels))))[0]
        axis.imshow(table[:, table.argmax(0).argsort()], aspect="auto")
        axis.set(title=title, xlabel="cluster", ylabel="digit", xticks=[])
    print(f"The learned distance finds {learned.max() + 1} clusters.\n")
    return {f"adjusted Rand index, {name}": adjusted_rand_score(truth, labels) for name, labels in results.items()}


def table_rows(scores: Scores, best: Callable[..., float]) -> Iterator[tuple[str, str]]:
    """Yield each score with its name. Scores compete if their names begin alike, up to the first comma."""
    for _, group in itertools.groupby(scores, lambda name: name.partition(",")[0]):
        names = list(group)
        yield from zip(names, best_in_bold((scores[name] for name in names), ".2f", best), strict=True)


def main() -> None:
    parts = {
        "piecewise-constant": piecewise_constant,
        "stereo-potts": stereo_potts,
        "pn-potts": pn_potts,
        "cluster": default_clusters,
        "cluster-digits": cluster_digits,
    }
    options = parser(__doc__)
    options.add_argument("model", choices=parts)
    options.add_argument("folder", type=Path, nargs="?")
    options.add_argument("--record", action="store_true", help="write the scores into the model's card")
    arguments = options.parse_args()
    figure = Figure(figsize=(11, 2.8), layout="constrained")
    state = Checkpoint.load(ROOT / f"training/checkpoints/{arguments.model}.pt")
    scores = parts[arguments.model](state, figure.subplots(1, 4), arguments.folder)
    print_table([arguments.model, ""], table_rows(scores, max if arguments.model.startswith("cluster") else min))
    save_plot(figure, arguments.model)
    if arguments.record:
        record_scores(
            arguments.model,
            {name.removesuffix(", trained"): score for name, score in scores.items() if name.endswith(", trained")},
        )


if __name__ == "__main__":
    main()
