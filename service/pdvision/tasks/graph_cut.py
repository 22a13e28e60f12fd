from typing import Any

from numpy.typing import NDArray
from pydantic import Field

from pdvision.errors import InputError
from pdvision.solvers import mrf
from pdvision.tasks.edges import EDGE_WEIGHTS
from pdvision.tasks.labelling import GridEnergy, finish_labelling
from pdvision.tasks.network_labels import cut_by_network
from pdvision.tasks.options import NonNegative, Options, SolverOptions
from pdvision.tasks.report import Report
from pdvision.tasks.task import Context, Input, Inputs, Job, Task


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

    def compute() -> tuple[NDArray[Any], Report]:
        lattice = energy.lattice(mrf.Pairwise.truncated_linear())
        start = cut_by_network(lattice, model, context.progress) if model else None
        return finish_labelling(lattice, model, start, options, options.tolerance or 0, context.progress)

    return energy.job(compute, model, linear=False)


GRAPH_CUT = Task(
    name="graph-cut",
    summary="A minimum cut: labels 0 and 1 that minimise Σ costs + weight · Σ edge_weights where neighbours differ.",
    inputs=(Input("costs", "(2, height, width): what each label costs at each pixel. Infinity forbids."), EDGE_WEIGHTS),
    options=GraphCutOptions,
    outputs=("labels",),
    plan=_plan,
    warm_up=mrf.compile_kernels,
)
