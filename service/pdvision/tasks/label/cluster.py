import dataclasses

import numpy as np

from pdvision.devices import Device
from pdvision.errors import InputError, TooLargeError
from pdvision.pipeline.images import check_finite
from pdvision.pipeline.options import LearnedOptions
from pdvision.pipeline.report import Answer, with_model
from pdvision.pipeline.task import Context, Input, Inputs, Job, Output, Task
from pdvision.solvers.clustering import cluster, compile_kernels
from pdvision.tasks.label.labelling import blank_labels, check_potentials, solver_report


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
        # Distances ignore an offset, and a model for any features the scale too; float32 would not.
        centred = points - points.mean(0, dtype=np.float64)
        with np.errstate(over="ignore"):
            potentials = model.run(centred / (1 if model.card.channels else np.abs(centred).max() or 1))
            check_potentials(potentials | {"squares": np.square(potentials["embedded"]).sum(1) * 4}, "points")
        result = cluster(
            potentials["embedded"],
            float(potentials["penalty"]),
            options.tolerance,
            options.max_iterations,
            context.progress,
        )
        found = zip(("exemplars", "labels"), np.unique(result.labels, return_inverse=True), strict=True)
        outputs = {name: dataclasses.replace(blank, values=values.astype(blank.values.dtype)) for name, values in found}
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
