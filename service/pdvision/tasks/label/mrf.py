"""The task `mrf`: labels a grid, a graph or a UAI file's variables, with a lower bound."""

import json
import math
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.formats import Raster, uai
from pdvision.pipeline.edges import EDGE_WEIGHTS
from pdvision.pipeline.options import NonNegative, Options
from pdvision.pipeline.planes import check_finite
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Context, Input, Inputs, Job, Task
from pdvision.solvers import mrf
from pdvision.solvers.mrf.graphs import minimise_tables
from pdvision.solvers.mrf.hypergraphs.cliques import PnPotts, Tables
from pdvision.solvers.mrf.level_sets.networks import labels_by_network
from pdvision.tasks.label.energies import FURTHER_INPUTS, Energy, EnergyOptions, read_initial
from pdvision.tasks.label.labelling import (
    LABELS,
    LARGEST_COST,
    finish_labelling,
    labelling_job,
    solver_report,
)

_LINEAR_ONLY = "The network takes linear pairwise costs on an image, without regions. Use method=solver."


def _name_or_matrix(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Read the option `pairwise`. A form or a flag writes a matrix as JSON, or as its entries row by row."""
    try:
        if isinstance(value, str) and not value[:1].isalpha():
            value = json.loads(value) if "[" in value else np.array(value.split(","), float)
        if not isinstance(value, str):
            matrix = np.array(value, float)
            value = (matrix.reshape(math.isqrt(matrix.size), -1) if matrix.ndim == 1 else matrix).tolist()
        return validate(value)
    except (ValueError, TypeError, OverflowError, RecursionError, ValidationError):
        raise ValueError("it must be potts, linear, truncated-linear, or a square matrix of finite numbers") from None


class _PairwiseOptions(Options):
    pairwise: Annotated[
        Literal["potts", "linear", "truncated-linear"] | list[list[float]], WrapValidator(_name_or_matrix)
    ] = Field("potts", description="The cost of two neighbours' labels: potts, linear, truncated-linear, or a matrix.")
    truncation: NonNegative | None = Field(None, description="Where truncated-linear stops rising, in labels.")
    region_weight: NonNegative | None = Field(
        None, description="The cost of each region whose pixels do not all take one label."
    )


class MrfOptions(EnergyOptions, _PairwiseOptions):
    pass


def _pairwise(options: MrfOptions, labels: int) -> mrf.Pairwise:
    if (options.pairwise == "truncated-linear") != (options.truncation is not None):
        code = "missing_field" if options.truncation is None else "conflicting_options"
        raise InputError(code, "It goes with pairwise=truncated-linear: give both, or neither.", "truncation")
    if isinstance(options.pairwise, str):
        truncation = {"potts": 1, "linear": labels}.get(options.pairwise, options.truncation or 0)
        return mrf.Pairwise.truncated_linear(min(truncation, labels))
    matrix = np.array(options.pairwise)
    if matrix.shape != (labels, labels):
        raise InputError(
            "shape_mismatch", f"Its shape is {matrix.shape}, and the costs have {labels} labels.", "pairwise"
        )
    if np.abs(matrix).max() > LARGEST_COST:
        raise InputError("out_of_range", f"It holds values beyond {LARGEST_COST:g}. Scale it down.", "pairwise")
    return mrf.Pairwise.of_matrix(matrix)


def _region_ids(regions: Raster, space: tuple[int, ...]) -> NDArray[Any]:
    """Return each pixel's region. In a colour picture each colour is one."""
    ids = regions.values if regions.indices is None else regions.indices
    check_finite(ids, "regions")
    if regions.is_picture and ids.shape[:-1] == space:
        return np.unique(ids.reshape(-1, ids.shape[-1]), axis=0, return_inverse=True)[1]
    if ids.shape != space:
        raise InputError("shape_mismatch", f"Its shape is {ids.shape}, and must be {space}.", "regions")
    return ids


def _mixed_regions(ids: NDArray[Any], labels: int, weight: float) -> PnPotts:
    """Return the cliques that cost `weight` for each region whose nodes differ."""
    order = np.argsort(ids, kind="stable")
    return PnPotts(np.split(order, np.flatnonzero(np.diff(ids[order])) + 1), np.zeros(labels), weight)


def _plan_arrays(inputs: Inputs, options: MrfOptions, context: Context) -> Job:
    energy = Energy.of(inputs, options, context.limits)
    pairwise = _pairwise(options, energy.labels)
    if ("regions" in inputs) != (options.region_weight is not None):
        missing = "region_weight" if "regions" in inputs else "regions"
        raise InputError("missing_field", "regions and region_weight go together: give both, or neither.", missing)
    region_weight = options.region_weight or 0
    if region_weight > LARGEST_COST:
        raise InputError("out_of_range", f"It exceeds {LARGEST_COST:g}. Lower it.", "region_weight")
    regions = _region_ids(inputs["regions"], energy.space) if "regions" in inputs else None
    model = context.store.find("mrf", options.model or "mrf") if options.asks_for_network() else None
    if model and not (pairwise.is_linear(energy.labels) and len(energy.space) == 2):
        raise InputError("not_trained", _LINEAR_ONLY, "pairwise")

    def compute(device: Device) -> tuple[NDArray[Any], Report]:
        if energy.links is not None:
            cliques = [] if regions is None else [_mixed_regions(regions, energy.labels, region_weight)]
            graph = energy.graph(pairwise, *cliques)
            result = graph.solve(options.tolerance, options.max_iterations, energy.initial, context.progress)
            return result.labels, solver_report(result)
        lattice = energy.lattice(pairwise, regions, region_weight)
        start = labels_by_network(lattice, model, device, context.progress) if model else None
        return finish_labelling(lattice, model, start, energy.initial, options, options.tolerance, context.progress)

    return energy.job(compute, model, pairwise, regions is not None)


def _infeasible() -> InputError:
    return InputError("infeasible", "Its entries of 0 forbid every labelling.", "graph")


def _unary_and_tables(graph: uai.Graph) -> tuple[NDArray[np.float64], list[Tables]]:
    """Return a UAI file's costs: (variables, labels) for the single variables, and tables for the larger factors."""
    labels = np.arange(graph.label_counts.max())
    unary = np.where(labels < graph.label_counts[:, None], 0.0, np.inf)
    tables = []
    for variables, costs in graph.factors:
        if np.isinf(costs.reshape(len(costs), -1).min(1)).any():
            raise _infeasible()
        if costs.ndim > 2:
            tables.append(Tables(variables, costs))
        elif costs.ndim == 2:
            np.add.at(unary[:, : costs.shape[1]], variables[:, 0], costs)
        else:  # Factors of no variable are constants.
            unary[0] += costs.sum()
    if np.isinf(unary.min(1)).any():
        raise _infeasible()
    return unary, tables


def _plan_graph(inputs: Inputs, options: MrfOptions, context: Context) -> Job:
    given = [*inputs, *options.model_dump(exclude_defaults=True)]
    surplus = [name for name in given if name not in ("initial", "method", "tolerance", "max_iterations")]
    if surplus:
        raise InputError("conflicting_options", "A graph states its whole energy. Leave this out.", surplus[0])
    try:
        graph = uai.decode(inputs.texts["graph"], context.limits)
    except InputError as error:
        raise error.about("graph") from None
    unary, tables = _unary_and_tables(graph)
    variables, labels = unary.shape
    initial = read_initial(inputs, (variables,), graph.label_counts)

    def compute(device: Device) -> tuple[NDArray[Any], Report]:
        result = minimise_tables(unary, tables, options.tolerance, options.max_iterations, initial, context.progress)
        if result.lower_bound == math.inf:
            raise _infeasible()
        return result.labels, solver_report(result)

    return labelling_job((variables,), labels, Raster(unary), compute, memory=0)  # Reading has claimed it.


def _plan(inputs: Inputs, options: MrfOptions, context: Context) -> Job:
    if options.asks_for_network() and ("graph" in inputs.texts or "regions" in inputs or options.volume):
        raise InputError("not_trained", _LINEAR_ONLY, "method")
    if not {*inputs, *inputs.texts} & {"costs", "probabilities", "graph"}:
        raise InputError("missing_field", "Give costs, probabilities or a graph.", "costs")
    if "graph" in inputs.texts:
        return _plan_graph(inputs, options, context)
    return _plan_arrays(inputs, options, context)


MRF = Task(
    name="mrf",
    summary="The labels that minimise Σ costs + weight · Σ edge_weights · pairwise, with a proven lower bound.",
    inputs=(
        Input(
            "costs", "(labels, height, width): what each label costs at each pixel. Infinity forbids.", required=False
        ),
        EDGE_WEIGHTS,
        Input("regions", "(height, width): a region's id for each pixel.", required=False, kind="labels"),
        Input("graph", "A UAI file, in place of costs.", required=False, kind="uai"),
        *FURTHER_INPUTS,
    ),
    options=MrfOptions,
    returns=(LABELS,),
    plan=_plan,
    example=("[[[0, 1, 1, 3]], [[3, 0.8, 3, 3]], [[3, 3, 3, 0]]]", "result.labels.tolist()"),
    prints="[[0, 0, 0, 2]]",
    warm_ups=mrf.WARM_UPS,
)
