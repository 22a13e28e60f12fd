"""Clean pictures that look like noise: codes, dense text, hatching and dithering."""

import string
from collections.abc import Callable

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from pdvision_training.noise.jpeg import compressed
from pdvision_training.noise.sampling import blurred, sometimes, uniform
from pdvision_training.noise.simple import in_bytes

Picture = NDArray[np.uint8]  # (side, side, 3)
Random = np.random.Generator
_MOST_PEBBLES = 4000
_LETTERS = list(4 * string.ascii_lowercase + string.ascii_uppercase + string.digits + ",.:;()-=" + 24 * " ")


def _inked(coverage: NDArray[np.floating], random: Random) -> Picture:
    """Colour a drawing whose values run from paper, 0, to ink, 1."""
    if random.random() < 0.6:
        paper, ink = random.permutation([np.zeros(3), np.full(3, 255.0)])
    else:
        paper, ink = random.uniform(0, 255, (2, 3))
    return np.rint(paper + coverage[..., None] * (ink - paper)).astype(np.uint8)


def _code(photo: Picture, random: Random) -> Picture:
    """Draw random modules, as of a QR code, a bar code or coloured tiles."""
    side = len(photo)
    module = random.integers(1, 7) if random.random() < 0.7 else random.uniform(1.5, 7)
    count = int(side / module) + 1
    rows = 1 if random.random() < 0.15 else count
    if random.random() < 0.15 and module >= 3:
        modules = random.integers(0, 256, (6, 3), np.uint8)[random.integers(6, size=(rows, count))]
    else:
        modules = _inked((random.random((rows, count)) < random.uniform(0.35, 0.65)).astype(float), random)
    at = (np.arange(side) / module).astype(int)
    return modules[np.minimum(at, rows - 1)][:, at]


def _text(photo: Picture, random: Random) -> Picture:
    side = len(photo)
    size = int(random.integers(6, 20))
    page = Image.new("L", (side, side))
    pen = ImageDraw.Draw(page)
    pen.fontmode = "L" if random.random() < 0.75 else "1"
    font = ImageFont.load_default(size) if random.random() < 0.85 else ImageFont.load_default_imagefont()
    for top in range(-2, side, int(size * random.uniform(0.9, 1.5))):
        pen.text((-2, top), "".join(random.choice(_LETTERS, int(2.4 * side / size))), 255, font)
    coverage = np.asarray(page) / 255
    return _inked(np.minimum(coverage * random.uniform(1, 2), 1), random)


def _lines(photo: Picture, random: Random) -> Picture:
    """Draw a tangle of thin lines, as of a map or a dense plot."""
    side = len(photo)
    canvas = np.zeros((side, side), np.uint8)
    count = int(random.integers(30, 700))
    starts = random.uniform(0, side, (count, 1, 2))
    paths = starts + random.normal(0, random.uniform(2, 20), (count, 4, 2)).cumsum(1)
    cv2.polylines(canvas, list(paths.astype(np.int32)), False, (255,), 1, int(random.choice([cv2.LINE_8, cv2.LINE_AA])))
    return _inked(canvas / 255, random)


def _pebbles(photo: Picture, random: Random) -> Picture:
    """Draw small discs that hide each other, as gravel, leaves or the points of a scatter plot do."""
    side = len(photo)
    canvas = np.full((2 * side, 2 * side, 3), random.choice([0, 255]), np.uint8)
    radius = random.uniform(1.2, 7)
    count = min(int(random.uniform(0.1, 3) * (side / radius) ** 2), _MOST_PEBBLES)
    colours = random.uniform(20, 235, (count, 1)) + random.normal(0, random.uniform(0, 50), (count, 3))
    centres = random.integers(0, 2 * side, (count, 2))
    radii = np.rint(radius * random.lognormal(0, 0.3, count)).astype(int)
    has_shadows = random.random() < 0.5
    for centre, size, colour in zip(centres.tolist(), radii.tolist(), colours.clip(0, 255).tolist(), strict=True):
        if has_shadows:
            cv2.circle(canvas, (centre[0] + 1, centre[1] + 1), size + 1, (30, 30, 30), cv2.FILLED)
        cv2.circle(canvas, centre, size, colour, cv2.FILLED)
    return np.asarray(cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA), np.uint8)


def _terrain(photo: Picture, random: Random) -> Picture:
    """Draw a fractal field, as of heights or clouds."""
    side = len(photo)
    frequency = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    spectrum = np.fft.rfft2(random.normal(size=(side, side))) / (frequency + 1 / side) ** random.uniform(1.3, 2.3)
    field = np.fft.irfft2(spectrum, (side, side))
    return _inked((field - field.min()) / np.ptp(field), random)


def _screen(side: int, random: Random) -> NDArray[np.floating]:
    """Return a periodic pattern from 0 to 1: stripes, or a printer's dots."""
    rows, columns = np.indices((side, side))
    angle = random.choice([0, np.pi / 4, random.uniform(0, np.pi)])
    period = random.choice([2, 3, 4, random.uniform(2.2, 9)])
    turned = (columns + 1j * rows) * np.exp(1j * angle) * 2 * np.pi / period
    across = np.cos(turned.imag) if random.random() < 0.6 else 1
    return 0.5 + 0.5 * np.cos(turned.real) * across


def _pattern(photo: Picture, random: Random) -> Picture:
    """Draw hatching or a weave, alone or over the photo."""
    pattern = _inked(_screen(len(photo), random), random)
    share = min(random.uniform(0.1, 1.5), 1)
    return np.rint(share * pattern + (1 - share) * photo).astype(np.uint8)


def _ordered_dither(photo: Picture, random: Random) -> Picture:
    side = len(photo)
    thresholds = _screen(side, random)
    if random.random() < 0.5:
        matrix = np.zeros((1, 1))
        for _ in range(random.integers(1, 4)):
            matrix = np.block([[4 * matrix, 4 * matrix + 2], [4 * matrix + 3, 4 * matrix + 1]])
        thresholds = np.tile((matrix + 0.5) / matrix.size, (side, side))[:side, :side]
    steps = random.choice([1, 1, 2, 3, 5])
    return (np.floor(photo / 255 * steps + 0.999 * thresholds[..., None]) * 255 / steps).astype(np.uint8)


def _error_diffusion(photo: Picture, random: Random) -> Picture:
    image = Image.fromarray(photo)
    choice = random.random()
    if choice < 0.4:
        dithered = image.convert("1")
    elif choice < 0.55:
        dithered = image.convert("P")
    else:
        dithered = image.quantize(palette=image.resize((24, 24)).quantize(int(2 ** random.integers(1, 6))))
    return np.asarray(dithered.convert("RGB"))


_DRAWINGS: list[Callable[[Picture, Random], Picture]] = [
    *(_code, _code, _text, _text, _lines, _pattern, _pebbles, _pebbles, _terrain),
    *(_ordered_dither, _error_diffusion, _error_diffusion),
]


def _graphic(photo: Picture, random: Random) -> Picture:
    picture = _DRAWINGS[random.integers(len(_DRAWINGS))](photo, random).copy()
    if random.random() < 0.4:  # A margin.
        picture[:, : random.integers(4, len(photo) // 2)] = picture[0, 0]
    return picture


def graphics(photos: Tensor) -> Tensor:
    """Return a graphic for each colour photo, which some of them show."""
    random = np.random.default_rng(int(torch.randint(2**31, ())))
    as_bytes = (255 * photos).round().byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
    pictures = torch.from_numpy(np.stack([_graphic(photo, random) for photo in as_bytes]))
    batch = pictures.to(photos.device).permute(0, 3, 1, 2) / 255
    batch = sometimes(0.2, blurred(batch, uniform(batch, 0.3, 1.1)), batch)
    return in_bytes(sometimes(0.15, compressed(batch, uniform(batch, 70, 98)), batch))
