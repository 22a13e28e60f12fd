"""The sensor.yaml of the EuRoC data set, one file a camera."""

from pdvision.formats.calibrations.choice import Listed, Wanted, chosen_pair
from pdvision.formats.calibrations.entries import Entries
from pdvision.formats.calibrations.lenses import pinhole_camera
from pdvision.formats.calibrations.rig import Rig, inverse

_TO_BODY = "T_BS"  # It takes a point from the sensor's coordinates to the vehicle's.


def read(documents: list[Entries], wanted: Wanted) -> Rig | None:
    """Return the rig of two sensors' files. The files of other sensors, such as an IMU, are passed over."""
    found = [document for document in documents if document.has(_TO_BODY, "intrinsics")]
    if not found:
        return None
    sensors = [sensor.called(f"cam{number}") for number, sensor in enumerate(found)]
    listed = [Listed(number, space=sensor.space("resolution")) for number, sensor in enumerate(sensors)]
    pair, warnings = chosen_pair(listed, wanted)
    first, second = (sensors[number] for number in pair)
    pose = inverse(second.pose(_TO_BODY)) @ first.pose(_TO_BODY)
    return Rig((pinhole_camera(first), pinhole_camera(second)), pose, unit="m", warnings=warnings)
