"""Cliques of every kind in flat arrays, and their messages, on which all the algorithms are built.

A slot is one variable's place in one clique. `shares[slot]` is the part of that variable's unary
cost that the clique holds. `message` minimises a clique plus the shares of all its slots but one.
A sparse clique lists the costs of a few labellings, its patterns, and has one cost for all others.
"""

from typing import Any, NamedTuple

import numpy as np

from pdvision.solvers.jit import inlined, kernel

TABLE, TRUNCATED_LINEAR, PN_POTTS, PATTERNS = range(4)


class Factors(NamedTuple):
    """The cliques of an energy. Each one's least cost has been subtracted from it, and added to `floor`.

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

    @property
    def is_sparse(self) -> Any:
        """Which cliques list their patterns."""
        return self.kind >= PN_POTTS

    def capped(self, unary: Any) -> tuple["Factors", Any, float]:
        """Return the factors and the unary costs with infinities lowered to a cap, and that cap.

        It is over twice what any allowed labelling can cost, or infinite if nothing is forbidden.
        """
        if max(costs.max(initial=0) for costs in (self.scale, self.values, unary)) < np.inf:
            return self, unary, np.inf
        most_of_cliques = _largest_total(self, _finite(self.values, 0), unary.shape[1])
        most_of_unary = _finite(unary, 0).max(1).sum()
        cap = 1 + 2 * (most_of_cliques + most_of_unary)
        return self._replace(scale=_finite(self.scale, cap), values=_finite(self.values, cap)), _finite(unary, cap), cap

    def below(self, ceiling: float) -> "Factors":
        """Return the factors with finite costs that lie far above `ceiling` lowered, but not below it."""
        least_factor = float(self.scale[~self.is_sparse & (self.scale > 0)].min(initial=1))
        largest_value = ceiling / least_factor
        values = np.minimum(self.values, largest_value)

        starts, start_of_clique = np.unique(self.first_value, return_inverse=True)
        positive = np.append(np.where(values > 0, values, np.inf), np.inf)
        least_positive = np.minimum.reduceat(positive, starts)[start_of_clique]
        with np.errstate(over="ignore"):
            largest_scale = np.where(self.is_sparse, largest_value, ceiling / least_positive)
        return self._replace(values=values, scale=np.minimum(self.scale, largest_scale))


def _finite(costs: Any, instead: float) -> Any:
    return np.where(np.isfinite(costs), costs, instead)


class Shares(NamedTuple):
    """The unary costs that each slot holds.

    Sparse cliques keep running `sums`: of the shares under each pattern and, last, of each slot's least share.
    """

    shares: Any
    sums: Any
    digits: Any  # room for one labelling of a table

    @classmethod
    def zeros(cls, factors: Factors, labels: int) -> "Shares":
        """Return the shares of cliques that hold nothing yet."""
        arity = np.diff(factors.first_slot)[factors.kind == TABLE].max(initial=0)
        return cls(np.zeros((len(factors.nodes), labels)), np.zeros(factors.first_sum[-1]), np.zeros(arity, np.int64))

    def copy(self) -> "Shares":
        """Return shares that can change without these."""
        return Shares(*(array.copy() for array in self))


@inlined
def least(values: Any) -> float:
    """Return the least value."""
    result = np.inf
    for index in range(len(values)):
        result = min(result, values[index])
    return result


@inlined
def cheapest(values: Any) -> int:
    """Return the index of the least value."""
    best = 0
    for index in range(len(values)):
        best = index if values[index] < values[best] else best
    return best


@inlined
def is_sparse(factors: Factors, clique: int) -> bool:
    """Return whether a clique lists its patterns."""
    return factors.kind[clique] >= PN_POTTS


@inlined
def clique_slots(factors: Factors, clique: int) -> range:
    """Return the slots of a clique."""
    return range(factors.first_slot[clique], factors.first_slot[clique + 1])


@kernel
def _largest_total(factors: Factors, finite_values: Any, labels: int) -> float:
    """Return the most that all cliques together can cost, short of infinity."""
    total = largest_value = 0.0
    previous_first = -1
    for clique in range(len(factors.kind)):
        first = factors.first_value[clique]
        if first != previous_first:  # Many cliques may share one table.
            previous_first = first
            largest_value = 0.0
            for value in finite_values[first : first + factors.count[clique]]:
                largest_value = max(largest_value, value)
        scale = factors.scale[clique]
        if is_sparse(factors, clique):
            total += scale if scale < np.inf else largest_value
        elif factors.kind[clique] == TABLE:
            total += scale * largest_value
        else:
            total += scale * finite_values[first] * labels
    return total


@inlined
def _pattern_label(factors: Factors, clique: int, pattern: int, slot: int) -> int:
    if factors.kind[clique] == PN_POTTS:
        return pattern
    first, end = factors.first_slot[clique], factors.first_slot[clique + 1]
    return factors.integers[factors.first_integer[clique] + pattern * (end - first) + slot - first]


@inlined
def _count_share(factors: Factors, state: Shares, clique: int, slot: int, sign: float) -> None:
    sums = state.sums[factors.first_sum[clique] :]
    share = state.shares[slot]
    for pattern in range(factors.count[clique]):
        sums[pattern] += sign * share[_pattern_label(factors, clique, pattern, slot)]
    sums[factors.count[clique]] += sign * least(share)


@inlined
def release(factors: Factors, state: Shares, clique: int, slot: int) -> None:
    """Take a slot's share out of its clique's running sums, before changing it."""
    if is_sparse(factors, clique):
        _count_share(factors, state, clique, slot, -1.0)


@inlined
def hold(factors: Factors, state: Shares, clique: int, slot: int) -> None:
    """Put a slot's share back into its clique's running sums, after changing it."""
    if is_sparse(factors, clique):
        _count_share(factors, state, clique, slot, 1.0)


@kernel
def recount(factors: Factors, state: Shares, first: int, end: int) -> None:
    """Compute the running sums of those cliques afresh, without the rounding that they have gathered."""
    for index in range(factors.first_sum[first], factors.first_sum[end]):
        state.sums[index] = 0
    for clique in range(first, end):
        for slot in clique_slots(factors, clique):
            hold(factors, state, clique, slot)


@inlined
def fix(factors: Factors, state: Shares, clique: int, slot: int, label: int) -> None:
    """Leave a slot only one label. The message to that slot means nothing afterwards."""
    release(factors, state, clique, slot)
    for other in range(state.shares.shape[1]):
        state.shares[slot, other] = 0 if other == label else np.inf
    hold(factors, state, clique, slot)


@inlined
def _count_up(digits: Any, shape: Any, places: int) -> None:
    """Step to the next labelling of a table's first axes."""
    for place in range(places - 1, -1, -1):
        digits[place] += 1
        if digits[place] < shape[place]:
            return
        digits[place] = 0


@inlined
def _table_message(factors: Factors, state: Shares, clique: int, slot: int, out: Any) -> None:
    """Go through the table a row at a time: the last slot runs along it, and the others count like digits."""
    first_slot = factors.first_slot[clique]
    own_axis = slot - first_slot
    last_axis = factors.first_slot[clique + 1] - 1 - first_slot
    shape = factors.integers[factors.first_integer[clique] :]
    width = shape[last_axis]
    scale = factors.scale[clique]
    row_shares = state.shares[first_slot + last_axis]
    digits = state.digits
    for axis in range(last_axis):
        digits[axis] = 0
    for label in range(len(out)):
        out[label] = np.inf if label < shape[own_axis] else 0  # The unary cost forbids the labels that the table lacks.

    for start in range(0, factors.count[clique], width):
        row = factors.values[factors.first_value[clique] + start :][:width]
        other_shares = 0.0
        for axis in range(last_axis):
            if axis != own_axis:
                other_shares += state.shares[first_slot + axis, digits[axis]]
        if other_shares < np.inf and own_axis == last_axis:
            for label in range(len(row)):
                out[label] = min(out[label], other_shares + scale * row[label])
        elif other_shares < np.inf:
            best = np.inf
            for label in range(len(row)):
                best = min(best, scale * row[label] + row_shares[label])
            out[digits[own_axis]] = min(out[digits[own_axis]], other_shares + best)
        _count_up(digits, shape, last_axis)


@inlined
def _linear_message(factors: Factors, state: Shares, clique: int, slot: int, out: Any) -> None:
    other_slot = 2 * factors.first_slot[clique] + 1 - slot
    other = state.shares[other_slot]
    step = factors.scale[clique] * factors.values[factors.first_value[clique]]
    ceiling = factors.scale[clique] * factors.values[factors.first_value[clique] + 1]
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
    sums = state.sums[factors.first_sum[clique] :]
    share = state.shares[slot]
    patterns = factors.count[clique]
    otherwise = factors.scale[clique] + sums[patterns] - least(share)
    for label in range(len(out)):
        out[label] = otherwise
    for pattern in range(patterns):
        label = _pattern_label(factors, clique, pattern, slot)
        other_shares = sums[pattern] - share[label]
        out[label] = min(out[label], factors.values[factors.first_value[clique] + pattern] + other_shares)


@inlined
def message(factors: Factors, state: Shares, clique: int, slot: int, out: Any) -> None:
    """For each label of a slot, find the least cost of its clique plus the shares of the other slots."""
    if factors.kind[clique] == TRUNCATED_LINEAR:
        _linear_message(factors, state, clique, slot, out)
    elif factors.kind[clique] == TABLE:
        _table_message(factors, state, clique, slot, out)
    else:
        _sparse_message(factors, state, clique, slot, out)


@inlined
def take_best_pattern(factors: Factors, state: Shares, clique: int, labels: Any) -> None:
    """Give a sparse clique's variables its best pattern, unless their cheapest labels cost less."""
    sums = state.sums[factors.first_sum[clique] :]
    patterns = factors.count[clique]
    best = -1
    lowest = factors.scale[clique] + sums[patterns]
    for pattern in range(patterns):
        cost = factors.values[factors.first_value[clique] + pattern] + sums[pattern]
        if cost < lowest:
            best = pattern
            lowest = cost
    if best >= 0:
        for slot in clique_slots(factors, clique):
            labels[factors.nodes[slot]] = _pattern_label(factors, clique, best, slot)


@inlined
def _matches(factors: Factors, clique: int, pattern: int, labels: Any) -> bool:
    for slot in clique_slots(factors, clique):
        if labels[factors.nodes[slot]] != _pattern_label(factors, clique, pattern, slot):
            return False
    return True


@inlined
def _clique_cost(factors: Factors, clique: int, labels: Any) -> float:
    first_slot = factors.first_slot[clique]
    scale = factors.scale[clique]
    values = factors.values[factors.first_value[clique] :]
    if factors.kind[clique] == TRUNCATED_LINEAR:
        distance = abs(labels[factors.nodes[first_slot]] - labels[factors.nodes[first_slot + 1]])
        return scale * min(values[0] * distance, values[1])
    if factors.kind[clique] == TABLE:
        index = 0
        for slot in clique_slots(factors, clique):
            side = factors.integers[factors.first_integer[clique] + slot - first_slot]
            index = index * side + min(labels[factors.nodes[slot]], side - 1)
        return scale * values[index]
    cost = scale
    for pattern in range(factors.count[clique]):
        if _matches(factors, clique, pattern, labels):
            cost = min(cost, values[pattern])
    return cost


@kernel
def energy(factors: Factors, labels: Any) -> float:
    """Return what the cliques cost for a labelling, above `factors.floor`."""
    total = 0.0
    for clique in range(len(factors.kind)):
        total += _clique_cost(factors, clique, labels)
    return total
