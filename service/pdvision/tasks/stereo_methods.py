"""The ways to one view's disparity: the learned CRF, the paper's energy, and the 3D network."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pdvision.arrays import Floats
from pdvision.progress import Progress
from pdvision.runtime.crf import CrfModel
from pdvision.runtime.model import Model
from pdvision.solvers import mrf
from pdvision.solvers.simd import whole_vectors
from pdvision.solvers.stereo import learned
from pdvision.solvers.stereo.costs import cost_volume, with_fractions
from pdvision.solvers.stereo.differences import absolute_differences
from pdvision.solvers.stereo.ncc import correlation, gradient_weights, halved_energy
from pdvision.solvers.stereo.refining import refined
from pdvision.solvers.stereo.views import Guess, doubled, padded
from pdvision.tasks.labelling import solver_memory, solver_report
from pdvision.tasks.network_labels import surface_by_network
from pdvision.tasks.report import Report, credited

DEFAULT_ITERATIONS = 20
_USUAL_SPREAD = 0.22  # Of a photo in [0, 1], which is what stereo-potts learned on.


def pair_memory(
    space: tuple[int, int],
    labels: int,
    model: Model | CrfModel | None,
    sweeps: bool,
    tolerance: float | None,
    max_iterations: int | None,
) -> int:
    pixels = space[0] * space[1]
    if sweeps:
        assert model is not None
        return pixels * (2 * whole_vectors(labels) + 220) + model.memory((3, *space))
    solver = solver_memory(labels, space, cuts=(max_iterations or 0) > 100 or pixels * labels <= 4_000_000)
    if isinstance(model, Model):
        network = 8 * pixels * labels + model.memory((labels // 2 + 2, space[0] // 2 + 1, space[1] // 2 + 1))
        solver = max(network, 0 if tolerance is None else solver)
    return pixels * (4 * labels + 250) + solver


@dataclass
class Pair:
    """Standardised views, and how to match them. `side` is 0 for the left view's disparity and 1 for the right's."""

    views: tuple[Floats, Floats]
    disparities: range
    weight: float
    tolerance: float | None
    max_iterations: int | None
    model: Model | CrfModel | None
    progress: Progress

    def guess(self, side: int) -> tuple[Guess, Report]:
        if self.model is None:
            return self._minimise(*self._paper_energy(side))
        if isinstance(self.model, Model):
            method, (guess, report) = "network", self._by_network(self.model, side)
        else:
            run = self._by_matcher if self.model.card.channels else self._by_potts
            method, (guess, report) = "crf", run(self.model, side)
        return guess, credited(report, method, self.model)

    def _paper_energy(self, side: int) -> tuple[Floats, Floats, mrf.Pairwise]:
        matching = correlation(self.views[side], self.views[1 - side], self.disparities, 1 - 2 * side)
        linear = mrf.Pairwise.truncated_linear(len(self.disparities))
        return cost_volume(matching, self.progress), gradient_weights(self.views[side]), linear

    def _minimise(
        self, costs: Floats, weights: Floats, pairwise: mrf.Pairwise, start: Floats | None = None
    ) -> tuple[Guess, Report]:
        result = mrf.solve(
            mrf.Lattice(costs, (self.weight,) * 2, weights, pairwise),
            tolerance=self.tolerance,
            max_iterations=self.max_iterations or DEFAULT_ITERATIONS,
            start=None if start is None else np.rint(start).clip(0, len(costs) - 1).astype(np.int32).ravel(),
            progress=self.progress,
        )
        report = solver_report(result)
        if self.tolerance is None:  # The cap is then the rule, and no surprise.
            report = dataclasses.replace(report, warnings=[])
        return Guess(with_fractions(result.labels, costs) + self.disparities.start), report

    def _by_network(self, model: Model, side: int) -> tuple[Guess, Report]:
        costs, weights, linear = self._paper_energy(side)
        coarse = surface_by_network(*halved_energy(costs, self.weight * weights), model, self.progress)
        labels = refined(doubled(coarse, costs.shape[1:]) + 0.5, costs, weights)
        if self.tolerance is not None:
            return self._minimise(costs, weights, linear, labels)
        return Guess(labels + self.disparities.start), Report(method="network")

    @cached_property
    def _described(self) -> list[learned.Described]:
        assert isinstance(self.model, CrfModel)
        return [self.model.run_in_tiles(padded(view), self.progress) for view in self.views]

    def _by_matcher(self, model: CrfModel, side: int) -> tuple[Guess, Report]:
        own, space = self._described[side], self.views[0].shape[1:]
        matching = learned.matching_of(own, self._described[1 - side], space, self.disparities, 1 - 2 * side)
        if self.tolerance is None and self.max_iterations is None:
            return learned.swept(matching, own, self.weight, self.progress), Report(method="crf", iterations=1)
        return self._minimise(cost_volume(matching, self.progress), *learned.penalties(matching, own))

    def _by_potts(self, model: CrfModel, side: int) -> tuple[Guess, Report]:
        # Mirrored, the right view is a left one.
        turn = np.s_[..., :: 1 - 2 * side]
        own, other = (
            _USUAL_SPREAD * self.views[at][turn].repeat(3 // len(self.views[at]), 0) for at in (side, 1 - side)
        )
        features = np.concatenate([own, absolute_differences(own, other, self.disparities)])
        potentials = model.run_in_tiles(features, self.progress)
        del features
        guess, report = self._minimise(
            potentials["costs"], potentials["edge_weights"], mrf.Pairwise.truncated_linear(1)
        )
        return Guess(np.ascontiguousarray(guess.disparity[turn])), report
