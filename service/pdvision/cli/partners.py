"""Pairs the files of a folder that is given for a further input with the main inputs of the same names."""

import re
from collections import defaultdict
from pathlib import Path

from pdvision.errors import InputError

# "left" or "right" anywhere; "l" or "r" with no letter beside it; a capital L or R that ends a word, as in "imgL".
_SIDE = re.compile("(?i:left|right|(?<![a-z])[lr](?![a-z]))|(?<=[a-z])[LR](?![A-Za-z])")
_SIDE_AS_A_WORD = re.compile("(?i)(?<![a-z])(?:left|right)(?![a-z])")


def _keys(file: Path) -> list[tuple[int, str]]:
    """Return the names by which a file is matched, from the strictest to the loosest, each with its rank."""
    stem = file.stem.lower()
    return list(enumerate([file.name, stem, _SIDE.sub("", stem), _SIDE.sub("", file.stem).lower()]))


class Partners:
    """A folder's files, whose names may differ from the main input's in the extension and in the side they spell."""

    def __init__(self, files: list[Path], field: str) -> None:
        self.files = files
        self.unused = set(files)
        self._field = field
        self._by_key: dict[tuple[int, str], list[Path]] = defaultdict(list)
        for file in files:
            for key in _keys(file):
                self._by_key[key].append(file)

    def of(self, file: Path) -> Path:
        """Return the one file that goes with this main input."""
        found = next((self._by_key[key] for key in _keys(file) if key in self._by_key), [])
        if len(found) != 1:
            fault = "Several files in that folder have" if found else "No file in that folder has"
            raise InputError("missing_field", f"{fault} this file's name.", self._field)
        self.unused.discard(found[0])
        return found[0]


def _is_right(stem: str) -> bool:
    """Judge by the last side that the name spells as a word or, without one, by the last that it spells at all."""
    sides = _SIDE_AS_A_WORD.findall(stem) or _SIDE.findall(stem)
    return bool(sides) and sides[-1].lower().startswith("r")


def left_and_right(files: list[Path]) -> tuple[list[Path], Partners]:
    """Split a folder that holds both views into the left files and their partners."""
    rights = {file for file in files if _is_right(file.stem)}
    if not 0 < len(rights) < len(files):
        detail = "It is the left views' folder, and its names do not tell left from right."
        raise InputError("missing_field", detail, "right")
    return [file for file in files if file not in rights], Partners(sorted(rights), "right")
