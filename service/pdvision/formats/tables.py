"""Rows of numbers in CSV, as programs and spreadsheets save them."""

import csv
import re

import numpy as np

from pdvision.errors import InputError
from pdvision.formats.raster import Raster
from pdvision.limits import Limits

_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")  # A fraction, or thousands.
_WITH_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")


def _malformed(fault: str) -> InputError:
    return InputError("unreadable_file", f"The CSV file cannot be read: {fault}.")


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".") if _WITH_COMMA.fullmatch(cell) else cell)
    except ValueError:
        return None


def _rows(text: str) -> list[tuple[int, list[str]]]:
    """With their line numbers, and without comments, empty rows and empty columns. #N/A is no comment."""
    lines = [(number, line.strip(" ")) for number, line in enumerate(text.splitlines(), 1)]
    lines = [(number, line) for number, line in lines if line.strip('\t,;" ') and not line.startswith(("# ", "sep="))]
    delimiter = next((mark for mark in "\t;," if lines and mark in lines[-1][1]), " ")
    cells = csv.reader((line for _, line in lines), delimiter=delimiter, skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in cells]
    used = sorted({column for row in rows for column, cell in enumerate(row) if cell})
    return [
        (number, [row[at] if at < len(row) else "" for at in used])
        for (number, _), row in zip(lines, rows, strict=False)
    ]


def decode(data: bytes, limits: Limits) -> Raster:
    """Rows of text above the numbers are headers. A first column without a name is an index, as pandas and R write."""
    limits.check_list(sum(map(data.count, (b",", b";", b"\t", b" ", b"\n"))))
    try:
        rows = _rows(data.decode("utf-8-sig", errors="replace"))  # Only a header can hold other letters than ASCII's.
    except csv.Error:
        raise _malformed("a quotation mark is left open") from None
    start = next((at for at, (_, row) in enumerate(rows) if any(_number(cell) is not None for cell in row)), None)
    if start is None:
        raise _malformed("it has no row of numbers")
    if rows[start][1] == ["", *map(str, range(len(rows[start][1]) - 1))]:  # pandas numbers columns without names.
        start += 1
    first = int(start > 0 and not rows[start - 1][1][0] and all(rows[start - 1][1][1:]) and len(rows[0][1]) > 1)
    cells = [(line, column, cell) for line, row in rows[start:] for column, cell in enumerate(row[first:], first + 1)]
    limits.go_on()
    values = [_number(cell) for *_, cell in cells]
    if None in values:
        line, column, _ = cells[values.index(None)]
        raise _malformed(f"column {column} of line {line} holds no number. Fill it in, or delete it")
    commas = [(line, cell) for line, _, cell in cells if "," in cell]
    if commas and (all(_AMBIGUOUS.fullmatch(cell) for _, cell in commas) or any("." in cell for *_, cell in cells)):
        raise _malformed(f"a comma in line {commas[0][0]} may mark decimals or thousands. Write numbers as 1234.5")
    return Raster(np.reshape(np.array(values, float), (len(rows) - start, -1)), "npy")
