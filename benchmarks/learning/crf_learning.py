"""How soon each way of training stereo-potts reaches one objective, on one thread. Draws docs/plots/learning.png.

The objective is measured off the clock: the regularised hinge loss, with the grid solver's lower bound for the minimum.
The target lies 2% of the way from the lowest objective of all runs back to the start's. Each way takes its best of the
same learning rates. Full inference is this project's own grid solver at its default tolerance.
"""

import copy
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray

from common import ROOT, best_in_bold, parser, print_table, save_plot
from pdvision.solvers.mrf.potentials import Potentials
from pdvision_training.crf import Learner, Problem
from pdvision_training.crf.trainables import CrfTrainable
from pdvision_training.optimisers import Optimiser
from pdvision_training.recipe import read_recipe

SAMPLES = 16
SECONDS = 12  # of each run
RATES = (0.1, 0.3, 1.0)
WAYS = {
    "full inference, batch": {"order": "batch"},
    "full inference, stochastic": {},
    "single cliques, batch": {"order": "batch", "decomposition": "single"},
    "chains, batch": {"order": "batch"},
    "chains, stochastic": {},
}


class WholeGrid:
    """The rows and the columns as one slave, which leaves the offsets nothing to do."""

    def __init__(self, columns: Any, rows: Any) -> None:
        self.columns = columns
        self.rows = rows
        self.nodes = columns.nodes

    def solve(self, unary: NDArray[Any]) -> Any:
        weights = torch.stack([self.columns.weights, self.rows.weights.T]).detach().numpy()
        return Potentials(unary.T.reshape(-1, *weights.shape[1:]), weights).solve()

    def minimise(self, unary: NDArray[Any]) -> NDArray[Any]:
        return self.solve(unary).labels.ravel()

    def energy(self, labels: NDArray[Any]) -> Any:
        return self.columns.energy(labels) + self.rows.energy(labels[self.rows.nodes])


class Undecomposed:
    """A CRF whose learner runs full inference."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def problem(self, sample: Any) -> Problem:
        problem = self.model.problem(sample)
        return problem._replace(slaves=[WholeGrid(*problem.slaves)])


def trainable_for(folder: Path, **learning: str) -> CrfTrainable:
    """Return stereo-potts with its samples, under these keys of `[learning]`."""
    recipe: Any = read_recipe(ROOT / "training/recipes/stereo-potts.toml")
    sections = {
        "data": recipe.data.model_copy(update={"samples": SAMPLES}),
        "learning": recipe.learning.model_copy(update=learning),
    }
    return CrfTrainable(recipe.model_copy(update=sections), folder, "cpu")


@torch.no_grad()
def objective(judge: CrfTrainable, weights: dict[str, Any]) -> float:
    """Return the regularised hinge loss of these weights, with the solver's lower bound for the minimum."""
    judge.model.load_state_dict(weights)
    problems = [Undecomposed(judge.model).problem(sample) for sample in judge.samples]
    hinge = np.mean([float(truth) - slaves[0].solve(unary.numpy()).lower_bound for unary, slaves, truth in problems])
    norm = sum(float(parameter.square().sum()) for parameter in judge.model.parameters())
    return float(hinge / judge.variables + judge.learning.regularisation / 2 * norm)


def run(trainable: CrfTrainable, rate: float, judge: CrfTrainable) -> NDArray[Any]:
    """Train for `SECONDS`, and return rows of the seconds and the lowest objective so far."""
    optimiser = Optimiser(trainable.model.parameters(), "adam")
    snapshots = []
    step = 0
    started = time.process_time()
    for deadline in np.geomspace(0.03, SECONDS, 18):
        if time.process_time() - started > deadline:
            continue
        while time.process_time() - started < deadline:
            trainable.loss(trainable.draw(step, np.random.default_rng(step))).backward()
            optimiser.step(rate)
            trainable.after_step(1)
            step += 1
        snapshots.append((time.process_time() - started, copy.deepcopy(trainable.model.state_dict())))
    seconds = [time_taken for time_taken, _ in snapshots]
    objectives = [objective(judge, weights) for _, weights in snapshots]
    return np.column_stack([seconds, np.minimum.accumulate(objectives)])


def arrival(curve: NDArray[Any], target: float) -> tuple[float, float]:
    """Return the seconds until a curve reaches the target, and its lowest objective."""
    seconds, objectives = curve.T
    return min(seconds[objectives <= target], default=np.inf), objectives[-1]


def main() -> None:
    folder = parser(__doc__, "Middlebury 2001").parse_args().folder
    torch.set_num_threads(1)
    judge = trainable_for(folder)
    curves = {}
    start = objective(judge, judge.model.state_dict())
    for name, learning in WAYS.items():
        trainable_for(folder, **learning).objective([0])  # Loads the kernels.
        for rate in RATES:
            trainable = trainable_for(folder, **learning)
            if name.startswith("full"):
                trainable.learner = Learner(Undecomposed(trainable.model), trainable.samples)
            curves[name, rate] = run(trainable, rate, judge)
    lowest = min(curve[-1, 1] for curve in curves.values())
    target = lowest + 0.02 * (start - lowest)

    figure = Figure(figsize=(7, 4), layout="constrained")
    results = []
    axis = figure.subplots()
    for name in WAYS:
        (seconds, reached), rate = min((arrival(curves[name, rate], target), rate) for rate in RATES)
        results.append((rate, seconds, reached))
        axis.semilogx(*curves[name, rate].T, ".-", label=name)
    axis.axhline(target, color="grey", linewidth=0.8, label="target")
    axis.set(xlabel="seconds", ylabel="objective")
    axis.legend()
    save_plot(figure, "learning")
    rates, times, objectives = zip(*results, strict=True)
    time_cells = [cell.replace("inf", f"over {SECONDS}") for cell in best_in_bold(times, ".2f")]
    rows = zip(WAYS, rates, time_cells, best_in_bold(objectives, ".4f"), strict=True)
    print_table(["", "learning rate", f"seconds from {start:.4f} to {target:.4f}", "lowest objective"], rows)


if __name__ == "__main__":
    main()
