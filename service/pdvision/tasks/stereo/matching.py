"""How a stereo pair is matched: by which model and method, within which limit, and in how much memory."""

import dataclasses
from dataclasses import dataclass

from pdvision.errors import TooLargeError
from pdvision.limits import Limits
from pdvision.pipeline.report import Report, with_model
from pdvision.runtime.features import FeatureModel
from pdvision.runtime.model import Model
from pdvision.solvers import stereo
from pdvision.tasks.label import solver_memory, solver_report


@dataclass(frozen=True)
class Method:
    """For a pair of `space`, matched at a size `scale` times smaller. `count`s of disparities are the pair's own."""

    model: Model | FeatureModel | None
    space: tuple[int, ...]
    scale: int
    tolerance: float | None
    max_iterations: int | None

    @property
    def sweeps(self) -> bool:
        matcher = isinstance(self.model, FeatureModel) and self.model.is_matcher
        return matcher and self.tolerance is None and self.max_iterations is None

    def check_size(self, count: int, limits: Limits) -> None:
        """For the sweeps, a pixel's descriptors count as some labels."""
        limits.check_labels(count, "max_disparity")
        beside, most = (256, limits.max_stereo_costs) if self.sweeps else (16, limits.max_costs)
        pixels, beside, most = self.space[0] * self.space[1], beside * self.scale, most * self.scale**3
        if pixels * (count + beside) > most:
            fitting = most // pixels - beside
            narrower = f"{fitting:,} disparities at this size, or " if fitting > 1 else ""
            smaller = f"{most // (count + beside):,} pixels with this range"
            roomier = " So would more with quality=fast" + ("." if self.sweeps else " or method=crf.")
            detail = f"The cost volume is past the limit. What would fit: {narrower}{smaller}."
            raise TooLargeError("too_large", detail + roomier * (self.scale == 1), "max_disparity")

    def _working(self, count: int) -> tuple[tuple[int, int], int, tuple[int, int, int]]:
        """The space and the labels that are matched, and the shape of the lifted problem."""
        height, width, labels = (-(-length // self.scale) for length in (*self.space, count + self.scale - 1))
        return (height, width), labels, (labels // 2 + 2, height // 2 + 1, width // 2 + 1)

    def memory(self, count: int) -> int:
        model, (space, labels, lifted) = self.model, self._working(count)
        pixels = space[0] * space[1]
        if self.sweeps and isinstance(model, FeatureModel):
            networks = (model.finisher or model).memory((3, *(side + 32 for side in space)))
            return 300 * pixels + stereo.sweep_memory(space, labels) + networks
        solver = solver_memory(labels, space, cuts=(self.max_iterations or 0) > 100 or pixels * labels <= 4_000_000)
        if isinstance(model, Model):
            solver = max(8 * pixels * labels + model.memory(lifted), 0 if self.tolerance is None else solver)
        return pixels * (4 * labels + 250) + solver

    def gpu_memory(self, count: int) -> int | None:
        model, (space, labels, lifted) = self.model, self._working(count)
        if not isinstance(model, FeatureModel):
            return model.gpu_memory(lifted) if model else None
        if self.sweeps:
            return (model.finisher or model).gpu_memory((3, *space)) + stereo.gpu_memory(space[0] * space[1], labels)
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
