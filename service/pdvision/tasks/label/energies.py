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
from pdvision.pipeline.images import MOST_CHANNELS, check_finite
from pdvision.pipeline.options import NUMBER, Default, NonNegative, Options, Positive, SolverOptions
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Input, Inputs, Job
from pdvision.runtime.model import Model
from pdvision.solvers import mrf, tv
from pdvision.solvers.mrf.hypergraphs.cliques import Cliques
from pdvision.tasks.label.labelling import LARGEST_COST, labelling_job, solver_memory
from pdvision.tasks.label.unaries import Unaries, read_unaries
from pdvision.units import unit_of

GUIDED_WEIGHT, GUIDED_CONTRAST = 50, 0.04  # Chosen on every second photo of the GrabCut set.
FURTHER_INPUTS = (
    Input("edges", "(edges, 2): any graph. The costs are then (labels, nodes).", required=False, kind="table"),
    Input("probabilities", "In place of costs, such as a network's softmax: cost = −ln p.", required=False),
    Input("guide", "An image along whose edges labels may change, in place of edge_weights.", required=False),
    Input("initial", "Labels to start from. The answer is no worse.", required=False, kind="labels"),
)


class _ReadingOptions(Options):
    weight: NonNegative = Field(
        Default(1),
        description=f"The factor on the pairwise cost. With probabilities and a guide it is {GUIDED_WEIGHT}.",
    )
    contrast: Positive = Field(
        Default(0.1),
        description=f"The guide's step at which a weight falls to 1/e. With probabilities it is {GUIDED_CONTRAST}.",
    )
    label_axis: Annotated[int, Field(ge=-4, le=3), NUMBER] = Field(0, description="The labels' axis: -1 for the last.")


class EnergyOptions(SolverOptions, _ReadingOptions):
    pass


def read_initial(inputs: Inputs, space: tuple[int, ...], labels: Any) -> NDArray[np.int32] | None:
    """Flat. `labels` is how many each place has."""
    if (raster := inputs.get("initial")) is None:
        return None
    values = raster.values if raster.indices is None else raster.indices
    if values.shape not in (space, (1, *space)):
        raise InputError("shape_mismatch", f"Its shape is {values.shape}, and must be {space}.", "initial")
    flat = values.ravel()
    if not (((flat >= 0) & (flat < labels)).all() and (flat % 1 == 0).all()):
        raise InputError("out_of_range", "Each value must be one of the labels, which count from 0.", "initial")
    return flat.astype(np.int32)


def _read_edges(raster: Raster, unaries: Unaries) -> NDArray[np.uint32]:
    values, (labels, nodes) = raster.values, unaries.costs.shape
    if not values.size:
        return np.empty((0, 2), np.uint32)
    if values.ndim != 2 or 2 not in values.shape:
        hint = " A column of weights goes in edge_weights." * (values.shape[1:] == (3,))
        raise InputError("invalid_shape", f"Its shape is {values.shape}, not (edges, 2).{hint}", "edges")
    low, high = values.min(initial=0), values.max(initial=0)
    if not (low >= 0 and high < nodes) or (values.dtype.kind == "f" and (values % 1).any()):
        hint = " If the labels lie on the last axis, set label_axis=-1." * bool(nodes < high < labels)
        raise InputError("out_of_range", f"It must name the {nodes:,} nodes by whole numbers from 0.{hint}", "edges")
    return np.ascontiguousarray(values if values.shape[1] == 2 else values.T, np.uint32)


def _listed_weights(raster: Raster, count: int, along_a_line: bool) -> NDArray[Any]:
    values = raster.values.ravel()
    if max(raster.values.shape, default=1) != len(values) or len(values) not in (count, count + along_a_line):
        raise InputError(
            "shape_mismatch", f"Its shape is {raster.values.shape}, and must be ({count},).", "edge_weights"
        )
    check_finite(values[:count], "edge_weights")
    if values[:count].min(initial=0) < 0:
        raise InputError("negative_weight", "It holds negative values. Weights are 0 or more.", "edge_weights")
    return values[:count]


def _guide(raster: Raster, space: tuple[int, ...]) -> NDArray[Any]:
    """(*space, channels)."""
    values = raster.values[..., None] if raster.values.ndim == len(space) else raster.values
    if values.shape[:-1] != space or (len(space) > 1 and values.shape[-1] > MOST_CHANNELS):
        hint = " If the labels lie on the last axis, set label_axis=-1." * (
            values.shape[1:2] == space[:1] != space[1:2]
        )
        detail = f"Its shape is {raster.values.shape}, and its size must be that of the labels, {space}.{hint}"
        raise InputError("shape_mismatch", detail, "guide")
    check_finite(values, "guide")
    return values


@dataclass(frozen=True)
class Energy:
    """Checked. On a graph, which a line is too, `links` are its edges, and `edges` has a weight for each."""

    unaries: Unaries
    weights: tuple[float, ...]
    edges: NDArray[Any] | None
    links: NDArray[np.uint32] | None
    initial: NDArray[np.int32] | None

    @classmethod
    def of(cls, inputs: Inputs, options: EnergyOptions, limits: Limits) -> "Energy":
        if "guide" in inputs and "edge_weights" in inputs:
            raise InputError("conflicting_options", "Give edge_weights or a guide, not both.", "guide")
        unaries = read_unaries(inputs, options.label_axis, options.volume, limits)
        (labels, *space), links, edges, unit = unaries.costs.shape, None, None, 1.0
        if len(space) == 1:
            if options.spacing:
                raise InputError("conflicting_options", "A graph has no axes. Use edge_weights.", "spacing")
            line = np.arange(space[0] - 1, dtype=np.uint32)
            links = _read_edges(inputs["edges"], unaries) if "edges" in inputs else np.stack([line, line + 1], 1)
        tuned = (
            {"weight": GUIDED_WEIGHT, "contrast": GUIDED_CONTRAST}
            if {"probabilities", "guide"} <= inputs.keys()
            else {}
        )
        own_contrast = "contrast" in options.model_fields_set
        options = options.model_copy(update={name: tuned[name] for name in tuned.keys() - options.model_fields_set})
        if "guide" in inputs:
            guide = _guide(inputs["guide"], tuple(space))
            limits.claim(24 * (guide.size if links is None else links.size * guide.shape[1]) + unaries.costs.nbytes)
            contrast = options.contrast * unit_of(guide.dtype)
            if not own_contrast and (span := float(guide.max()) - float(guide.min())) > 10 * unit_of(guide.dtype):
                unaries.warnings.append(
                    f"The guide spans {span:.3g}, and the default contrast suits a span of 1, so it smooths "
                    f"little. Try contrast={options.contrast * span:.2g}."
                )
            edges = (
                tv.guide_weights(guide, contrast)
                if links is None
                else tv.guide_weights(guide[links], contrast)[1, :, 0]
            )
        elif "edge_weights" in inputs and links is not None:
            edges = _listed_weights(inputs["edge_weights"], len(links), "edges" not in inputs)
        elif "edge_weights" in inputs:
            edges, unit = read_edge_weights(inputs["edge_weights"], tuple(space))
        weights = axis_weights(options.weight / unit, options.spacing, len(space))
        largest = largest_edge(edges) if links is None or edges is None else float(edges.max(initial=1))
        if not max(weights) * largest <= LARGEST_COST:
            raise InputError("out_of_range", f"The weights exceed {LARGEST_COST:g}. Lower them.", "weight")
        return cls(unaries, weights, edges, links, read_initial(inputs, tuple(space), labels))

    @property
    def labels(self) -> int:
        return len(self.unaries.costs)

    @property
    def space(self) -> tuple[int, ...]:
        return self.unaries.costs.shape[1:]

    def lattice(
        self, pairwise: mrf.Pairwise, regions: NDArray[Any] | None = None, region_weight: float = 0
    ) -> mrf.Lattice:
        return mrf.Lattice(self.unaries.costs, self.weights, self.edges, pairwise, regions, region_weight)

    def graph(self, pairwise: mrf.Pairwise, *cliques: Cliques) -> mrf.Graph:
        assert self.links is not None
        edges = np.ones(len(self.links)) if self.edges is None else self.edges
        return mrf.Graph(
            self.unaries.costs, self.links, np.multiply(edges, self.weights[0], dtype=float), pairwise, cliques
        )

    def job(
        self,
        compute: Callable[[Device], tuple[NDArray[Any], Report]],
        model: Model | None,
        pairwise: mrf.Pairwise,
        regions: bool = False,
        gpu_memory: int | None = None,
    ) -> Job:
        labels, linear = self.labels, self.labels > 2 and pairwise.is_linear(self.labels)
        lifted_space = (labels + 1, *self.space) if model and model.needs.lifted else self.space
        if self.links is None:
            memory = solver_memory(labels, self.space, linear, regions)
        else:
            potts = not (regions or pairwise.matrix.size) and (labels == 2 or pairwise.ceiling <= pairwise.slope)
            each = 100 + (labels > 2) * 8 * (labels + 15) if potts else 400 + 32 * labels
            memory, gpu_memory = (len(self.links) + math.prod(self.space)) * each + 40 * self.unaries.costs.size, None
        memory += self.unaries.costs.nbytes * (self.unaries.field != "costs") + 60 * pairwise.matrix.size
        if model:
            memory, gpu_memory = memory + model.memory(lifted_space), model.gpu_memory(lifted_space) + (gpu_memory or 0)
        return labelling_job(
            self.space, labels, self.unaries.source, compute, memory, gpu_memory, self.unaries.warnings
        )
