"""The task `denoise`: its options, its plan, and the order in which it visits a stack's frames."""

import functools
import math
from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from pdvision.devices import CPU, Device, DeviceArray
from pdvision.errors import InputError
from pdvision.pipeline import executor
from pdvision.pipeline.images import STACK
from pdvision.pipeline.options import NUMBER, ImageOptions, ModelOptions, NonNegative, Options
from pdvision.pipeline.planes import DifferenceWriter, Frame, ImageWriter, Index, Planes, Series, Stack, as_batch
from pdvision.pipeline.report import Answer, Report
from pdvision.pipeline.task import Context, Inputs, Job, Output, Task
from pdvision.progress import Progress, part_of
from pdvision.solvers.denoising.blocks import MaskedImage
from pdvision.tasks.denoise.frames import FrameReader
from pdvision.tasks.denoise.neighbours import window_memory
from pdvision.tasks.denoise.request import Request
from pdvision.tasks.denoise.splitting import denoised_frames

Write = Callable[[Planes, DeviceArray], None]
_CLEAN = "No noise was found, so nothing was removed. Give sigma to denoise it all the same."
_MOST_NEIGHBOURS = 16
_BYTES_PER_VALUE = 20  # Copies of a frame in floats, on its way through the network and out.
_EXTRA_BYTES_FOR_HOLES = 24
_JUDGING_BYTES = 20_000_000


class _NoiseOptions(Options):
    sigma: NonNegative | None = Field(
        None, description="The standard deviation of white noise; 25 of 255 is 0.098. Without it, any noise is found."
    )
    strength: Annotated[float, Field(ge=0, le=2), NUMBER] = Field(1.0, description="The share of the noise to remove.")
    neighbours: Annotated[int, Field(ge=0, le=_MOST_NEIGHBOURS), NUMBER] = Field(
        3, description="In a stack, how many frames or slices on each side help with each one."
    )


class DenoiseOptions(ImageOptions, ModelOptions, _NoiseOptions):
    pass


def _request(stack: Stack, options: DenoiseOptions, context: Context, device: Device) -> Request:
    return Request(
        store=context.store,
        device=device,
        model=options.model,
        sigma=None if options.sigma is None else options.sigma * stack.unit,
        strength=options.strength,
        neighbours=options.neighbours,
        unit=stack.unit,
        is_tagged_as_mosaic=stack.source.cfa is not None,
    )


def _lines(series: Series, neighbours: int) -> tuple[list[Index], int]:
    """Return a series' frames line by line, and the length of a line.

    With both time and depth, the lines run along the axis that offers more neighbours, and along time if both do.
    """
    if not series.shape:
        return series.indices, 1
    axis = int(np.argmax(np.minimum(series.shape, 2 * neighbours + 1)))
    numbers = np.moveaxis(np.arange(math.prod(series.shape)).reshape(series.shape), axis, -1)
    indices = series.indices
    return [indices[number] for number in numbers.flat], series.shape[axis]


def _denoise_images(stack: Stack, request: Request, write: Write, progress: Progress) -> None:
    """Denoise a stack whose frames are all unrelated. Small ones run side by side."""

    def denoise_image(frame: Frame, progress: Progress) -> DeviceArray:
        image = FrameReader(lambda _: (frame.values, frame.missing))
        result = next(denoised_frames(image, request, progress))
        return request.device.xp.broadcast_to(result, frame.values.shape)

    batches = executor.batches(stack, stack.indices())
    for number, indices in enumerate(batches):
        planes = stack.read(indices, request.device)
        batch_progress = part_of(progress, number, len(batches))
        results = executor.run_each(
            denoise_image, planes.frames(), batch_progress, side_by_side=True, device=request.device
        )
        write(planes, as_batch(results))


def _denoise_series(stack: Stack, series: Series, request: Request, write: Write, progress: Progress) -> None:
    indices, line_length = _lines(series, request.neighbours)
    written = 0

    @functools.lru_cache(request.neighbours + 2)  # From the frame at hand to its furthest neighbour ahead.
    def planes_of(number: int) -> Planes:
        return stack.read([indices[number]], request.device)

    def read(number: int) -> MaskedImage:
        (frame,) = planes_of(number).frames()
        return frame.values, frame.missing

    def frame_progress(done: float) -> None:
        progress((written + done) / len(indices))

    for number, result in enumerate(
        denoised_frames(FrameReader(read, len(indices), line_length), request, frame_progress)
    ):
        write(planes_of(number), as_batch([result]))
        written = number + 1


def _never_backwards(progress: Progress) -> Progress:
    """Return a progress that reports the furthest share so far. The parts of a frame take turns."""
    furthest = 0.0

    def report(done: float) -> None:
        nonlocal furthest
        furthest = max(furthest, done)
        progress(furthest)

    return report


def _report(stack: Stack, options: DenoiseOptions, request: Request) -> Report:
    findings = request.findings
    warnings = [*stack.warnings, *sorted(request.warnings)]
    sigma = options.sigma
    if sigma is None:
        squares = [(finding.noise_level / stack.unit) ** 2 for finding in findings]
        sigma = math.sqrt(np.average(squares, weights=[finding.frames for finding in findings]))
        if not sigma:
            warnings.append(_CLEAN)
    models = sorted({name for finding in findings for name in finding.models})
    return Report(method="network", model=",".join(models), sigma=sigma, warnings=warnings)


def _compute(stack: Stack, options: DenoiseOptions, context: Context, device: Device) -> Answer:
    writers: dict[str, ImageWriter | DifferenceWriter] = {"image": ImageWriter(stack, options.dtype)}
    if context.wants("noise"):
        writers["noise"] = DifferenceWriter(stack)

    def write(planes: Planes, result: DeviceArray) -> None:
        for writer in writers.values():
            writer.write(planes, result)

    request = _request(stack, options, context, device)
    progress = _never_backwards(context.progress)
    all_series = stack.series
    if len(all_series) == stack.count:
        _denoise_images(stack, request, write, progress)
    else:
        for number, series in enumerate(all_series):
            _denoise_series(stack, series, request, write, part_of(progress, number, len(all_series)))
    return Answer({name: writer.raster for name, writer in writers.items()}, _report(stack, options, request))


def _plan(inputs: Inputs, options: DenoiseOptions, context: Context) -> Job:
    stack = Stack(inputs["image"], "image", options.axes, None, options.nodata, context.limits)
    if stack.unit > 1 and (options.sigma or 0) > 1:
        detail = f"On an integer image it is a share of the type's range. Divide it by {stack.unit:.0f}."
        raise InputError("invalid_option", detail, "sigma")
    model = _request(stack, options, context, CPU).white_model(stack.channels)
    if model.card.colours not in (1, stack.channels):
        raise InputError("not_trained", f"This model takes 3 channels, and the image has {stack.channels}.", "model")
    expected = {"image": ImageWriter.expected(stack, options.dtype), "noise": DifferenceWriter.expected(stack)}

    bytes_per_value = _BYTES_PER_VALUE + stack.values.itemsize + (_EXTRA_BYTES_FOR_HOLES if stack.has_holes else 0)
    memory = executor.host_memory(
        stack, stack.frame_size * bytes_per_value + model.memory(stack.space) + _JUDGING_BYTES
    )
    window = min(2 * options.neighbours + 1, _lines(stack.series[0], options.neighbours)[1])
    if window > 1:
        memory += window_memory(math.prod(stack.space), stack.channels, window)
    memory += sum(raster.values.nbytes for name, raster in expected.items() if name == "image" or context.wants(name))
    gpu_memory = model.gpu_memory(
        stack.space, stack.channels, max(window, min(executor.batch_size(stack), stack.count))
    )
    return Job(expected, functools.partial(_compute, stack, options, context), memory, gpu_memory)


DENOISE = Task(
    name="denoise",
    summary="Removes the noise of cameras, microscopes and scanners with a trained network.",
    inputs=(STACK,),
    options=DenoiseOptions,
    returns=(
        Output("image", "The denoised image, in the input's type and shape."),
        Output("noise", "What was removed, as float32.", on_request=True),
    ),
    plan=_plan,
    example=("np.random.default_rng(0).poisson(5, (64, 64)) / 5", "bool(result.image.std() < 0.1)"),
    prints="True",
)
