"""The rig that a calibration file describes, for frames of a given size."""

import cv2
import numpy as np

from pdvision.errors import InputError
from pdvision.solvers.stereo.rig import Camera, Geometry, Matrix, Rig
from pdvision.tasks.stereo.entries import DISTORTION_COUNTS, ROTATION_COUNTS, Entries, Space, invalid_calibration

# What tools call each camera's entries, before or after its number or side.
_MATRIX = ("m", "k", "cameramatrix", "mtx", "cm", "intrinsic", "intrinsics")
_DISTORTION = ("d", "distcoeffs", "distortioncoefficients", "dist", "distortion")
_RECTIFICATION = ("r", "rect", "rectification")
_PROJECTION = ("p", "proj", "projmatrix", "projection")
# What they call the pose of one camera in the other's frame.
_ROTATION = ("R", "rot", "rotation", "rotation_matrix")
_TRANSLATION = ("T", "trns", "trans", "translation", "translation_vector")

_LONGEST_SIDE = 32_766  # That OpenCV remaps.
# How far a principal point lies from the image's centre at most, as shares of its sides.
_MOST_OFF_CENTRE = 0.15
_MOST_OFF_ALONG_BOTH = 0.06  # Resizing an image moves both coordinates the same way.
_PERHAPS_FISHEYE = (
    "The 4 distortion coefficients were read as k1, k2, p1 and p2; a fifth of 0 confirms that. "
    "If they are a fisheye's, the depth is wrong: add the line distortion_model: fisheye."
)


def read_rig(data: bytes, space: Space, colour: bool) -> Rig:
    """Return the rig of OpenCV's, ROS's, Middlebury's or KITTI's file. `colour` chooses among KITTI's cameras."""
    try:
        entries = Entries(data)
        stated = entries.stated_space()
        if stated:
            _check_space(space, stated)
        if _is_kitti(entries):
            rig = _kitti(entries, space, colour)
        elif entries.has("cam0"):
            rig = _middlebury(entries, space)
        else:
            rig = _opencv(entries, space)
        if rig.cameras and max(*space, *rig.space) > _LONGEST_SIDE:
            raise invalid_calibration(f"Views with a side past {_LONGEST_SIDE:,} pixels cannot be rectified.")
    except InputError as error:
        raise error.about("calibration") from None
    return rig if stated else _with_doubt_of_size(rig, space)


def _size(space: Space) -> str:
    return f"{space[1]} x {space[0]}"


def _check_space(space: Space, *stated: Space) -> None:
    if space not in stated:
        sizes = " or ".join(map(_size, stated))
        detail = f"It is for images of {sizes} pixels, and the views have {_size(space)}. Send them as calibrated."
        raise InputError("shape_mismatch", detail)


def _with_doubt_of_size(rig: Rig, space: Space) -> Rig:
    """Add a warning if the principal point does not suit views of this size."""
    x, y = rig.cameras[0].matrix[:2, 2] if rig.cameras else rig.geometry.centre
    offsets = np.divide((x, y), space[::-1]) - 0.5
    both_moved = offsets.min() >= _MOST_OFF_ALONG_BOTH or offsets.max() <= -_MOST_OFF_ALONG_BOTH
    if np.abs(offsets).max() < _MOST_OFF_CENTRE and not both_moved:
        return rig
    warning = (
        f"The calibration may be for another image size: it states none, its principal point is ({x:.0f}, {y:.0f}), "
        f"and the views have {_size(space)} pixels."
    )
    return rig._replace(warnings=(*rig.warnings, warning))


def _check_translation(translation: Matrix) -> None:
    """Refuse a left camera that the right one does not see to its left."""
    if not np.abs(translation[1:]).max() < abs(translation[0]):
        detail = "Its cameras do not stand side by side. For a vertical rig, calibrate on turned images."
        raise invalid_calibration(detail)
    if translation[0] > 0:
        advice = "Calibrate, and join the files, with the left camera first."
        raise invalid_calibration(f"Its second camera stands left of the first. {advice}")


def _geometry(left: Matrix, right: Matrix) -> Geometry:
    """Return the geometry of two rectified views, from their projections."""
    translation = np.linalg.solve(right[:, :3], right[:, 3]) - np.linalg.solve(left[:, :3], left[:, 3])
    _check_translation(translation)
    return Geometry(
        focal_lengths=(left[0, 0], left[1, 1]),
        centre=(left[0, 2], left[1, 2]),
        baseline=-translation[0],
        offset=right[0, 2] - left[0, 2],
    )


def _parallel_rig(left: Matrix, right: Matrix, translation: Matrix, space: Space) -> Rig:
    """Return the rig of two cameras whose views need no rectifying, from their intrinsic matrices."""
    return Rig(_geometry(np.c_[left, np.zeros(3)], np.c_[right, right @ translation]), space)


def _middlebury(entries: Entries, space: Space) -> Rig:
    left, right = entries.camera_matrix("cam0"), entries.camera_matrix("cam1")
    (baseline,) = entries.numbers("baseline", 1)
    return _parallel_rig(left, right, np.array([-baseline, 0, 0]), space)


def _is_kitti(entries: Entries) -> bool:
    has = entries.has
    return has("P_rect_00") or has("P_rect_02") or (has("P0") and not has("D0")) or (has("P3") and not has("P1"))


def _kitti(entries: Entries, space: Space, colour: bool) -> Rig:
    """Return the rig of KITTI's grey cameras 0 and 1, or of its colour cameras 2 and 3."""
    pair, other_pair = ((2, 3), (0, 1)) if colour else ((0, 1), (2, 3))
    if entries.has("P0") or entries.has("P3"):  # The benchmarks' files, for rectified views.
        if not entries.has(f"P{pair[0]}"):
            pair = other_pair
        return Rig(_geometry(*(entries.camera_matrix(f"P{number}", 4) for number in pair)), space)

    projections = [entries.camera_matrix(f"P_rect_0{number}", 4) for number in pair]
    rectified_space = entries.space(f"S_rect_0{pair[0]}")
    raw_space = entries.space(f"S_0{pair[0]}")
    _check_space(space, rectified_space, raw_space)
    if not 0 < min(rectified_space) <= max(rectified_space) <= 2 * max(raw_space):
        raise invalid_calibration("Its S_rect is no size of a rectified view.")
    cameras = tuple(
        Camera(
            entries.camera_matrix(f"K_0{number}"),
            entries.numbers(f"D_0{number}", 5),
            entries.rotation(f"R_rect_0{number}"),
            projection,
        )
        for number, projection in zip(pair, projections, strict=True)
    )
    return Rig(_geometry(*projections), rectified_space, () if space == rectified_space else cameras)


def _opencv(entries: Entries, space: Space) -> Rig:
    """Return the rig of OpenCV's or ROS's entries, rectifying it if the file has not."""
    matrix_names = entries.spellings_for_both(_MATRIX, (9,))
    distortion_names = entries.spellings_for_both(_DISTORTION, DISTORTION_COUNTS)
    rectification_names = entries.spellings_for_both(_RECTIFICATION, ROTATION_COUNTS)
    projection_names = entries.spellings_for_both(_PROJECTION, (12,))
    rotation_name = entries.spelling(_ROTATION, ROTATION_COUNTS)

    if entries.has(*projection_names) and not entries.has(*matrix_names, *distortion_names):
        if any(map(entries.changes_a_view, [*distortion_names, *rectification_names, rotation_name])):
            raise invalid_calibration(
                "It holds a distortion or a rotation, so the views are raw, but it lacks M1 and M2, or D1 and D2. "
                "Add those. For views that are rectified already, keep only P1 and P2."
            )
        return Rig(_geometry(*(entries.camera_matrix(name, 4) for name in projection_names)), space)
    if not entries.has(matrix_names[0]):
        kinds = "OpenCV's M1 or P1, ROS's projection_matrix, Middlebury's cam0, or KITTI's P0"
        raise invalid_calibration(f"It holds no camera: {kinds}.")

    fisheye = entries.is_fisheye
    matrices = [entries.camera_matrix(name) for name in matrix_names]
    distortions = [entries.numbers(name, *((4,) if fisheye else DISTORTION_COUNTS)) for name in distortion_names]
    has_rectification = entries.has(*rectification_names, *projection_names)
    # Beside the pose between the cameras, only the name R1 surely means a rectification.
    if has_rectification and (rectification_names[0] == "R1" or not entries.has(rotation_name)):
        rotations = [entries.rotation(name) for name in rectification_names]
        projections = [entries.camera_matrix(name, 4) for name in projection_names]
    else:
        rotation = entries.rotation(rotation_name)
        translation = entries.numbers(entries.spelling(_TRANSLATION, (3,)), 3)
        _check_translation(translation)
        if not fisheye and _is_rectified(matrices, distortions, rotation, translation):
            return _parallel_rig(matrices[0], matrices[1], translation, space)
        # No plane holds all that a fisheye sees, so its view keeps the scale of its middle.
        planar_distortions = [np.zeros(4)] * 2 if fisheye else distortions
        rotations, projections = _rectify(matrices, planar_distortions, rotation, translation, space)

    cameras = tuple(map(Camera, matrices, distortions, rotations, projections, [fisheye] * 2))
    may_be_fisheye = len(distortions[0]) == 4 and distortions[0][2:].any() and not entries.has("distortion_model")
    return Rig(_geometry(*projections), space, cameras, (_PERHAPS_FISHEYE,) if may_be_fisheye else ())


def _is_rectified(matrices: list[Matrix], distortions: list[Matrix], rotation: Matrix, translation: Matrix) -> bool:
    """Return whether the cameras are parallel, undistorted, and alike but for the column of their principal points."""
    are_parallel = np.array_equal(rotation, np.eye(3)) and not translation[1:].any()
    are_alike = not np.delete(matrices[0] - matrices[1], 2).any()
    return are_parallel and are_alike and not any(distortion.any() for distortion in distortions)


def _rectify(
    matrices: list[Matrix], distortions: list[Matrix], rotation: Matrix, translation: Matrix, space: Space
) -> tuple[list[Matrix], list[Matrix]]:
    """Return the rotations and the projections of two rectified views that show only valid pixels."""
    lenses = matrices[0], distortions[0], matrices[1], distortions[1]
    found = cv2.stereoRectify(*lenses, space[::-1], rotation, translation[:, None], alpha=0)
    rotations = [np.asarray(part, float) for part in found[:2]]
    projections = [np.asarray(part, float) for part in found[2:4]]
    if not (np.isfinite(projections).all() and projections[0][0, 0] > 1e-3):
        raise invalid_calibration("It cannot be rectified for views of this size. Check its distortion.")
    return rotations, projections
