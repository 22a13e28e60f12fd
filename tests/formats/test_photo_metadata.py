"""A photo's result keeps the metadata that stay true, and no preview of the input."""

import base64
import io
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.PngImagePlugin import PngInfo

from pdvision.formats import decode, encode
from pdvision.limits import Limits
from support import saved, tiff

SOURCES = ["JPEG", "PNG", "WEBP", "AVIF", "TIFF"]
TARGETS = ["jpeg", "png", "webp", "tiff"]
PREVIEW = saved(np.random.default_rng(1).integers(256, size=(12, 12), dtype=np.uint8), "JPEG")
IN_BASE64 = base64.b64encode(PREVIEW).decode()
XMP = f"""<?xpacket begin="" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" xmlns:dc="http://purl.org/dc/elements/1.1/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
 <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:tiff="http://ns.adobe.com/tiff/1.0/"
   xmlns:img="http://ns.adobe.com/xap/1.0/g/img/" xmlns:exif="http://ns.adobe.com/exif/1.0/"
   xmlns:GImage="http://ns.google.com/photos/1.0/image/" xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/"
   xmp:Rating="4" tiff:Orientation="6" exif:GPSLatitude="48,51.5N" GImage:Data="{IN_BASE64}">
  <dc:rights><rdf:Alt><rdf:li xml:lang="x-default">© The Museum</rdf:li></rdf:Alt></dc:rights>
  <photoshop:City>Paris</photoshop:City>
  <xmp:Thumbnails><rdf:Alt><rdf:li rdf:parseType="Resource"><img:image>{IN_BASE64}</img:image></rdf:li></rdf:Alt>
  </xmp:Thumbnails>
 </rdf:Description>
</rdf:RDF></x:xmpmeta><?xpacket end="w"?>""".encode()


def read(data):
    return decode(data, Limits())


def written(raster, kind):
    return Image.open(io.BytesIO(encode(raster, kind)))


def with_xmp(pixels, kind, packet=XMP):
    if kind == "TIFF":
        return tiff(pixels, extratags=[(700, "B", len(packet), packet, True)])
    if kind != "PNG":
        return saved(pixels, kind, xmp=packet)
    chunks = PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", packet.decode())
    return saved(pixels, pnginfo=chunks)


def camera_exif():
    """As a camera and then an editor leave it: a preview in the second directory, and in three tags."""
    tags = Image.Exif()
    tags.update({Base.Model: "Model 1", Base.Artist: "Jörg".encode(), Base.ImageResources: PREVIEW, 0xC634: PREVIEW})
    tags[IFD.Exif] = {Base.ISOSpeedRatings: 3200, Base.MakerNote: PREVIEW}
    tags[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N", GPS.GPSLatitude: (48.0, 51.0, 30.0)}
    block = bytearray(tags.tobytes().removeprefix(b"Exif\0\0"))
    (entries,) = struct.unpack_from(">H", block, 8)
    struct.pack_into(">I", block, 10 + 12 * entries, len(block))
    second = struct.pack(">H" + 2 * "HHII" + "I", 2, 513, 4, 1, len(block) + 30, 514, 4, 1, len(PREVIEW), 0)
    return b"Exif\0\0" + bytes(block) + second + PREVIEW


@pytest.mark.parametrize("source", SOURCES[:-1])
@pytest.mark.parametrize("target", TARGETS)
def test_exif_comes_back_without_its_previews(source, target, colour):
    data = saved(colour[:16, :16], source, exif=camera_exif())
    assert data.count(PREVIEW) >= 3
    result = encode(read(data), target)
    assert PREVIEW not in result
    tags = Image.open(io.BytesIO(result)).getexif()
    assert tags[Base.Artist].encode("latin-1").decode() == "Jörg"
    assert tags.get_ifd(IFD.Exif) == {Base.ISOSpeedRatings: 3200}
    assert tags.get_ifd(IFD.GPSInfo)[GPS.GPSLatitude] == (48, 51, 30)
    assert not tags.get_ifd(IFD.IFD1)


def test_a_tiffs_exif_is_read(colour):
    tags = Image.Exif()
    tags.load(camera_exif())
    data = saved(colour, "TIFF", exif=tags)
    assert PREVIEW in data
    result = encode(read(data), "tiff")
    assert PREVIEW not in result
    page = tifffile.TiffFile(io.BytesIO(result)).pages.first
    assert page.tags["ExifTag"].value == {"ISOSpeedRatings": 3200}
    assert page.tags["GPSTag"].value["GPSLatitudeRef"] == "N"


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("target", TARGETS)
def test_xmp_comes_back_without_previews_and_orientation(source, target, colour):
    packet = written(read(with_xmp(colour[:16, :16], source)), target).info["xmp"].decode()
    for kept in ("© The Museum", 'xmp:Rating="4"', "48,51.5N", "Paris", "xmlns:dc="):
        assert kept in packet
    assert IN_BASE64[:40] not in packet
    assert "Orientation" not in packet


def test_the_location_can_be_dropped(colour):
    raster = read(saved(colour[:16, :16], "JPEG", exif=camera_exif(), xmp=XMP)).without_location()
    back = written(raster, "png")
    assert (back.getexif()[Base.Model], back.getexif().get_ifd(IFD.GPSInfo)) == ("Model 1", {})
    assert [word in back.info["xmp"] for word in (b"Museum", b"Paris", b"48,51")] == [True, False, False]


@pytest.mark.parametrize("packet", [b"<x:xmpmeta", b"<a/>", b"<a>" * 5000 + b"</a>" * 5000, XMP[:-200]], ids=len)
def test_damaged_xmp_is_dropped(packet, grey):
    assert "xmp" not in written(read(with_xmp(grey, "JPEG", packet)), "png").info


def test_damaged_exif_never_stops_a_photo(grey, random):
    for _ in range(100):
        block = np.frombuffer(camera_exif(), np.uint8).copy()
        block[random.integers(14, 130, size=4)] = random.integers(256, size=4)
        raster = read(saved(grey[:8, :8], "JPEG", dpi=(72, 72), exif=block.tobytes()))
        for kind in ("jpeg", "tiff"):
            assert written(raster.without_location(), kind).size == (8, 8)


@pytest.mark.parametrize("source", ["JPEG", "PNG", "TIFF", "BMP"])
@pytest.mark.parametrize("target", TARGETS)
def test_dots_per_inch_come_back(source, target, grey):
    result = encode(read(saved(grey, source, dpi=(300, 150))), target)
    back = Image.open(io.BytesIO(result))
    dpi = (back.getexif()[Base.XResolution], back.getexif()[Base.YResolution]) if target == "webp" else back.info["dpi"]
    assert dpi == pytest.approx((300, 150), abs=0.02)
    assert read(result).metadata.resolution.dpi() == (300, 150)


def test_dots_per_inch_turn_with_the_picture_and_stay_with_its_labels(grey):
    tags = Image.Exif()
    tags[Base.Orientation] = 6
    raster = read(saved(grey, "JPEG", dpi=(300, 150), exif=tags))
    assert written(raster, "jpeg").info["dpi"] == (150, 300)
    assert written(raster.derived(raster.values > 99), "tiff").info["dpi"] == (150, 300)


@pytest.mark.parametrize("source", ["JPEG", "PNG", "WEBP"])
def test_no_dots_per_inch_are_made_up(source, grey):
    assert "dpi" not in written(read(saved(grey, source)), "png").info
