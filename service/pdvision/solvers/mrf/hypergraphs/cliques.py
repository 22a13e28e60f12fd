"""Groups of cliques as callers state them. `nodes` has one row of variables for each clique."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdvision.solvers.mrf.hypergraphs import factors as packed
from pdvision.solvers.mrf.hypergraphs.factors import Factors
from pdvision.solvers.mrf.pairwise import Pairwise

_MOST_LABELS = 2**31  # A truncation at this is as good as none, and is finite.


def _require(holds: Any, what: str) -> None:
    if not np.all(holds):
        raise ValueError(what)


def _indices(values: ArrayLike, name: str) -> NDArray[np.int64]:
    array = np.asarray(values)
    _require(array.dtype.kind in "iu" or not array.size, f"{name} must be integers.")
    _require(array >= 0, f"{name} must be 0 or more.")
    return array.astype(np.int64)


def _starts(sizes: NDArray[Any]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


class Cliques:
    """A group of cliques of one kind. `labels` is how many labels their costs speak of, if they say."""

    labels: int | None = None

    def __init__(
        self,
        kind: int,
        nodes: NDArray[np.int64],
        sizes: NDArray[Any],
        values: NDArray[Any],
        scale: ArrayLike,
        integers: ArrayLike = (),
    ) -> None:
        """`values` has one row for each clique, or one for all."""
        count = len(sizes)
        sparse = kind >= packed.PN_POTTS
        scale = np.broadcast_to(np.asarray(scale, float), count)
        _require(sizes > 0, "A clique needs at least one variable.")
        clique_and_node = np.repeat(np.arange(count), sizes) * (nodes.max(initial=0) + 1) + nodes
        _require(np.diff(np.sort(clique_and_node)) != 0, "A clique names a variable twice.")
        _require(len(values) in (1, count), "Give costs for each clique, or once for all.")
        _require(values > -np.inf, "Costs must not be NaN or minus infinity.")
        least = values.min(1, keepdims=True) if kind != packed.TRUNCATED_LINEAR else np.zeros((1, 1))
        _require(least < np.inf, "A clique forbids every labelling.")
        if sparse:
            _require(values <= scale[:, None], "No cost may exceed `otherwise`.")
        else:
            _require((scale >= 0) & (scale < np.inf), "Weights must be finite, and 0 or more.")
        width = values.shape[1]
        values_per_clique = width if len(values) > 1 else 0
        sums_per_clique = width + 1 if sparse else 0
        self.factors = Factors(
            kind=np.full(count, kind, np.int8),
            scale=scale - least[:, 0] if sparse else scale.copy(),
            first_value=np.arange(count) * values_per_clique,
            count=np.full(count, width),
            first_integer=np.zeros(count, np.int64),
            first_slot=_starts(sizes),
            first_sum=np.arange(count + 1) * sums_per_clique,
            nodes=nodes,
            values=(values - least).ravel(),
            integers=np.array(integers, np.int64).ravel(),
            floor=float((least[:, 0] * (np.ones(count) if sparse else scale)).sum()),
        )


def _rows(nodes: ArrayLike, arity: int | None = None) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the variables of all cliques in turn, and how many each clique has."""
    rows = _indices(nodes, "nodes")
    _require(rows.ndim == 2 and arity in (None, rows.shape[1]), f"nodes must be (cliques, {arity or 'variables'}).")
    return rows.ravel(), np.full(len(rows), rows.shape[1])


class Tables(Cliques):
    """Any costs: `costs[c, a, b, ...]` is what clique c costs when its variables take a, b, ...

    A first axis of length 1 serves all cliques. Labels beyond a table's sides must have an infinite unary cost.
    """

    def __init__(self, nodes: ArrayLike, costs: ArrayLike) -> None:
        tables = np.asarray(costs, float)
        _require(tables.ndim > 1 and 0 not in tables.shape[1:], "costs must be (cliques, labels, ...).")
        self.labels = max(tables.shape[1:])
        values = tables.reshape(len(tables), np.prod(tables.shape[1:]))
        super().__init__(packed.TABLE, *_rows(nodes, tables.ndim - 1), values, 1, tables.shape[1:])


class Pairs(Cliques):
    """Edges that cost `weights` times `matrix[a, b]` or, without a matrix, times min(|a - b|, `truncation`)."""

    def __init__(
        self, nodes: ArrayLike, weights: ArrayLike = 1, *, truncation: float = 1, matrix: ArrayLike | None = None
    ) -> None:
        _require(truncation >= 0, "truncation must be 0 or more.")
        pairwise = Pairwise.truncated_linear(min(truncation, _MOST_LABELS))
        if matrix is not None:
            square = np.asarray(matrix, float)
            _require(square.ndim == 2 and len(square) == square.shape[1] > 0, "matrix must be square.")
            _require(np.isfinite(square), "matrix must be finite.")
            pairwise = Pairwise.of_matrix(square)
            self.labels = len(square)
        if pairwise.matrix.size:
            super().__init__(packed.TABLE, *_rows(nodes, 2), square.reshape(1, -1), weights, square.shape)
        else:
            super().__init__(
                packed.TRUNCATED_LINEAR, *_rows(nodes, 2), np.array([[pairwise.slope, pairwise.ceiling]]), weights
            )


class PnPotts(Cliques):
    """Clique c costs `costs[c, l]` if all its variables take label l, and `otherwise` if they differ.

    The rows of `nodes` may differ in length. One row of `costs` serves all cliques.
    """

    def __init__(self, nodes: Sequence[ArrayLike] | NDArray[Any], costs: ArrayLike, otherwise: ArrayLike) -> None:
        values = np.atleast_2d(np.asarray(costs, float))
        self.labels = values.shape[1]
        if isinstance(nodes, np.ndarray):
            flat, sizes = _rows(nodes)
        else:
            flat = _indices(np.concatenate(nodes), "nodes")
            sizes = np.array([np.size(row) for row in nodes])
        super().__init__(packed.PN_POTTS, flat, sizes, values, otherwise)


class Patterns(Cliques):
    """Clique c costs `costs[c, j]` if its labels are `patterns[j]`, and `otherwise` if they are none of them."""

    def __init__(self, nodes: ArrayLike, patterns: ArrayLike, costs: ArrayLike, otherwise: ArrayLike) -> None:
        values = np.atleast_2d(np.asarray(costs, float))
        rows = _indices(patterns, "patterns")
        _require(rows.ndim == 2 and len(rows) == values.shape[1] > 0, "Give one row of labels and one cost a pattern.")
        self.labels = int(rows.max()) + 1
        super().__init__(packed.PATTERNS, *_rows(nodes, rows.shape[1]), values, otherwise, rows)


def _check_table_sides(tables: Tables, unary: NDArray[Any], nodes: NDArray[Any] | None) -> None:
    """Raise unless each table reaches the highest label that the unary costs allow each of its variables."""
    labels = unary.shape[1]
    shape = tables.factors.integers
    if shape.min() >= labels:
        return
    needed = labels - np.isfinite(unary[:, ::-1]).argmax(1)
    if nodes is not None:
        by_variable = np.zeros(nodes.max() + 1, np.int64)
        by_variable[nodes] = needed
        needed = by_variable
    _require(needed[tables.factors.nodes].reshape(-1, len(shape)) <= shape, "A table lacks an allowed label.")


def check_fit(groups: Sequence[Cliques], unary: NDArray[Any], nodes: NDArray[Any] | None = None) -> None:
    """Raise `ValueError` unless the cliques fit the unary costs, since the kernels check no index.

    `nodes` names the rows of `unary`, if they are not all variables in turn.
    """
    labels = unary.shape[1]
    for group in groups:
        _require((group.labels or 0) <= labels, f"A clique speaks of more than the {labels} labels of the unary costs.")
        if isinstance(group, Pairs | PnPotts) and group.labels:
            _require(group.labels == labels, f"A clique speaks of fewer than the {labels} labels of the unary costs.")
        if nodes is None:
            _require(group.factors.nodes < len(unary), "A clique names a variable that has no unary costs.")
        if isinstance(group, Tables):
            _check_table_sides(group, unary, nodes)


def pack(groups: Sequence[Cliques]) -> Factors:
    """Return the cliques of all groups in one set of flat arrays."""
    parts = [group.factors for group in groups] or [Pairs(np.empty((0, 2), int)).factors]

    def joined(field: str) -> NDArray[Any]:
        return np.concatenate([getattr(part, field) for part in parts])

    def shifted(field: str, into: str) -> NDArray[np.int64]:
        """Join indices into the field `into`, each moved to where its part of that now starts."""
        offsets = _starts(np.array([len(getattr(part, into)) for part in parts]))[:-1]
        return joined(field) + np.repeat(offsets, [len(part.kind) for part in parts])

    def chained(field: str) -> NDArray[np.int64]:
        """Join lists of starts, each of which has one more entry for its end."""
        return _starts(np.concatenate([np.diff(getattr(part, field)) for part in parts]))

    return Factors(
        **{field: joined(field) for field in ("kind", "scale", "count", "nodes", "values", "integers")},
        first_value=shifted("first_value", "values"),
        first_integer=shifted("first_integer", "integers"),
        first_slot=chained("first_slot"),
        first_sum=chained("first_sum"),
        floor=sum(part.floor for part in parts),
    )
