"""Calibration files of stereo rigs. Each format has one reader, and all give a `Rig`."""

from collections.abc import Mapping

from pdvision.errors import InputError
from pdvision.formats.calibrations import euroc, kalibr, kitti, middlebury, opencv, ros, zed
from pdvision.formats.calibrations.choice import Wanted
from pdvision.formats.calibrations.documents import FORMAT_NAMES, read_documents
from pdvision.formats.calibrations.entries import invalid_calibration
from pdvision.formats.calibrations.rig import Camera, Matrix, Rectification, Rig, Space, scaling

__all__ = [
    "Camera",
    "Matrix",
    "Rectification",
    "Rig",
    "Space",
    "Wanted",
    "invalid_calibration",
    "read_rig",
    "scaling",
]

# Each returns None for a file that is not of its format. Those that know it by the commonest names come last.
_READERS = (zed.read, kalibr.read, euroc.read, kitti.read, middlebury.read, opencv.read, ros.read)


def read_rig(files: Mapping[str, bytes], wanted: Wanted) -> Rig:
    """Return the two cameras that one or more files describe together. `files` has each under its input's name."""
    documents = []
    for field, data in files.items():
        try:
            documents += read_documents(data)
        except InputError as error:
            raise error.about(field) from None
    try:
        for read in _READERS:
            rig = read(documents, wanted)
            if rig:
                return rig
        raise invalid_calibration(f"Its format is unknown: it holds no camera that is written as in {FORMAT_NAMES}.")
    except InputError as error:
        raise error.about(error.field or next(iter(files))) from None
