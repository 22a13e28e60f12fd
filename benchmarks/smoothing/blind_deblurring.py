"""`deblur` with the image alone, beside `deblur` with the true kernel and beside an unsharp mask.

Gains are in dB over the blurred input. The unsharp mask gets the radius and the amount that are best for each row.
Times are the processor's, for one call.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data

import pdvision
from common import ROOT, parser, photos, print_table, psnr, read_photo
from pdvision.solvers.blur.kernels import disc, gaussian
from pdvision_training.tools.blurs import as_jpeg, convolved, shake, with_sharp_subject

Array = NDArray[Any]
Random = np.random.Generator

CROP = np.s_[32:288, 32:288]
NOISE = (0.002, 0.012)
JPEG_QUALITY = 85
LENS_BLURS: dict[str, Callable[[Random], Array]] = {
    "Gaussian, 0.8 to 2": lambda random: gaussian((random.uniform(0.8, 2),) * 2),
    "Disc, radius 2 to 5": lambda random: disc(random.uniform(2, 5)),
}
SHAKE_EXTENTS = (8, 24)
UNSHARP_MASKS = list(itertools.product((1, 1.5, 2, 3), (0.3, 0.6, 1, 1.5, 2.2)))
MOST_SHIFT = 10  # pixels
SHIFTED_RIM = 20  # pixels that are not scored where the result is shifted
LEAST_FOR_SHARP = 35  # dB


class Case(NamedTuple):
    truth: Array
    image: Array
    kernel: Array


def recorded(image: Array, random: Random, jpeg: bool = False) -> Array:
    """Return the image with noise, in 8 bits."""
    noisy = (image + random.normal(0, random.uniform(*NOISE), image.shape)).clip(0, 1)
    return np.uint8(np.rint(255 * (as_jpeg(noisy, JPEG_QUALITY) if jpeg else noisy)))


def simulated(images: list[Array], blur: Callable[[Random], Array], jpeg: bool = False) -> Iterator[Case]:
    random = np.random.default_rng(0)
    for image in images:
        kernel = blur(random)
        yield Case(image[CROP], recorded(convolved(image, kernel)[CROP], random, jpeg), kernel)


def real_shakes(folder: Path) -> Iterator[Case]:
    for case in sorted((folder / "blur/levin").iterdir()):
        blurred, kernel = (np.array(Image.open(case / f"{name}.png")) for name in ("blurred", "psf"))
        yield Case(read_photo(case / "sharp.png"), blurred, kernel)


def psnr_at_best_shift(image: Array, truth: Array) -> float:
    """Return the PSNR at the best shift, to a quarter of a pixel. No image tells where its shake began."""
    inner = np.s_[SHIFTED_RIM:-SHIFTED_RIM, SHIFTED_RIM:-SHIFTED_RIM]
    rim = SHIFTED_RIM - MOST_SHIFT
    errors = cv2.matchTemplate(np.float32(image[rim:-rim, rim:-rim]), truth[inner], cv2.TM_SQDIFF)
    whole = np.subtract(MOST_SHIFT, np.unravel_index(errors.argmin(), errors.shape))
    shifts = [np.float32([[1, 0, x], [0, 1, y]]) for y, x in whole + np.argwhere(np.ones((5, 5))) / 4 - 0.5]
    moved = (cv2.warpAffine(np.float32(image), shift, image.shape[::-1], flags=cv2.INTER_LANCZOS4) for shift in shifts)
    return max(psnr(each[inner], truth[inner]) for each in moved)


def unsharp_gain(cases: list[Case]) -> float:
    def gain(case: Case, radius: float, amount: float) -> float:
        image = case.image / np.float32(255)
        sharpened = image + amount * (image - cv2.GaussianBlur(image, (0, 0), radius))
        return psnr(sharpened.clip(0, 1), case.truth) - psnr(image, case.truth)

    return max(np.mean([gain(case, *setting) for case in cases]) for setting in UNSHARP_MASKS)


def row(name: str, cases: list[Case], score: Callable[[Array, Array], float] = psnr) -> list[str]:
    """Return the gains of the cases, and the most time that an estimate took beside the true kernel."""
    gains = np.zeros((len(cases), 2))
    seconds = np.zeros_like(gains)
    for number, (truth, image, kernel) in enumerate(cases):
        before = score(image / 255, truth)
        for column, psf in enumerate((None, kernel)):
            started = time.process_time()
            result = pdvision.deblur(image, psf).image
            seconds[number, column] = time.process_time() - started
            gains[number, column] = score(result / 255, truth) - before
    blind, told = gains.T
    peer = f"{unsharp_gain(cases):+.2f}" if score is psnr else ""
    times = f"{seconds[:, 0].mean():.1f} s, at most {(seconds[:, 0] / seconds[:, 1]).max():.1f}×"
    return [name, str(len(cases)), peer, f"{blind.mean():+.2f}", f"{blind.min():+.2f}", f"{told.mean():+.2f}", times]


def print_gains(rows: Iterator[list[str]]) -> None:
    pdvision.deblur(np.eye(40), blur=1)  # Loads the network.
    header = ["Blur", "Photos", "Unsharp mask", "Estimated", "Its worst", "True kernel", "Time when estimated"]
    print_table(header, rows)


def lens_rows(images: list[Array], jpeg: bool) -> Iterator[list[str]]:
    for name, blur in LENS_BLURS.items():
        yield row(f"{name}, as JPEG" if jpeg else name, list(simulated(images, blur, jpeg)))


def shake_rows(folder: Path, images: list[Array]) -> Iterator[list[str]]:
    yield row("Real shake (Levin)", list(real_shakes(folder)), psnr_at_best_shift)
    cases = simulated(images, lambda random: shake(random.uniform(*SHAKE_EXTENTS), random))
    yield row("Simulated shake, 8 to 24 pixels", list(cases), psnr_at_best_shift)


def sharp_photos(images: list[Array]) -> None:
    """Print how far whole photos come back from their input, if they are sharp or have a sharp subject."""
    random = np.random.default_rng(0)

    def portrait(image: Array) -> Array:
        square = image[:320, :320]
        return recorded(with_sharp_subject(convolved(square, disc(random.uniform(2, 8))), square, random), random)

    kinds = {
        "Sharp": [np.uint8(np.rint(255 * image)) for image in images],
        "Sharp, with noise, as JPEG": [recorded(image, random, jpeg=True) for image in images],
        "Sharp in 3 to 60% of the picture": [portrait(image) for image in images],
    }
    rows = []
    for name, pictures in kinds.items():
        distances = np.array([psnr(pdvision.deblur(picture).image / 255, picture / 255) for picture in pictures])
        changed = distances[distances < psnr(0, 0)]
        least = f"{changed.min():.1f} dB" if changed.size else ""
        rows.append([name, len(pictures), len(pictures) - len(changed), np.sum(distances < LEAST_FOR_SHARP), least])
    print_table(["Input", "Photos", "Unchanged", f"Below {LEAST_FOR_SHARP} dB", "Most changed"], rows)


def draw_picture() -> None:
    """Write the manual's picture: a defocused and a shaken photo, and below each its result with the kernel."""
    random = np.random.default_rng(0)
    scenes = {"out of focus": data.coffee()[40:280, 130:450], "shaken": data.astronaut()[20:260, 60:380]}
    columns = []
    for (name, scene), kernel in zip(scenes.items(), (disc(3.5), shake(15, np.random.default_rng(7))), strict=True):
        blurred = recorded(convolved(scene / np.float32(255), kernel), random)
        result = pdvision.deblur(blurred)
        inset = ndimage.zoom(result.psf / result.psf.max(), 2, order=0)
        result.image[-len(inset) :, -len(inset) :] = 255 * inset[..., None]
        column = Image.fromarray(np.vstack([blurred, result.image]))
        ImageDraw.Draw(column).text((6, 4), name, "white", font_size=15, stroke_width=2, stroke_fill="black")
        columns.append(np.array(column))
    Image.fromarray(np.hstack(columns)).save(ROOT / "docs/plots/deblur.jpg", quality=85)


def main() -> None:
    options = parser(__doc__, "the data sets")
    options.add_argument("part", choices=["lens", "jpeg", "shake", "sharp", "picture"])
    options.add_argument("--photos", type=int, help="how many of BSD68, evenly spread (all)")
    arguments = options.parse_args()
    if arguments.part == "picture":
        draw_picture()
        return
    images = photos(arguments.folder / "denoise/bsd68", arguments.photos)
    if arguments.part == "sharp":
        sharp_photos(images)
    elif arguments.part == "shake":
        print_gains(shake_rows(arguments.folder, images))
    else:
        print_gains(lens_rows(images, jpeg=arguments.part == "jpeg"))


if __name__ == "__main__":
    main()
