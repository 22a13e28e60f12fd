"""What `tgv`, `inpaint` and `deblur` share: options, spacing, the denoiser that may stand in, and the report."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from pdvision.devices import Device, DeviceArray
from pdvision.errors import InputError
from pdvision.pipeline.edges import axis_weights
from pdvision.pipeline.options import NUMBER, Options
from pdvision.pipeline.planes import Stack
from pdvision.pipeline.report import Report, stopped_early
from pdvision.pipeline.stack_options import StackOptions
from pdvision.progress import Progress, part_of
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore
from pdvision.solvers.primal_dual import Array, Problem, Solution, solve
from pdvision.solvers.restoration.priors import Denoise
from pdvision.solvers.restoration.regularisers import DEFAULT_RATIO, Regulariser

Ratio = Annotated[float, Field(ge=1e-3, le=1e3), NUMBER]
# RGB to brightness and two colour differences.
# What is left to remove is far from the white noise that the colour model knows. The grey one does better on these.
_OPPONENT = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype(np.float32)
_LARGEST_WEIGHT = 1e6  # of the image's range
_SOLVER_OPTIONS = ("regulariser", "tolerance", "max_iterations", "spacing")
_MOST_NOISE = 1.5  # standard deviations of the image. No network has seen more.
_LEAST_NOISE = 1e-6  # of the image's range
_NO_BOUND = "No bound is known for this energy, so the tolerance was applied to its last change, and proves nothing."


class _RegulariserOptions(Options):
    regulariser: Literal["tv", "tgv"] | None = Field(
        None, description="For the solver: tv (its default) favours flat areas, and tgv ramps."
    )


class RestoringOptions(StackOptions, _RegulariserOptions):
    method: Literal["auto", "solver", "network"] = Field(
        "auto",
        description="The network has a denoiser in the regulariser's place. auto takes it, but for a volume, or "
        "with a regulariser, tolerance, max_iterations or spacing.",
    )

    @property
    def ratio(self) -> float | None:
        """TGV's ratio, or None for TV."""
        return DEFAULT_RATIO if self.regulariser == "tgv" else None

    def denoiser(self, stack: Stack, store: ModelStore) -> Model | None:
        """Return the model that takes the regulariser's place, or None if the solver runs."""
        for_solver = [name for name in _SOLVER_OPTIONS if getattr(self, name) is not None]
        is_volume = len(stack.space) > 2
        if not self.asks_for_network() and (self.method == "solver" or for_solver or is_volume):
            return None
        if is_volume:
            raise InputError("not_trained", "The network was not trained for volumes. Use method=solver.", "volume")
        if for_solver:
            detail = "Only the solver takes it. Leave it out, or use method=solver."
            raise InputError("conflicting_options", detail, for_solver[0])
        model = store.find("denoise", self.model or "denoise-grey")
        if model.card.colours not in (1, stack.channels):
            raise InputError("not_trained", f"This model takes 3 channels, not {stack.channels}.", "model")
        return model


def denoising_with(model: Model, device: Device, denoise_chroma: bool) -> Denoise:
    """Return the function that denoises an image on the device by the model.

    A grey model gets RGB as brightness and two colour differences. It changes those two only with `denoise_chroma`.
    """

    to_opponent = device.upload(_OPPONENT)

    def apply(image: DeviceArray, noise_level: float, progress: Progress) -> DeviceArray:
        noise_level = min(noise_level, _MOST_NOISE * float(image.std()))
        if noise_level <= _LEAST_NOISE:
            return image
        return model.apply(image, (noise_level,), device=device, progress=progress)

    def denoise(image: DeviceArray, noise_level: float, progress: Progress) -> DeviceArray:
        if model.card.colours > 1:
            return apply(image, noise_level, progress)
        is_rgb = image.shape[2] == 3
        planes = image @ to_opponent.T if is_rgb else image.copy()
        count = image.shape[2]
        if is_rgb and not denoise_chroma:
            count = 1
            noise_level *= math.sqrt(3)  # The gain of the brightness plane.
        for channel in range(count):
            plane = planes[..., channel : channel + 1]
            plane[:] = apply(plane, noise_level, part_of(progress, channel, count))
        return planes @ to_opponent if is_rgb else planes

    return denoise


@dataclass(frozen=True)
class SolverSpacing:
    """The distances between pixels, as the solver takes them: each axis's `relative` to the `least`."""

    relative: tuple[float, ...]
    least: float

    @classmethod
    def of(cls, stack: Stack, options: StackOptions) -> "SolverSpacing":
        sides = [1 / weight for weight in axis_weights(1, options.spacing_of(stack), len(stack.space))]
        if not 1e-6 <= min(sides) <= max(sides) <= 1e6:
            raise InputError("out_of_range", "Each must lie from 1e-6 to 1e6. Use another unit.", "spacing")
        return cls(tuple(side / min(sides) for side in sides), min(sides))

    def regulariser(self, weight: float, ratio: float | None) -> Regulariser:
        """Return TV at this spacing or, with a ratio, TGV."""
        return Regulariser(weight / self.least, self.relative, None if ratio is None else ratio / self.least)


def check_weight(share_of_range: float) -> None:
    """Refuse a weight that is too large for the solver."""
    if not share_of_range <= _LARGEST_WEIGHT:
        raise InputError("out_of_range", "It exceeds a million times the image's range. Lower it.", "weight")


def solved(
    problem: Problem, options: StackOptions, device: Device, progress: Progress, factor: float, offset: float = 0
) -> tuple[Array, Report]:
    """Return the problem's image and a report, whose energies are the problem's times `factor`, plus `offset`."""
    found = solve(problem, options.tolerance, options.max_iterations, device, progress)
    return found.primal[0], solver_report(found, options, factor, offset)


def solver_report(found: Solution, options: StackOptions, factor: float, offset: float = 0) -> Report:
    """Return the report of a solution, with its energies times `factor`, plus `offset`."""
    warnings = []
    if found.lower_bound is None:
        if options.tolerance:
            warnings.append(_NO_BOUND)
        if not found.settled:
            stop = f"Stopped after {found.iterations} iterations"
            warnings.append(f"{stop}, with the energy still changing. Raise max_iterations.")
    elif not found.settled:
        warnings.append(stopped_early(found.iterations))
    return Report(
        method="solver",
        iterations=found.iterations,
        energy=found.energy * factor + offset if math.isfinite(found.energy) else None,
        lower_bound=None if found.lower_bound is None else found.lower_bound * factor + offset,
        converged=found.converged,
        warnings=warnings,
    )


def solver_memory(values: int, axes: int, second_order: bool) -> int:
    """Return the most bytes that the solver takes on its device, with the bound in float64."""
    components = 2 + axes
    if second_order:
        components += axes + axes * (axes + 1) // 2
    return values * (80 + 52 * components) + 10_000_000
