"""`inpaint` beside its peers. Each photo of BSD68 is used once. Times are means, in seconds of one core.

thin      scratches and scattered pixels, scored in dB over the whole photo
wide      a hole 60 pixels wide in each photo that has a textured place, scored by the fine detail inside it
picture   draws docs/plots/inpainting.jpg

The last two need opencv-contrib-python-headless in place of opencv-python-headless, for its shift-map inpainting.
"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from skimage import data
from skimage.restoration import inpaint_biharmonic

import pdvision
from common import ROOT, best_in_bold, parser, photos, print_table, psnr

Array = NDArray[Any]
Fill = Callable[[Array, Array], Array]  # of an image from 0 to 1, and its mask

SCRATCHES = 8
MISSING_SHARE = 0.7
TELEA_RADIUS = 3

HOLE_WIDTH = 60
SURROUNDINGS = 20  # pixels
TEXTURED_FROM = 15 / 255  # the fine detail on each side of a hole
PLACES_TRIED = 20
DETAIL_RANGE = (0.7, 1.3)  # of the truth's
TILE = 220  # pixels of the picture


class Case(NamedTuple):
    truth: Array
    mask: Array


def as_bytes(image: Array) -> Array:
    return np.uint8(np.rint(255 * image.clip(0, 1)))


def ours(method: str) -> Fill:
    return lambda image, mask: pdvision.inpaint(image, mask, method=method).image


def telea(image: Array, mask: Array) -> Array:
    return cv2.inpaint(as_bytes(image), np.uint8(mask), TELEA_RADIUS, cv2.INPAINT_TELEA) / 255


def shift_map(image: Array, mask: Array) -> Array:
    """Run OpenCV's version of He and Sun's method, on Lab colours as its manual advises."""
    is_colour = image.ndim == 3
    given = cv2.cvtColor(as_bytes(image), cv2.COLOR_RGB2Lab) if is_colour else as_bytes(image)
    result = np.zeros_like(given)
    cv2.xphoto.inpaint(given, np.uint8(255 * ~mask), result, cv2.xphoto.INPAINT_SHIFTMAP)
    return (cv2.cvtColor(result, cv2.COLOR_Lab2RGB) if is_colour else result) / 255


WIDE_METHODS = {
    "OpenCV, Telea": telea,
    "OpenCV, shift-map": shift_map,
    "pdvision, method=network": ours("network"),
    "pdvision": ours("auto"),
}


def run(fill: Fill, cases: list[Case]) -> tuple[list[Array], float]:
    """Return the filled images, and the mean time."""
    started = time.process_time()
    results = [fill(np.where(mask.T, 0, truth.T).T, mask).clip(0, 1) for truth, mask in cases]
    return results, (time.process_time() - started) / len(cases)


def scratches(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    mask = np.zeros(shape, np.uint8)
    for _ in range(SCRATCHES):
        start, end = random.integers(0, shape[::-1], (2, 2)).tolist()
        cv2.line(mask, start, end, color=1, thickness=int(random.integers(1, 5)))
    return mask > 0


def scattered_pixels(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    return random.random(shape) < MISSING_SHARE


def thin_holes(images: list[Array]) -> None:
    random = np.random.default_rng(0)
    methods = {
        "Telea": telea,
        "Biharmonic": inpaint_biharmonic,
        "Our solver": ours("solver"),
        "Our default": ours("auto"),
    }
    rows = []
    for name, draw in {f"{SCRATCHES} scratches": scratches, f"{MISSING_SHARE:.0%} at random": scattered_pixels}.items():
        cases = [Case(image, draw(image.shape, random)) for image in images]
        runs = [run(fill, cases) for fill in methods.values()]
        decibels = [np.mean(list(map(psnr, results, images))) for results, _ in runs]
        rows.append([f"{name}, dB", *best_in_bold(decibels, ".2f", max)])
        rows.append([f"{name}, seconds", *best_in_bold((seconds for _, seconds in runs), ".2f")])
    print_table(["Missing", *methods], rows)


def textured_hole(image: Array, is_round: bool, random: np.random.Generator) -> Array | None:
    """Return a hole at a random place with texture on all four sides, or None. What it covers plays no part."""
    laplacian = cv2.Laplacian(image, -1)
    side = HOLE_WIDTH + 2 * SURROUNDINGS
    for top, left in random.integers(np.subtract(image.shape, side), size=(PLACES_TRIED, 2)):
        around = laplacian[top : top + side, left : left + side]
        if min(np.rot90(around, turns)[:SURROUNDINGS].std() for turns in range(4)) > TEXTURED_FROM:
            rows, columns = np.indices(image.shape) - np.reshape([top, left], (2, 1, 1)) - (side - 1) / 2
            return (np.hypot(rows, columns) if is_round else np.maximum(abs(rows), abs(columns))) < HOLE_WIDTH / 2
    return None


def wide_cases(images: list[Array]) -> list[Case]:
    """Return the photos that have a textured place, with round and square holes in turn."""
    random = np.random.default_rng(0)
    holes = [textured_hole(image, number % 2 == 0, random) for number, image in enumerate(images)]
    return [Case(image, hole) for image, hole in zip(images, holes, strict=True) if hole is not None]


def fine_detail(image: Array, mask: Array) -> float:
    """Return the Laplacian's standard deviation inside the hole, away from any seam along its rim."""
    inside = cv2.erode(np.uint8(mask), np.ones((7, 7))) > 0
    return float(cv2.Laplacian(np.float32(image), -1)[inside].std())


def rim_step(image: Array, mask: Array) -> float:
    """Return the mean step between a pixel of the hole and a known neighbour."""
    return float(np.concatenate([abs(np.diff(image, axis=axis))[np.diff(mask, axis=axis)] for axis in (0, 1)]).mean())


def wide_scores(results: list[Array], cases: list[Case]) -> tuple[float, ...]:
    """Return the median detail, the share of holes with about the true detail, the median rim step, and the PSNR."""
    scores = [
        (
            fine_detail(result, mask) / fine_detail(truth, mask),
            rim_step(result, mask) / rim_step(truth, mask),
            psnr(result[mask], truth[mask]),
        )
        for result, (truth, mask) in zip(results, cases, strict=True)
    ]
    details, steps, decibels = np.transpose(scores)
    low, high = DETAIL_RANGE
    return np.median(details), np.mean((low <= details) & (details <= high)), np.median(steps), decibels.mean()


def nearest_to_one(ratios: list[float]) -> float:
    return min(ratios, key=lambda ratio: abs(ratio - 1))


def wide_holes(images: list[Array]) -> None:
    cases = wide_cases(images)
    runs = [run(fill, cases) for fill in WIDE_METHODS.values()]
    details, shares, steps, decibels = zip(*(wide_scores(results, cases) for results, _ in runs), strict=True)
    columns = {
        f"{len(cases)} holes": list(WIDE_METHODS),
        "Fine detail": best_in_bold(details, ".2f", nearest_to_one),
        "Holes with {} to {}".format(*DETAIL_RANGE): best_in_bold(shares, ".0%", max),
        "Step at the rim": best_in_bold(steps, ".2f", nearest_to_one),
        "dB in the hole": best_in_bold(decibels, ".2f", max),
        "Seconds": best_in_bold((seconds for _, seconds in runs), ".3f"),
    }
    print_table(list(columns), zip(*columns.values(), strict=True))


def disc(image: Array, centre: tuple[int, int], radius: int) -> Case:
    return Case(image / 255, cv2.circle(np.zeros(image.shape[:2], np.uint8), centre, radius, 1, cv2.FILLED) > 0)


def tile(image: Array, mask: Array, title: str) -> Array:
    """Return the surroundings of a hole, with a title."""
    left, top, width, height = cv2.boundingRect(np.uint8(mask))
    margin = width // 3
    box = (left - margin, top - margin, left + width + margin, top + height + margin)
    picture = Image.fromarray(as_bytes(image)).crop(box).resize((TILE, TILE))
    ImageDraw.Draw(picture).text((6, 4), title, "white", font_size=15, stroke_width=2, stroke_fill="black")
    return np.pad(picture, ((2, 2), (2, 2), (0, 0)), constant_values=255)


def draw_picture() -> None:
    """Draw two holes whose content lies elsewhere in the photo, and one whose content does not."""
    view, ball = (np.array(Image.open(ROOT / "samples" / name)) for name in ("left.jpg", "masks/ball.png"))
    cases = [Case(view / 255, ball), disc(data.coffee(), (520, 300), 40), disc(data.chelsea(), (172, 115), 42)]
    rows = []
    for case in cases:
        outline = cv2.morphologyEx(np.uint8(case.mask), cv2.MORPH_GRADIENT, np.ones((3, 3))) > 0
        images = {"The photo and its mask": np.where(outline[..., None], (1, 1, 0), case.truth)}
        for name, fill in WIDE_METHODS.items():
            if "network" not in name:
                images[name] = run(fill, [case])[0][0]
        rows.append(np.hstack([tile(image, case.mask, "" if rows else name) for name, image in images.items()]))
    Image.fromarray(np.vstack(rows)).save(ROOT / "docs/plots/inpainting.jpg", quality=85)


def main() -> None:
    options = parser(__doc__, "the data sets")
    options.add_argument("part", choices=["thin", "wide", "picture"])
    arguments = options.parse_args()
    folder: Path = arguments.folder
    for method in ("solver", "network", "patches"):  # Loads the kernels and the model.
        pdvision.inpaint(np.eye(40), np.pad(np.ones((9, 9)), (15, 16)), method=method)
    if arguments.part == "picture":
        draw_picture()
    elif arguments.part == "thin":
        thin_holes(photos(folder / "denoise/bsd68"))
    else:
        wide_holes(photos(folder / "denoise/bsd68"))


if __name__ == "__main__":
    main()
