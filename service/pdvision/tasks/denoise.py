import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pdvision.arrays import blocks, moments
from pdvision.errors import InputError
from pdvision.runtime.model import Model
from pdvision.solvers.noise import estimate_sigma, unclipped
from pdvision.tasks.images import IMAGE, Image
from pdvision.tasks.options import ImageOptions, ModelOptions, NonNegative, Options
from pdvision.tasks.report import Answer, Report
from pdvision.tasks.task import Context, Inputs, Job, Task


class _NoiseOptions(Options):
    sigma: NonNegative | None = Field(
        None, description="The noise's standard deviation; 25 of 255 is 0.098. Estimated when absent."
    )


class DenoiseOptions(ImageOptions, ModelOptions, _NoiseOptions):
    pass


def _is_grey(image: Image) -> bool:
    """A grey picture saved as RGB counts: its channels share one noise, which no colour model expects."""
    values = image.values
    return all((values[part, :, 1:] == values[part, :, :1]).all() for part in blocks(values))


def _denoised(values: NDArray[np.number], sigma: float, model: Model, context: Context) -> NDArray[np.floating]:
    if model.card.learned_from_pairs:  # It has seen its camera's clipping.
        return model.apply(values, (sigma,), progress=context.progress)
    result = model.apply(unclipped(values, sigma), (sigma,), progress=context.progress)
    return np.clip(result, values.min(), values.max(), out=result)


def _plan(inputs: Inputs, options: DenoiseOptions, context: Context) -> Job:
    image = Image.of(inputs["image"], "image", None, context.limits)
    if image.unit > 1 and (options.sigma or 0) > 1:
        detail = f"On an integer image it is a share of the type's range. Divide it by {image.unit:.0f}."
        raise InputError("invalid_option", detail, "sigma")
    channels, grey = image.values.shape[2], _is_grey(image)
    default = "denoise-colour" if channels == 3 and not grey else "denoise-grey"
    model = context.store.find("denoise", options.model or default)
    if model.card.colours not in (1, channels):
        raise InputError("not_trained", f"It takes 3 channels, and the image has {channels}.", "model")
    values = image.values[..., :1] if grey and model.card.colours == 1 else image.values

    def compute() -> Answer:
        sigma = estimate_sigma(values) / image.unit if options.sigma is None else options.sigma
        std = moments(values)[1] / image.unit
        # Past the image's whole spread a larger sigma could mean nothing more, and the network has never seen one.
        usable = min(sigma, 1.5 * std)
        if usable:
            result = _denoised(values, usable * image.unit, model, context)
        else:
            result = values.astype(np.result_type(values.dtype, np.float32))
        if values is not image.values:
            result = result.repeat(channels, 2)
        warning = "sigma is larger than the image's own standard deviation. Check its units, or leave it out."
        warnings = [warning] if 0 < usable < sigma else []
        report = Report(method="network", model=model.name, device=model.device, sigma=sigma, warnings=warnings)
        return Answer({"image": image.restored(result, options.dtype)}, report)

    return Job(
        {"image": image.expected(options.dtype)},
        compute,
        image.values.size * (14 + 2 * values.itemsize) + model.memory(image.space),
    )


DENOISE = Task(
    name="denoise",
    summary="Removes noise with a trained network.",
    inputs=(IMAGE,),
    options=DenoiseOptions,
    outputs=("image",),
    plan=_plan,
)
