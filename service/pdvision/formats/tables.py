"""Rows of numbers in CSV, as programs and spreadsheets save them."""

import csv
import re
from typing import NamedTuple

import numpy as np

from pdvision.errors import InputError
from pdvision.formats.raster import Raster
from pdvision.limits import Limits

_DELIMITERS = "\t;,"  # In this order, since a comma may also mark decimals. Without any, spaces separate.
_PLAIN_SIGNS = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH FULL STOP}", "---.")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # A fraction, or thousands.
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
# What was meant as a number: one with a unit, a currency or separators, or a spreadsheet's error such as #N/A.
_FAILED_NUMBER = re.compile(r"[^\w]*+\d[\d\s.,'’]*+\D*+|#[A-Z].*")
_SUMMARY = re.compile(r"(?i)((grand |sub)?totals?|sum|mean|average):?")


class _Row(NamedTuple):
    line: int
    cells: list[str]


def _malformed(fault: str) -> InputError:
    return InputError("unreadable_file", f"The CSV file cannot be read: {fault}.")


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".") if _WITH_COMMA.fullmatch(cell) else cell)
    except ValueError:
        return None


def _delimiter(line: str) -> str:
    unquoted = re.sub('"[^"]*"', "", line)
    return next((mark for mark in _DELIMITERS if mark in unquoted), " ")


def _rows(text: str) -> list[_Row]:
    """Split the text, and leave out comments, empty rows and empty columns. #N/A is no comment."""
    lines = {}
    for number, line in enumerate(text.splitlines(), 1):
        line = line.strip(" ")
        if line.strip('\t,;" ') and not line.startswith(("# ", "sep=", "```")):
            lines[number] = line
    if not lines:
        return []
    numbers = list(lines)
    reader = csv.reader(lines.values(), delimiter=_delimiter(lines[numbers[-1]]), skipinitialspace=True)
    rows = [_Row(numbers[reader.line_num - 1], [cell.strip() for cell in cells]) for cells in reader]
    used = sorted({column for row in rows for column, cell in enumerate(row.cells) if cell})
    return [_Row(line, [cells[column] if column < len(cells) else "" for column in used]) for line, cells in rows]


def _count_headers(rows: list[_Row]) -> int:
    """Count the rows above the first that has a number."""
    for count, row in enumerate(rows):
        if row.cells == ["", *map(str, range(len(row.cells) - 1))]:  # pandas numbers the columns that have no names.
            return count + 1
        if any(_number(cell) is not None for cell in row.cells):
            return count
    raise _malformed("it has no row of numbers")


def _has_index(header: list[str]) -> bool:
    """Say whether only the first column has no name, which is how pandas and R write the rows' numbers."""
    return len(header) > 1 and not header[0] and all(header[1:])


def _is_text(cells: list[str]) -> bool:
    """Say whether a column holds names or labels, and not numbers that have gone wrong."""
    filled = [cell for cell in cells if cell]
    if not filled:
        return True
    return all(_number(cell) is None for cell in filled) and not all(map(_FAILED_NUMBER.fullmatch, filled))


def _values(rows: list[_Row], columns: list[int]) -> list[float]:
    values = []
    for row in rows:
        for column in columns:
            value = _number(row.cells[column])
            if value is None:
                raise _malformed(f"column {column + 1} of line {row.line} holds no number. Fill it in, or delete it")
            values.append(value)
    return values


def _check_no_summary(last: _Row) -> None:
    """Refuse a spreadsheet's row of totals, which would pass for a point with a name."""
    if any(map(_SUMMARY.fullmatch, last.cells)):
        raise _malformed(f"line {last.line} seems to sum up the others. Delete it or, if it is a point, rename it")


def _check_commas(rows: list[_Row], columns: list[int]) -> None:
    """Refuse commas that could as well separate thousands."""
    cells = [(row.line, row.cells[column]) for row in rows for column in columns]
    commas = [(line, cell) for line, cell in cells if "," in cell]
    if commas and (all(_AMBIGUOUS.fullmatch(cell) for _, cell in commas) or any("." in cell for _, cell in cells)):
        raise _malformed(f"a comma in line {commas[0][0]} may mark decimals or thousands. Write numbers as 1234.5")


def decode(data: bytes, limits: Limits) -> Raster:
    """Read the columns of numbers. Headers, an unnamed index and columns of text are left out."""
    limits.check_list(sum(map(data.count, (b",", b";", b"\t", b" ", b"\n", b"\r"))))
    text = data.decode("utf-8-sig", errors="replace")  # Letters outside ASCII are only in the text that is left out.
    try:
        rows = _rows(text.translate(_PLAIN_SIGNS))
    except csv.Error:
        raise _malformed("a quotation mark is left open") from None
    headers = _count_headers(rows)
    first_column = 1 if headers and _has_index(rows[headers - 1].cells) else 0
    all_columns = range(first_column, len(rows[0].cells))
    rows = rows[headers:]
    limits.go_on()

    texts = [column for column in all_columns if _is_text([row.cells[column] for row in rows])]
    columns = sorted(set(all_columns).difference(texts))
    if not rows or not columns:
        raise _malformed("it has no row of numbers")
    _check_no_summary(rows[-1])
    values = _values(rows, columns)
    _check_commas(rows, columns)
    warning = None
    if texts:
        warning = (
            f"These columns hold no numbers, and were left out: {', '.join(str(column + 1) for column in texts[:20])}."
        )
    return Raster(np.reshape(values, (len(rows), len(columns))), "npy", warning=warning)
