"""Draws accuracy against time for each task, beside its peers. A line follows a tool's iteration count or setting.

Each point is a mean over a few inputs, made as in that task's own benchmark.
"""

import json
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import prox_tv
from bm3d import bm3d
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from maxflow.fastmin import aexpansion_grid
from skimage.restoration import denoise_tv_chambolle
from sklearn.cluster import HDBSCAN, AffinityPropagation
from sklearn.metrics import adjusted_rand_score

import pdvision
from common import ROOT, parser, photos, psnr, save_plot, timed
from denoisers.denoising import denoised, with_noise
from depth import stereo
from labels import segmenting
from labels.labelling import label_costs, noisy_photos, potts_energy, their_cut
from pdvision.solvers import tv
from pdvision.solvers.segmentation.odds import WEIGHTS_FILE
from pdvision.threads import THREADS
from pdvision_training.crf.synthetic import made_up
from pdvision_training.recipe import read_recipe

WEIGHT, COUNTS, ONCE = 0.38, (2, 4, 8, 16, 32, 64, 128, 256), (None,)
LEAST_EXCESS = 1e-4  # In per cent. A logarithmic axis has no room for an exact answer.


class Contest(NamedTuple):
    """A tool is called with an input and one of its settings. Its answer is scored with that input's truth."""

    title: str
    measure: str
    cases: list[tuple[Any, Any]]
    score: Callable[[Any, Any], float]
    tools: dict[str, tuple[Callable[[Any, Any], Any], Sequence[Any]]]


def smoothers(task: Callable[..., Any], network: bool = True, **options: Any) -> dict[str, Any]:
    return {
        "pdvision, solver": (lambda f, count: task(f, tolerance=0, max_iterations=count, **options).image, COUNTS),
        "pdvision, default": (lambda f, _: task(f, **options).image, ONCE),
    } | ({"pdvision, network": (lambda f, _: task(f, method="network", **options).image, ONCE)} if network else {})


def smoothing(title: str, data: Path, task: Callable[..., Any], peers: dict[str, Any], **options: Any) -> Contest:
    cases = [(f, task(f, tolerance=2e-5, **options).image) for f in photos(data / "denoise/bsd68", 3)]
    tools = smoothers(task, "norm" not in options, **options) | peers
    return Contest(title, "PSNR against the minimiser, dB", cases, psnr, tools)


def rof(data: Path) -> Contest:
    peers = {"prox_tv": (lambda f, count: prox_tv.tv1_2d(f, WEIGHT, THREADS, count), (1, *COUNTS[:4]))}
    return smoothing(f"rof, weight {WEIGHT}", data, pdvision.rof, peers, weight=WEIGHT)


def isotropic(data: Path) -> Contest:
    peers = {"scikit-image": (lambda f, n: denoise_tv_chambolle(f, WEIGHT, eps=0, max_num_iter=n), (8, 32, 128, 512))}
    return smoothing(f"Isotropic rof, weight {WEIGHT}", data, pdvision.rof, peers, weight=WEIGHT, norm="isotropic")


def wrof(data: Path) -> Contest:
    def theirs(f: Any, count: int) -> Any:
        down, across = WEIGHT * tv.guide_weights(f[..., None], 0.1)
        return prox_tv.tv1w_2d(f, down[:-1], across[:, :-1], count, THREADS)

    def ours(f: Any, **options: Any) -> Any:
        return pdvision.wrof(f, guide=f, contrast=0.1, **options)

    peers = {"prox_tv": (theirs, (1, *COUNTS[:4]))}
    return smoothing(f"wrof, its own guide, weight {WEIGHT}", data, ours, peers, weight=WEIGHT)


def tv_l1(data: Path) -> Contest:
    """Isotropic and in 8 bits, as OpenCV has no other."""

    def theirs(f: Any, count: int) -> Any:
        result = np.empty_like(f)
        cv2.denoise_TVL1([f], result, 1.0, count)
        return result

    def excess(x: Any, truth: tuple[Any, float]) -> float:
        x, (f, bound) = x / 255, truth
        variation = np.hypot(np.diff(x, 1, 0, append=x[-1:]), np.diff(x, 1, 1, append=x[:, -1:]))
        return 100 * float((np.abs(x - f / 255).sum() + variation.sum()) / bound - 1)

    images, options = [np.uint8(np.rint(255 * f)) for f in photos(data / "denoise/bsd68", 3)], {"norm": "isotropic"}
    cases = [(f, (f, pdvision.tv_l1(f, weight=1, tolerance=1e-4, **options).report.lower_bound)) for f in images]
    tools = smoothers(pdvision.tv_l1, False, weight=1, **options) | {"OpenCV": (theirs, COUNTS[2:])}
    return Contest("Isotropic tv-l1, weight 1", "Excess energy, %", cases, excess, tools)


def denoise(data: Path) -> Contest:
    def means(noisy: Any, strength: int) -> Any:
        return cv2.fastNlMeansDenoising(np.uint8(np.rint(255 * noisy.clip(0, 1))), h=strength) / 255

    cases = [(with_noise(clean, 25, seed), clean) for seed, clean in enumerate(photos(data / "denoise/bsd68", 2))]
    tools = {
        "pdvision": (lambda noisy, _: denoised(noisy, sigma=25 / 255), ONCE),
        "pdvision, rof": (lambda noisy, weight: pdvision.rof(noisy, weight=weight).image, (0.04, 0.05, 0.07)),
        "bm3d": (lambda noisy, _: bm3d(noisy, 25 / 255), ONCE),
        "OpenCV, non-local means": (means, (18, 21, 25)),
    }
    return Contest("denoise, σ = 25", "PSNR, dB", cases, lambda x, clean: psnr(x.clip(0, 1), clean), tools)


def potts(title: str, data: Path, levels: Any, weight: float, tools: dict[str, Any]) -> Contest:
    def excess(labels: Any, truth: tuple[Any, float]) -> float:
        return max(100 * (potts_energy(truth[0], weight, labels) / truth[1] - 1), LEAST_EXCESS)

    problems = [label_costs(f, levels) for f in noisy_photos(data / "denoise/bsd68")[:2]]
    cases = [(costs, (costs, pdvision.mrf(costs, weight=weight).report.lower_bound)) for costs in problems]
    return Contest(f"{title}, weight {weight}", "Excess energy, %", cases, excess, tools)


def graph_cut(data: Path) -> Contest:
    tools = {
        "pdvision, solver": (lambda costs, _: pdvision.graph_cut(costs, weight=0.1).labels, ONCE),
        "pdvision, network": (lambda costs, _: pdvision.graph_cut(costs, weight=0.1, method="network").labels, ONCE),
        "PyMaxflow": (lambda costs, _: their_cut(costs, 0.1), ONCE),
    }
    return potts("graph-cut", data, np.array([0.3, 0.7]), 0.1, tools)


def mrf(data: Path) -> Contest:
    def theirs(costs: Any, cycles: int) -> Any:
        return aexpansion_grid(np.moveaxis(costs, 0, -1).copy(), 0.05 * (1 - np.eye(8)), cycles)

    tools = {
        "pdvision": (lambda costs, n: pdvision.mrf(costs, weight=0.05, max_iterations=n).labels, (2, 8, 32, None)),
        "PyMaxflow, alpha-expansion": (theirs, (1, 2, 4)),
    }
    return potts("mrf, 8-label Potts", data, np.linspace(0, 1, 8), 0.05, tools)


def segment(data: Path) -> Contest:
    tuned_on = json.loads(WEIGHTS_FILE.read_text())["photos"]
    folders = [folder for folder in sorted((data / "segment/grabcut").glob("*/")) if folder.name not in tuned_on]
    cases = [((image, given["scribbles"]), truth) for image, truth, given in map(segmenting.read_case, folders[::3])]
    tools = {
        "pdvision": (lambda case, _: segmenting.ours(case[0], **case[1]), ONCE),
        "OpenCV, grabCut": (lambda case, count: segmenting.opencv(case[0], **case[1], iterations=count), (1, 2, 5)),
    }
    return Contest("segment, sparse strokes", "Intersection over union", cases, segmenting.overlap, tools)


def disparities(data: Path) -> Contest:
    def ours(name: str) -> Any:
        return lambda views, _: pdvision.stereo(*views, **stereo.METHODS[name]).disparity

    scenes = map(stereo.read_scene, sorted((data / "stereo/kitti2015").glob("0001*"))[:1])
    tools = {f"pdvision, {name}": (ours(name), ONCE) for name in ("default", "fast", "solver", "network")}
    tools["OpenCV, SGBM"] = (lambda views, _: stereo.filled_from_background(stereo.sgbm(*views, 128)()), ONCE)
    return Contest(
        "stereo, one KITTI scene",
        "Wrong by more than 3 pixels, %",
        [((left, right), truth) for left, right, truth, _ in scenes],
        lambda found, truth: 100 * np.mean(np.abs(found - truth)[truth > 0] > 3),
        tools,
    )


def cluster(data: Path) -> Contest:
    """The shipped penalty was learned on such sets; the peers have their default settings."""
    recipe, random = read_recipe(ROOT / "training/recipes/cluster.toml"), np.random.default_rng(1)
    tools = {
        "pdvision": (lambda points, _: pdvision.cluster(points).labels, ONCE),
        "scikit-learn, affinity propagation": (lambda x, _: AffinityPropagation(random_state=0).fit_predict(x), ONCE),
        "scikit-learn, HDBSCAN": (lambda points, _: HDBSCAN().fit_predict(points), ONCE),
    }
    cases = [made_up(recipe, random, 200) for _ in range(20)]
    return Contest("cluster, made-up sets", "Adjusted Rand index", cases, adjusted_rand_score, tools)


def point(contest: Contest, tool: Callable[[Any, Any], Any], setting: Any) -> Any:
    measured = []
    for given, truth in contest.cases:
        seconds, answer = timed(tool, given, setting, repeats=1)
        if seconds < 0.3 or not measured:  # A first call may load a model or compile a kernel.
            seconds = min(seconds, timed(tool, given, setting, repeats=1)[0])
        measured.append([seconds, contest.score(answer, truth)])
    return np.mean(measured, 0)


def main() -> None:
    contests = {"rof": rof, "isotropic": isotropic, "wrof": wrof, "tv-l1": tv_l1, "denoise": denoise}
    contests |= {"graph-cut": graph_cut, "mrf": mrf, "segment": segment, "stereo": disparities, "cluster": cluster}
    options = parser(__doc__, "the data sets")
    options.add_argument("--tasks", nargs="+", choices=contests, default=list(contests))
    arguments = options.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    for name in arguments.tasks:
        contest, figure = contests[name](arguments.folder), Figure(figsize=(5, 3.5), layout="constrained")
        axis = figure.subplots()
        for label, (tool, settings) in contest.tools.items():
            points = np.array([point(contest, tool, setting) for setting in settings])
            axis.semilogx(*points.T, "o-" if label.startswith("pdvision") else "s--", markersize=5, label=label)
        axis.set(title=contest.title, xlabel="Seconds", ylabel=contest.measure)
        if contest.measure.startswith("Excess"):
            axis.set_yscale("log")
        axis.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter=NullFormatter())
        axis.grid(alpha=0.3)
        axis.legend(fontsize=8)
        save_plot(figure, f"time-{name}")
        print(f"![{contest.title}: accuracy against time](../plots/time-{name}.png)", flush=True)


if __name__ == "__main__":
    main()
