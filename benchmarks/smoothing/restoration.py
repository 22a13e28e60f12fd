"""`deblur`, `inpaint` and `tgv` beside their peers, in dB over whole images.

A blurred photo is what a camera would see of the scene: its borders hold light from beyond the frame. Each peer gets a
mirrored margin, and the setting that is best for the set. pdvision gets its defaults.
"""

import functools
import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.signal import fftconvolve
from skimage.restoration import inpaint_biharmonic, richardson_lucy, wiener

import pdvision
from common import SAMPLE, parser, photos, print_table, psnr, timed

Array = NDArray[Any]
_PROFILE = cv2.getGaussianKernel(13, 1.6)
_SHAKE = cv2.polylines(np.zeros((13, 13)), [np.array([[1, 4], [6, 6], [10, 6], [11, 11]])], False, 1.0)
PSFS = {"Gaussian, 1.6": _PROFILE @ _PROFILE.T, "Motion": _SHAKE / _SHAKE.sum()}


def scored(restore: Callable[..., Array], cases: list[tuple[Array, ...]]) -> tuple[float, float]:
    """The mean dB and seconds. A case is the truth, and the arguments."""
    runs = [(truth, *timed(restore, *given, repeats=1)) for truth, *given in cases]
    return tuple(np.mean([(psnr(found.clip(0, 1), truth), seconds) for truth, seconds, found in runs], 0))


def cell(score: tuple[float, float]) -> str:
    return f"{score[0]:.2f} ({score[1]:.2f} s)"


def mirrored(peer: Callable[..., Array], setting: float) -> Callable[..., Array]:
    return lambda image, psf: peer(np.pad(image, 24, "symmetric").clip(1e-6), psf, setting, clip=False)[24:-24, 24:-24]


def deblurring(images: list[Array]) -> None:
    random, rows = np.random.default_rng(0), []
    for name, psf in PSFS.items():
        blurred = (fftconvolve(image, psf, "valid") for image in images)
        noisy = [np.float32(each + random.normal(0, 0.01, each.shape)) for each in blurred]
        cases = [(image[6:-6, 6:-6], each, np.float32(psf)) for image, each in zip(images, noisy, strict=True)]
        peers = ((wiener, (0.003, 0.006, 0.01, 0.02, 0.04, 0.08)), (richardson_lucy, (8, 15, 25)))
        scores = [max(scored(mirrored(peer, setting), cases) for setting in settings) for peer, settings in peers]
        for method in ("solver", "auto"):
            scores.append(scored(lambda *given, method=method: pdvision.deblur(*given, method=method).image, cases))
        rows.append([name, *map(cell, scores)])
    print_table(["Blur, with 1% noise", "Wiener", "Richardson–Lucy", "Our solver", "Our default"], rows)


def scratches(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    mask = np.zeros(shape, np.uint8)
    for _ in range(8):
        cv2.line(mask, *random.integers(0, shape[::-1], (2, 2)).tolist(), 1, int(random.integers(1, 5)))
    return mask > 0


def inpainting(images: list[Array]) -> None:
    random, rows = np.random.default_rng(0), []
    ways = {
        "Telea": lambda image, mask: (
            cv2.inpaint(np.uint8(255 * image + 0.5), np.uint8(mask), 3, cv2.INPAINT_TELEA) / 255
        ),
        "Biharmonic": inpaint_biharmonic,
        "Our solver": lambda image, mask: pdvision.inpaint(image, mask, method="solver").image,
        "Our default": lambda image, mask: pdvision.inpaint(image, mask).image,
    }
    for name, draw in {"8 scratches": scratches, "70% at random": lambda shape, _: random.random(shape) < 0.7}.items():
        cases = [(image, image * ~(mask := draw(image.shape, random)), mask) for image in images]
        rows.append([name, *(cell(scored(way, cases)) for way in ways.values())])
    print_table(["Missing", *ways], rows)


def smoothing(folder: Path) -> None:
    """Disparity maps, scaled to the range 1, with noise of sigma 0.03. Unknown pixels are NaN."""
    random, rows = np.random.default_rng(0), []
    ways = [pdvision.rof, functools.partial(pdvision.rof, norm="isotropic"), pdvision.tgv]
    for name, pattern in {"2001, its 7 scenes of slanted planes": "2001/[!t]*", "2014": "2014/*"}.items():
        best = []
        for path in sorted(folder.glob(f"stereo/middlebury{pattern}/disp.png")):
            truth = np.array(Image.open(path), np.float32)
            known = truth > 0
            truth = np.where(known, (truth - truth[known].min()) / np.ptp(truth[known]), np.nan)
            noisy, weights = truth + random.normal(0, 0.03, truth.shape), (0.027, 0.037, 0.05, 0.07)
            best.append(
                [max(psnr(way(noisy, weight=weight).image[known], truth[known]) for weight in weights) for way in ways]
            )
        rows.append([name, *np.mean(best, 0).round(2)])
    print_table(["Middlebury maps, each at its best weight", "`rof`", "`rof`, isotropic", "`tgv`"], rows)


def speed(image: Array) -> None:
    """pyproximal's PrimalDual gets the same energy, and the best of four ratios of its steps, for 300 iterations."""
    import pylops
    import pyproximal

    random, rows, psf = np.random.default_rng(0), [], PSFS["Gaussian, 1.6"]
    gradient, size = pylops.Gradient(image.shape, kind="forward", dtype="float32"), image.size
    seen, mask = np.pad(np.ones(np.subtract(image.shape, 12), bool), 6), random.random(image.shape) < 0.7
    blurred = np.float32(fftconvolve(image, psf, "valid") + random.normal(0, 0.01, np.subtract(image.shape, 12)))
    blur = pylops.Restriction(size, np.flatnonzero(seen), dtype="float32") @ pylops.signalprocessing.Convolve2D(
        image.shape, np.float32(psf), (6, 6), dtype="float32"
    )
    fit = pyproximal.VStack([pyproximal.L2(b=blurred.ravel()), pyproximal.L21(2, 6e-4)], nn=[blurred.size, 2 * size])
    fixed = pyproximal.Box(np.where(mask, 0, image).ravel(), np.where(mask, 1, image).ravel())
    problems = {
        "`deblur`": (
            (pyproximal.Box(), fit, pylops.VStack([blur, gradient]), np.pad(blurred, 6, "edge"), (3, 10, 30, 100)),
            lambda count: pdvision.deblur(blurred, psf, weight=6e-4, tolerance=0, max_iterations=count),
        ),
        "`inpaint`": (
            (fixed, pyproximal.L21(2), gradient, np.where(mask, image.mean(), image), (0.003, 0.01, 0.03, 0.1)),
            lambda count: pdvision.inpaint(image, mask, tolerance=0, max_iterations=count),
        ),
    }
    for name, ((penalty, function, operator, start, steps), ours) in problems.items():
        runs = []
        for step in steps:
            started, solve = time.perf_counter(), pyproximal.optimization.primaldual.PrimalDual
            found = solve(penalty, function, operator, start.ravel(), step, 1 / (9 * step), niter=300)
            runs.append((time.perf_counter() - started, function(operator @ found)))
        their_seconds, energy = min(runs, key=lambda run: run[1])
        count = next(count for count in itertools.count(10, 10) if ours(count).report.energy <= energy)
        seconds = timed(ours, count)[0]
        rows.append([name, f"{their_seconds:.2f}", f"{seconds:.3f}", f"{their_seconds / seconds:.0f}×"])
    print_table(["Seconds to pyproximal's energy", "pyproximal", "pdvision", "Sooner"], rows)
    photo = np.asarray(SAMPLE.resize((6000, 4000)))
    scratch = cv2.line(np.zeros((4000, 6000), np.uint8), (300, 200), (5700, 3800), 255, 5)
    seconds = timed(pdvision.inpaint, photo, scratch)[0]
    print(f"A scratch of 6,500 × 5 pixels across a 24-megapixel colour photo: {seconds:.1f} s.\n")


if __name__ == "__main__":
    options = parser(__doc__, "the data sets")
    options.add_argument("part", choices=["deblur", "inpaint", "tgv", "speed"])
    options.add_argument("--tuning", action="store_true", help="on some training photos in place of BSD68")
    arguments = options.parse_args()
    pictures = (
        photos(arguments.folder / "photos/bsd432", 6)
        if arguments.tuning
        else photos(arguments.folder / "denoise/bsd68")
    )
    pdvision.tgv(np.eye(3))
    parts = {"deblur": deblurring, "inpaint": inpainting, "speed": lambda images: speed(images[0])}
    parts.get(arguments.part, lambda _: smoothing(arguments.folder))(pictures)
