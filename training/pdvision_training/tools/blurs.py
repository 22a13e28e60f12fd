"""Simulates blurred pictures: the scenes, the blurs, and what a camera does to them afterwards."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.blur.kernels import Kernel, disc, gaussian, trimmed, width_of

Picture = NDArray[Any]  # floats from 0 to 1
Random = np.random.Generator
_PATH_POINTS = 400
_GAMMA = 2.2


class Example(NamedTuple):
    """A picture, with the kind and the width of the blur in its sharpest part. A sharp one has no kind."""

    image: Picture
    kind: str | None
    width: float


def log_uniform(random: Random, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def shake(extent: float, random: Random) -> Kernel:
    """Return the trace of a hand that trembles and drifts over `extent` pixels. One in six is a straight line."""
    time = np.linspace(0, 1, _PATH_POINTS)
    harmonics = np.arange(1, 7)[:, None, None]
    phases = random.uniform(0, 2 * np.pi, (len(harmonics), 2, 1))
    amplitudes = random.normal(size=phases.shape) / harmonics ** random.uniform(1, 2)
    tremor = (amplitudes * np.sin(np.pi * harmonics * time + phases)).sum(0)
    path = random.normal(size=(2, 1)) * time + tremor * (random.random() > 1 / 6)
    path -= path.mean(1, keepdims=True)
    path *= extent / np.ptp(path, axis=1).max()
    reach = int(np.abs(path).max()) + 1
    rows, columns = np.maximum(1 - np.abs(path[..., None] - np.arange(-reach, reach + 1)), 0)
    return trimmed(rows.T @ columns / _PATH_POINTS)


def convolved(image: Picture, kernel: Kernel) -> Picture:
    """Return the image under this blur, with mirrored borders."""
    return cv2.filter2D(image, -1, np.flip(kernel).astype(np.float32))


def as_jpeg(image: Picture, quality: int) -> Picture:
    """Return an image of the range 1 as a JPEG file would hold it."""
    file = cv2.imencode(".jpg", np.rint(255 * image).astype(np.uint8), [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(file, cv2.IMREAD_UNCHANGED), np.float32) / 255


def _drawing(side: int, random: Random) -> Picture:
    """Return shapes, print, or points of light on a dark ground. They are drawn at twice the size, and reduced."""
    kind = random.choice(["shapes", "print", "points"])
    ground = random.integers(20) if kind == "points" else random.integers(256)
    canvas = np.full((2 * side, 2 * side), ground, np.uint8)
    largest_point = random.integers(1, 8)
    for _ in range(int(log_uniform(random, 6, 150))):
        place = random.integers(2 * side, size=2).tolist()
        level = int(random.integers(256))
        if kind == "points":
            cv2.circle(canvas, place, int(random.integers(largest_point + 1)), level, -1)
        elif kind == "print":
            word = "".join(map(chr, random.integers(48, 123, 9)))
            cv2.putText(canvas, word, place, cv2.FONT_HERSHEY_SIMPLEX, random.uniform(0.7, 2), (ground + 128.0) % 256)
        elif random.random() < 0.5:
            cv2.circle(canvas, place, int(log_uniform(random, 4, 90)), level, -1)
        else:
            cv2.rectangle(canvas, [*place, *random.integers(4, 120, 2).tolist()], level, -1)
    return cv2.resize(canvas / np.float32(255), (side, side), interpolation=cv2.INTER_AREA)


def _scene(photos: list[Picture], random: Random) -> Picture:
    """Return a picture that counts as sharp. Lenses and sensors differ, so half of them are a little soft."""
    side = int(random.choice([64, 96, 128, 160, 224, 256, 288, 320]))
    if random.random() < 0.12:
        scene = _drawing(side, random)
    else:
        photo = np.rot90(photos[random.integers(len(photos))], int(random.integers(4)))
        taken = min(round(side * random.choice([1, 1, random.uniform(0.75, 1), random.uniform(1, 2)])), *photo.shape)
        top, left = (random.integers(length - taken + 1) for length in photo.shape)
        crop = np.ascontiguousarray(photo[top : top + taken, left : left + taken])
        scene = cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA if taken > side else cv2.INTER_CUBIC)
    if random.random() < 0.5:
        scene = cv2.GaussianBlur(scene, (0, 0), random.uniform(0.3, 0.6))
    return scene.clip(0, 1)


def _random_blur(random: Random) -> tuple[str, Kernel]:
    kind = str(random.choice(["gaussian", "disc", "shake"], p=[0.45, 0.25, 0.3]))
    if kind == "gaussian":
        return kind, gaussian((log_uniform(random, 0.55, 5),) * 2)
    if kind == "disc":
        return kind, disc(log_uniform(random, 1.2, 10))
    return kind, shake(log_uniform(random, 4, 32), random)


def with_sharp_subject(background: Picture, subject: Picture, random: Random) -> Picture:
    """Return the background with an ellipse of the subject, over 3 to 60% of the picture."""
    side = len(background)
    radius = side * np.sqrt(log_uniform(random, 0.03, 0.6) / np.pi)
    stretch = random.uniform(1, 1.6)
    centre = (random.uniform(0.2, 0.8, 2) * side).tolist()
    ellipse = (centre, (2 * radius * stretch, 2 * radius / stretch), random.uniform(0, 180))
    mask = cv2.ellipse(np.zeros_like(background), ellipse, 1, -1)
    mask = cv2.GaussianBlur(mask, (0, 0), log_uniform(random, 0.6, 4))
    return background + mask * (subject - background)


def _recorded(image: Picture, random: Random) -> Picture:
    """Return the image with noise, and perhaps with clipped lights, hot pixels, 8 bits or a JPEG's errors."""
    if random.random() < 0.15:
        image = image * random.uniform(1, 1.6)
    if random.random() < 0.85:
        noise: Picture = random.standard_normal(image.shape, np.float32)
        if random.random() < 0.2:
            noise = 2 * cv2.GaussianBlur(noise, (0, 0), random.uniform(0.4, 0.9))
        if random.random() < 0.25:
            noise *= np.sqrt(image.clip(0) / (image.mean() + 0.01))
        image = image + log_uniform(random, 0.001, 0.035) * noise
    if random.random() < 0.07:
        image.flat[random.integers(image.size, size=random.integers(1, 9))] = random.integers(2)
    image = image.clip(0, 1)
    if random.random() < 0.3:
        return as_jpeg(image, int(random.integers(55, 97)))
    return np.rint(255 * image) / np.float32(255) if random.random() < 0.75 else image


def example(photos: list[Picture], random: Random) -> Example:
    """Return a picture that is sharp, sharp in its subject only, or blurred all over."""
    scene = _scene(photos, random)
    if random.random() < 0.13:
        return Example(_recorded(scene, random), None, 0)
    kind, kernel = _random_blur(random)
    gamma = _GAMMA if random.random() < 0.25 else 1  # A lens blurs light, before the camera's tone curve.
    blurred = convolved(scene**gamma, kernel).clip(0) ** (1 / gamma)
    if random.random() < 0.15:
        return Example(_recorded(with_sharp_subject(blurred, scene, random), random), None, 0)
    return Example(_recorded(blurred, random), kind, width_of(kernel))
