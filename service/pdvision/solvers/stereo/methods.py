"""The ways to a pair's disparity: the learned CRF, the paper's energy, and the 3D network."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import cv2
import numpy as np

from pdvision.arrays import Floats
from pdvision.devices import Device, Gpu
from pdvision.progress import Progress
from pdvision.solvers import mrf
from pdvision.solvers.mrf.level_sets.networks import surface_by_network
from pdvision.solvers.networks import Describer, Smoother
from pdvision.solvers.stereo import learned
from pdvision.solvers.stereo.costs import cost_volume, with_fractions
from pdvision.solvers.stereo.cuda import pipeline
from pdvision.solvers.stereo.cues import gathered_cues
from pdvision.solvers.stereo.differences import absolute_differences
from pdvision.solvers.stereo.finishing import Finished, fill, finish
from pdvision.solvers.stereo.ncc import correlation, gradient_weights, halved_energy
from pdvision.solvers.stereo.refining import refined
from pdvision.solvers.stereo.views import Estimate, doubled, padded

DEFAULT_ITERATIONS = 20
_BLANK_SIDE, _GUESS = 21, 0.45
# Cheap steps and dear jumps follow steep planes and hold a repeating pattern together, but blur the edges of things.
_PLANAR = 0.25, 2
_DOUBTFUL, _CLEARLY_SURER, _JUDGED_SIDE = 0.8, 0.05, 33  # The validation scenes' mean confidence is 0.88 or more.
_USUAL_STD = 0.22  # Of a photo in [0, 1], which is what stereo-potts learned on.
Side = Literal[0, 1]  # The left view's disparity, or the right's.
# The solver's account is of the left view, and is None where none ran.
OneView = tuple[Estimate, mrf.Labelling | None]
Matched = tuple[Finished, mrf.Labelling | None]


@dataclass
class Pair:
    """Standardised views, each pixel of which stands for `scale` of the pair's, and how to match them."""

    views: tuple[Floats, Floats]
    scale: int
    disparities: range
    weight: float
    tolerance: float | None
    max_iterations: int | None
    device: Device
    progress: Progress

    def _finished(self, match: Callable[[Side], OneView]) -> Matched:
        left, solved = match(0)
        self.progress(0.5)
        return self._doubting_blanks(finish(left, match(1)[0], self.scale)), solved

    def _doubting_blanks(self, finished: Finished) -> Finished:
        """Where the view is clipped, nothing was measured, however well the guess fits its surroundings."""
        changes = cv2.blur(np.abs(cv2.Sobel(self.views[0].mean(0), -1, 1, 0)), (_BLANK_SIDE, _BLANK_SIDE))
        np.minimum(finished.confidence, _GUESS, out=finished.confidence, where=changes < 1e-3)
        return finished

    def _paper_energy(self, side: Side) -> tuple[Floats, Floats, mrf.Pairwise]:
        matching = correlation(self.views[side], self.views[1 - side], self.disparities, 1 - 2 * side)
        linear = mrf.Pairwise.truncated_linear(len(self.disparities))
        return cost_volume(matching, self.progress), gradient_weights(self.views[side]), linear

    def _minimise(self, costs: Floats, weights: Floats, pairwise: mrf.Pairwise, start: Floats | None = None) -> OneView:
        result = mrf.solve(
            mrf.Lattice(costs, (self.weight,) * 2, weights, pairwise),
            tolerance=self.tolerance,
            max_iterations=self.max_iterations or DEFAULT_ITERATIONS,
            start=None if start is None else np.rint(start).clip(0, len(costs) - 1).astype(np.int32).ravel(),
            progress=self.progress,
        )
        return Estimate(with_fractions(result.labels, costs) + self.disparities.start), result

    def by_solver(self) -> Matched:
        return self._finished(lambda side: self._minimise(*self._paper_energy(side)))

    def by_network(self, model: Smoother) -> Matched:
        def match(side: Side) -> OneView:
            costs, weights, linear = self._paper_energy(side)
            coarse = surface_by_network(*halved_energy(costs, self.weight * weights), model, self.device, self.progress)
            labels = refined(doubled(coarse, costs.shape[1:]) + 0.5, costs, weights)
            if self.tolerance is not None:
                return self._minimise(costs, weights, linear, labels)
            return Estimate(labels + self.disparities.start), None

        return self._finished(match)

    def by_finished_sweeps(self, model: Describer) -> Matched:
        """A doubtful pair is swept again as if it were all planes, and each area takes the surer answer."""
        if self.scale == 2:  # A thing keeps half of its outline but a quarter of its evidence.
            return self.by_matcher(model, sweeps=True, factors=(1, 0.5))
        first, _ = self.by_matcher(model, sweeps=True)
        if first.confidence.mean() >= _DOUBTFUL:
            return first, None
        second, _ = replace(self, progress=lambda _: self.progress(0.99)).by_matcher(
            model, sweeps=True, factors=_PLANAR
        )
        surer = cv2.blur(second.confidence - first.confidence, (_JUDGED_SIDE, _JUDGED_SIDE)) > _CLEARLY_SURER
        return Finished._make(np.where(surer, *answers) for answers in zip(second, first, strict=True)), None

    def by_matcher(self, model: Describer, sweeps: bool, factors: learned.Factors = (1, 1)) -> Matched:
        """By its sweeps, or by minimising its energy."""
        space, weight = self.views[0].shape[1:], (self.weight * factors[0], self.weight * factors[1])
        if sweeps and isinstance(self.device, Gpu) and len(self.disparities) <= pipeline.MOST_LABELS:
            maps = [model.run_on_gpu(padded(view), self.device) for view in self.views]
            estimates = pipeline.swept(maps, space, self.disparities, weight, self.device, self.progress)
            if model.finisher:
                finished = pipeline.finish_by_network(model.finisher, maps[0], estimates, self.scale, self.device)
            else:
                finished = pipeline.finish(estimates, self.scale, self.device)
            return self._doubting_blanks(finished), None
        described = [model.run_in_tiles(padded(view), self.device, self.progress) for view in self.views]

        def match(side: Side) -> OneView:
            own = described[side]
            matching = learned.matching_of(own, described[1 - side], space, self.disparities, 1 - 2 * side)
            if sweeps:
                return learned.swept(matching, own, weight, self.progress), None
            return self._minimise(cost_volume(matching, self.progress), *learned.penalties(matching, own))

        if not (sweeps and model.finisher):
            return self._finished(match)
        left = match(0)[0]
        self.progress(0.4)
        right = match(1)[0]
        filled = fill(left, right)
        cues = gathered_cues(self.views[0], described, left, right, filled)
        described.clear()
        self.progress(0.7)
        said, kept = model.finisher.run_in_tiles(cues, self.device, self.progress), np.s_[: space[0], : space[1]]
        finished = Finished(said["disparity"][0][kept], said["chances"][self.scale - 1][kept], filled.occluded)
        return self._doubting_blanks(finished), None

    def by_potts(self, model: Describer) -> Matched:
        def match(side: Side) -> OneView:
            turn = np.s_[..., :: 1 - 2 * side]  # Mirrored, the right view is a left one.
            own, other = (
                _USUAL_STD * self.views[at][turn].repeat(3 // len(self.views[at]), 0) for at in (side, 1 - side)
            )
            features = np.concatenate([own, absolute_differences(own, other, self.disparities)])
            potentials = model.run_in_tiles(features, self.device, self.progress)
            del features
            potts = mrf.Pairwise.truncated_linear(1)
            estimate, solved = self._minimise(potentials["costs"], potentials["edge_weights"], potts)
            return Estimate(np.ascontiguousarray(estimate.disparity[turn])), solved

        return self._finished(match)
