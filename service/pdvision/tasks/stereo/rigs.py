"""The rig that a calibration file describes, for frames of a given size."""

from collections.abc import Iterable

import cv2
import numpy as np

from pdvision.errors import InputError
from pdvision.formats.calibrations import read_entries
from pdvision.solvers.stereo.rig import Camera, Geometry, Matrix, Rig

Space = tuple[int, ...]
_SIDES = ("l", "left"), ("r", "right")
_MATRIX = ("m", "k", "cameramatrix", "mtx", "cm", "intrinsic", "intrinsics")
_DISTORTION = ("d", "distcoeffs", "distortioncoefficients", "dist", "distortion")
_TURN, _PROJECTION = ("r", "rect", "rectification"), ("p", "proj", "projmatrix", "projection")
_ROTATION, _SHIFT = (
    ("R", "rot", "rotation", "rotation_matrix"),
    ("T", "trns", "trans", "translation", "translation_vector"),
)
_LENS_COUNTS, _TURN_COUNTS = (4, 5, 8, 12, 14), (9, 3)
_FISHEYE_MODELS = ("fisheye", "equidistant", "kannala_brandt", "kannalabrandt8")
_LEAST_SIDE = 32  # A smaller width and height are a chessboard's.
_LONGEST_SIDE = 32_766  # That OpenCV remaps.
_PERHAPS_FISHEYE = (
    "The 4 distortion coefficients were read as k1, k2, p1 and p2; a fifth of 0 confirms that. "
    "If they are a fisheye's, the depth is wrong: add the line distortion_model: fisheye."
)


def _invalid(detail: str) -> InputError:
    return InputError("invalid_calibration", detail)


def _key(name: str) -> str:
    return name.lower().replace("_", "")


def _size(space: Space) -> str:
    return f"{space[1]} x {space[0]}"


class _Entries:
    def __init__(self, data: bytes) -> None:
        self.found = read_entries(data)

    def has(self, *names: str) -> bool:
        return all(_key(name) in self.found for name in names)

    def numbers(self, name: str, *counts: int) -> Matrix:
        values = self.found.get(_key(name))
        if values is None:
            raise _invalid(f"It has no {name}. Rename that entry or, if your tool wrote two files, join them into one.")
        if isinstance(values, str) or len(values) not in counts or not np.abs(values).max() < 1e12:
            raise _invalid(f"Its {name} must be {' or '.join(map(str, counts))} finite numbers.")
        return values

    def matrix(self, name: str, columns: int = 3) -> Matrix:
        """Of a camera."""
        matrix = self.numbers(name, 3 * columns).reshape(3, columns)
        if min(matrix[0, 0], matrix[1, 1]) < 1e-3 or not np.allclose(matrix[2, :3], [0, 0, 1]):
            raise _invalid(f"Its {name} is no camera matrix: that has positive focal lengths, and 0 0 1 below.")
        return matrix

    def rotation(self, name: str) -> Matrix:
        values = self.numbers(name, *_TURN_COUNTS)
        rotation = np.asarray(cv2.Rodrigues(values)[0], float) if len(values) == 3 else values.reshape(3, 3)
        if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-2) or np.diag(rotation).min() < 0.5:
            raise _invalid(f"Its {name} is no rotation of less than 60 degrees.")
        return rotation

    def holds(self, name: str, counts: tuple[int, ...]) -> bool:
        """So many numbers. A name such as rect1 or rotation may mean something else."""
        values = self.found.get(_key(name), "")
        return not isinstance(values, str) and len(values) in counts

    def spelling(self, names: Iterable[str], counts: tuple[int, ...]) -> str:
        """The one that the file has or, without any, the first."""
        names = list(names)
        return next((name for name in names if self.holds(name, counts)), names[0])

    def of_both(self, stems: tuple[str, ...], counts: tuple[int, ...]) -> list[str]:
        """The names of the left camera's entry and the right one's. They count from 0 if there is no 2."""
        first = int(not any(self.holds(f"{stem}0", counts) and not self.has(f"{stem}2") for stem in stems))
        tags = ((str(first + side), *_SIDES[side]) for side in (0, 1))
        spellings = (
            (name.upper() for stem in stems for tag in own for name in (stem + tag, tag + stem)) for own in tags
        )
        return [self.spelling(names, counts) for names in spellings]

    def changes_a_view(self, name: str) -> bool:
        """Of a distortion or a rotation."""
        values = self.found[_key(name)] if self.holds(name, _LENS_COUNTS + _TURN_COUNTS) else 0
        return bool(np.any(values)) and not np.array_equal(values, np.eye(3).ravel())

    def space(self, name: str) -> Space:
        return tuple(int(side) for side in self.numbers(name, 2)[::-1])

    def stated_space(self) -> Space | None:
        for prefix in filter(lambda prefix: self.has(f"{prefix}width", f"{prefix}height"), ("image", "")):
            space = tuple(int(self.numbers(prefix + side, 1)[0]) for side in ("height", "width"))
            if prefix or max(space) >= _LEAST_SIDE:
                return space
        return next(map(self.space, filter(self.has, ("image_size", "size", "resolution"))), None)


def _check_space(space: Space, *stated: Space | None) -> None:
    if stated[0] and space not in stated:
        sizes = " or ".join(_size(size) for size in stated if size)
        detail = f"It is for images of {sizes} pixels, and the views have {_size(space)}. Send them as calibrated."
        raise InputError("shape_mismatch", detail)


def _check_shift(shift: Matrix) -> None:
    """Of the left camera, as the right one sees it."""
    if not np.abs(shift[1:]).max() < abs(shift[0]):
        raise _invalid("Its cameras do not stand side by side. For a vertical rig, calibrate on turned images.")
    if shift[0] > 0:
        raise _invalid(
            "Its second camera stands left of the first. Calibrate, and join the files, with the left camera first."
        )


def _geometry(left: Matrix, right: Matrix) -> Geometry:
    """From the rectified views' projections."""
    shift = np.linalg.solve(right[:, :3], right[:, 3]) - np.linalg.solve(left[:, :3], left[:, 3])
    _check_shift(shift)
    return Geometry((left[0, 0], left[1, 1]), (left[0, 2], left[1, 2]), -shift[0], right[0, 2] - left[0, 2])


def _middlebury(entries: _Entries, space: Space) -> Rig:
    left, right = entries.matrix("cam0"), entries.matrix("cam1")
    moved = np.c_[right, right @ [-entries.numbers("baseline", 1)[0], 0, 0]]
    return Rig(_geometry(np.c_[left, np.zeros(3)], moved), space)


def _is_kitti(entries: _Entries) -> bool:
    has = entries.has
    return has("P_rect_00") or has("P_rect_02") or (has("P0") and not has("D0")) or (has("P3") and not has("P1"))


def _kitti(entries: _Entries, space: Space, colour: bool) -> Rig:
    """Its cameras 0 and 1 are grey, and 2 and 3 in colour."""
    pair = (2, 3) if colour else (0, 1)
    if entries.has("P0") or entries.has("P3"):
        pair = pair if entries.has(f"P{pair[0]}") else (2 - pair[0], 3 - pair[0])
        return Rig(_geometry(*(entries.matrix(f"P{camera}", 4) for camera in pair)), space)
    projections = [entries.matrix(f"P_rect_0{camera}", 4) for camera in pair]
    rectified, raw = entries.space(f"S_rect_0{pair[0]}"), entries.space(f"S_0{pair[0]}")
    _check_space(space, rectified, raw)
    if not 0 < min(rectified) <= max(rectified) <= 2 * max(raw):
        raise _invalid("Its S_rect is no size of a rectified view.")
    cameras = tuple(
        Camera(
            entries.matrix(f"K_0{at}"), entries.numbers(f"D_0{at}", 5), entries.rotation(f"R_rect_0{at}"), projection
        )
        for at, projection in zip(pair, projections, strict=True)
    )
    return Rig(_geometry(*projections), rectified, () if space == rectified else cameras)


def _is_fisheye(entries: _Entries) -> bool:
    model = entries.found.get("distortionmodel")
    return isinstance(model, str) and model.lower() in _FISHEYE_MODELS


def _rectified(
    matrices: list[Matrix], distortions: list[Matrix], rotation: Matrix, shift: Matrix, space: Space
) -> tuple[list[Matrix], list[Matrix]]:
    """The rotations and projections of two views that show only valid pixels."""
    lenses = matrices[0], distortions[0], matrices[1], distortions[1]
    found = cv2.stereoRectify(*lenses, space[::-1], rotation, shift[:, None], alpha=0)
    rotations, projections = ([np.asarray(part, float) for part in parts] for parts in (found[:2], found[2:4]))
    if not (np.isfinite(projections).all() and projections[0][0, 0] > 1e-3):
        raise _invalid("It cannot be rectified for views of this size. Check its distortion.")
    return rotations, projections


def _opencv(entries: _Entries, space: Space) -> Rig:
    fisheye = _is_fisheye(entries)
    names, lens_names = entries.of_both(_MATRIX, (9,)), entries.of_both(_DISTORTION, _LENS_COUNTS)
    turns, views = entries.of_both(_TURN, _TURN_COUNTS), entries.of_both(_PROJECTION, (12,))
    between = entries.spelling(_ROTATION, _TURN_COUNTS)
    if entries.has(*views) and not entries.has(*names, *lens_names):
        if any(map(entries.changes_a_view, [*lens_names, *turns, between])):
            raise _invalid(
                "It holds a distortion or a rotation, so the views are raw, but it lacks M1 and M2, or D1 and D2. "
                "Add those. For views that are rectified already, keep only P1 and P2."
            )
        return Rig(_geometry(*(entries.matrix(name, 4) for name in views)), space)
    if not entries.has(names[0]):
        raise _invalid(
            "It holds no camera: OpenCV's M1 or P1, ROS's projection_matrix, Middlebury's cam0, or KITTI's P0."
        )
    matrices = [entries.matrix(name) for name in names]
    distortions = [entries.numbers(name, *((4,) if fisheye else _LENS_COUNTS)) for name in lens_names]
    if entries.has(*turns, *views) and (turns[0] == "R1" or not entries.has(between)):
        rotations, projections = list(map(entries.rotation, turns)), [entries.matrix(name, 4) for name in views]
    else:
        rotation, shift = entries.rotation(between), entries.numbers(entries.spelling(_SHIFT, (3,)), 3)
        _check_shift(shift)
        aligned = np.array_equal(rotation, np.eye(3)) and not shift[1:].any()
        if (
            aligned
            and not (fisheye or any(map(np.any, distortions)))
            and not np.delete(matrices[0] - matrices[1], 2).any()
        ):
            return Rig(_geometry(np.c_[matrices[0], np.zeros(3)], np.c_[matrices[1], matrices[1] @ shift]), space)
        # No plane holds all that a fisheye sees, so its view keeps the scale of its middle.
        bending = [np.zeros(4)] * 2 if fisheye else distortions
        rotations, projections = _rectified(matrices, bending, rotation, shift, space)
    cameras = tuple(map(Camera, matrices, distortions, rotations, projections, [fisheye] * 2))
    unnamed_four = len(distortions[0]) == 4 and distortions[0][2:].any() and not entries.has("distortion_model")
    return Rig(_geometry(*projections), space, cameras, (_PERHAPS_FISHEYE,) * bool(unnamed_four))


def read_rig(data: bytes, space: Space, colour: bool) -> Rig:
    try:
        entries = _Entries(data)
        _check_space(space, stated := entries.stated_space())
        if _is_kitti(entries):
            rig = _kitti(entries, space, colour)
        else:
            rig = _middlebury(entries, space) if entries.has("cam0") else _opencv(entries, space)
        if rig.cameras and max(*space, *rig.space) > _LONGEST_SIDE:
            raise _invalid(f"Views with a side past {_LONGEST_SIDE:,} pixels cannot be rectified.")
    except InputError as error:
        raise error.about("calibration") from None
    x, y = rig.cameras[0].matrix[:2, 2] if rig.cameras else rig.geometry.centre
    off = np.divide((x, y), space[::-1]) - 0.5  # Resizing moves both alike.
    if stated or (np.abs(off).max() < 0.15 and off.min() < 0.06 and off.max() > -0.06):
        return rig
    warning = (
        f"The calibration may be for another image size: it states none, its principal point is ({x:.0f}, {y:.0f}), "
        f"and the views have {_size(space)} pixels."
    )
    return rig._replace(warnings=(*rig.warnings, warning))
