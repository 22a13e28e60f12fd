import math
from typing import Any

from numpy.typing import NDArray
from pydantic import Field

from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.solvers import mrf
from pdvision.solvers.mrf.networks import cut_by_network
from pdvision.taskkit.edges import EDGE_WEIGHTS
from pdvision.taskkit.labelling import LABELS, GridEnergy, finish_labelling
from pdvision.taskkit.options import NonNegative, Options, SolverOptions
from pdvision.taskkit.report import Report
from pdvision.taskkit.task import Context, Input, Inputs, Job, Task


class _EnergyOptions(Options):
    weight: NonNegative = Field(1.0, description="The cost of two neighbours with different labels.")


class GraphCutOptions(SolverOptions, _EnergyOptions):
    pass


def _plan(inputs: Inputs, options: GraphCutOptions, context: Context) -> Job:
    energy = GridEnergy.of(inputs, options.weight, options, context.limits)
    if energy.labels != 2:
        detail = f"Its first axis has {energy.labels} labels, and a cut has 2. Put the labels first, or use mrf."
        raise InputError("invalid_shape", detail, "costs")
    model = context.store.find("wrof", options.model or "wrof") if options.asks_for_network() else None
    if model and (options.volume or model.card.axes != 2):
        raise InputError("not_trained", "The network cuts 2D images only. Use method=solver.", "volume")

    def compute(device: Device) -> tuple[NDArray[Any], Report]:
        lattice = energy.lattice(mrf.Pairwise.truncated_linear())
        start = cut_by_network(lattice, model, device, context.progress) if model else None
        return finish_labelling(lattice, model, start, options, options.tolerance or 0, context.progress, device)

    return energy.job(compute, model, linear=False, gpu_memory=120 * math.prod(energy.space))  # For the starting flow.


GRAPH_CUT = Task(
    name="graph-cut",
    summary="A minimum cut: labels 0 and 1 that minimise Σ costs + weight · Σ edge_weights where neighbours differ.",
    inputs=(Input("costs", "(2, height, width): what each label costs at each pixel. Infinity forbids."), EDGE_WEIGHTS),
    options=GraphCutOptions,
    returns=(LABELS,),
    plan=_plan,
    example=("[[[0, 0.6, 0, 3]], [[3, 0.4, 3, 0]]]", "result.labels.tolist()"),
    prints="[[0, 0, 0, 1]]",
    warm_ups=mrf.WARM_UPS,
)
