"""ROS's files, one a camera: the YAML of its calibration tool, or a CameraInfo message as `echo` prints it."""

from typing import NamedTuple

from pdvision.formats.calibrations.choice import Listed, Wanted, chosen_pair
from pdvision.formats.calibrations.entries import Entries
from pdvision.formats.calibrations.lenses import distortion, is_fisheye
from pdvision.formats.calibrations.rig import Camera, Rectification, Rig, Space


class _Names(NamedTuple):
    matrix: str
    distortion: str
    rotation: str
    projection: str
    width: str
    height: str


_IN_A_FILE = _Names(
    "camera_matrix",
    "distortion_coefficients",
    "rectification_matrix",
    "projection_matrix",
    "image_width",
    "image_height",
)
_IN_A_MESSAGE = _Names("K", "D", "R", "P", "width", "height")


def _space(info: Entries, names: _Names) -> Space | None:
    return info.space(names.width, names.height) if info.has(names.width, names.height) else None


def _camera(info: Entries, names: _Names) -> Camera:
    fisheye = is_fisheye(info)
    coefficients = distortion(info, names.distortion, fisheye)
    return Camera(info.camera_matrix(names.matrix), coefficients, fisheye, _space(info, names))


def _rig(found: list[Entries], names: _Names, wanted: Wanted) -> Rig:
    distinct = {info.text(names.projection): info for info in found}  # `echo` prints a camera's message many times.
    unique = list(distinct.values()) if len(distinct) > 1 else found[:2]
    infos = [info.called(f"cam{number}") for number, info in enumerate(unique)]
    listed = [Listed(number, info.text("camera_name"), _space(info, names)) for number, info in enumerate(infos)]
    pair, warnings = chosen_pair(listed, wanted)
    cameras = tuple(_camera(infos[number], names) for number in pair)
    rotations = tuple(infos[number].rotation(names.rotation) for number in pair)
    projections = tuple(infos[number].camera_matrix(names.projection, 4) for number in pair)
    return Rig(cameras, None, Rectification(rotations, projections, cameras[0].space), "m", warnings)


def read(documents: list[Entries], wanted: Wanted) -> Rig | None:
    """Return the rig of two cameras' files, with the rectification that they bring."""
    for names in (_IN_A_FILE, _IN_A_MESSAGE):
        found = [document for document in documents if document.has(names.matrix, names.distortion)]
        if found:
            return _rig(found, names, wanted)
    return None
