"""KITTI's files. Its cameras 0 and 1 are grey, and 2 and 3 take colour."""

from pdvision.formats.calibrations.choice import Listed, Wanted, named_pair
from pdvision.formats.calibrations.entries import Entries
from pdvision.formats.calibrations.rig import Camera, Rectification, Rig

_GREY, _COLOUR = [0, 1], [2, 3]


def _pair(file: Entries, projection_stem: str, wanted: Wanted) -> list[int]:
    """Return the cameras that were named, or else the pair that suits the frames' colour, if the file has it."""
    numbers = [number for number in _GREY + _COLOUR if file.has(f"{projection_stem}{number}")]
    if wanted.cameras:
        return named_pair(wanted.cameras, [Listed(number) for number in numbers])
    suited, other = (_COLOUR, _GREY) if wanted.colour else (_GREY, _COLOUR)
    return suited if suited[0] in numbers else other


def _raw_camera(file: Entries, number: int) -> Camera:
    matrix = file.camera_matrix(f"K_0{number}")
    return Camera(matrix, file.numbers(f"D_0{number}", 5), False, file.space(f"S_0{number}"))


def _cam_to_cam(file: Entries, pair: list[int]) -> Rig:
    """Return the rig of calib_cam_to_cam.txt, which describes both the raw frames and the rectified ones."""
    rectification = Rectification(
        tuple(file.rotation(f"R_rect_0{number}") for number in pair),
        tuple(file.camera_matrix(f"P_rect_0{number}", 4) for number in pair),
        file.space(f"S_rect_0{pair[0]}"),
    )
    return Rig(tuple(_raw_camera(file, number) for number in pair), rectification=rectification, unit="m")


def read(documents: list[Entries], wanted: Wanted) -> Rig | None:
    """Return two of the four cameras, from the raw recordings' file or from a benchmark's calib.txt."""
    file = Entries.merged(documents)
    if file.has("P_rect_00") or file.has("P_rect_02"):
        return _cam_to_cam(file, _pair(file, "P_rect_0", wanted))
    # OpenCV's files may have a P0 or a P3 too, but then beside a D0 or a P1.
    if (file.has("P0") and not file.has("D0")) or (file.has("P3") and not file.has("P1")):
        projections = [file.camera_matrix(f"P{number}", 4) for number in _pair(file, "P", wanted)]
        return Rig.of_rectified_views(projections, None, "m")
    return None
