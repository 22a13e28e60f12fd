"""The named numbers of a calibration file, checked as cameras, rotations and sizes."""

from collections.abc import Iterable

import cv2
import numpy as np

from pdvision.errors import InputError
from pdvision.formats.calibrations import read_entries
from pdvision.solvers.stereo.rig import Matrix

Space = tuple[int, ...]  # height and width
# How many numbers an entry may hold.
DISTORTION_COUNTS = (4, 5, 8, 12, 14)
ROTATION_COUNTS = (9, 3)  # a matrix, or Rodrigues' vector
_SIDE_NAMES = (("l", "left"), ("r", "right"))
_FISHEYE_MODELS = ("fisheye", "equidistant", "kannala_brandt", "kannalabrandt8")
_LEAST_IMAGE_SIDE = 32  # A smaller width and height are a chessboard's.
_LARGEST_NUMBER = 1e12


def invalid_calibration(detail: str) -> InputError:
    """Return the error for a file that describes no rig."""
    return InputError("invalid_calibration", detail)


def _key(name: str) -> str:
    return name.lower().replace("_", "")


class Entries:
    """A calibration file's entries. Their names count without case and underscores."""

    def __init__(self, data: bytes) -> None:
        self._found = read_entries(data)

    def has(self, *names: str) -> bool:
        """Return whether the file has all of these entries."""
        return all(_key(name) in self._found for name in names)

    def holds(self, name: str, counts: tuple[int, ...]) -> bool:
        """Return whether an entry has so many numbers. A name such as rect1 or rotation may mean something else."""
        values = self._found.get(_key(name), "")
        return not isinstance(values, str) and len(values) in counts

    def numbers(self, name: str, *counts: int) -> Matrix:
        """Return an entry that must hold one of these counts of numbers."""
        values = self._found.get(_key(name))
        if values is None:
            advice = "Rename that entry or, if your tool wrote two files, join them into one."
            raise invalid_calibration(f"It has no {name}. {advice}")
        if isinstance(values, str) or len(values) not in counts or not np.abs(values).max() < _LARGEST_NUMBER:
            raise invalid_calibration(f"Its {name} must be {' or '.join(map(str, counts))} finite numbers.")
        return values

    def camera_matrix(self, name: str, columns: int = 3) -> Matrix:
        """Return a camera's intrinsic matrix or, with 4 columns, its projection."""
        matrix = self.numbers(name, 3 * columns).reshape(3, columns)
        if min(matrix[0, 0], matrix[1, 1]) < 1e-3 or not np.allclose(matrix[2, :3], [0, 0, 1]):
            detail = f"Its {name} is no camera matrix: that has positive focal lengths, and 0 0 1 below."
            raise invalid_calibration(detail)
        return matrix

    def rotation(self, name: str) -> Matrix:
        """Return a rotation as a matrix."""
        values = self.numbers(name, *ROTATION_COUNTS)
        rotation = np.asarray(cv2.Rodrigues(values)[0], float) if len(values) == 3 else values.reshape(3, 3)
        if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-2) or np.diag(rotation).min() < 0.5:
            raise invalid_calibration(f"Its {name} is no rotation of less than 60 degrees.")
        return rotation

    def spelling(self, names: Iterable[str], counts: tuple[int, ...]) -> str:
        """Return the name under which the file holds so many numbers or, if it has none of them, the first."""
        candidates = list(names)
        return next((name for name in candidates if self.holds(name, counts)), candidates[0])

    def spellings_for_both(self, stems: tuple[str, ...], counts: tuple[int, ...]) -> list[str]:
        """Return the names of the left camera's entry and the right one's, such as M1 and M2, or KL and KR."""
        counts_from_0 = any(self.holds(f"{stem}0", counts) and not self.has(f"{stem}2") for stem in stems)
        numbers = ("0", "1") if counts_from_0 else ("1", "2")
        names = []
        for number, side_names in zip(numbers, _SIDE_NAMES, strict=True):
            candidates = []
            for stem in stems:
                for tag in (number, *side_names):
                    candidates += [(stem + tag).upper(), (tag + stem).upper()]
            names.append(self.spelling(candidates, counts))
        return names

    def changes_a_view(self, name: str) -> bool:
        """Return whether an entry is a distortion or a rotation that does anything."""
        if not self.holds(name, DISTORTION_COUNTS + ROTATION_COUNTS):
            return False
        values = self._found[_key(name)]
        return bool(np.any(values)) and not np.array_equal(values, np.eye(3).ravel())

    @property
    def is_fisheye(self) -> bool:
        model = self._found.get("distortionmodel")
        return isinstance(model, str) and model.lower() in _FISHEYE_MODELS

    def space(self, name: str) -> Space:
        """Return an entry of a width and a height as (height, width)."""
        width, height = self.numbers(name, 2)
        return int(height), int(width)

    def stated_space(self) -> Space | None:
        """Return the size of the images that were calibrated, if the file says it."""
        for prefix in ("image", ""):
            if self.has(f"{prefix}width", f"{prefix}height"):
                space = tuple(int(self.numbers(prefix + side, 1)[0]) for side in ("height", "width"))
                if prefix or max(space) >= _LEAST_IMAGE_SIDE:
                    return space
        for name in ("image_size", "size", "resolution"):
            if self.has(name):
                return self.space(name)
        return None
