"""What `tgv`, `inpaint` and `deblur` share: options, scaling, the denoiser that may stand in, and the report."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pdvision.arrays import Floats
from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.pipeline.edges import axis_weights
from pdvision.pipeline.missing import missing_pixels
from pdvision.pipeline.options import NUMBER, Options
from pdvision.pipeline.report import Answer, Report, combined, stopped_early
from pdvision.pipeline.stack_options import StackOptions, spacing_of
from pdvision.pipeline.stacks import Index, Stack, StackResult
from pdvision.progress import Progress, part_of
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore
from pdvision.solvers.primal_dual import Array, Problem, solve
from pdvision.solvers.restoration.priors import Denoise
from pdvision.solvers.restoration.regularisers import DEFAULT_RATIO, Regulariser

Ratio = Annotated[float, Field(ge=1e-3, le=1e3), NUMBER]
# What is left to remove is far from the white noise that the colour model knows. The grey one does better on these.
_OPPONENT = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype(np.float32)
_LARGEST_WEIGHT = 1e6  # of the image's range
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
        return DEFAULT_RATIO if self.regulariser == "tgv" else None

    def denoiser(self, stack: Stack, store: ModelStore) -> Model | None:
        given = [
            name
            for name in ("regulariser", "tolerance", "max_iterations", "spacing")
            if getattr(self, name) is not None
        ]
        if not self.asks_for_network():
            if self.method == "solver" or given or len(stack.space) > 2:
                return None
        elif len(stack.space) > 2:
            raise InputError("not_trained", "The network was not trained for volumes. Use method=solver.", "volume")
        elif given:
            raise InputError(
                "conflicting_options", "Only the solver takes it. Leave it out, or use method=solver.", given[0]
            )
        model, channels = store.find("denoise", self.model or "denoise-grey"), stack.values.shape[-1]
        if model.card.colours not in (1, channels):
            raise InputError("not_trained", f"It takes 3 channels, and the image has {channels}.", "model")
        return model


def denoising_with(model: Model, device: Device, colours: bool) -> Denoise:
    """A grey model gets RGB as brightness and two differences. Without `colours` it leaves the latter as they are."""

    def apply(image: Floats, level: float, progress: Progress) -> Floats:
        level = min(level, 1.5 * float(image.std()))  # No network has seen more noise than the image has contrast.
        return model.apply(image, (level,), device=device, progress=progress) if level > 1e-6 else image

    def denoise(image: Floats, level: float, progress: Progress) -> Floats:
        if model.card.colours > 1:
            return apply(image, level, progress)
        is_rgb = image.shape[2] == 3
        planes = image @ _OPPONENT.T if is_rgb else image.copy()
        count, level = (1, level * 3**0.5) if is_rgb and not colours else (image.shape[2], level)
        for at in range(count):
            planes[..., at : at + 1] = apply(planes[..., at : at + 1], level, part_of(progress, at, count))
        return planes @ _OPPONENT if is_rgb else planes

    return denoise


@dataclass(frozen=True)
class Scale:
    """The solvers see (value − low) / span."""

    low: float
    span: float

    def down(self, values: NDArray[Any]) -> Array:
        return np.subtract(values, self.low, dtype=float, order="C") / self.span

    def up(self, values: Array) -> Array:
        return values * np.float64(self.span) + self.low


@dataclass(frozen=True)
class Spacing:
    """`relative` is each axis's over the `least`."""

    relative: tuple[float, ...]
    least: float
    warnings: list[str]

    @classmethod
    def of(cls, stack: Stack, options: StackOptions) -> "Spacing":
        given, warnings = spacing_of(stack, options.spacing)
        sides = [1 / weight for weight in axis_weights(1, given, len(stack.space))]
        if not 1e-6 <= min(sides) <= max(sides) <= 1e6:
            raise InputError("out_of_range", "Each must lie from 1e-6 to 1e6. Use another unit.", "spacing")
        return cls(tuple(side / min(sides) for side in sides), min(sides), warnings)

    def regulariser(self, weight: float, ratio: float | None) -> Regulariser:
        return Regulariser(weight / self.least, self.relative, ratio and ratio / self.least)


def check_weight(scaled: float) -> None:
    if not scaled <= _LARGEST_WEIGHT:
        raise InputError("out_of_range", "It exceeds a million times the image's range. Lower it.", "weight")


def solved(
    problem: Problem, options: StackOptions, device: Device, progress: Progress, factor: float, offset: float = 0
) -> tuple[Array, Report]:
    """The image. The report's energies are the problem's, times `factor`, plus `offset`."""
    found = solve(problem, options.tolerance, options.max_iterations, device, progress)
    bound, warnings = found.lower_bound, []
    if bound is None:
        warnings += [_NO_BOUND] * bool(options.tolerance)
    if not found.settled:
        unsettled = (
            f"Stopped after {found.iterations} iterations, with the energy still changing. Raise max_iterations."
        )
        warnings.append(unsettled if bound is None else stopped_early(found.iterations))
    return found.primal[0], Report(
        method="solver",
        iterations=found.iterations,
        energy=found.energy * factor + offset if math.isfinite(found.energy) else None,
        lower_bound=None if bound is None else bound * factor + offset,
        converged=found.converged,
        warnings=warnings,
    )


def frame_by_frame(
    stack: Stack,
    result: StackResult,
    restore: Callable[[Index, Progress], Report],
    progress: Progress,
    warnings: list[str],
) -> Answer:
    """`restore` stores each frame in `result`."""
    reports, sizes = [], []
    for number, index in enumerate(stack.indices()):
        (part := part_of(progress, number, stack.count))(0)
        reports.append(restore(index, part))
        missing = missing_pixels(stack.values[index], stack.nodata) if stack.has_holes else None
        sizes.append(math.prod(stack.space) - (0 if missing is None else int(np.count_nonzero(missing))))
    report = combined(reports, sizes)
    return Answer({"image": result.raster}, replace(report, warnings=stack.warnings + warnings + report.warnings))


def solver_memory(values: int, axes: int, second_order: bool) -> int:
    """On the host, where the bound is found in float64. A GPU takes under half of it."""
    components = 2 + axes + second_order * (axes + axes * (axes + 1) // 2)
    return values * (80 + 52 * components) + 10_000_000
