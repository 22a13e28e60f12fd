"""The task `inpaint`: its checks, its memory and its report. `filling.py` fills each frame."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.executor import run_each
from pdvision.pipeline.images import STACK
from pdvision.pipeline.planes import ImageWriter, Index, Mask, Stack
from pdvision.pipeline.report import Answer, Report, combined, with_warnings
from pdvision.pipeline.task import Context, Input, Inputs, Job, Output, Task
from pdvision.progress import Progress
from pdvision.runtime.model import Model
from pdvision.solvers.mrf import graphs
from pdvision.solvers.patches import piece_memory, pieces_of
from pdvision.solvers.primal_dual import compile_kernels
from pdvision.solvers.restoration.priors import windows_on
from pdvision.tasks.restore.filling import Filling, InpaintOptions
from pdvision.tasks.restore.gaps import Gaps, feathered_edges
from pdvision.tasks.restore.masks import read_mask
from pdvision.tasks.restore.restoring import solver_memory
from pdvision.tasks.restore.texturing import Texturing, frames_in_order

_NEARLY_ALL = 0.9  # of the pixels


@dataclass
class _Survey:
    """What the frames' gaps add up to."""

    filled: int = 0  # pixels
    stranded: int = 0  # pixels
    largest_region: int = 0  # the most pixels that take part in one frame's smooth filling
    largest_mosaic: tuple[int, ...] = (1, 1)  # the shape of the most that the network sees of one frame
    texture_memory: int = 0  # the most bytes that copying texture takes in one frame
    fills_all_transparent: bool = True

    @classmethod
    def of(cls, filling: Filling, limits: Limits) -> "_Survey":
        survey = cls()
        for index in frames_in_order(filling.stack):
            limits.go_on()
            survey._add(filling, index)
        return survey

    def _add(self, filling: Filling, index: Index) -> None:
        stack = filling.stack
        gaps = Gaps.of(stack, filling.mask, index)
        pixels = int(np.count_nonzero(gaps.holes))
        self.filled += pixels
        self.stranded += gaps.stranded
        transparent = stack.transparent(index)
        if transparent is not None and not gaps.holes[transparent].all():
            self.fills_all_transparent = False

        thin = gaps
        textured = filling.textured_holes(index, gaps)
        if textured is not None:
            thin = gaps.without(textured)
            pieces = pieces_of(gaps.holes & ~thin.holes)
            for_a_piece = max((piece_memory(piece, stack.channels) for piece in pieces), default=0)
            for_the_frame = 12 * gaps.holes.size + pixels * (50 + 40 * stack.channels)
            self.texture_memory = max(self.texture_memory, for_a_piece + for_the_frame)
        if thin.holes.any():
            self.largest_region = max(self.largest_region, int(np.count_nonzero(filling.mending.region(thin))))
            if filling.mending.model:
                self.largest_mosaic = max(self.largest_mosaic, windows_on(thin.holes)[0].shape, key=math.prod)

    def warnings(self, mask: Mask | None) -> list[str]:
        warnings = []
        if self.stranded:
            warnings.append(f"{self.stranded:,} pixels border on nothing known, and were left as they are.")
        if not self.filled:
            warnings.append("The mask marks no pixel, so nothing was filled. Non-zero means fill.")
        if mask is not None and self.filled > _NEARLY_ALL * mask.size:
            warnings.append("The mask marks nearly everything. Non-zero means fill: is it inverted?")
        return warnings


def _with_infinity_missing(image: Raster) -> Raster:
    """Return the image with infinity as its `nodata`, if it holds any. Disparity and depth maps mark their gaps so."""
    if image.values.dtype.kind != "f" or image.nodata is not None:
        return image
    infinite = np.isinf(image.values)
    return replace(image, nodata=float(image.values.flat[infinite.argmax()])) if infinite.any() else image


def _frame_memory(stack: Stack, survey: _Survey, model: Model | None, second_order: bool) -> tuple[int, int]:
    """Return the most bytes that one frame takes on the host, and on a GPU."""
    axes = len(stack.space)
    values = survey.largest_region * stack.channels
    memory = solver_memory(values, axes, second_order) + 40 * axes * survey.largest_region
    gpu_memory = memory
    if model:
        mosaic = math.prod(survey.largest_mosaic) * (60 + 30 * stack.channels)
        memory = max(memory, 60 * values + mosaic) + model.memory(survey.largest_mosaic)
        gpu_memory = mosaic + model.gpu_memory(survey.largest_mosaic, stack.channels)
    pixels = math.prod(stack.space)
    masks = 24 * pixels + 3 * stack.frame_size if stack.has_holes else 8 * pixels
    return memory + survey.texture_memory + masks, gpu_memory


def _make_erased_parts_opaque(writer: ImageWriter, stack: Stack, index: Index, gaps: Gaps) -> None:
    transparent = stack.transparent(index)
    if transparent is None:
        return
    feather = feathered_edges(stack.alpha(index)) if gaps.feather is None else gaps.feather
    writer.make_opaque(index, transparent if feather is None else transparent | feather)


def _report_of_all(reports: list[Report], stack: Stack) -> Report:
    """Return one report for the frames. It names patches, and the model, if any frame used them."""
    report = combined(reports, [stack.frame_size] * stack.count)
    if all(each.method != "patches" for each in reports):
        return report
    return replace(report, method="patches", model=next((each.model for each in reports if each.model), None))


def _plan(inputs: Inputs, options: InpaintOptions, context: Context) -> Job:
    image = _with_infinity_missing(inputs["image"])
    stack = Stack(image, "image", options.axes, options.volume, options.nodata, context.limits)
    mask, mask_warnings = read_mask(inputs["mask"], stack) if "mask" in inputs else (None, [])
    if mask is None and not stack.has_holes:
        detail = "No pixel is NaN, nodata or transparent. Give a mask, or the value of nodata."
        raise InputError("missing_field", detail, "mask")
    filling = Filling.of(stack, mask, options, context)
    survey = _Survey.of(filling, context.limits)
    if survey.stranded and not survey.filled:
        detail = "It covers everything, or borders on no known pixel, so there is nothing to fill from."
        raise InputError("nothing_known", f"{detail} Non-zero means fill.", "mask")
    warnings = stack.warnings + mask_warnings + survey.warnings(mask)

    def compute(device: Device) -> Answer:
        writer = ImageWriter(stack, options.dtype)
        texturing = Texturing(stack)

        def fill_frame(index: Index, progress: Progress) -> Report:
            # Only the surroundings of the holes are read, so that time follows their size and not the image's.
            gaps = Gaps.of(stack, mask, index)
            fill, report = filling.fill(index, gaps, texturing, device, progress)
            writer.write_holes(index, gaps.holes, fill, gaps.absent)
            if survey.fills_all_transparent:  # Otherwise the transparency is the picture's outline, which must stay.
                _make_erased_parts_opaque(writer, stack, index, gaps)
            return report

        reports = run_each(fill_frame, frames_in_order(stack), context.progress, side_by_side=False)
        report = with_warnings(_report_of_all(reports, stack), warnings + texturing.warnings)
        return Answer({"image": writer.raster}, report)

    expected = ImageWriter.expected(stack, options.dtype)
    memory, gpu_memory = _frame_memory(stack, survey, filling.mending.model, second_order=options.ratio is not None)
    return Job({"image": expected}, compute, expected.values.nbytes + memory, gpu_memory)


INPAINT = Task(
    name="inpaint",
    summary="Fills holes and scratches, and so removes objects. Known pixels stay exactly as they are.",
    inputs=(
        STACK,
        Input(
            "mask",
            "The image's size: non-zero is filled. Without it, the missing and transparent pixels are.",
            required=False,
        ),
    ),
    options=InpaintOptions,
    returns=(Output("image", "The filled image, in the input's type and shape."),),
    plan=_plan,
    example=('[[0, 1, np.nan, 3, 4]], regulariser="tgv"', "result.image.round(1).tolist()"),
    prints="[[0.0, 1.0, 2.0, 3.0, 4.0]]",
    warm_ups=(compile_kernels, graphs.compile_kernels),
)
