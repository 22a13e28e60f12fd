"""`inpaint` beside its peers, in dB over whole images."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.restoration import inpaint_biharmonic

import pdvision
from common import parser, photos, print_table, psnr, timed

Array = NDArray[Any]
Fill = Callable[[Array, Array], Array]  # of an image and its mask

SCRATCHES = 8
MISSING_SHARE = 0.7
TELEA_RADIUS = 3


def ours(method: str) -> Fill:
    return lambda image, mask: pdvision.inpaint(image, mask, method=method).image


def score(fill: Fill, images: list[Array], masks: list[Array]) -> str:
    """Return the mean PSNR and time."""
    scores = []
    for image, mask in zip(images, masks, strict=True):
        seconds, filled = timed(fill, image * ~mask, mask, repeats=1)
        scores.append((psnr(filled.clip(0, 1), image), seconds))
    return "{:.2f} ({:.2f} s)".format(*np.mean(scores, 0))


def scattered_pixels(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    return random.random(shape) < MISSING_SHARE


def scratches(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    mask = np.zeros(shape, np.uint8)
    for _ in range(SCRATCHES):
        start, end = random.integers(0, shape[::-1], (2, 2)).tolist()
        cv2.line(mask, start, end, color=1, thickness=int(random.integers(1, 5)))
    return mask > 0


def telea(image: Array, mask: Array) -> Array:
    return cv2.inpaint(np.uint8(255 * image + 0.5), np.uint8(mask), TELEA_RADIUS, cv2.INPAINT_TELEA) / 255


def inpainting(images: list[Array]) -> None:
    random = np.random.default_rng(0)
    methods = {
        "Telea": telea,
        "Biharmonic": inpaint_biharmonic,
        "Our solver": ours("solver"),
        "Our default": ours("auto"),
    }
    rows = []
    for name, draw in {f"{SCRATCHES} scratches": scratches, f"{MISSING_SHARE:.0%} at random": scattered_pixels}.items():
        masks = [draw(image.shape, random) for image in images]
        rows.append([name, *(score(method, images, masks) for method in methods.values())])
    print_table(["Missing", *methods], rows)


def main() -> None:
    folder = parser(__doc__, "the data sets").parse_args().folder
    pdvision.inpaint(np.eye(3), np.eye(3), method="solver")  # Loads the kernels.
    inpainting(photos(folder / "denoise/bsd68"))


if __name__ == "__main__":
    main()
