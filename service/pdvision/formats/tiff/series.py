"""Which of a TIFF's series of pages hold the image, and what their axes are."""

import re
import struct

from tifffile import TiffFile, TiffPageSeries

from pdvision.errors import InputError
from pdvision.formats.raster import damaged
from pdvision.formats.tiff.axes import IMAGES, UNNAMED

_PREVIEW_NAME = re.compile(r"(?i)\b(thumbnail|preview|overview|label|macro)\b")
_THUMBNAIL_SHRINKAGE = 4  # The least factor between the sides of an image and of a thumbnail that is not marked.
_GUESSED_THUMBNAIL = "A smaller page of the TIFF was taken for a thumbnail, and left out."


def _area(part: TiffPageSeries) -> int:
    return part.keyframe.imagelength * part.keyframe.imagewidth


def _looks_like_a_thumbnail(part: TiffPageSeries, main: TiffPageSeries) -> bool:
    """Say whether it is one small page beside a pyramid, or one much smaller page of the image's proportions."""
    if len(part.pages) > 1 or _area(part) >= _area(main):
        return False
    shrinkage = main.keyframe.imagewidth / part.keyframe.imagewidth
    alike = abs(main.keyframe.imagelength / shrinkage - part.keyframe.imagelength) <= 1
    return main.is_pyramidal or (alike and shrinkage >= _THUMBNAIL_SHRINKAGE)


def image_series(file: TiffFile) -> tuple[list[TiffPageSeries], str | None]:
    """Return the series without overviews, thumbnails and masks, and a warning if a thumbnail was only guessed.

    Several remain where pages were written one by one, or where OME describes several images.
    """
    series = [part for part in file.series if not (part.keyframe.is_reduced or part.keyframe.is_mask)]
    series = series or file.series[:1]
    main = max(series, key=_area)
    series = [part for part in series if _area(part) == _area(main) or not _PREVIEW_NAME.search(part.name)]
    kept = [part for part in series if not _looks_like_a_thumbnail(part, main)]
    if any((part.shape, part.dtype, part.axes) != (main.shape, main.dtype, main.axes) for part in kept):
        detail = "The TIFF's pages differ in size or type, so they are no volume. Send one."
        raise InputError("unsupported_file", detail)
    return kept, _GUESSED_THUMBNAIL if len(kept) < len(series) else None


def file_axes(file: TiffFile, series: list[TiffPageSeries]) -> tuple[str, tuple[int, ...]]:
    """Return tifffile's letters and the shape of all series together.

    One axis of pages without a name is depth. An axis of length 1 stays only where the file names it.
    """
    first = series[0]
    if "Y" not in first.axes:
        return "YX", (1, first.size)
    letters = UNNAMED + first.axes.replace("I", UNNAMED)  # I is tifffile's "sequence".
    if first.kind == "ome":  # OME always names depth, so its images and its "other" axes are none.
        letters = letters.replace(UNNAMED, IMAGES)
    sized = zip(letters, (len(series), *first.shape), strict=True)
    kept = [(letter, size) for letter, size in sized if size > 1 or letter in "TZCYX"]
    axes = "".join(letter for letter, _ in kept)
    # One file of an OME image that spans several may hold channels or times as well as slices.
    part_of_a_set = file.is_ome and first.kind in ("generic", "uniform")
    if axes.count(UNNAMED) == 1 and "Z" not in axes and not part_of_a_set:
        axes = axes.replace(UNNAMED, "Z")
    return axes, tuple(size for _, size in kept)


def check_whole(file: TiffFile, series: list[TiffPageSeries], data: bytes) -> None:
    """Refuse a stack that lacks pages. tifffile would read what it can, and fill the rest with zeros."""
    if file.is_ome and any(page is None for part in series for page in part.pages):
        raise InputError("unsupported_file", "Some of its planes lie in other files. Save the stack as one file.")
    if series[0].kind == "imagej":
        return
    last_link = file.pages.next_page_offset
    if last_link is None or struct.unpack_from(file.tiff.offsetformat, data, last_link)[0]:
        raise damaged("TIFF")
    if file.is_imagej and (file.imagej_metadata or {}).get("images", 1) > len(file.pages):
        raise damaged("TIFF")
