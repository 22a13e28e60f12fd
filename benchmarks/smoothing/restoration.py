"""`deblur` and `tgv` beside their peers, in dB over whole images.

A blurred photo is what a camera would see of the scene: its borders hold light from beyond the frame. Each peer gets a
mirrored margin, and the setting that is best for the set. pdvision gets its defaults.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.signal import fftconvolve
from skimage.restoration import richardson_lucy, wiener

import pdvision
from common import SAMPLE, best_in_bold, parser, photos, print_table, psnr, timed

Array = NDArray[Any]
Restore = Callable[[Array, Array], Array]  # of an image, and its PSF or mask

PSF_SIDE = 13
PSF_RADIUS = PSF_SIDE // 2
_PROFILE = cv2.getGaussianKernel(PSF_SIDE, 1.6)
_SHAKE = cv2.polylines(np.zeros((PSF_SIDE, PSF_SIDE)), [np.array([[1, 4], [6, 6], [10, 6], [11, 11]])], False, 1.0)
GAUSSIAN = _PROFILE @ _PROFILE.T
PSFS = {"Gaussian, 1.6": GAUSSIAN, "Motion": _SHAKE / _SHAKE.sum()}
BLUR_NOISE = 0.01
PEER_MARGIN = 24
WIENER_BALANCES = (0.003, 0.006, 0.01, 0.02, 0.04, 0.08)
RICHARDSON_LUCY_ITERATIONS = (8, 15, 25)

MISSING_SHARE = 0.7

DISPARITY_NOISE = 0.03
SMOOTHING_WEIGHTS = (0.027, 0.037, 0.05, 0.07)

PEER_ITERATIONS = 300
DEBLURRING_WEIGHT = 6e-4
SQUARED_NORM = 9  # A bound for the gradient and the blur together.


class Case(NamedTuple):
    truth: Array
    image: Array
    psf_or_mask: Array


class Score(NamedTuple):
    decibels: float
    seconds: float

    def __str__(self) -> str:
        return f"{self.decibels:.2f} ({self.seconds:.2f} s)"


def score(restore: Restore, cases: list[Case]) -> Score:
    """Return the means over the cases."""
    scores = []
    for truth, image, psf_or_mask in cases:
        seconds, restored = timed(restore, image, psf_or_mask, repeats=1)
        scores.append((psnr(restored.clip(0, 1), truth), seconds))
    return Score(*np.mean(scores, 0))


def ours(task: Callable[..., Any], method: str) -> Restore:
    return lambda image, psf_or_mask: task(image, psf_or_mask, method=method).image


def with_margin(peer: Callable[..., Array], setting: float) -> Restore:
    """Return one of scikit-image's deconvolutions, on a frame with a mirrored margin."""

    def restore(image: Array, psf: Array) -> Array:
        padded = np.pad(image, PEER_MARGIN, "symmetric").clip(1e-6)
        return peer(padded, psf, setting, clip=False)[PEER_MARGIN:-PEER_MARGIN, PEER_MARGIN:-PEER_MARGIN]

    return restore


def blurred_case(photo: Array, psf: Array, random: np.random.Generator) -> Case:
    blurred = fftconvolve(photo, psf, "valid")
    noisy = blurred + random.normal(0, BLUR_NOISE, blurred.shape)
    return Case(photo[PSF_RADIUS:-PSF_RADIUS, PSF_RADIUS:-PSF_RADIUS], np.float32(noisy), np.float32(psf))


def deblurring(images: list[Array]) -> None:
    random = np.random.default_rng(0)
    rows = []
    for name, psf in PSFS.items():
        cases = [blurred_case(image, psf, random) for image in images]
        by_wiener = max(score(with_margin(wiener, balance), cases) for balance in WIENER_BALANCES)
        by_lucy = max(score(with_margin(richardson_lucy, count), cases) for count in RICHARDSON_LUCY_ITERATIONS)
        by_solver = score(ours(pdvision.deblur, "solver"), cases)
        by_default = score(ours(pdvision.deblur, "auto"), cases)
        scores = [by_wiener, by_lucy, by_solver, by_default]
        rows.append([name, *(f"**{each}**" if each == max(scores) else each for each in scores)])
    print_table(["Blur, with 1% noise", "Wiener", "Richardson–Lucy", "Our solver", "Our default"], rows)


def scattered_pixels(shape: tuple[int, ...], random: np.random.Generator) -> Array:
    return random.random(shape) < MISSING_SHARE


def best_smoothing(smooth: Callable[..., Any], noisy: Array, truth: Array) -> float:
    """Return the PSNR over the known pixels at the best weight."""
    known = np.isfinite(truth)
    return max(psnr(smooth(noisy, weight=weight).image[known], truth[known]) for weight in SMOOTHING_WEIGHTS)


def smoothing(folder: Path) -> None:
    """Smooth noisy disparity maps, scaled to the range 1. Their unknown pixels are NaN."""
    random = np.random.default_rng(0)
    methods = [pdvision.rof, partial(pdvision.rof, norm="isotropic"), pdvision.tgv]
    rows = []
    for name, pattern in {"2001, its 7 scenes of slanted planes": "2001/[!t]*", "2014": "2014/*"}.items():
        scores = []
        for path in sorted(folder.glob(f"stereo/middlebury{pattern}/disp.png")):
            disparity = np.array(Image.open(path), np.float32)
            known = disparity[disparity > 0]
            truth = np.where(disparity > 0, (disparity - known.min()) / np.ptp(known), np.nan)
            noisy = truth + random.normal(0, DISPARITY_NOISE, truth.shape)
            scores.append([best_smoothing(method, noisy, truth) for method in methods])
        rows.append([name, *best_in_bold(np.mean(scores, 0), ".2f", max)])
    print_table(["Middlebury maps, each at its best weight", "`rof`", "`rof`, isotropic", "`tgv`"], rows)


def pyproximal_at_its_best(
    penalty: Any, function: Any, operator: Any, start: Array, primal_steps: tuple[float, ...]
) -> tuple[float, float]:
    """Return the seconds and the energy of pyproximal's primal-dual solver, at the step that gives the least energy."""
    from pyproximal.optimization.primaldual import PrimalDual

    runs = []
    for step in primal_steps:
        problem = (penalty, function, operator, start.ravel())
        seconds, found = timed(PrimalDual, *problem, step, 1 / (SQUARED_NORM * step), niter=PEER_ITERATIONS, repeats=1)
        runs.append((function(operator @ found), seconds))
    energy, seconds = min(runs)
    return seconds, energy


def race(name: str, task: Callable[..., Any], their_seconds: float, their_energy: float) -> list[str]:
    """Return the table's row, with our time for the fewest tens of iterations that reach their energy."""
    count = 10
    while task(tolerance=0, max_iterations=count).report.energy > their_energy:
        count += 10
    seconds, _ = timed(task, tolerance=0, max_iterations=count)
    return [name, *best_in_bold([their_seconds, seconds], ".2f"), f"{their_seconds / seconds:.0f}×"]


def speed(image: Array) -> None:
    """Race pyproximal, which gets the same energies, and time a long scratch."""
    import pylops
    import pyproximal

    random = np.random.default_rng(0)
    mask = scattered_pixels(image.shape, random)
    _, blurred, psf = blurred_case(image, GAUSSIAN, random)
    gradient = pylops.Gradient(image.shape, kind="forward", dtype="float32")

    seen = np.pad(np.ones(blurred.shape, bool), PSF_RADIUS)
    frame = pylops.Restriction(image.size, np.flatnonzero(seen), dtype="float32")
    blur = frame @ pylops.signalprocessing.Convolve2D(image.shape, psf, (PSF_RADIUS, PSF_RADIUS), dtype="float32")
    terms = [pyproximal.L2(b=blurred.ravel()), pyproximal.L21(2, DEBLURRING_WEIGHT)]
    function = pyproximal.VStack(terms, nn=[blurred.size, 2 * image.size])
    start = np.pad(blurred, PSF_RADIUS, "edge")
    theirs = pyproximal_at_its_best(
        pyproximal.Box(), function, pylops.VStack([blur, gradient]), start, (3, 10, 30, 100)
    )
    rows = [race("`deblur`", partial(pdvision.deblur, blurred, GAUSSIAN, weight=DEBLURRING_WEIGHT), *theirs)]

    known_are_fixed = pyproximal.Box(np.where(mask, 0, image).ravel(), np.where(mask, 1, image).ravel())
    start = np.where(mask, image.mean(), image)
    theirs = pyproximal_at_its_best(known_are_fixed, pyproximal.L21(2), gradient, start, (0.003, 0.01, 0.03, 0.1))
    rows.append(race("`inpaint`", partial(pdvision.inpaint, image, mask), *theirs))
    print_table(["Seconds to pyproximal's energy", "pyproximal", "pdvision", "Sooner"], rows)

    photo = np.asarray(SAMPLE.resize((6000, 4000)))
    scratch = cv2.line(np.zeros((4000, 6000), np.uint8), (300, 200), (5700, 3800), color=255, thickness=5)
    seconds, _ = timed(pdvision.inpaint, photo, scratch)
    print(f"A scratch of 6,500 × 5 pixels across a 24-megapixel colour photo: {seconds:.1f} s.\n")


def main() -> None:
    options = parser(__doc__, "the data sets")
    options.add_argument("part", choices=["deblur", "tgv", "speed"])
    options.add_argument("--tuning", action="store_true", help="on some training photos in place of BSD68")
    options.add_argument("--photos", type=int, help="how many of BSD68, evenly spread (all)")
    arguments = options.parse_args()
    if arguments.part == "tgv":
        smoothing(arguments.folder)
        return
    folder = arguments.folder
    images = (
        photos(folder / "photos/bsd432", 6) if arguments.tuning else photos(folder / "denoise/bsd68", arguments.photos)
    )
    pdvision.inpaint(np.eye(3), np.eye(3), method="solver")  # Loads the kernels.
    if arguments.part == "deblur":
        deblurring(images)
    else:
        speed(images[0])


if __name__ == "__main__":
    main()
