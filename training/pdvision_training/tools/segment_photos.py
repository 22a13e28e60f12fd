"""Makes many training photos for `segment` out of a few: crops, grey copies and collages."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pdvision.solvers.segmentation.maps import Mask, resized

Random = np.random.Generator
Pixels = NDArray[np.uint8]
SIDE = 360  # pixels. Crops and collages have the area of a square of this side.
_MOST_OF_IT = 0.9  # An object is in one piece if its largest part is this share of it.


class Photo(NamedTuple):
    """An RGB photo, and where its object is."""

    image: Pixels
    truth: Mask


def read_photo(folder: Path) -> Photo:
    """Read a folder's image.* and truth.png."""
    image = np.array(Image.open(next(folder.glob("image.*"))).convert("RGB"))
    return Photo(image, np.array(Image.open(folder / "truth.png").convert("L")) > 127)


def window_around(truth: Mask, margins: NDArray[np.float64]) -> tuple[slice, slice]:
    """Return the object's bounding box, with its top, bottom, left and right moved out by shares of its size."""
    x, y, width, height = cv2.boundingRect(truth.astype(np.uint8))
    top, bottom, left, right = (round(margin) for margin in margins * [height, height, width, width])
    return slice(max(y - top, 0), y + height + bottom), slice(max(x - left, 0), x + width + right)


def _scaled(photo: Photo, height: int, width: int) -> Photo:
    image = np.array(Image.fromarray(photo.image).resize((width, height)))
    return Photo(image, resized(photo.truth, (height, width)) > 0.5)


def _cropped(photo: Photo, margins: NDArray[np.float64]) -> Photo:
    window = window_around(photo.truth, margins)
    crop = Photo(photo.image[window], photo.truth[window])
    zoom = SIDE / np.sqrt(crop.truth.size)
    return _scaled(crop, *(round(zoom * side) for side in crop.truth.shape))


def _backdrop(photo: Photo) -> Pixels:
    """Return the largest strip of the photo that lies beside its object, as a square."""
    rows, columns = window_around(photo.truth, np.zeros(4))
    image = photo.image
    strips = image[: rows.start], image[rows.stop :], image[:, : columns.start], image[:, columns.stop :]
    return np.array(Image.fromarray(max(strips, key=np.size)).resize((SIDE, SIDE)))


def _paste(part: Photo, onto: Photo, top: float, middle: float, height: float, width: float) -> None:
    """Paste a photo's object at a place and size given in shares of the side. The frame may cut it off."""
    x, y, own_width, own_height = cv2.boundingRect(part.truth.astype(np.uint8))
    across, down = SIDE * width / own_width, SIDE * height / own_height
    placing = np.array([[across, 0, SIDE * (middle - width / 2) - across * x], [0, down, SIDE * top - down * y]])
    covered = cv2.warpAffine(part.truth.astype(np.float32), placing, (SIDE, SIDE)) > 0.5
    onto.image[covered] = cv2.warpAffine(part.image, placing, (SIDE, SIDE))[covered]
    onto.truth[covered] = True


def _bust(head: Photo, body: Photo, backdrop: Photo, random: Random) -> Photo:
    """Return a collage laid out as a portrait: one object on top of a wider one, which runs out of the frame."""
    collage = Photo(_backdrop(backdrop), np.zeros((SIDE, SIDE), bool))
    middle, top, shoulders = random.uniform([0.42, 0.08, 0.42], [0.58, 0.2, 0.58])
    _paste(body, collage, shoulders, middle, height=0.9, width=random.uniform(0.7, 1.3))
    _paste(head, collage, top, middle, height=shoulders - top + 0.12, width=random.uniform(0.3, 0.45))
    return collage


def _cut_from_backdrop(shape: Photo, material: Photo) -> Photo:
    """Return a thing that the backbone cannot know: one photo's object, filled with another's background."""
    return Photo(cv2.resize(_backdrop(material), shape.truth.shape[::-1]).astype(np.uint8), shape.truth)


def _sticker(part: Photo, carrier: Photo, random: Random) -> Photo:
    """Return a collage whose object is a small thing on a larger one, like a logo on a shirt."""
    collage = _cropped(carrier, random.uniform(-0.1, 0.1, 4))
    collage = _scaled(collage, SIDE, SIDE)
    depth = cv2.distanceTransform(np.pad(collage.truth, 1).astype(np.uint8), cv2.DIST_L2, 3)
    column, row = np.divide(cv2.minMaxLoc(depth)[3], SIDE)
    height, width = random.uniform(0.15, 0.3, 2)
    collage.truth[:] = False
    _paste(part, collage, row - height / 2, column, height, width)
    return collage


def _crowd(photo: Photo, backdrop: Photo, random: Random) -> Photo:
    """Return a collage whose object is one of nine of its kind, like a coin among coins."""
    collage = Photo(_backdrop(backdrop), np.zeros((SIDE, SIDE), bool))
    for row, column in random.permutation(list(np.ndindex(3, 3))):
        collage.truth[:] = False  # Only the last one is the object.
        top, middle = np.array([row, column + 0.5]) / 3 + random.uniform(-0.04, 0.04, 2)
        _paste(photo, collage, top, middle, *random.uniform(0.2, 0.36, 2))
    return collage


def _is_one_piece(truth: Mask) -> bool:
    areas = cv2.connectedComponentsWithStats(truth.astype(np.uint8))[2][1:, cv2.CC_STAT_AREA]
    return bool(areas.max() > _MOST_OF_IT * areas.sum())


def in_grey(photo: Photo) -> Photo:
    """Return the photo in grey, still with three channels."""
    grey = cv2.cvtColor(photo.image, cv2.COLOR_RGB2GRAY).astype(np.uint8)
    return Photo(np.dstack([grey] * 3), photo.truth)


def crops(photo: Photo, random: Random) -> list[Photo]:
    """Return the object's upper part as in a portrait, the same filling the frame, and one side of the object."""
    return [
        _cropped(photo, random.uniform([0.05, -0.6, 0.1, 0.1], [0.2, -0.35, 0.6, 0.6])),
        _cropped(photo, random.uniform([0.02, -0.6, -0.1, -0.1], [0.12, -0.2, 0.15, 0.15])),
        _cropped(photo, random.uniform([0.1, 0.1, -0.4, 0.1], [0.5, 0.5, -0.2, 0.6])),
    ]


def collages(photo: Photo, others: list[Photo], random: Random) -> list[Photo]:
    """Return collages of the photo with at least three `others`.

    In the busts, the object goes on outside a box and changes its look. In the rest, what lies outside a box looks
    like an object but is background.
    """
    first, second, third = (others[index] for index in random.permutation(len(others))[:3])
    (placing,) = random.spawn(1)
    made = [
        _bust(photo, first, second, random),
        _bust(_cut_from_backdrop(photo, first), _cut_from_backdrop(third, second), third, random),
        _sticker(photo, second, placing),
        _crowd(photo, third, placing),
    ]
    return [collage for collage in made if _is_one_piece(collage.truth)]
