"""How a stereo pair is matched: by which model and method, within which limit, and in how much memory."""

import dataclasses
import math
from dataclasses import dataclass

from pdvision.errors import TooLargeError
from pdvision.limits import Limits
from pdvision.pipeline.report import Report, with_model
from pdvision.runtime.features import FeatureModel
from pdvision.runtime.model import Model
from pdvision.solvers import stereo
from pdvision.solvers.mrf.grids import EXACT_AT_ONCE, LINEAR_ITERATIONS
from pdvision.tasks.label import solver_memory, solver_report

# Against the limit on costs, what else a pixel takes counts as so many labels.
_SWEEPS_OVERHEAD = 256
_SOLVER_OVERHEAD = 16
# Measured bytes for each pixel, beside the networks and the costs.
_SWEEPS_BYTES = 300
_SOLVER_BYTES = 250
_FINISH_PADDING = 32  # The most pixels that the finishing network adds to a side.


@dataclass(frozen=True)
class Method:
    """How a pair of `space` is matched, at a size `scale` times smaller. Each `count` is of the pair's disparities."""

    model: Model | FeatureModel | None  # the 3D network, a learned CRF, or None for the NCC energy
    space: tuple[int, ...]
    scale: int
    tolerance: float | None
    max_iterations: int | None

    @property
    def sweeps(self) -> bool:
        """Whether the learned CRF is solved by its sweeps, which keep no volume of costs."""
        matcher = isinstance(self.model, FeatureModel) and self.model.is_matcher
        return matcher and self.tolerance is None and self.max_iterations is None

    def check_size(self, count: int, limits: Limits) -> None:
        """Refuse a cost volume past the limit, and say what would fit."""
        limits.check_labels(count, "max_disparity")
        pixels = math.prod(self.space)
        overhead = self.scale * (_SWEEPS_OVERHEAD if self.sweeps else _SOLVER_OVERHEAD)
        # A smaller size shrinks both axes and the labels.
        most = self.scale**3 * (limits.max_stereo_costs if self.sweeps else limits.max_costs)
        if pixels * (count + overhead) <= most:
            return
        fitting_count = most // pixels - overhead
        narrower = f"{fitting_count:,} disparities at this size, or " if fitting_count > 1 else ""
        smaller = f"{most // (count + overhead):,} pixels with this range"
        detail = f"The cost volume is past the limit. What would fit: {narrower}{smaller}."
        if self.scale == 1:
            detail += " So would more with quality=fast" + ("." if self.sweeps else " or method=crf.")
        raise TooLargeError("too_large", detail, "max_disparity")

    @property
    def _matched_space(self) -> tuple[int, ...]:
        return tuple(math.ceil(side / self.scale) for side in self.space)

    def _labels(self, count: int) -> int:
        return math.ceil((count + self.scale - 1) / self.scale)

    def _lifted_space(self, count: int) -> tuple[int, ...]:
        """Return the size of the 3D network's problem, which is halved again."""
        height, width = self._matched_space
        return self._labels(count) // 2 + 2, height // 2 + 1, width // 2 + 1

    def memory(self, count: int) -> int:
        """Return about the most bytes that matching takes on the host."""
        model = self.model
        space = self._matched_space
        pixels = math.prod(space)
        labels = self._labels(count)
        if self.sweeps and isinstance(model, FeatureModel):
            networks = (model.finisher or model).memory((3, *(side + _FINISH_PADDING for side in space)))
            return _SWEEPS_BYTES * pixels + stereo.sweep_memory(space, labels) + networks
        may_cut = (self.max_iterations or 0) > LINEAR_ITERATIONS or pixels * labels <= EXACT_AT_ONCE
        solver = solver_memory(labels, space, cuts=may_cut)
        if isinstance(model, Model):
            network = 8 * pixels * labels + model.memory(self._lifted_space(count))
            solver = network if self.tolerance is None else max(network, solver)
        return pixels * (4 * labels + _SOLVER_BYTES) + solver

    def gpu_memory(self, count: int) -> int | None:
        """Return the same for a GPU, or None if the method uses none."""
        model = self.model
        space = self._matched_space
        labels = self._labels(count)
        if model is None:
            return None
        if isinstance(model, Model):
            return model.gpu_memory(self._lifted_space(count))
        if self.sweeps:
            return (model.finisher or model).gpu_memory((3, *space)) + stereo.gpu_memory(math.prod(space), labels)
        return model.memory((3 + labels, *space))

    def _run(self, pair: stereo.Pair) -> tuple[str, stereo.Match]:
        """Return the method's name and its answer."""
        model = self.model
        if model is None:
            return "solver", pair.by_solver()
        if isinstance(model, Model):
            return "network", pair.by_network(model)
        if not model.is_matcher:
            return "crf", pair.by_potts(model)
        return "crf", pair.by_sweeps(model) if self.sweeps else pair.by_matchers_energy(model)

    def match(self, pair: stereo.Pair) -> tuple[stereo.Finished, Report]:
        """Return the pair's disparity at the size at which it is matched, and the report."""
        name, (finished, labelling) = self._run(pair)
        report = solver_report(labelling) if labelling else Report(method=name, iterations=1 if self.sweeps else None)
        if self.tolerance is None:  # Stopping at the cap is then the rule, and worth no warning.
            report = dataclasses.replace(report, warnings=[])
        return finished, with_model(report, name, self.model)
