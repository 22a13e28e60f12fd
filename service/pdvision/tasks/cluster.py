import numpy as np

from pdvision.errors import InputError, TooLargeError
from pdvision.formats import Raster
from pdvision.solvers.clustering import cluster
from pdvision.tasks.images import check_finite
from pdvision.tasks.labelling import blank_labels, check_potentials, solver_report
from pdvision.tasks.options import LearnedOptions
from pdvision.tasks.report import Answer, credited
from pdvision.tasks.task import Context, Input, Inputs, Job, Task


def _plan(inputs: Inputs, options: LearnedOptions, context: Context) -> Job:
    source = inputs["points"]
    points = source.values[:, None] if source.values.ndim == 1 else source.values
    model = context.store.find_crf("cluster", options.model or "cluster")
    if points.ndim != 2 or model.card.channels not in (None, points.shape[1]):
        detail = f"Its shape is {points.shape}, and the model takes (points, {model.card.channels or 'features'})."
        raise InputError("invalid_shape", detail, "points")
    if len(points) > context.limits.max_points:
        detail = f"It has {len(points):,} points, and the limit is {context.limits.max_points:,}. Send a sample."
        raise TooLargeError("too_large", detail, "points")
    check_finite(points, "points")
    blank = blank_labels((len(points),), len(points), source.origin)

    def compute() -> Answer:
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
        outputs = {name: Raster(values.astype(blank.values.dtype), source.origin) for name, values in found}
        return Answer(outputs, credited(solver_report(result), "crf", model))

    return Job({"labels": blank, "exemplars": blank}, compute, 24 * len(points) ** 2 + 32 * points.size)


def _warm_up() -> None:
    cluster(np.eye(3), 1.0)


CLUSTER = Task(
    name="cluster",
    summary="Groups points around exemplars by a learned distance, and finds the number of clusters itself.",
    inputs=(Input("points", "(points, features)."),),
    options=LearnedOptions,
    outputs=("labels", "exemplars"),
    plan=_plan,
    warm_up=_warm_up,
)
