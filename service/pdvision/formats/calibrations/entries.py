"""The named values of a calibration file, checked as numbers, matrices, poses and sizes."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import cv2
import numpy as np

from pdvision.errors import InputError
from pdvision.formats.calibrations.rig import Matrix, Space

ROTATION_COUNTS = (9, 3)  # the numbers of a matrix, or of Rodrigues' vector
LEAST_FOCAL_LENGTH = 1e-3  # pixels
_MOST_NUMBERS = 16  # A 4 x 4 matrix. Longer lists, such as the corners found, are of no use here.
_LARGEST_NUMBER = 1e12
_ROUNDING = 1e-2  # How far a rotation that was typed with few digits may be from a true one.
_WORD = re.compile(r"[^\s;,()'\"]+")


def invalid_calibration(detail: str) -> InputError:
    """Return the error for a file that describes no rig."""
    return InputError("invalid_calibration", detail)


def _key(name: str) -> str:
    return name.lower().replace("_", "")


def _words(value: Any, depth: int = 2) -> list[str]:
    """Flatten an entry: a matrix with its `data`, a size, nested lists, or a line of text. Anything else gives ""."""
    if isinstance(value, dict):
        value = value.get("data", [value.get("width"), value.get("height")])
    if isinstance(value, list) and depth and len(value) <= _MOST_NUMBERS:
        return [word for part in value for word in _words(part, depth - 1)]
    return _WORD.findall(value) if isinstance(value, str) else [""]


def _is_rotation(matrix: Matrix) -> bool:
    return np.allclose(matrix @ matrix.T, np.eye(3), atol=_ROUNDING) and np.linalg.det(matrix) > 0


class Entries:
    """One document of a calibration file, or one section of it. Names count without case and underscores."""

    def __init__(self, values: Mapping[str, Any], place: str = "") -> None:
        self._values = {_key(name): value for name, value in values.items()}
        self._place = place  # for errors, such as " in cam1"

    @classmethod
    def merged(cls, documents: Iterable["Entries"]) -> "Entries":
        """Return the entries of all documents together. Of two with one name, the later counts."""
        return cls({key: value for document in documents for key, value in document._values.items()})

    def called(self, name: str) -> "Entries":
        """Return the same entries, whose errors say that they stand in `name`."""
        return Entries(self._values, f" in {name}")

    def section(self, name: str) -> "Entries":
        """Return the entries that are nested under a name."""
        values = self._values.get(_key(name))
        if not isinstance(values, dict):
            raise invalid_calibration(f"It has no section {name}.")
        return Entries(values).called(name)

    def has_section(self, name: str) -> bool:
        """Return whether named entries are nested under this name."""
        return isinstance(self._values.get(_key(name)), dict)

    def has(self, *names: str) -> bool:
        """Return whether all of these entries are there."""
        return all(_key(name) in self._values for name in names)

    def text(self, name: str) -> str:
        """Return an entry as text, or "" if it is not there."""
        return " ".join(_words(self._values.get(_key(name))))

    def fault(self, name: str, detail: str) -> InputError:
        """Return the error for an entry. `detail` continues the sentence that names it."""
        return invalid_calibration(f"Its {name}{self._place} {detail}")

    def _numbers_or_none(self, name: str) -> Matrix | None:
        try:
            return np.array(_words(self._values.get(_key(name))), float)
        except ValueError:
            return None

    def holds(self, name: str, counts: tuple[int, ...]) -> bool:
        """Return whether an entry has so many numbers. A name such as rect1 or rotation may mean something else."""
        values = self._numbers_or_none(name)
        return values is not None and len(values) in counts

    def spelling(self, names: Iterable[str], counts: tuple[int, ...]) -> str:
        """Return the name under which so many numbers stand or, if none of the names has them, the first."""
        candidates = list(names)
        return next((name for name in candidates if self.holds(name, counts)), candidates[0])

    def numbers(self, name: str, *counts: int) -> Matrix:
        """Return an entry that must hold one of these counts of finite numbers."""
        if not self.has(name):
            raise invalid_calibration(f"It has no {name}{self._place}.")
        values = self._numbers_or_none(name)
        if values is None or len(values) not in counts or not (np.abs(values) < _LARGEST_NUMBER).all():
            amount = "a finite number" if counts == (1,) else f"{' or '.join(map(str, counts))} finite numbers"
            raise self.fault(name, f"must be {amount}, with a point for decimals.")
        return values

    def number(self, name: str, default: float | None = None) -> float:
        """Return an entry of one number. With a `default` it may be left out."""
        if default is not None and not self.has(name):
            return default
        return float(self.numbers(name, 1)[0])

    def camera_matrix(self, name: str, columns: int = 3) -> Matrix:
        """Return a camera's intrinsic matrix or, with 4 columns, its projection."""
        matrix = self.numbers(name, 3 * columns).reshape(3, columns)
        is_triangular = np.allclose(matrix[2, :3], [0, 0, 1]) and np.isclose(matrix[1, 0], 0)
        if min(matrix[0, 0], matrix[1, 1]) < LEAST_FOCAL_LENGTH or not is_triangular:
            raise self.fault(name, "is no camera matrix: that has positive focal lengths, and 0 0 1 below.")
        return matrix

    def rotation(self, name: str) -> Matrix:
        """Return a rotation as a matrix."""
        values = self.numbers(name, *ROTATION_COUNTS)
        rotation = np.asarray(cv2.Rodrigues(values)[0], float) if len(values) == 3 else values.reshape(3, 3)
        if not _is_rotation(rotation):
            raise self.fault(name, "is no rotation.")
        return rotation

    def pose(self, name: str) -> Matrix:
        """Return a rigid transformation as a 4 x 4 matrix. The file may leave its last row out."""
        values = self.numbers(name, 16, 12)
        pose = np.eye(4)
        pose.flat[: len(values)] = values
        if not _is_rotation(pose[:3, :3]) or not np.allclose(pose[3], [0, 0, 0, 1]):
            raise self.fault(name, "is no pose: that has a rotation, a translation beside it, and 0 0 0 1 below.")
        return pose

    def space(self, *names: str) -> Space:
        """Return (height, width) from one entry of a width and a height, or from an entry for each."""
        width, height = self.numbers(names[0], 2) if len(names) == 1 else map(self.number, names)
        if min(width, height) < 1:
            raise self.fault(" and ".join(names), "must be at least 1.")
        return int(height), int(width)
