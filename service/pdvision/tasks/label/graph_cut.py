"""The task `graph-cut`: the exact labelling with two labels."""

import math
from typing import Any

from numpy.typing import NDArray

from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.pipeline.edges import EDGE_WEIGHTS
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Context, Input, Inputs, Job, Task
from pdvision.solvers import mrf
from pdvision.solvers.mrf.level_sets.networks import cut_by_network
from pdvision.tasks.label.energies import FURTHER_INPUTS, Energy, EnergyOptions
from pdvision.tasks.label.labelling import LABELS, finish_labelling, solver_report


def _plan(inputs: Inputs, options: EnergyOptions, context: Context) -> Job:
    energy = Energy.of(inputs, options, context.limits)
    potts = mrf.Pairwise.truncated_linear()
    if energy.labels != 2:
        detail = f"Its first axis has {energy.labels} labels, and a cut has 2. Set label_axis, or use mrf."
        raise InputError("invalid_shape", detail, energy.unaries.field)
    model = context.store.find("wrof", options.model or "wrof") if options.asks_for_network() else None
    if model and (len(energy.space) != 2 or model.card.axes != 2):
        raise InputError("not_trained", "The network cuts 2D images only. Use method=solver.", "volume")
    tolerance = options.tolerance or 0
    progress = context.progress

    def compute(device: Device) -> tuple[NDArray[Any], Report]:
        if energy.links is not None:
            result = energy.graph(potts).solve(tolerance, options.max_iterations, energy.initial, progress)
            return result.labels, solver_report(result)
        lattice = energy.lattice(potts)
        start = cut_by_network(lattice, model, device, progress) if model else None
        return finish_labelling(lattice, model, start, energy.initial, options, tolerance, progress, device)

    return energy.job(compute, model, potts, gpu_memory=120 * math.prod(energy.space))  # For the starting flow.


GRAPH_CUT = Task(
    name="graph-cut",
    summary="A minimum cut: labels 0 and 1 that minimise Σ costs + weight · Σ edge_weights where neighbours differ.",
    inputs=(
        Input("costs", "(2, height, width): what each label costs at each pixel. Infinity forbids.", required=False),
        EDGE_WEIGHTS,
        *FURTHER_INPUTS,
    ),
    options=EnergyOptions,
    returns=(LABELS,),
    plan=_plan,
    example=("[[[0, 0.6, 0, 3]], [[3, 0.4, 3, 0]]]", "result.labels.tolist()"),
    prints="[[0, 0, 0, 1]]",
    warm_ups=mrf.WARM_UPS,
)
