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
_BYTES_A_LETTER = 8  # While the text is parsed.
_LARGEST_WHOLE = 2**53  # Beyond it, floats skip whole numbers.
_FACTORS_A_CHUNK = 10_000
_MOST_ARITY = 32  # What an array's shape can hold.


class Graph(NamedTuple):
    """A model's variables and factors. Factors of one shape are grouped: variables (n, arity), costs (n, *shape)."""

    label_counts: NDArray[np.int64]
    factors: list[tuple[NDArray[np.int64], NDArray[np.float64]]]


class _Group(NamedTuple):
    """The factors whose tables have one shape: their numbers in the file, and their variables."""

    shape: tuple[int, ...]
    members: NDArray[np.int64]
    scopes: NDArray[np.int64]


def _malformed(fault: str) -> InputError:
    return InputError("unreadable_file", f"The UAI file is malformed: {fault}.")


class _Numbers:
    """The numbers after a file's first word, and how many of them have been read."""

    def __init__(self, text: str) -> None:
        try:
            self.values = np.fromstring(text, sep=" ")
        except ValueError:
            raise _malformed("after its first word it must hold only numbers, with a point for decimals") from None
        self.position = 0

    def take(self, count: int, what: str) -> NDArray[np.float64]:
        if self.position + count > len(self.values):
            raise _malformed(f"it ends within {what}")
        self.position += count
        return self.values[self.position - count : self.position]

    def integers(self, count: int, what: str, least: int = 0) -> list[int]:
        values = self.take(count, what).tolist()
        if not all(least <= value <= _LARGEST_WHOLE and value.is_integer() for value in values):
            raise _malformed(f"{what} must be whole numbers of at least {least}")
        return [int(value) for value in values]


def _numbers(data: bytes) -> _Numbers:
    try:
        text = data.decode("utf-8-sig").replace("\r", "\n")
    except UnicodeDecodeError:
        raise _malformed("it is not UTF-8 text") from None
    words = _COMMENT.sub("", text).split(maxsplit=1)
    if len(words) < 2 or words[0].upper() not in ("MARKOV", "BAYES"):
        raise _malformed("it must start with MARKOV or BAYES, and the number of variables")
    return _Numbers(words[1])


def _scope_starts(numbers: _Numbers, variables: int, limits: Limits) -> NDArray[np.int64]:
    """Read past the scopes. Return where each one's size stands, and where the last one ends."""
    (count,) = numbers.integers(1, "the counts")
    values = numbers.values.data  # A memoryview, which is quicker to index than an array.
    most_arity = min(variables, _MOST_ARITY)
    starts = [numbers.position]
    for factor in range(count):
        if factor % _FACTORS_A_CHUNK == 0:
            limits.go_on()
        if starts[-1] >= len(values):
            raise _malformed("it ends within the scopes")
        arity = values[starts[-1]]
        if not (0 <= arity <= most_arity and arity % 1 == 0):
            raise _malformed(f"the sizes of the scopes must be whole numbers from 0 to {most_arity}")
        starts.append(starts[-1] + 1 + int(arity))
    numbers.take(starts[-1] - starts[0], "the scopes")
    return np.array(starts)


def _require(holds: NDArray[np.bool_], factors: NDArray[Any], fault: str) -> None:
    """Refuse the first of the factors whose row of `holds` is not all true."""
    if not holds.all():
        first = holds.reshape(len(factors), -1).all(1).argmin()
        raise _malformed(fault.format(factors[first]))


def _groups(values: NDArray[Any], starts: NDArray[Any], label_counts: NDArray[Any]) -> list[_Group]:
    """Check the scopes, and group the factors by their tables' shapes."""
    arities = np.diff(starts) - 1
    last_variable = len(label_counts) - 1
    groups = []
    for arity in np.unique(arities):
        factors = np.flatnonzero(arities == arity)
        scopes = values[starts[factors, None] + 1 + np.arange(arity)]
        exists = (scopes >= 0) & (scopes <= last_variable) & (scopes == np.floor(scopes))
        _require(exists, factors, f"the variables of factor {{}} must be whole numbers from 0 to {last_variable}")
        scopes = scopes.astype(np.int64)
        _require(np.diff(np.sort(scopes)) > 0, factors, "factor {} names a variable twice")

        shapes = label_counts[scopes]
        order = np.lexsort([factors, *shapes.T])
        changes = np.flatnonzero(np.diff(shapes[order], axis=0).any(1)) + 1
        for part in np.split(order, changes):
            groups.append(_Group(tuple(shapes[part[0]].tolist()), factors[part], scopes[part]))
    return groups


def _check_size(values: int, limits: Limits) -> None:
    if values > limits.max_list_values:
        raise TooLargeError("too_large", f"The model needs more than the limit of {limits.max_list_values:,} values.")
    limits.claim(_BYTES_A_VALUE * values)


def _table_starts(numbers: _Numbers, groups: list[_Group], limits: Limits) -> NDArray[np.int64]:
    """Return where each table's size stands, having checked that it is the size that the scope implies."""
    values = numbers.values
    sizes = np.zeros(sum(len(group.members) for group in groups), np.int64)
    for group in groups:
        size = math.prod(group.shape)
        _check_size(size, limits)
        sizes[group.members] = size
    starts = numbers.position + np.concatenate([[0], np.cumsum(sizes + 1)])
    faulty = (values.take(starts[:-1], mode="clip") != sizes) | (starts[1:] > len(values))
    if faulty.any():
        factor = faulty.argmax()
        if starts[factor] < len(values) and values[starts[factor]] != sizes[factor]:
            raise _malformed(f"the table of factor {factor} must have {sizes[factor]} entries")
        raise _malformed(f"it ends within the table of factor {factor}")
    if starts[-1] < len(values):
        raise _malformed("numbers follow its last table")
    return starts


def _costs(values: NDArray[Any], starts: NDArray[Any], group: _Group) -> NDArray[np.float64]:
    tables = values[starts[group.members, None] + 1 + np.arange(math.prod(group.shape))]
    fault = "the entries of factor {} must be finite, and 0 or more: they are not logarithms"
    _require((tables >= 0) & (tables < math.inf), group.members, fault)
    with np.errstate(divide="ignore"):
        return -np.log(tables).reshape(-1, *group.shape)


def decode(data: bytes, limits: Limits) -> Graph:
    """Read a UAI file. A cost is minus the logarithm of the file's entry, so that 0 forbids."""
    limits.claim(_BYTES_A_LETTER * len(data))
    numbers = _numbers(data)
    (variables,) = numbers.integers(1, "the counts", least=1)
    _check_size(max(variables, len(numbers.values)), limits)
    label_counts = np.array(numbers.integers(variables, "the numbers of labels", least=1))
    most_labels = int(label_counts.max())
    limits.check_labels(most_labels, "graph")

    scope_starts = _scope_starts(numbers, variables, limits)
    messages = int(np.sum(np.diff(scope_starts) - 1))  # One for each variable of each factor.
    _check_size((variables + messages) * most_labels, limits)
    groups = _groups(numbers.values, scope_starts, label_counts)
    table_starts = _table_starts(numbers, groups, limits)
    return Graph(label_counts, [(group.scopes, _costs(numbers.values, table_starts, group)) for group in groups])
