"""The energy that `graph-cut` and `mrf` are given: on a grid, along a line, or on a list of edges."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.edges import axis_weights, largest_edge, read_edge_weights
from pdvision.pipeline.options import NUMBER, Default, NonNegative, Options, Positive, SolverOptions
from pdvision.pipeline.planes import check_finite
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Input, Inputs, Job
from pdvision.runtime.model import Model
from pdvision.solvers import mrf
from pdvision.solvers.mrf.hypergraphs.cliques import Cliques
from pdvision.tasks.label.guides import guided_graph, guided_grid
from pdvision.tasks.label.labelling import LARGEST_COST, labelling_job, solver_memory
from pdvision.tasks.label.unaries import Unaries, read_unaries

GUIDED_WEIGHT, GUIDED_CONTRAST = 50, 0.04  # Chosen on every second photo of the GrabCut set.
# Chosen on those photos at other sizes. Larger ones gained nothing from a larger weight.
_FULL_WEIGHT_SIDE = 250  # pixels
FURTHER_INPUTS = (
    Input("edges", "(edges, 2): any graph. The costs are then (labels, nodes).", required=False, kind="table"),
    Input(
        "probabilities",
        "In place of costs, such as a network's softmax: cost = −ln p.",
        required=False,
        may_have_holes=True,
    ),
    Input(
        "guide",
        "An image along whose edges labels may change, in place of edge_weights.",
        required=False,
        may_have_holes=True,
    ),
    Input("initial", "Labels to start from. The answer is no worse.", required=False, kind="labels"),
)


class _ReadingOptions(Options):
    weight: NonNegative = Field(
        Default(1),
        description=f"The factor on the pairwise cost. With probabilities and a guide it is {GUIDED_WEIGHT}, "
        "or less for a small image.",
    )
    contrast: Positive = Field(
        Default(0.1),
        description=f"The guide's step at which a weight falls to 1/e. With probabilities it is {GUIDED_CONTRAST}. "
        "The default is multiplied by the guide's range.",
    )
    label_axis: Annotated[int, Field(ge=-4, le=3), NUMBER] = Field(0, description="The labels' axis: -1 for the last.")


class EnergyOptions(SolverOptions, _ReadingOptions):
    pass


def read_initial(inputs: Inputs, space: tuple[int, ...], labels: Any) -> NDArray[np.int32] | None:
    """Return the input `initial` as a flat array, if there is one. `labels` is how many each place has."""
    if "initial" not in inputs:
        return None
    raster = inputs["initial"]
    values = raster.values if raster.indices is None else raster.indices
    if values.shape not in (space, (1, *space)):
        raise InputError("shape_mismatch", f"Its shape is {values.shape}, and must be {space}.", "initial")
    flat = values.ravel()
    if not (((flat >= 0) & (flat < labels)).all() and (flat % 1 == 0).all()):
        raise InputError("out_of_range", "Each value must be one of the labels, which count from 0.", "initial")
    return flat.astype(np.int32)


def _read_links(inputs: Inputs, unaries: Unaries) -> NDArray[np.uint32]:
    """Return a graph's edges as (edges, 2). Without the input `edges`, its nodes lie along a line."""
    labels, nodes = unaries.costs.shape
    if "edges" not in inputs:
        first = np.arange(nodes - 1, dtype=np.uint32)
        return np.stack([first, first + 1], 1)
    values = inputs["edges"].values
    if not values.size:
        return np.empty((0, 2), np.uint32)
    if values.ndim != 2 or 2 not in values.shape:
        detail = f"Its shape is {values.shape}, not (edges, 2)."
        if values.shape[1:] == (3,):
            detail += " A column of weights goes in edge_weights."
        raise InputError("invalid_shape", detail, "edges")
    low, high = values.min(initial=0), values.max(initial=0)
    if not (low >= 0 and high < nodes) or (values.dtype.kind == "f" and (values % 1).any()):
        detail = f"It must name the {nodes:,} nodes by whole numbers from 0."
        if nodes < high < labels:
            detail += " If the labels lie on the last axis, set label_axis=-1."
        raise InputError("out_of_range", detail, "edges")
    return np.ascontiguousarray(values if values.shape[1] == 2 else values.T, np.uint32)


def _listed_weights(raster: Raster, count: int, along_a_line: bool) -> NDArray[Any]:
    """Return a weight for each of a graph's edges. A line may have one for each node, as a grid has."""
    values = raster.values.ravel()
    is_one_list = max(raster.values.shape, default=1) == len(values)
    if not is_one_list or len(values) not in ((count, count + 1) if along_a_line else (count,)):
        detail = f"Its shape is {raster.values.shape}, and must be ({count},)."
        raise InputError("shape_mismatch", detail, "edge_weights")
    weights = values[:count]
    check_finite(weights, "edge_weights")
    if weights.min(initial=0) < 0:
        raise InputError("negative_weight", "It holds negative values. Weights are 0 or more.", "edge_weights")
    return weights


def _smallness(space: tuple[int, ...]) -> float:
    """Return a grid's mean side as a share of the one that gets the full weight, but at most 1. A graph gets 1.

    As an image shrinks, an object's area falls faster than its outline, so the same weight would erase it.
    """
    if len(space) == 1:
        return 1
    return min(math.sqrt(space[-2] * space[-1]) / _FULL_WEIGHT_SIDE, 1)


def _weight_and_contrast(inputs: Inputs, options: EnergyOptions, space: tuple[int, ...]) -> tuple[float, float]:
    """Return the two options. A photo with a network's probabilities has defaults of its own."""
    weight, contrast = options.weight, options.contrast
    if "probabilities" in inputs and "guide" in inputs:
        if isinstance(weight, Default):
            weight = GUIDED_WEIGHT * _smallness(space)
        if isinstance(contrast, Default):
            contrast = Default(GUIDED_CONTRAST)
    return weight, contrast


def _read_edges(
    inputs: Inputs, space: tuple[int, ...], links: NDArray[np.uint32] | None, contrast: float, limits: Limits
) -> tuple[NDArray[Any] | None, float]:
    """Return the edges' own weights if the request has any, and the value among them that counts as 1."""
    if "guide" in inputs and links is None:
        return guided_grid(inputs["guide"], space, contrast, limits), 1
    if "guide" in inputs and links is not None:
        return guided_graph(inputs["guide"], space[0], links, contrast, limits), 1
    if "edge_weights" not in inputs:
        return None, 1
    if links is None:
        return read_edge_weights(inputs["edge_weights"], space)
    return _listed_weights(inputs["edge_weights"], len(links), along_a_line="edges" not in inputs), 1


@dataclass(frozen=True)
class Energy:
    """A request's checked energy, but for the cost of two labels.

    On a graph, which a line is too, `links` are its edges and `edges` has a weight for each. On a grid `links` is None,
    and `edges` is (axes, *space).
    """

    unaries: Unaries
    weights: tuple[float, ...]  # along each axis
    edges: NDArray[Any] | None
    links: NDArray[np.uint32] | None
    initial: NDArray[np.int32] | None

    @classmethod
    def of(cls, inputs: Inputs, options: EnergyOptions, limits: Limits) -> "Energy":
        """Read and check the inputs."""
        if "guide" in inputs and "edge_weights" in inputs:
            raise InputError("conflicting_options", "Give edge_weights or a guide, not both.", "guide")
        unaries = read_unaries(inputs, options.label_axis, options.volume, limits)
        space = unaries.costs.shape[1:]
        links = None
        if len(space) == 1:
            if options.spacing:
                raise InputError("conflicting_options", "A graph has no axes. Use edge_weights.", "spacing")
            links = _read_links(inputs, unaries)

        weight, contrast = _weight_and_contrast(inputs, options, space)
        edges, unit = _read_edges(inputs, space, links, contrast, limits)
        weights = axis_weights(weight / unit, options.spacing, len(space))
        largest = largest_edge(edges) if links is None or edges is None else float(edges.max(initial=1))
        if not max(weights) * largest <= LARGEST_COST:
            raise InputError("out_of_range", f"The weights exceed {LARGEST_COST:g}. Lower them.", "weight")
        return cls(unaries, weights, edges, links, read_initial(inputs, space, len(unaries.costs)))

    @property
    def labels(self) -> int:
        return len(self.unaries.costs)

    @property
    def space(self) -> tuple[int, ...]:
        return self.unaries.costs.shape[1:]

    def lattice(
        self, pairwise: mrf.Pairwise, regions: NDArray[Any] | None = None, region_weight: float = 0
    ) -> mrf.Lattice:
        """Return the solvers' problem for a grid."""
        return mrf.Lattice(self.unaries.costs, self.weights, self.edges, pairwise, regions, region_weight)

    def graph(self, pairwise: mrf.Pairwise, *cliques: Cliques) -> mrf.Graph:
        """Return the solvers' problem for a graph."""
        assert self.links is not None
        edges = np.ones(len(self.links)) if self.edges is None else self.edges
        weights = np.multiply(edges, self.weights[0], dtype=float)
        return mrf.Graph(self.unaries.costs, self.links, weights, pairwise, cliques)

    def job(
        self,
        compute: Callable[[Device], tuple[NDArray[Any], Report]],
        model: Model | None,
        pairwise: mrf.Pairwise,
        regions: bool = False,
        gpu_memory: int | None = None,
    ) -> Job:
        """Return the job of `compute`, with the memory that this energy takes. A graph stays on the CPU."""
        memory = self._solver_memory(pairwise, regions) + 60 * pairwise.matrix.size
        if self.unaries.field == "probabilities":
            memory += self.unaries.costs.nbytes
        if self.links is not None:
            gpu_memory = None
        if model:
            space = (self.labels + 1, *self.space) if model.needs.lifted else self.space
            memory += model.memory(space)
            gpu_memory = model.gpu_memory(space) + (gpu_memory or 0)
        source, warnings = self.unaries.source, self.unaries.warnings
        return labelling_job(self.space, self.labels, source, compute, memory, gpu_memory, warnings)

    def _solver_memory(self, pairwise: mrf.Pairwise, regions: bool) -> int:
        labels = self.labels
        if self.links is None:
            return solver_memory(labels, self.space, cuts=labels > 2 and pairwise.is_linear(labels), cliques=regions)
        is_potts = not (regions or pairwise.matrix.size) and (labels == 2 or pairwise.ceiling <= pairwise.slope)
        if not is_potts:
            each_link = 400 + 32 * labels
        elif labels > 2:
            each_link = 100 + 8 * (labels + 15)
        else:
            each_link = 100
        return (len(self.links) + math.prod(self.space)) * each_link + 40 * self.unaries.costs.size
