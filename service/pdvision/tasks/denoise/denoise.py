"""The task `denoise`."""

import itertools
import math
from typing import Annotated

import numpy as np
from pydantic import Field

from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.pipeline.images import STACK
from pdvision.pipeline.options import NUMBER, ImageOptions, ModelOptions, NonNegative, Options
from pdvision.pipeline.planes import DifferenceWriter, ImageWriter, Stack, as_batch
from pdvision.pipeline.report import Answer, Report
from pdvision.pipeline.task import Context, Inputs, Job, Output, Task
from pdvision.progress import part_of
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore
from pdvision.tasks.denoise.denoisers import Choice, Denoiser, Series, choose, is_grey

_TOO_LARGE = "sigma is larger than the image's own standard deviation. Check its units, or leave it out."
_CLEAN = "No noise was found, so nothing was removed. Give sigma to denoise it all the same."


class _NoiseOptions(Options):
    sigma: NonNegative | None = Field(
        None, description="The standard deviation of white noise; 25 of 255 is 0.098. Without it, any noise is found."
    )
    strength: Annotated[float, Field(ge=0, le=2), NUMBER] = Field(1.0, description="The share of the noise to remove.")


class DenoiseOptions(ImageOptions, ModelOptions, _NoiseOptions):
    pass


def _models(options: DenoiseOptions, kind: str, store: ModelStore) -> tuple[Model, Model | None]:
    """For white noise, and for any. A model that the user names, or puts in a shipped one's place, serves all."""
    white = store.find("denoise", options.model or f"denoise-{kind}")
    if options.sigma is not None:
        return white, None
    if options.model or store.is_replaced(white.name):
        return white, white if white.card.blind else None
    return white, store.find("denoise", f"denoise-blind-{kind}")


def _series(stack: Stack, colours: list[slice]) -> list[Series]:
    return [Series(stack, series.indices, part) for series in stack.series for part in colours]


def _plan(inputs: Inputs, options: DenoiseOptions, context: Context) -> Job:
    stack = Stack(inputs["image"], "image", options.axes, None, options.nodata, context.limits)
    if stack.unit > 1 and (options.sigma or 0) > 1:
        detail = f"On an integer image it is a share of the type's range. Divide it by {stack.unit:.0f}."
        raise InputError("invalid_option", detail, "sigma")
    channels, grey = stack.values.shape[-1], is_grey(stack)
    white, blind = _models(options, "colour" if channels == 3 and not grey else "grey", context.store)
    if white.card.colours not in (1, channels):
        raise InputError("not_trained", f"It takes 3 channels, and the image has {channels}.", "model")
    # A grey model for any noise judges each colour by itself. A grey picture's one result serves all of its colours.
    repeats = grey and white.card.colours == 1
    group = 1 if repeats else white.card.colours if blind else channels
    parts = _series(stack, [slice(first, first + group) for first in range(0, 1 if repeats else channels, group)])
    expected = {"image": ImageWriter.expected(stack, options.dtype), "noise": DifferenceWriter.expected(stack)}

    def compute(device: Device) -> Answer:
        writers: dict[str, ImageWriter | DifferenceWriter] = {"image": ImageWriter(stack, options.dtype)}
        if context.wants("noise"):
            writers["noise"] = DifferenceWriter(stack)
        choices, warnings = [], list(stack.warnings)
        steps = itertools.count()
        for series in parts:
            given = None if options.sigma is None else Choice(white, options.sigma * stack.unit)
            choices.append(choice := given or choose(series, white, blind, context.store))
            denoiser, colours = Denoiser(series, choice, options.strength), slice(None) if repeats else series.colours
            warnings += [_TOO_LARGE] * (bool(given) and 0 < denoiser.sigma < choice.sigma)
            for index in series.indices:
                progress = part_of(context.progress, next(steps), len(parts) * len(series.indices))
                planes = stack.read([index], colours=colours)
                (frame,) = planes.frames()
                result = denoiser(frame.values[..., :group], device, progress)
                for writer in writers.values():
                    writer.write(planes, as_batch([result]))
        sigma = math.sqrt(np.mean([(choice.sigma * bool(choice.share) / stack.unit) ** 2 for choice in choices]))
        report = Report(
            method="network",
            model=",".join(dict.fromkeys(choice.model.name for choice in choices)),
            sigma=sigma if options.sigma is None else options.sigma,
            warnings=list(dict.fromkeys(warnings + [_CLEAN] * (not any(choice.share for choice in choices)))),
        )
        return Answer({name: writer.raster for name, writer in writers.items()}, report)

    memory = stack.frame_size * (16 + stack.values.itemsize + 24 * stack.has_holes) + white.memory(stack.space)
    memory += sum(raster.values.nbytes for name, raster in expected.items() if name == "image" or context.wants(name))
    return Job(expected, compute, memory + 20_000_000, white.gpu_memory(stack.space, channels))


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
