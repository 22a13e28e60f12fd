"""The results of OpenCV's stereo calibration, under the names that programs give them, in any syntax."""

import math

import numpy as np

from pdvision.formats.calibrations.choice import Wanted, refuse_a_choice
from pdvision.formats.calibrations.entries import ROTATION_COUNTS, Entries, invalid_calibration
from pdvision.formats.calibrations.lenses import DISTORTION_COUNTS, distortion, is_fisheye
from pdvision.formats.calibrations.rig import Camera, Matrix, Rectification, Rig, Space, pose_of

# What programs call each camera's entries, before or after its number or side.
_MATRIX = ("m", "k", "cameramatrix", "mtx", "cm", "intrinsic", "intrinsics", "matrix")
_DISTORTION = ("d", "distcoeffs", "distcoeff", "distortioncoefficients", "distortioncoeffs", "dist", "distortion")
_RECTIFICATION = ("r", "rect", "rectification")
_PROJECTION = ("p", "proj", "projmatrix", "projection")
_SIDES = (("l", "left"), ("r", "right"))
# What they call the pose of one camera in the other's frame, and the images' size.
_ROTATION = ("R", "rot", "rotation", "rotation_matrix")
_TRANSLATION = ("T", "trns", "trans", "translation", "translation_vector")
_SIZE = ("image_size", "img_size", "size", "resolution")

_LEAST_IMAGE_SIDE = 32  # A smaller width and height are a chessboard's.
_PERHAPS_FISHEYE = (
    "The 4 distortion coefficients were read as k1, k2, p1 and p2; a fifth of 0 confirms that. "
    "If they are a fisheye's, the depth is wrong: add the line distortion_model: fisheye."
)


def _both_names(file: Entries, stems: tuple[str, ...], counts: tuple[int, ...]) -> list[str]:
    """Return the names of the first camera's entry and the second's, such as M1 and M2, or KL and KR."""
    counts_from_0 = any(file.holds(f"{stem}0", counts) and not file.has(f"{stem}2") for stem in stems)
    numbers = ("0", "1") if counts_from_0 else ("1", "2")
    names = []
    for number, side_names in zip(numbers, _SIDES, strict=True):
        candidates = []
        for stem in stems:
            for tag in (number, *side_names):
                candidates += [(stem + tag).upper(), (tag + stem).upper()]
        names.append(file.spelling(candidates, counts))
    return names


def _stated_space(file: Entries, matrix: Matrix, frames: Space) -> Space | None:
    """Return the size of the images that were calibrated, if the file says it."""
    if file.has("image_width", "image_height"):
        return file.space("image_width", "image_height")
    if file.has("width", "height") and max(file.number("width"), file.number("height")) >= _LEAST_IMAGE_SIDE:
        return file.space("width", "height")
    name = file.spelling(_SIZE, (2,))
    if not file.holds(name, (2,)):
        return None
    stated = file.space(name)
    # Python programs often save an array's shape, which has the height first. The principal point shows that.
    twice_the_centre = 2 * matrix[1::-1, 2]
    if stated[::-1] == frames and math.dist(twice_the_centre, frames) < math.dist(twice_the_centre, stated):
        return frames
    return stated


def _changes_a_view(file: Entries, name: str) -> bool:
    """Return whether an entry is a distortion or a rotation that does anything."""
    counts = DISTORTION_COUNTS + ROTATION_COUNTS
    if not file.holds(name, counts):
        return False
    values = file.numbers(name, *counts)
    return bool(values.any()) and not np.array_equal(values, np.eye(3).ravel())


def _require(file: Entries, *names: str) -> None:
    for name in names:
        if not file.has(name):
            advice = "Rename that entry or, if it stands in another file, give that one as second_calibration."
            raise invalid_calibration(f"It has no {name}. {advice}")


def _cameras(file: Entries, matrix_names: list[str], distortion_names: list[str], frames: Space) -> tuple[Camera, ...]:
    if file.has("xi1", "xi2"):
        raise file.fault("xi1", "belongs to the omnidirectional lens model, which pdvision does not know.")
    fisheye = is_fisheye(file)
    _require(file, *matrix_names, *distortion_names)
    matrices = [file.camera_matrix(name) for name in matrix_names]
    space = _stated_space(file, matrices[0], frames)
    return tuple(
        Camera(matrix, distortion(file, name, fisheye), fisheye, space)
        for matrix, name in zip(matrices, distortion_names, strict=True)
    )


def read(documents: list[Entries], wanted: Wanted) -> Rig | None:
    """Return the rig of M1, D1, M2 and D2 with R and T or with R1, R2, P1 and P2; or of P1 and P2 alone."""
    file = Entries.merged(documents)
    matrix_names = _both_names(file, _MATRIX, (9,))
    distortion_names = _both_names(file, _DISTORTION, DISTORTION_COUNTS)
    rectification_names = _both_names(file, _RECTIFICATION, ROTATION_COUNTS)
    projection_names = _both_names(file, _PROJECTION, (12,))
    rotation_name = file.spelling(_ROTATION, ROTATION_COUNTS)
    translation_name = file.spelling(_TRANSLATION, (3,))
    if not (file.has(matrix_names[0]) or file.has(*projection_names)):
        return None
    refuse_a_choice(wanted)

    if file.has(*projection_names) and not file.has(*matrix_names, *distortion_names):
        if any(_changes_a_view(file, name) for name in [*distortion_names, *rectification_names, rotation_name]):
            raise invalid_calibration(
                "It holds a distortion or a rotation, but it lacks M1 and M2, or D1 and D2. Give the file that has "
                "them as second_calibration. For views that are rectified already, keep only P1 and P2."
            )
        projections = [file.camera_matrix(name, 4) for name in projection_names]
        return Rig.of_rectified_views(projections, _stated_space(file, projections[0], wanted.space))

    cameras = _cameras(file, matrix_names, distortion_names, wanted.space)
    coefficients = cameras[0].distortion
    may_be_fisheye = len(coefficients) == 4 and coefficients[2:].any() and not file.has("distortion_model")
    warnings = (_PERHAPS_FISHEYE,) if may_be_fisheye else ()
    # Beside the pose between the cameras, only the name R1 surely means a rectification.
    has_rectification = file.has(*rectification_names, *projection_names)
    if has_rectification and (rectification_names[0] == "R1" or not file.has(rotation_name)):
        rectification = Rectification(
            tuple(file.rotation(name) for name in rectification_names),
            tuple(file.camera_matrix(name, 4) for name in projection_names),
            cameras[0].space,
        )
        return Rig(cameras, rectification=rectification, warnings=warnings)
    _require(file, rotation_name, translation_name)
    return Rig(cameras, pose_of(file.rotation(rotation_name), file.numbers(translation_name, 3)), warnings=warnings)
