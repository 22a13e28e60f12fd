"""Kalibr's camchain.yaml, which has the sections cam0, cam1 and so on."""

import numpy as np

from pdvision.formats.calibrations.choice import Listed, Wanted, chosen_pair
from pdvision.formats.calibrations.entries import Entries, invalid_calibration
from pdvision.formats.calibrations.lenses import pinhole_camera
from pdvision.formats.calibrations.rig import Matrix, Rig, inverse

_MOST_CAMERAS = 64
_FROM_PREVIOUS = "T_cn_cnm1"  # It takes a point from the previous camera's coordinates to this camera's.
_FROM_IMU = "T_cam_imu"
_TO_IMU = "T_imu_cam"  # OpenVINS writes this inverse in its place.


def _from_imu(camera: Entries) -> Matrix:
    return camera.pose(_FROM_IMU) if camera.has(_FROM_IMU) else inverse(camera.pose(_TO_IMU))


def _pose(sections: dict[int, Entries], first: int, second: int) -> Matrix:
    """Return the pose from one camera's coordinates to another's: along the chain, or else by way of the IMU."""
    if first > second:
        return inverse(_pose(sections, second, first))
    links = range(first + 1, second + 1)
    broken = [number for number in links if number not in sections or not sections[number].has(_FROM_PREVIOUS)]
    if not broken:
        pose = np.eye(4)
        for number in links:
            pose = sections[number].pose(_FROM_PREVIOUS) @ pose
        return pose
    if all(sections[number].has(_FROM_IMU) or sections[number].has(_TO_IMU) for number in (first, second)):
        return _from_imu(sections[second]) @ inverse(_from_imu(sections[first]))
    raise invalid_calibration(
        f"It does not say where the cameras stand: cam{broken[0]} has no {_FROM_PREVIOUS}, and cam{first} and "
        f"cam{second} do not both have {_FROM_IMU}. Calibrate the cameras together."
    )


def read(documents: list[Entries], wanted: Wanted) -> Rig | None:
    """Return two cameras of the chain."""
    file = Entries.merged(documents)
    found = {
        number: file.section(f"cam{number}") for number in range(_MOST_CAMERAS) if file.has_section(f"cam{number}")
    }
    sections = {number: section for number, section in found.items() if not section.has("data")}  # no mere matrices
    if not sections:
        return None
    listed = [Listed(number, each.text("rostopic"), each.space("resolution")) for number, each in sections.items()]
    pair, warnings = chosen_pair(listed, wanted)
    cameras = tuple(pinhole_camera(sections[number]) for number in pair)
    return Rig(cameras, _pose(sections, *pair), unit="m", warnings=warnings)
