"""The task `crf`: labels pixels by a trained conditional random field."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pdvision.devices import Device
from pdvision.errors import InputError, TooLargeError
from pdvision.pipeline.images import IMAGE, Image
from pdvision.pipeline.options import LearnedOptions
from pdvision.pipeline.planes import check_finite
from pdvision.pipeline.report import Report, with_model
from pdvision.pipeline.task import Context, Input, Inputs, Job, Task
from pdvision.runtime.features import FeatureModel
from pdvision.solvers import mrf
from pdvision.solvers.mrf.potentials import Potentials
from pdvision.tasks.label.labelling import LABELS, check_potentials, labelling_job, solver_memory, solver_report
from pdvision.units import as_channels


class CrfOptions(LearnedOptions):
    model: str | None = Field(
        None, description="The name of the model to run. It is required.", examples=["piecewise-constant"]
    )


def _features(inputs: Inputs, model: FeatureModel, context: Context) -> NDArray[Any]:
    """Return the model's input as (channels, height, width)."""
    channels = model.card.channels or 1
    if "image" in inputs:
        image = Image.of(inputs["image"], "image", context.limits)
        features = as_channels(image.values, channels)
        if features is not None:
            return features
        detail = f"It has {image.values.shape[2]} channels, and the model takes {channels}. Send them as features."
        raise InputError("invalid_shape", detail, "image")
    raster = inputs["features"]
    features = raster.values[None] if raster.values.ndim == 2 else raster.values
    is_colour_picture = raster.is_picture and raster.values.ndim > (3 if raster.pages else 2)
    if features.ndim != 3 or len(features) != channels or is_colour_picture:
        detail = f"Its shape is {raster.values.shape}, and the model takes ({channels}, height, width)."
        raise InputError("invalid_shape", detail, "features")
    check_finite(features, "features")
    return features


def _plan(inputs: Inputs, options: CrfOptions, context: Context) -> Job:
    if len(inputs) != 1:
        code = "conflicting_options" if inputs else "missing_field"
        raise InputError(code, "Give an image or features: one of the two.", "image")
    ((field, source),) = inputs.items()
    model = context.store.find_features("crf", options.model)
    features = _features(inputs, model, context)
    labels = model.card.labels or 1
    context.limits.check_labels(labels, "model")
    most = context.limits.max_costs // labels
    if features[0].size > most:
        detail = f"With the model's {labels} labels it may have {most:,} pixels. Crop it."
        raise TooLargeError("too_large", detail, field)

    def compute(device: Device) -> tuple[NDArray[Any], Report]:
        with np.errstate(over="ignore"):
            potentials = model.run_in_tiles(features, device, context.progress)
        check_potentials(potentials, field)
        result = Potentials(**potentials).solve(options.tolerance, options.max_iterations, context.progress)
        return result.labels, with_model(solver_report(result), "crf", model)

    space = features.shape[1:]
    if model.card.recipe.get("network", {}).get("windows", False):
        solver = 2 * solver_memory(labels, space, cuts=False, cliques=True)
    else:
        solver = solver_memory(labels, space, cuts=False)
    network = model.memory(features.shape)
    return labelling_job(space, labels, source, compute, solver + network, gpu_memory=network)


CRF = Task(
    name="crf",
    summary="Labels each pixel by minimising a trained CRF's energy, with a proven lower bound.",
    inputs=(
        dataclasses.replace(IMAGE, required=False),
        Input("features", "(channels, height, width), in place of an image.", required=False),
    ),
    options=CrfOptions,
    returns=(LABELS,),
    plan=_plan,
    example=('np.full((4, 4), 90, np.uint8), model="piecewise-constant"', "result.labels.shape"),
    prints="(4, 4)",
    warm_ups=mrf.WARM_UPS,
)
