"""Graphical models in the UAI text format: MARKOV and BAYES."""

import math
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError, TooLargeError
from pdvision.limits import Limits

_COMMENT = re.compile(r"#.*|^c .*", re.MULTILINE)
_BYTES_A_VALUE = 100  # In the solver's tables and messages, or as a Python number on the way there.
_FACTORS_A_CHUNK = 10_000
_MOST_ARITY = 32  # What an array's shape can hold.


class Graph(NamedTuple):
    """`factors` groups those of one shape: their variables (n, arity), and their costs (n, *shape)."""

    label_counts: NDArray[np.int64]
    factors: list[tuple[NDArray[np.int64], NDArray[np.float64]]]


def _malformed(fault: str) -> InputError:
    return InputError("unreadable_file", f"The UAI file is malformed: {fault}.")


class _Numbers:
    def __init__(self, text: str) -> None:
        try:
            self.values, self.position = np.fromstring(text, sep=" "), 0
        except ValueError:
            raise _malformed("after its first word it must hold only numbers, with a point for decimals") from None

    def take(self, count: int, what: str) -> NDArray[np.float64]:
        if self.position + count > len(self.values):
            raise _malformed(f"it ends within {what}")
        self.position += count
        return self.values[self.position - count : self.position]

    def integers(self, count: int, what: str, low: int = 0, high: int = 2**53) -> list[int]:
        values = self.take(count, what).tolist()
        if not all(low <= value <= high and value.is_integer() for value in values):
            wanted = f"from {low} to {high}" if high < 2**53 else f"of at least {low}"
            raise _malformed(f"{what} must be whole numbers {wanted}")
        return [int(value) for value in values]


def _scope_places(numbers: _Numbers, variables: int, limits: Limits) -> NDArray[np.int64]:
    """Where each scope's size stands, and the end of the last."""
    (count,), values = numbers.integers(1, "the counts"), numbers.values.data
    places, most = [numbers.position], min(variables, _MOST_ARITY)
    for factor in range(count):
        if factor % _FACTORS_A_CHUNK == 0:
            limits.go_on()
        if places[-1] >= len(values):
            raise _malformed("it ends within the scopes")
        if not (0 <= (arity := values[places[-1]]) <= most and arity % 1 == 0):
            raise _malformed(f"the sizes of the scopes must be whole numbers from 0 to {most}")
        places.append(places[-1] + 1 + int(arity))
    numbers.take(places[-1] - places[0], "the scopes")
    return np.array(places)


def _require(holds: NDArray[np.bool_], factors: NDArray[Any], fault: str) -> None:
    """`holds` has a row for each of those factors."""
    if not holds.all():
        raise _malformed(fault.format(factors[holds.reshape(len(factors), -1).all(1).argmin()]))


def _by_shape(values: NDArray[Any], places: NDArray[Any], counts: NDArray[Any]) -> list[tuple[Any, Any, Any]]:
    """For each shape of table: that shape, its factors' numbers, and their variables."""
    arities, groups = np.diff(places) - 1, []
    for arity in np.unique(arities):
        factors = np.flatnonzero(arities == arity)
        scopes = values[places[factors, None] + 1 + np.arange(arity)]
        named = (scopes >= 0) & (scopes < len(counts)) & (scopes == np.floor(scopes))
        _require(named, factors, f"the variables of factor {{}} must be whole numbers from 0 to {len(counts) - 1}")
        scopes = scopes.astype(np.int64)
        _require(np.diff(np.sort(scopes)) > 0, factors, "factor {} names a variable twice")
        order = np.lexsort([factors, *counts[scopes].T])
        for part in np.split(order, np.flatnonzero(np.diff(counts[scopes[order]], axis=0).any(1)) + 1):
            groups.append((tuple(counts[scopes[part[0]]].tolist()), factors[part], scopes[part]))
    return groups


def _check_size(values: int, limits: Limits) -> None:
    if values > limits.max_list_values:
        raise TooLargeError("too_large", f"The model needs more than the limit of {limits.max_list_values:,} values.")
    limits.claim(_BYTES_A_VALUE * values)


def decode(data: bytes, limits: Limits) -> Graph:
    """A cost is minus the logarithm of the file's entry, so that 0 forbids."""
    limits.claim(8 * len(data))
    try:
        kind, *body = _COMMENT.sub("", data.decode("utf-8-sig").replace("\r", "\n")).split(maxsplit=1) or [""]
    except UnicodeDecodeError:
        raise _malformed("it is not UTF-8 text") from None
    if kind.upper() not in ("MARKOV", "BAYES") or not body:
        raise _malformed("it must start with MARKOV or BAYES, and the number of variables")
    numbers = _Numbers(body[0])
    (variables,) = numbers.integers(1, "the counts", 1)
    _check_size(max(variables, len(numbers.values)), limits)
    label_counts = numbers.integers(variables, "the numbers of labels", 1)
    limits.check_labels(max(label_counts), "graph")
    places, counts, values = _scope_places(numbers, variables, limits), np.array(label_counts), numbers.values
    _check_size((variables + int(places[-1] - places[0]) - len(places) + 1) * max(label_counts), limits)
    groups, sizes = _by_shape(values, places, counts), np.zeros(len(places) - 1, np.int64)
    for shape, members, _ in groups:
        _check_size(size := math.prod(shape), limits)
        sizes[members] = size
    starts = numbers.position + np.concatenate([[0], np.cumsum(sizes + 1)])
    faulty = (values.take(starts[:-1], mode="clip") != sizes) | (starts[1:] > len(values))
    for factor in np.flatnonzero(faulty)[:1]:
        if starts[factor] < len(values) and values[starts[factor]] != sizes[factor]:
            raise _malformed(f"the table of factor {factor} must have {sizes[factor]} entries")
        raise _malformed(f"it ends within the table of factor {factor}")
    if starts[-1] < len(values):
        raise _malformed("numbers follow its last table")

    factors = []
    for shape, members, scopes in groups:
        tables = values[starts[members, None] + 1 + np.arange(math.prod(shape))]
        fault = "the entries of factor {} must be finite, and 0 or more: they are not logarithms"
        _require((tables >= 0) & (tables < math.inf), members, fault)
        with np.errstate(divide="ignore"):
            factors.append((scopes, -np.log(tables).reshape(-1, *shape)))
    return Graph(counts, factors)
