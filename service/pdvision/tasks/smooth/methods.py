"""Smooths one frame, by the exact solver or by a trained network, and reports on it."""

import math
from dataclasses import dataclass

import numpy as np

from pdvision.arrays import moments, used_edges
from pdvision.devices import Device, DeviceArray
from pdvision.pipeline.planes import Frame
from pdvision.pipeline.report import Report, stopped_early, with_model
from pdvision.pipeline.stack_options import StackOptions
from pdvision.progress import Progress
from pdvision.runtime.model import Model
from pdvision.solvers import tv

_TOO_WIDE = "The image's range is so much larger than the weight or the tolerance that float64 has too few digits."
_RANGE_MARGIN = 1.5  # A network still does well this factor outside the weights that it was trained on.


@dataclass(frozen=True)
class FrameSmoothing:
    """One frame's work. `problem` is in the image's own values, which saves a copy. Reports are in the API's units."""

    frame: Frame
    problem: tv.Problem
    unit: float
    options: StackOptions
    device: Device
    progress: Progress

    def by_solver(self, start: DeviceArray | None = None) -> tuple[DeviceArray, Report]:
        """Return the minimiser, with its proof."""
        # The solver's RMS counts the missing pixels, which it gets exactly right.
        dilution = math.sqrt(self.frame.known_size / self.frame.values.size) or 1
        found = tv.solve(
            self.problem,
            tolerance=self._tolerance(dilution),
            max_iterations=self.options.max_iterations,
            start=start,
            device=self.device,
            progress=self.progress,
        )
        warnings = []
        if found.limit == "precision":
            warnings.append(_TOO_WIDE)
        elif found.limit == "iterations":
            warnings.append(stopped_early(found.iterations))
        return found.image, Report(
            method="solver",
            iterations=found.iterations,
            energy=found.energy / self._energy_unit,
            lower_bound=found.lower_bound / self._energy_unit,
            error_bound=None if found.error_bound is None else found.error_bound / self.unit / dilution,
            converged=found.converged,
            warnings=warnings + self._rounding_warnings(found.error_bound),
        )

    def by_network(self, model: Model) -> tuple[DeviceArray, Report]:
        """Return the network's answer or, if the request has a tolerance, the solver's from that start."""
        problem, missing = self.problem, self.frame.missing
        mean, std = moments(self.frame.known_values if self.frame.known_size else problem.image)
        result = model.apply(
            problem.image,
            problem.weights,
            problem.edge_weights,
            moments=None if missing is None else (mean, std),
            device=self.device,
            progress=self.progress,
        )
        np.clip(result, *problem.extremes, out=result)  # A minimiser lies within the image's range.
        if missing is not None:
            result[missing] = problem.image[missing]
        if self.options.tolerance is not None:
            result, report = self.by_solver(start=result)
            return result, with_model(report, "network", model)

        warnings = []
        if not self._in_trained_range(model, std):
            warnings.append("The weight is outside the network's trained range. Use method=solver.")
        if len(model.tiles(problem.image.shape[:-1])) > 1:
            warnings.append("The network ran on tiles, so very wide plateaus may step at their borders.")
        if self.options.max_iterations:
            warnings.append("max_iterations has no effect on the network without a tolerance.")
        energy = tv.energy_of(problem, result, self.device) / self._energy_unit
        return result, Report(method="network", model=model.name, energy=energy, warnings=warnings)

    @property
    def _energy_unit(self) -> float:
        return self.unit if self.problem.l1 else self.unit**2

    def _tolerance(self, dilution: float) -> float | None:
        """Return the tolerance for the solver, or None for its default."""
        if self.problem.l1:
            return self.options.tolerance
        if self.options.tolerance is not None:
            return dilution * self.options.tolerance * self.unit
        # The solver's default is a share of the range between the extremes, which one hot pixel would inflate.
        full_range = 2 * self.problem.radius
        share = dilution * min(self.frame.scale.span / full_range, 1) if full_range else 1
        return None if share == 1 else share * tv.default_tolerance(self.problem)

    def _rounding_warnings(self, bound: float | None) -> list[str]:
        """Warn of floats with an offset so large that their own digits are coarser than the default tolerance."""
        dtype = np.dtype(self.options.dtype or self.problem.image.dtype)
        if dtype.kind != "f" or not bound:
            return []
        step = float(np.finfo(dtype).eps) * max(map(abs, self.problem.extremes))
        if step <= max(bound, tv.default_tolerance(self.problem)):
            return []
        return [f"The bound holds before rounding to {dtype}, which moves values by up to {step / self.unit:.2g}."]

    def _in_trained_range(self, model: Model, std: float) -> bool:
        edges, weights = self.problem.edge_weights, self.problem.weights
        mean_weight = weights[0]
        if edges is not None:
            sums = [float(along.sum(dtype=float)) for along in used_edges(edges)]
            mean_weight = float(np.dot(weights, sums)) / edges.size
        if not std or not mean_weight:
            return True
        low, high = model.card.valid_range
        return low / _RANGE_MARGIN <= model.needs.normalised(mean_weight, std) <= high * _RANGE_MARGIN
