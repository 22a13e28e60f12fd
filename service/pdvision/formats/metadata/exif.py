"""A photo's EXIF data, through Pillow.

The data are written anew from a list of tags. So the thumbnail goes, and so do the maker's notes and Photoshop's
resources, which hold previews too.
"""

import struct
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from PIL import Image
from PIL.ExifTags import IFD, Base, Interop
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from pdvision.formats.metadata.resolution import INCH, Resolution

PREFIX = b"Exif\0\0"
TIFF_TAGS = (Base.Make, Base.Model, Base.DateTime, Base.Artist, Base.Copyright)  # Those that a TIFF's page holds.

_MAIN_NAMES = """
    ImageDescription Make Model Software DateTime Artist Copyright WhitePoint PrimaryChromaticities
    Rating RatingPercent XPTitle XPComment XPAuthor XPKeywords XPSubject
"""
_CAMERA_NAMES = """
    ExifVersion ColorSpace Gamma UserComment DateTimeOriginal DateTimeDigitized OffsetTime OffsetTimeOriginal
    OffsetTimeDigitized SubsecTime SubsecTimeOriginal SubsecTimeDigitized ExposureTime FNumber ExposureProgram
    ISOSpeedRatings SensitivityType StandardOutputSensitivity RecommendedExposureIndex ISOSpeed ShutterSpeedValue
    ApertureValue BrightnessValue ExposureBiasValue MaxApertureValue SubjectDistance MeteringMode LightSource Flash
    FocalLength FocalPlaneXResolution FocalPlaneYResolution FocalPlaneResolutionUnit ExposureIndex SensingMethod
    CustomRendered ExposureMode WhiteBalance DigitalZoomRatio FocalLengthIn35mmFilm SceneCaptureType GainControl
    Contrast Saturation Sharpness SubjectDistanceRange CameraOwnerName BodySerialNumber LensSpecification LensMake
    LensModel LensSerialNumber
"""
_MAIN_TAGS = {Base[name] for name in _MAIN_NAMES.split()}
_CAMERA_TAGS = {Base[name] for name in _CAMERA_NAMES.split()}
_GPS_TAGS = range(32)  # All that the standard defines.
_DAMAGE = (SyntaxError, ValueError, TypeError, KeyError, AttributeError, OverflowError, OSError, struct.error)


class Exif(NamedTuple):
    """The tags that stay true, and apart from them the two that other parts of a file may state as well."""

    data: bytes | None = None
    orientation: int = 1
    resolution: Resolution | None = None


def _parsed(data: bytes | None) -> Image.Exif:
    tags = Image.Exif()
    tags.load(data or b"")
    return tags


def _listed(tags: Mapping[int, Any], codes: Any) -> dict[int, Any]:
    """Pick tags. Pillow reads text as Latin-1 but writes it as ASCII, so other text is handed to it as bytes."""
    kept = {int(code): tags[code] for code in codes if code in tags}
    for code, value in kept.items():
        if isinstance(value, str) and not value.isascii():
            kept[code] = value.encode("latin-1")
    return kept


def _rewritten(old: Image.Exif, location: bool = True, more: Mapping[int, Any] | None = None) -> bytes | None:
    camera = _listed(old.get_ifd(IFD.Exif), _CAMERA_TAGS)
    if IFD.Interop in old.get_ifd(IFD.Exif):  # It tells sRGB from Adobe RGB.
        camera[IFD.Interop] = _listed(old.get_ifd(IFD.Interop), [Interop.InteropIndex])
    gps = _listed(old.get_ifd(IFD.GPSInfo), _GPS_TAGS) if location else {}

    new = Image.Exif()
    new.update(_listed(old, _MAIN_TAGS))
    new.update(more or {})
    if camera:
        new[IFD.Exif] = camera
    if gps:
        new[IFD.GPSInfo] = gps
    return new.tobytes() if len(new) else None


def read(data: bytes | None) -> Exif:
    """Read a file's EXIF block. Damaged data are dropped."""
    found = Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            tags = _parsed(data)
            found = found._replace(orientation=int(tags.get(Base.Orientation, 1)))
            sides = tags.get(Base.XResolution), tags.get(Base.YResolution)
            found = found._replace(resolution=Resolution.checked(*sides, tags.get(Base.ResolutionUnit, INCH)))
            return found._replace(data=_rewritten(tags))
    except _DAMAGE:
        return found


def without_location(data: bytes | None) -> bytes | None:
    """Drop the GPS tags."""
    return _rewritten(_parsed(data), location=False)


def with_resolution(data: bytes | None, resolution: Resolution | None) -> bytes | None:
    """Add the picture's resolution."""
    if resolution is None or resolution.dpi() is None:
        return data
    codes = Base.XResolution, Base.YResolution, Base.ResolutionUnit
    return _rewritten(_parsed(data), more=dict(zip(codes, resolution, strict=True)))


def of_tiff(data: bytes, texts: Mapping[int, Any]) -> bytes | None:
    """Make an EXIF block of a TIFF's camera and GPS directories, and of these texts from its page."""
    tags = _parsed(read(data).data)  # An EXIF block is a TIFF file itself.
    tags.pop(Base.ImageDescription, None)
    return _rewritten(tags, more={code: text.encode() for code, text in texts.items() if isinstance(text, str)})


def tiff_directories(data: bytes | None, start: int, byte_order: str) -> tuple[bytes, dict[str, int]]:
    """Encode the camera and GPS directories for this place in a TIFF. Also return the tags that point to them."""
    tags = _parsed(data)
    encoded = b""
    pointers = {}
    for name, group, codes in (("ExifTag", IFD.Exif, _CAMERA_TAGS), ("GPSTag", IFD.GPSInfo, _GPS_TAGS)):
        directory = ImageFileDirectory_v2(prefix=b"II" if byte_order == "<" else b"MM", group=group)
        directory.update(_listed(tags.get_ifd(group), codes))
        if directory:
            pointers[name] = start + len(encoded)
            encoded += directory.tobytes(pointers[name])
    return encoded, pointers


def tiff_texts(data: bytes | None) -> dict[int, bytes]:
    """Return the texts that a TIFF's page can hold, by their tags."""
    tags = _parsed(data)
    codes = (Base.ImageDescription, *TIFF_TAGS)
    return {int(code): tags[code].encode("latin-1") for code in codes if isinstance(tags.get(code), str)}
