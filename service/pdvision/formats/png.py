"""The chunks of a PNG file that libvips does not show, or would not write as they are."""

import struct
import zlib
from collections.abc import Iterator

from pdvision.formats.metadata import Metadata, exif
from pdvision.formats.metadata.resolution import Resolution

_SIGNATURE_BYTES = 8
_FRAME_BYTES = 12  # Around a chunk's content: its length, its name and its checksum.
_METRES = 1  # The unit of the resolution chunk.
_XMP_HEADER = b"XML:com.adobe.xmp\0\0\0\0\0"  # A keyword; no compression, language or translation.


def _header_chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the name and the content of each chunk before the pixels."""
    start = _SIGNATURE_BYTES
    while start + _FRAME_BYTES <= len(data):
        size, name = struct.unpack_from(">I4s", data, start)
        if name == b"IDAT":
            return
        yield name, data[start + 8 : start + 8 + size]
        start += _FRAME_BYTES + size


def _content(data: bytes, wanted: bytes) -> bytes:
    return next((content for name, content in _header_chunks(data) if name == wanted), b"")


def count_frames(data: bytes) -> int:
    """Count the frames of an animated PNG, of which libvips sees the first alone."""
    return int.from_bytes(_content(data, b"acTL")[:4]) or 1


def has_palette(data: bytes) -> bool:
    """Say whether the pixels are indices, by the header's colour type."""
    return _content(data, b"IHDR")[9:10] == b"\3"


def read_resolution(data: bytes) -> Resolution | None:
    """Return the resolution, if the file states one. libvips would make one up."""
    content = _content(data, b"pHYs")
    if len(content) != 9 or content[8] != _METRES:
        return None
    return Resolution.of_pixels_a_metre(*struct.unpack_from(">II", content))


def _chunk(name: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + name + content + struct.pack(">I", zlib.crc32(name + content))


def with_metadata(data: bytes, metadata: Metadata) -> bytes:
    """Put the resolution, EXIF and XMP into a file that was written without them."""
    chunks = list(_header_chunks(data))
    pixels_start = _SIGNATURE_BYTES + sum(_FRAME_BYTES + len(content) for _, content in chunks)
    chunks = [(name, content) for name, content in chunks if name != b"pHYs"]
    density = metadata.resolution and metadata.resolution.pixels_a_metre()
    if density:
        chunks.append((b"pHYs", struct.pack(">IIB", *density, _METRES)))
    if metadata.exif:
        chunks.append((b"eXIf", metadata.exif.removeprefix(exif.PREFIX)))
    if metadata.xmp:
        chunks.append((b"iTXt", _XMP_HEADER + metadata.xmp))
    header = [_chunk(name, content) for name, content in chunks]
    return b"".join([data[:_SIGNATURE_BYTES], *header, memoryview(data)[pixels_start:]])
