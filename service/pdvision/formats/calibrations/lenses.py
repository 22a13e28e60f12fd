"""The lens models that calibration files name, and the ones among them that pdvision can rectify."""

import re

import numpy as np

from pdvision.formats.calibrations.entries import LEAST_FOCAL_LENGTH, Entries
from pdvision.formats.calibrations.rig import Camera, Matrix, pinhole_matrix

DISTORTION_COUNTS = (4, 5, 8, 12, 14, 0)  # OpenCV's k1, k2, p1, p2 and so on, or none
_FISHEYE_COUNTS = (4, 0)
# What tools call OpenCV's two models, in lower case and without separators.
_PLAIN_MODELS = (
    *("", "none", "pinhole", "standard", "opencv", "plumbbob", "rational", "rationalpolynomial"),
    *("radtan", "radtan8", "radialtangential", "brownconrady"),
)
_FISHEYE_MODELS = (
    "fisheye",
    "opencvfisheye",
    "equi",
    "equidistant",
    "kannalabrandt",
    "kannalabrandt4",
    "kannalabrandt8",
)
_PLAIN_NAME = re.compile(r"[\w -]{1,32}", re.ASCII)  # Only such a name is repeated in an error.
_WAY_OUT = "Calibrate with a pinhole camera and the radtan (plumb_bob) or the equidistant (fisheye) distortion."


def _model(entries: Entries, name: str, known: tuple[str, ...]) -> str:
    """Return the lens model that an entry names, and refuse one that is not `known`."""
    written = entries.text(name)
    model = re.sub(r"[\s_-]", "", written.lower())
    if model not in known:
        named = f"{written}, " if _PLAIN_NAME.fullmatch(written) else ""
        raise entries.fault(name, f"is {named}a lens model that pdvision does not know. {_WAY_OUT}")
    return model


def is_fisheye(entries: Entries) -> bool:
    """Return whether the entries' `distortion_model` is that of cv2.fisheye. Without one it is OpenCV's usual."""
    return _model(entries, "distortion_model", _PLAIN_MODELS + _FISHEYE_MODELS) in _FISHEYE_MODELS


def distortion(entries: Entries, name: str, fisheye: bool) -> Matrix:
    """Return the coefficients under this name. An empty list stands for zeros."""
    coefficients = entries.numbers(name, *(_FISHEYE_COUNTS if fisheye else DISTORTION_COUNTS))
    return coefficients if len(coefficients) else np.zeros(4)


def pinhole_camera(entries: Entries) -> Camera:
    """Return a camera that is written as Kalibr and EuRoC write theirs."""
    _model(entries, "camera_model", ("", "pinhole"))
    fisheye = is_fisheye(entries)
    intrinsics = entries.numbers("intrinsics", 4)
    if intrinsics[:2].min() < LEAST_FOCAL_LENGTH:
        raise entries.fault("intrinsics", "must start with two positive focal lengths.")
    name = "distortion_coefficients" if entries.has("distortion_coefficients") else "distortion_coeffs"
    has_none = entries.text("distortion_model") == "none" and not entries.has(name)
    coefficients = np.zeros(4) if has_none else distortion(entries, name, fisheye)
    return Camera(pinhole_matrix(*intrinsics), coefficients, fisheye, entries.space("resolution"))
