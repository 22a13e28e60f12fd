"""The options of `inpaint`, and which method fills which hole of a frame.

`gaps.py` finds the holes. `texturing.py` copies texture into the wide ones, and `mending.py` fills the others.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pdvision.devices import Device, DeviceArray, device_of
from pdvision.errors import InputError
from pdvision.pipeline.planes import Index, Mask, Stack
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Context
from pdvision.progress import Progress, part_of
from pdvision.tasks.restore.gaps import Gaps
from pdvision.tasks.restore.mending import Mending
from pdvision.tasks.restore.restoring import RestoringOptions, SolverSpacing
from pdvision.tasks.restore.texturing import WIDE_FROM, Texturing, WideHoles
from pdvision.units import unit_of

# Takes a frame's place and gaps, and returns its holes that get texture, or None if the frame is filled smoothly.
TexturedHoles = Callable[[Index, Gaps], Mask | None]

_NOT_FOR_PATCHES = ("model", "regulariser", "tolerance", "max_iterations", "spacing")


class InpaintOptions(RestoringOptions):
    method: Literal["auto", "solver", "network", "patches"] = Field(  # type: ignore[assignment]
        "auto",
        description="patches copies texture from the known pixels. network and solver fill smoothly. auto takes "
        f"patches for a picture's holes of {WIDE_FROM} pixels across or more, and the network for all others. It takes "
        "the solver for a volume, or with a regulariser, tolerance, max_iterations or spacing.",
    )

    def check_patches(self, stack: Stack) -> None:
        """Refuse what `method=patches` cannot do."""
        if len(stack.space) > 2:
            detail = "Patches are copied within a plane. Use method=solver, or name the slices T or N in axes."
            raise InputError("conflicting_options", detail, "method")
        for name in _NOT_FOR_PATCHES:
            if getattr(self, name) is not None:
                detail = "method=patches does not take it. Leave one of the two out."
                raise InputError("conflicting_options", detail, name)


@dataclass(frozen=True)
class Filling:
    """One request's stack and mask, and the ways in which its holes are filled."""

    stack: Stack
    mask: Mask | None
    mending: Mending
    textured_holes: TexturedHoles

    @classmethod
    def of(cls, stack: Stack, mask: Mask | None, options: InpaintOptions, context: Context) -> "Filling":
        spacing = SolverSpacing.of(stack, options)
        if options.method == "patches":
            options.check_patches(stack)
            return cls(stack, mask, Mending(None, options, spacing, stack.unit), lambda index, gaps: gaps.holes)
        mending = Mending(options.denoiser(stack, context.store), options, spacing, stack.unit)
        if mending.model and not options.asks_for_network():
            return cls(stack, mask, mending, WideHoles(stack))
        return cls(stack, mask, mending, lambda index, gaps: None)

    def fill(
        self, index: Index, gaps: Gaps, texturing: Texturing, device: Device, progress: Progress
    ) -> tuple[DeviceArray, Report]:
        """Return the (pixels, channels) values for a frame's holes, and a report."""
        values, report = self._fill_holes(index, gaps, texturing, device, progress)
        return _under_the_feather(self.stack, index, gaps, values), report

    def _fill_holes(
        self, index: Index, gaps: Gaps, texturing: Texturing, device: Device, progress: Progress
    ) -> tuple[DeviceArray, Report]:
        frame = self.stack.values[index]
        textured = self.textured_holes(index, gaps)
        if textured is None:
            return self.mending.fill(frame, gaps, device, progress)

        # Scratches go first, so that the texture continues what is already mended.
        values = np.empty((np.count_nonzero(gaps.holes), self.stack.channels))
        report = Report(method="patches")
        thin = gaps.without(textured)
        if thin.holes.any():
            mended, report = self.mending.fill(frame, thin, device, part_of(progress, 0, 2))
            values[thin.holes[gaps.holes]] = device_of(mended).download(mended)
            progress = part_of(progress, 1, 2)
        texturing.fill(index, gaps, gaps.holes & ~thin.holes, values, progress)
        return values, replace(report, method="patches")


def _under_the_feather(stack: Stack, index: Index, gaps: Gaps, fill: DeviceArray) -> DeviceArray:
    """Return the fill with the partly erased pixels laid over it, as an editor would show it on a layer below."""
    alpha = stack.alpha(index)
    if gaps.feather is None or alpha is None:
        return fill
    values: NDArray[Any] = device_of(fill).download(fill)
    rows = gaps.feather[gaps.holes]
    opacity = alpha[gaps.feather][:, None] / unit_of(alpha.dtype)
    values[rows] += opacity * (stack.values[index][gaps.feather] - values[rows])
    return values
