"""Graphical models in the UAI text format: MARKOV and BAYES."""

import math
import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.errors import InputError, TooLargeError
from pdvision.limits import Limits

_COMMENT = re.compile(r"#.*|^c .*", re.MULTILINE)
_BYTES_A_VALUE = 100  # In the solver's tables and messages, or as a Python number on the way there.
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


def _scopes(numbers: _Numbers, variables: int, limits: Limits) -> list[list[int]]:
    scopes = []
    for factor in range(numbers.integers(1, "the counts")[0]):
        limits.go_on()
        (arity,) = numbers.integers(1, "the sizes of the scopes", 0, min(variables, _MOST_ARITY))
        scopes.append(numbers.integers(arity, f"the variables of factor {factor}", 0, variables - 1))
        if len(set(scopes[-1])) < arity:
            raise _malformed(f"factor {factor} names a variable twice")
    return scopes


def _check_size(values: int, limits: Limits) -> None:
    if values > limits.max_list_values:
        raise TooLargeError("too_large", f"The model needs more than the limit of {limits.max_list_values:,} values.")
    limits.claim(_BYTES_A_VALUE * values)


def decode(data: bytes, limits: Limits) -> Graph:
    """A cost is minus the logarithm of the file's entry, so that 0 forbids."""
    limits.claim(8 * len(data))
    try:
        kind, *body = _COMMENT.sub("", data.decode("utf-8-sig")).split(maxsplit=1) or [""]
    except UnicodeDecodeError:
        raise _malformed("it is not UTF-8 text") from None
    if kind.upper() not in ("MARKOV", "BAYES") or not body:
        raise _malformed("it must start with MARKOV or BAYES, and the number of variables")
    numbers = _Numbers(body[0])
    (variables,) = numbers.integers(1, "the counts", 1)
    _check_size(max(variables, len(numbers.values)), limits)
    label_counts = numbers.integers(variables, "the numbers of labels", 1)
    limits.check_labels(max(label_counts), "graph")
    scopes = _scopes(numbers, variables, limits)
    _check_size((variables + sum(map(len, scopes))) * max(label_counts), limits)

    groups: dict[tuple[int, ...], list[Any]] = defaultdict(list)
    for factor, scope in enumerate(scopes):
        shape = tuple(label_counts[variable] for variable in scope)
        _check_size(size := math.prod(shape), limits)
        if numbers.take(1, f"the table of factor {factor}")[0] != size:
            raise _malformed(f"the table of factor {factor} must have {size} entries")
        table = numbers.take(size, f"the table of factor {factor}")
        if not 0 <= table.min() <= table.max() < math.inf:
            raise _malformed(f"the entries of factor {factor} must be finite, and 0 or more: they are not logarithms")
        groups[shape].append((scope, table.reshape(shape)))
    if numbers.position < len(numbers.values):
        raise _malformed("numbers follow its last table")
    with np.errstate(divide="ignore"):
        factors = [
            (np.array([scope for scope, _ in group], np.int64), -np.log([table for _, table in group]))
            for group in groups.values()
        ]
    return Graph(np.array(label_counts), factors)
