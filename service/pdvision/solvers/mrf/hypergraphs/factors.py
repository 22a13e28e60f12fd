"""Cliques of every kind in flat arrays, and the one question that all algorithms ask of them.

A slot is one variable's place in one clique. `shares[slot]` is the part of that variable's unary
cost that the clique holds. `message` minimises a clique plus the shares of all its slots but one.
"""

from typing import Any, NamedTuple

import numpy as np

from pdvision.solvers.jit import inlined, kernel

TABLE, TRUNCATED_LINEAR, PN_POTTS, PATTERNS = range(4)


class Factors(NamedTuple):
    """Each clique's least cost has been subtracted from it, and added to `floor`.

    | kind             | values               | integers              | scale               |
    | TABLE            | the table, C order   | its shape             | a factor            |
    | TRUNCATED_LINEAR | slope, ceiling       |                       | a factor            |
    | PN_POTTS         | each label's cost    |                       | any other labelling |
    | PATTERNS         | each pattern's cost  | the patterns, in turn | any other labelling |
    """

    kind: Any
    scale: Any
    first_value: Any
    count: Any  # of its values
    first_integer: Any
    first_slot: Any  # with one more entry, the end
    first_sum: Any  # likewise
    nodes: Any
    values: Any
    integers: Any
    floor: float

    def capped(self, unary: Any) -> tuple["Factors", Any, float]:
        """With infinite costs lowered to `cap`, which is twice what any allowed labelling can cost."""
        if max(costs.max(initial=0) for costs in (self.scale, self.values, unary)) < np.inf:
            return self, unary, np.inf
        finite = np.where(np.isfinite(self.values), self.values, 0)
        cap = 1 + 2 * (
            _largest_total(self, finite, unary.shape[1]) + np.where(np.isfinite(unary), unary, 0).max(1).sum()
        )
        scale, values, unary = (np.where(np.isfinite(costs), costs, cap) for costs in (self.scale, self.values, unary))
        return self._replace(scale=scale, values=values), unary, cap

    def below(self, ceiling: float) -> "Factors":
        """Finite costs that lie far above `ceiling` are lowered, but not below it."""
        scaled = self.kind < PN_POTTS
        most = ceiling / float(self.scale[scaled & (self.scale > 0)].min(initial=1))
        values = np.minimum(self.values, most)
        starts, own = np.unique(self.first_value, return_inverse=True)
        smallest = np.minimum.reduceat(np.append(np.where(values > 0, values, np.inf), np.inf), starts)[own]
        with np.errstate(over="ignore"):
            return self._replace(
                values=values, scale=np.minimum(self.scale, np.where(scaled, ceiling / smallest, most))
            )


class Shares(NamedTuple):
    """Sparse cliques keep running `sums`: of the shares under each pattern and, last, of the least shares."""

    shares: Any
    sums: Any
    digits: Any  # room for one labelling of a table

    @classmethod
    def zeros(cls, factors: Factors, labels: int) -> "Shares":
        arity = np.diff(factors.first_slot)[factors.kind == TABLE].max(initial=0)
        return cls(np.zeros((len(factors.nodes), labels)), np.zeros(factors.first_sum[-1]), np.zeros(arity, np.int64))

    def copy(self) -> "Shares":
        return Shares(*(array.copy() for array in self))


@inlined
def least(values: Any) -> float:
    result = np.inf
    for index in range(len(values)):
        result = min(result, values[index])
    return result


@inlined
def cheapest(values: Any) -> int:
    best = 0
    for index in range(len(values)):
        best = index if values[index] < values[best] else best
    return best


@kernel
def _largest_total(factors: Factors, finite: Any, labels: int) -> float:
    total, largest, known = 0.0, 0.0, -1
    for clique in range(len(factors.kind)):
        first, scale = factors.first_value[clique], factors.scale[clique]
        if first != known:
            largest, known = 0.0, first
            for value in finite[first : first + factors.count[clique]]:
                largest = max(largest, value)
        if factors.kind[clique] >= PN_POTTS:
            total += scale if scale < np.inf else largest
        else:
            total += scale * (largest if factors.kind[clique] == TABLE else finite[first] * labels)
    return total


@inlined
def _pattern_label(factors: Factors, clique: int, pattern: int, slot: int) -> int:
    if factors.kind[clique] == PN_POTTS:
        return pattern
    first, end = factors.first_slot[clique], factors.first_slot[clique + 1]
    return factors.integers[factors.first_integer[clique] + pattern * (end - first) + slot - first]


@inlined
def _count_share(factors: Factors, state: Shares, clique: int, slot: int, sign: float) -> None:
    sums, share = state.sums[factors.first_sum[clique] :], state.shares[slot]
    for pattern in range(factors.count[clique]):
        sums[pattern] += sign * share[_pattern_label(factors, clique, pattern, slot)]
    sums[factors.count[clique]] += sign * least(share)


@inlined
def release(factors: Factors, state: Shares, clique: int, slot: int) -> None:
    """Call before changing a slot's share, and `hold` after."""
    if factors.kind[clique] >= PN_POTTS:
        _count_share(factors, state, clique, slot, -1.0)


@inlined
def hold(factors: Factors, state: Shares, clique: int, slot: int) -> None:
    if factors.kind[clique] >= PN_POTTS:
        _count_share(factors, state, clique, slot, 1.0)


@kernel
def recount(factors: Factors, state: Shares, first: int, end: int) -> None:
    """The running sums of those cliques afresh, without the rounding that they have gathered."""
    for index in range(factors.first_sum[first], factors.first_sum[end]):
        state.sums[index] = 0
    for clique in range(first, end):
        for slot in range(factors.first_slot[clique], factors.first_slot[clique + 1]):
            hold(factors, state, clique, slot)


@inlined
def fix(factors: Factors, state: Shares, clique: int, slot: int, label: int) -> None:
    """Leaves the slot one label. Its own message means nothing afterwards."""
    release(factors, state, clique, slot)
    for other in range(state.shares.shape[1]):
        state.shares[slot, other] = 0 if other == label else np.inf
    hold(factors, state, clique, slot)


@inlined
def _table_message(factors: Factors, state: Shares, clique: int, slot: int, out: Any) -> None:
    """A row at a time: the last slot runs along it, and the others count like digits."""
    first, last = factors.first_slot[clique], factors.first_slot[clique + 1] - 1
    shape, digits, scale = factors.integers[factors.first_integer[clique] :], state.digits, factors.scale[clique]
    width, along = shape[last - first], state.shares[last]
    for place in range(last - first):
        digits[place] = 0
    for start in range(0, factors.count[clique], width):
        row, others = factors.values[factors.first_value[clique] + start :][:width], 0.0
        for place in range(last - first):
            others += state.shares[first + place, digits[place]] if first + place != slot else 0.0
        if others < np.inf and slot == last:
            for label in range(len(row)):
                out[label] = min(out[label], others + scale * row[label])
        elif others < np.inf:
            best = np.inf
            for label in range(len(row)):
                best = min(best, scale * row[label] + along[label])
            out[digits[slot - first]] = min(out[digits[slot - first]], others + best)
        for place in range(last - first - 1, -1, -1):
            digits[place] = digits[place] + 1 if digits[place] + 1 < shape[place] else 0
            if digits[place]:
                break
    for label in range(shape[slot - first], len(out)):
        out[label] = 0  # Labels that the variable lacks, which its unary cost forbids.


@inlined
def _linear_message(factors: Factors, state: Shares, clique: int, slot: int, out: Any) -> None:
    other, at = state.shares[2 * factors.first_slot[clique] + 1 - slot], factors.first_value[clique]
    step, ceiling = factors.scale[clique] * factors.values[at], factors.scale[clique] * factors.values[at + 1]
    jump = least(other) + ceiling
    for label in range(len(out)):
        out[label] = min(other[label], jump)
    if ceiling > step:
        for label in range(1, len(out)):
            out[label] = min(out[label], out[label - 1] + step)
        for label in range(len(out) - 2, -1, -1):
            out[label] = min(out[label], out[label + 1] + step)


@inlined
def _sparse_message(factors: Factors, state: Shares, clique: int, slot: int, out: Any) -> None:
    sums, share, count = state.sums[factors.first_sum[clique] :], state.shares[slot], factors.count[clique]
    otherwise = factors.scale[clique] + sums[count] - least(share)
    for label in range(len(out)):
        out[label] = otherwise
    for pattern in range(count):
        label = _pattern_label(factors, clique, pattern, slot)
        out[label] = min(
            out[label], factors.values[factors.first_value[clique] + pattern] + (sums[pattern] - share[label])
        )


@inlined
def message(factors: Factors, state: Shares, clique: int, slot: int, out: Any) -> None:
    if factors.kind[clique] == TRUNCATED_LINEAR:
        _linear_message(factors, state, clique, slot, out)
    elif factors.kind[clique] == TABLE:
        for label in range(len(out)):
            out[label] = np.inf
        _table_message(factors, state, clique, slot, out)
    else:
        _sparse_message(factors, state, clique, slot, out)


@inlined
def take_best_pattern(factors: Factors, state: Shares, clique: int, labels: Any) -> None:
    """Gives a sparse clique's variables its best pattern, unless their cheapest labels cost less."""
    sums, count = state.sums[factors.first_sum[clique] :], factors.count[clique]
    best, lowest = -1, factors.scale[clique] + sums[count]
    for pattern in range(count):
        cost = factors.values[factors.first_value[clique] + pattern] + sums[pattern]
        best, lowest = (pattern, cost) if cost < lowest else (best, lowest)
    if best >= 0:
        for slot in range(factors.first_slot[clique], factors.first_slot[clique + 1]):
            labels[factors.nodes[slot]] = _pattern_label(factors, clique, best, slot)


@kernel
def energy(factors: Factors, labels: Any) -> float:
    """Above `factors.floor`."""
    total = 0.0
    for clique in range(len(factors.kind)):
        first, end, scale = factors.first_slot[clique], factors.first_slot[clique + 1], factors.scale[clique]
        values, nodes = factors.values[factors.first_value[clique] :], factors.nodes
        if factors.kind[clique] == TRUNCATED_LINEAR:
            total += scale * min(values[0] * abs(labels[nodes[first]] - labels[nodes[first + 1]]), values[1])
        elif factors.kind[clique] == TABLE:
            index = 0
            for slot in range(first, end):
                side = factors.integers[factors.first_integer[clique] + slot - first]
                index = index * side + min(labels[nodes[slot]], side - 1)
            total += scale * values[index]
        else:
            for pattern in range(factors.count[clique]):
                slot = first
                while slot < end and labels[nodes[slot]] == _pattern_label(factors, clique, pattern, slot):
                    slot += 1
                scale = min(scale, values[pattern]) if slot == end else scale
            total += scale
    return total
