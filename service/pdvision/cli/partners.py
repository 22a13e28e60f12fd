"""A folder given for a further input: each file there goes with the main input of the same name."""

import re
from collections import defaultdict
from pathlib import Path

from pdvision.errors import InputError

_SIDE = re.compile("(?i:left|right|(?<![a-z])[lr](?![a-z]))|(?<=[a-z])[LR](?![A-Za-z])")


class Partners:
    """Names may differ in their extension and, failing that, in the side that they spell: left or right, l or r."""

    def __init__(self, files: list[Path], field: str) -> None:
        self.files, self._field = files, field
        self.unused = set(self.files)
        self._by_key: dict[tuple[int, str], list[Path]] = defaultdict(list)
        for file in self.files:
            for key in self._keys(file):
                self._by_key[key].append(file)

    @staticmethod
    def _keys(file: Path) -> list[tuple[int, str]]:
        sideless = [_SIDE.sub("", stem).lower() for stem in (file.stem.lower(), file.stem)]
        return list(enumerate([file.name, file.stem.lower(), *sideless]))

    def of(self, file: Path) -> Path:
        found = next((self._by_key[key] for key in self._keys(file) if key in self._by_key), [])
        if len(found) != 1:
            fault = "Several files in that folder have" if found else "No file in that folder has"
            raise InputError("missing_field", f"{fault} this file's name.", self._field)
        self.unused.discard(found[0])
        return found[0]


def _is_right(stem: str) -> bool:
    """By the last side that it spells, unless another stands as a word."""
    sides = re.findall("(?i)(?<![a-z])(?:left|right)(?![a-z])", stem) or _SIDE.findall(stem)
    return bool(sides) and sides[-1][0] in "rR"


def left_and_right(files: list[Path]) -> tuple[list[Path], Partners]:
    """Of one folder that holds both views."""
    rights = {file for file in files if _is_right(file.stem)}
    if not 0 < len(rights) < len(files):
        raise InputError(
            "missing_field", "It is the left views' folder, and its names do not tell left from right.", "right"
        )
    return [file for file in files if file not in rights], Partners(sorted(rights), "right")
