"""Chooses the blur that an image supports: none, a Gaussian, a disc or a shake. In doubt it chooses less."""

import cv2
import numpy as np

from pdvision.arrays import Floats
from pdvision.progress import Progress
from pdvision.solvers.blur.kernels import (
    LENS_ROUNDNESS,
    Blur,
    Kernel,
    disc,
    gaussian,
    resized,
    roundness,
    trimmed,
    width_of,
)
from pdvision.solvers.blur.patches import Plane
from pdvision.solvers.blur.shake import estimate_shake
from pdvision.solvers.blur.softness import Softness, softness_of
from pdvision.solvers.filling import filled

_KERNEL_SHARE = 1 / 7  # of the image's shorter side, within these many pixels
_SMALL_KERNEL, _LARGE_KERNEL = 25, 101
_WIDEST_IN_A_PATCH = 3  # pixels. A wider blur is judged at half the size,
_LEAST_HALVED_SIDE = 192  # if the image has this many pixels on each side.
_SHARP_BELOW = 0.55  # pixels. Sharp photos differ by so much.
_ERROR_PER_DOUBT = 0.2  # of the distance from the least to the most width

_POSSIBLE, _LIKELY = 0.25, 0.5  # chances of a shake
_SIDE_PER_WIDTH, _SIDE_MARGIN = 7, 5  # A hand that rests at one end leaves a long trace of a small width.
_WINDOW_PER_SIDE, _LEAST_WINDOW_PER_SIDE = 8, 4
_LEAST_WINDOW = 320  # pixels
_WINDOW_STEP = 8  # pixels
_EDGE_SMOOTHING = 1.5  # pixels
_MOST_EXCESS = 1.3  # of a shake's width over the most that the network allows
_SHAKE_ERROR = 0.15  # of its width


def kernel_side(space: tuple[int, ...]) -> int:
    """Return the longest side that the estimated kernel of an image of this size may have."""
    shorter = min(space[-2:])
    return min(int(np.clip(_KERNEL_SHARE * shorter, _SMALL_KERNEL, _LARGE_KERNEL)), shorter) | 1


def _halved(plane: Plane) -> Plane:
    def half(values: Floats) -> Floats:
        return cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)

    return Plane(half(plane.values), None if plane.missing is None else half(plane.missing.astype(np.float32)) > 0)


def softness_at_any_size(planes: list[Plane]) -> Softness | None:
    """Return what the planes show of their blur. They are reduced until it fits into a patch."""
    softness = softness_of(planes)
    if softness is None or softness.cautious < _WIDEST_IN_A_PATCH or min(planes[0].values.shape) < _LEAST_HALVED_SIDE:
        return softness
    reduced = softness_at_any_size([_halved(plane) for plane in planes])
    if reduced is None:
        return softness
    return Softness(*(2 * width for width in reduced[:4]), reduced.disc, reduced.shake)


def _lens_blur(softness: Softness, side: int) -> Blur:
    """Return a Gaussian and a disc, mixed by their chances."""
    disc_share = softness.disc / max(1 - softness.shake, softness.disc, 1e-9)
    shapes: list[Kernel] = [gaussian((softness.cautious,) * 2), disc(2 * softness.cautious)]
    soft, defocused = (resized(shape, (side, side)) for shape in shapes)
    kernel = trimmed(soft + disc_share * (defocused - soft))
    return Blur(kernel / kernel.sum(), _ERROR_PER_DOUBT * (softness.most - softness.least))


def _window_with_edges(image: Floats, side: int) -> Floats:
    """Return the part of this size that has the most edges in its weakest direction."""
    height, width = (min(side, own) for own in image.shape)
    smooth = cv2.GaussianBlur(image, (0, 0), _EDGE_SMOOTHING)
    down, across = cv2.Sobel(smooth, -1, 0, 1), cv2.Sobel(smooth, -1, 1, 0)
    corners = np.s_[: image.shape[0] - height + 1 : _WINDOW_STEP, : image.shape[1] - width + 1 : _WINDOW_STEP]

    def window_means(values: Floats) -> Floats:
        return cv2.blur(values, (width, height), anchor=(0, 0))[corners].copy()

    rows, columns, mixed = window_means(down * down), window_means(across * across), window_means(down * across)
    weakest = rows + columns - np.hypot(rows - columns, 2 * mixed)  # Twice the structure tensor's lesser eigenvalue.
    top, left = _WINDOW_STEP * np.array(np.unravel_index(weakest.argmax(), weakest.shape))
    return image[top : top + height, left : left + width]


def _shake_blur(plane: Plane, softness: Softness, progress: Progress) -> Blur | None:
    """Return the plane's shake, unless it contradicts what the network has read from the patches."""
    image = plane.values if plane.missing is None else filled(plane.values[..., None], plane.missing)[..., 0]
    side = min(int(_SIDE_PER_WIDTH * softness.most + _SIDE_MARGIN) | 1, kernel_side(image.shape))
    window = _window_with_edges(image, max(_WINDOW_PER_SIDE * side, _LEAST_WINDOW))
    if min(window.shape) < _LEAST_WINDOW_PER_SIDE * side or not np.ptp(window):
        return None
    kernel = trimmed(estimate_shake(window, side, progress))
    if width_of(kernel) > _MOST_EXCESS * softness.most:
        return None
    if softness.shake < _LIKELY and roundness(kernel) > LENS_ROUNDNESS:
        return None
    return Blur(kernel, _SHAKE_ERROR * width_of(kernel))


def estimate_blur(planes: list[Plane], softness: Softness, progress: Progress) -> Blur | None:
    """Return the blur that the planes share, or None if they are sharp or the evidence is too weak.

    Each frame of a video is shaken differently, so only a single plane gets a shake.
    """
    if softness.cautious < _SHARP_BELOW:
        return None
    if len(planes) == 1 and softness.shake > _POSSIBLE:
        shake = _shake_blur(planes[0], softness, progress)
        if shake:
            return shake
    if softness.shake > _LIKELY:
        return None
    return _lens_blur(softness, kernel_side(planes[0].values.shape))
