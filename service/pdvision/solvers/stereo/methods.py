"""The ways to a pair's disparity: the learned CRF, the NCC energy, and the 3D network."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pdvision.arrays import Floats
from pdvision.devices import Device, DeviceArray, Gpu, device_of, namespace_of
from pdvision.progress import Progress
from pdvision.solvers import mrf
from pdvision.solvers.mrf.level_sets.networks import surface_by_network
from pdvision.solvers.networks import FeatureExtractor, Smoother
from pdvision.solvers.stereo import learned
from pdvision.solvers.stereo.costs import Matching, at_parabola_minimum, cost_volume
from pdvision.solvers.stereo.cuda import pipeline
from pdvision.solvers.stereo.cues import gathered_cues
from pdvision.solvers.stereo.differences import absolute_differences
from pdvision.solvers.stereo.finishing import Finished, fill, finish
from pdvision.solvers.stereo.learned import Features, Smoothness
from pdvision.solvers.stereo.ncc import correlation, gradient_weights, halved_energy
from pdvision.solvers.stereo.refining import refined
from pdvision.solvers.stereo.subpixel import with_subpixel_step
from pdvision.solvers.stereo.views import Estimate, box_mean, doubled, padded

DEFAULT_ITERATIONS = 20
_LEFT, _RIGHT = range(2)
_DIRECTIONS = (1, -1)  # The `Matching.direction` of each side.
# A pixel is blank where the view's mean slope over a window is under that, in stds a pixel.
_BLANK_SIDE = 21
_BLANK_SLOPE = 1e-3 / 8
_BLANK_CONFIDENCE = 0.45  # Just under an even chance.
# At half the size, a thing keeps half of its outline but a quarter of its evidence. So jumps get cheaper.
_HALF_SIZE_SMOOTHNESS = (1, 0.5)
# Cheap steps and dear jumps follow steep planes and hold a repeating pattern together, but blur the edges of things.
_PLANAR_SMOOTHNESS = (0.25, 2)
_DOUBTFUL = 0.8  # A mean confidence. The validation scenes' is 0.88 or more.
_CLEARLY_SURER = 0.05  # By how much the planar answer's confidence must lead, in the mean over a window.
_COMPARED_SIDE = 33
_USUAL_STD = 0.22  # Of a photo in [0, 1], which is what stereo-potts learned on.


class Match(NamedTuple):
    """A method's answer, which may lie on a GPU, and the solver's result for the left view if one ran."""

    finished: Finished
    labelling: mrf.Labelling | None = None


OneView = tuple[Estimate, mrf.Labelling | None]


def _is_blank(view: DeviceArray) -> DeviceArray:
    """Return where a view has no slope along its rows, as where it is clipped to one value."""
    xp = namespace_of(view)
    grey = view.mean(0)
    slopes = xp.zeros_like(grey)
    slopes[:, 1:-1] = xp.abs(grey[:, 2:] - grey[:, :-2]) / 2
    return box_mean(slopes, _BLANK_SIDE, _BLANK_SIDE) < _BLANK_SLOPE


@dataclass
class Pair:
    """Standardised views, and how to match them. Each of their pixels stands for `scale` of the given pair's."""

    views: tuple[Floats, Floats]
    scale: int
    disparities: range
    weight: float
    tolerance: float | None
    max_iterations: int | None
    device: Device
    progress: Progress

    @property
    def _space(self) -> tuple[int, ...]:
        return self.views[_LEFT].shape[1:]

    @cached_property
    def _uploaded_views(self) -> tuple[DeviceArray, DeviceArray]:
        return self.device.upload(self.views[_LEFT]), self.device.upload(self.views[_RIGHT])

    def _views_beside(self, values: DeviceArray) -> tuple[DeviceArray, DeviceArray]:
        """Return the views on the device that holds those values."""
        return self._uploaded_views if isinstance(device_of(values), Gpu) else self.views

    def _doubting_blanks(self, finished: Finished) -> Finished:
        """Lower the confidence where the view is blank: nothing was measured, however well the guess fits."""
        confidence = finished.confidence
        xp = namespace_of(confidence)
        is_blank = _is_blank(self._views_beside(confidence)[_LEFT])
        return finished._replace(confidence=xp.where(is_blank, xp.minimum(confidence, _BLANK_CONFIDENCE), confidence))

    def _from_both_views(self, match_view: Callable[[int], OneView]) -> Match:
        """Match each side's view, and finish by the fixed rules."""
        left, labelling = match_view(_LEFT)
        self.progress(0.5)
        right, _ = match_view(_RIGHT)
        return Match(self._doubting_blanks(finish(left, right, self.scale)), labelling)

    def _minimise(self, costs: Floats, weights: Floats, pairwise: mrf.Pairwise, start: Floats | None = None) -> OneView:
        start_labels = None if start is None else np.rint(start).clip(0, len(costs) - 1).astype(np.int32).ravel()
        labelling = mrf.solve(
            mrf.Lattice(costs, (self.weight, self.weight), weights, pairwise),
            tolerance=self.tolerance,
            max_iterations=self.max_iterations or DEFAULT_ITERATIONS,
            start=start_labels,
            progress=self.progress,
        )
        return Estimate(at_parabola_minimum(labelling.labels, costs) + self.disparities.start), labelling

    def _paper_energy(self, side: int) -> tuple[Floats, Floats, mrf.Pairwise]:
        matching = correlation(self.views[side], self.views[1 - side], self.disparities, _DIRECTIONS[side])
        linear = mrf.Pairwise.truncated_linear(len(self.disparities))
        return cost_volume(matching, self.progress), gradient_weights(self.views[side]), linear

    def by_solver(self) -> Match:
        """Minimise the NCC energy by TRW-S."""
        return self._from_both_views(lambda side: self._minimise(*self._paper_energy(side)))

    def by_network(self, model: Smoother) -> Match:
        """Minimise the NCC energy by the 3D network at half the size and, given a tolerance, go on by TRW-S."""

        def match_view(side: int) -> OneView:
            costs, weights, linear = self._paper_energy(side)
            half_costs, half_weights = halved_energy(costs, self.weight * weights)
            coarse = surface_by_network(half_costs, half_weights, model, self.device, self.progress)
            labels = refined(doubled(coarse, self._space) + 0.5, costs, weights)
            if self.tolerance is not None:
                return self._minimise(costs, weights, linear, labels)
            return Estimate(labels + self.disparities.start), None

        return self._from_both_views(match_view)

    def by_potts(self, model: FeatureExtractor) -> Match:
        """Minimise the Potts CRF's energy, whose network reads the left view and the absolute differences."""

        def match_view(side: int) -> OneView:
            mirrored = np.s_[..., :: _DIRECTIONS[side]]  # Mirrored, the right view is a left one.
            own, other = (_USUAL_STD * self.views[index][mirrored] for index in (side, 1 - side))
            own, other = (view.repeat(3 // len(view), 0) for view in (own, other))
            features = np.concatenate([own, absolute_differences(own, other, self.disparities)])
            potentials = model.run_in_tiles(features, self.device, self.progress)
            del features
            potts = mrf.Pairwise.truncated_linear(1)
            estimate, labelling = self._minimise(potentials["costs"], potentials["edge_weights"], potts)
            return Estimate(np.ascontiguousarray(estimate.disparity[mirrored])), labelling

        return self._from_both_views(match_view)

    def _features(self, matcher: FeatureExtractor) -> list[Features]:
        return [matcher.run_in_tiles(padded(view), self.device, self.progress) for view in self.views]

    def _matching(self, features: list[Features], side: int) -> Matching:
        return learned.matching_of(features[side], features[1 - side], self._space, self.disparities, _DIRECTIONS[side])

    def by_matchers_energy(self, matcher: FeatureExtractor) -> Match:
        """Minimise the learned CRF's energy by TRW-S."""
        features = self._features(matcher)

        def match_view(side: int) -> OneView:
            matching = self._matching(features, side)
            weights = learned.edge_weights(matching, features[side])
            pairwise = learned.pairwise_cost(matching, features[side])
            return self._minimise(cost_volume(matching, self.progress), weights, pairwise)

        return self._from_both_views(match_view)

    def _sweep_on_gpu(self, matcher: FeatureExtractor, smoothness: Smoothness, gpu: Gpu) -> Finished:
        features = [matcher.run_on_gpu(padded(view), gpu) for view in self._uploaded_views]
        estimates = pipeline.swept(features, self._space, self.disparities, smoothness, gpu, self.progress)
        if matcher.finisher:
            return pipeline.finish_by_network(matcher.finisher, features[_LEFT], estimates, self.scale, gpu)
        return pipeline.finish(estimates, self.scale, gpu)

    def _sweep_on_cpu(self, matcher: FeatureExtractor, smoothness: Smoothness) -> Finished:
        features = self._features(matcher)
        left = learned.swept(self._matching(features, _LEFT), features[_LEFT], smoothness, self.progress)
        self.progress(0.4)
        right = learned.swept(self._matching(features, _RIGHT), features[_RIGHT], smoothness, self.progress)
        if not matcher.finisher:
            return finish(left, right, self.scale)
        filled = fill(left, right)
        cues = gathered_cues(self.views[_LEFT], features, left, right, filled)
        del features  # The finishing network needs their memory.
        self.progress(0.7)
        outputs = matcher.finisher.run_in_tiles(cues, self.device, self.progress)
        return Finished.from_network(outputs, self.scale, filled.occluded)

    def sweep_once(self, matcher: FeatureExtractor, factors: Smoothness = (1, 1)) -> Finished:
        """Return the learned CRF's answer by its sweeps, with those factors on its smoothness."""
        smoothness = self.weight * factors[0], self.weight * factors[1]
        if isinstance(self.device, Gpu) and len(self.disparities) <= pipeline.MOST_LABELS:
            return self._doubting_blanks(self._sweep_on_gpu(matcher, smoothness, self.device))
        return self._doubting_blanks(self._sweep_on_cpu(matcher, smoothness))

    def by_sweeps(self, matcher: FeatureExtractor) -> Match:
        """Sweep the learned CRF. A doubtful pair is swept again as all planes, and each area takes the surer answer."""
        if not matcher.finisher:  # Only that network's confidence is a chance.
            return Match(self.sweep_once(matcher))
        if self.scale == 2:
            return Match(self.sweep_once(matcher, _HALF_SIZE_SMOOTHNESS))
        usual = self.sweep_once(matcher)
        if float(usual.confidence.mean()) >= _DOUBTFUL:
            return Match(usual)
        planar = self.sweep_once(matcher, _PLANAR_SMOOTHNESS)
        xp = namespace_of(usual.confidence)
        is_surer = box_mean(planar.confidence - usual.confidence, _COMPARED_SIDE, _COMPARED_SIDE) > _CLEARLY_SURER
        return Match(Finished._make(xp.where(is_surer, *maps) for maps in zip(planar, usual, strict=True)))

    def at_full_size(self, finished: Finished, full_size_views: tuple[Floats, Floats]) -> Finished:
        """Return a method's answer on the host, at the given pair's size and after the sub-pixel step."""
        views = self._views_beside(finished.disparity)
        if self.scale == 2:
            device = device_of(finished.disparity)
            views = device.upload(full_size_views[_LEFT]), device.upload(full_size_views[_RIGHT])
            finished = finished.doubled(views[_LEFT].shape[1:])
        disparity = with_subpixel_step(views, finished.disparity, finished.occluded)
        return finished._replace(disparity=disparity).downloaded()
