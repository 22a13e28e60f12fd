"""The task `cluster`: groups points around exemplars."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import Device
from pdvision.errors import InputError, TooLargeError
from pdvision.pipeline.options import LearnedOptions
from pdvision.pipeline.planes import check_finite
from pdvision.pipeline.report import Answer, with_model
from pdvision.pipeline.task import Context, Input, Inputs, Job, Output, Task
from pdvision.runtime.features import FeatureModel
from pdvision.solvers.clustering import cluster, compile_kernels
from pdvision.tasks.label.labelling import blank_labels, check_potentials, solver_report


def _embedded(points: NDArray[Any], model: FeatureModel) -> tuple[NDArray[Any], float]:
    """Return the points in the space of the learned distance, and what each exemplar costs."""
    # Distances ignore an offset, and a model for any features the scale too; float32 would not.
    centred = points - points.mean(0, dtype=np.float64)
    if not model.card.channels:
        centred /= np.abs(centred).max() or 1
    with np.errstate(over="ignore"):
        potentials = model.run(centred)
        largest_distances = 4 * np.square(potentials["embedded"]).sum(1)
    check_potentials(potentials | {"distances": largest_distances}, "points")
    return potentials["embedded"], float(potentials["penalty"])


def _plan(inputs: Inputs, options: LearnedOptions, context: Context) -> Job:
    source = inputs["points"]
    points = source.values[:, None] if source.values.ndim == 1 else source.values
    model = context.store.find_features("cluster", options.model or "cluster")
    if points.ndim != 2 or model.card.channels not in (None, points.shape[1]):
        detail = f"Its shape is {points.shape}, and the model takes (points, {model.card.channels or 'features'})."
        raise InputError("invalid_shape", detail, "points")
    if len(points) > context.limits.max_points:
        detail = f"It has {len(points):,} points, and the limit is {context.limits.max_points:,}. Send a sample."
        raise TooLargeError("too_large", detail, "points")
    check_finite(points, "points")
    blank = blank_labels((len(points),), len(points), source)

    def compute(device: Device) -> Answer:
        embedded, penalty = _embedded(points, model)
        result = cluster(embedded, penalty, options.tolerance, options.max_iterations, context.progress)
        exemplars, labels = np.unique(result.labels, return_inverse=True)
        outputs = {
            "labels": dataclasses.replace(blank, values=labels.astype(blank.values.dtype)),
            "exemplars": dataclasses.replace(blank, values=exemplars.astype(blank.values.dtype)),
        }
        return Answer(outputs, with_model(solver_report(result), "crf", model))

    return Job({"labels": blank, "exemplars": blank}, compute, 24 * len(points) ** 2 + 32 * points.size)


CLUSTER = Task(
    name="cluster",
    summary="Groups points around exemplars by a learned distance, and finds the number of clusters itself.",
    inputs=(Input("points", "(points, features), as an array or a CSV file.", kind="table"),),
    options=LearnedOptions,
    returns=(
        Output("labels", "Each point's cluster, from 0."),
        Output("exemplars", "The index of each cluster's exemplar."),
    ),
    plan=_plan,
    example=("np.eye(3).repeat(10, 0)", "len(result.exemplars)"),
    prints="3",
    warm_ups=(compile_kernels,),
)
