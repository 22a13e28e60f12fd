"""The factory calibration of a Stereolabs ZED, SN<serial>.conf, which has two sections for each resolution."""

import cv2
import numpy as np

from pdvision.errors import InputError
from pdvision.formats.calibrations.choice import Wanted, refuse_a_choice
from pdvision.formats.calibrations.entries import LEAST_FOCAL_LENGTH, Entries
from pdvision.formats.calibrations.rig import Camera, Matrix, Rig, Space, pinhole_matrix, pose_of

# The height and the width of one view in each resolution, from the least.
_SPACES = {
    "VGA": (376, 672),
    "SVGA": (600, 960),
    "HD": (720, 1280),
    "FHD": (1080, 1920),
    "FHD1200": (1200, 1920),
    "2K": (1242, 2208),
    "QHDPLUS": (1800, 3200),
    "4K": (2160, 3840),
}
_MILLIMETRE = 1e-3
_PLAIN_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_FISHEYE_COEFFICIENTS = ("k1", "k2", "k3", "k4")
_IF_RESIZED = "To say which resolution resized frames were recorded in, keep only that one's sections in the file."


def _is_multiple(space: Space, of: Space) -> bool:
    return space[0] % of[0] == 0 and space[1] * of[0] == of[1] * space[0]


def _resolution(file: Entries, space: Space) -> tuple[str, tuple[str, ...]]:
    """Return the resolution that has the frames' size or else, with a warning, the least that is a multiple of it.

    The resolutions crop the sensor differently, so the frames' shape alone does not tell which one they came from.
    """
    listed = {name: own for name, own in _SPACES.items() if file.has_section(f"LEFT_CAM_{name}")}
    if len(listed) == 1:
        return next(iter(listed)), ()
    fitting = next((name for name, own in listed.items() if _is_multiple(own, space)), None)
    if fitting and listed[fitting] == space:
        return fitting, ()
    if fitting:
        return fitting, (f"The frames were taken for shrunk ones of the ZED's resolution {fitting}. {_IF_RESIZED}",)
    sizes = ", ".join(f"{width} x {height} ({name})" for name, (height, width) in listed.items())
    are_both_views = (space[0], space[1] / 2) in listed.values()
    advice = "If each holds both views, set layout=side-by-side." if are_both_views else _IF_RESIZED
    detail = f"It is for frames of {sizes} pixels, and these have {space[1]} x {space[0]}. {advice}"
    raise InputError("shape_mismatch", detail)


def _camera(file: Entries, side: str, resolution: str) -> Camera:
    section = file.section(f"{side}_CAM_{resolution}")
    fx, fy, cx, cy = map(section.number, ("fx", "fy", "cx", "cy"))
    if min(fx, fy) < LEAST_FOCAL_LENGTH:
        raise section.fault("fx and fy", "must be positive.")
    # Newer cameras have a finer model of the lens in a section of its own, for all resolutions.
    lens = file.section(f"{side}_DISTO") if file.has_section(f"{side}_DISTO") else section
    # The file names no model. As in Stereolabs' ROS driver, a k4 without tangential terms is a fisheye's.
    fisheye = bool(lens.number("k4", 0)) and not any(lens.number(name, 0) for name in ("p1", "p2", "k5", "k6"))
    coefficients = [lens.number(name, 0) for name in (_FISHEYE_COEFFICIENTS if fisheye else _PLAIN_COEFFICIENTS)]
    return Camera(pinhole_matrix(fx, fy, cx, cy), np.array(coefficients), fisheye, _SPACES[resolution])


def _pose(stereo: Entries, resolution: str) -> Matrix:
    """Return OpenCV's R and T, in metres. RX, CV and RZ are Rodrigues' vector, and T is (-Baseline, TY, TZ)."""

    def value(name: str) -> float:
        """A file has a value for each resolution, or one for all, or none where it is 0."""
        is_listed = any(stereo.has(f"{name}_{each}") for each in _SPACES)
        return stereo.number(f"{name}_{resolution}") if is_listed else stereo.number(name, 0)

    rotation = cv2.Rodrigues(np.array([value("RX"), value("CV"), value("RZ")]))[0]
    translation = np.array([-stereo.number("Baseline"), value("TY"), value("TZ")])
    return pose_of(np.asarray(rotation, float), _MILLIMETRE * translation)


def read(documents: list[Entries], wanted: Wanted) -> Rig | None:
    """Return the rig at the frames' resolution."""
    file = Entries.merged(documents)
    if not any(file.has_section(f"LEFT_CAM_{name}") for name in _SPACES):
        return None
    refuse_a_choice(wanted)
    resolution, warnings = _resolution(file, wanted.space)
    cameras = _camera(file, "LEFT", resolution), _camera(file, "RIGHT", resolution)
    return Rig(cameras, _pose(file.section("STEREO"), resolution), unit="m", warnings=warnings)
