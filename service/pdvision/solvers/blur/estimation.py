"""Chooses the blur that an image supports: none, a Gaussian, a disc or a shake. In doubt it chooses less."""

import cv2
import numpy as np

from pdvision.arrays import Floats
from pdvision.progress import Progress
from pdvision.solvers.blur.defocus import estimate_disc
from pdvision.solvers.blur.kernels import (
    LENS_ROUNDNESS,
    Blur,
    Kernel,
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

# Widths are in pixels. All were chosen on scikit-image's pictures and on the photos that the network was not fitted to.
_SHARP_BELOW = 0.45  # Sharp photos differ by so much.
_MILD = 0.7  # So narrow a kernel does little harm, even if it is wrong.
_MOST_OVER_LEAST = 1.65  # A wider kernel exceeds the least width by no more than this factor.
_DOUBT_MARGIN, _DOUBT_RATIO = 1.5, 3.5  # Haze and soft subjects leave the most width further above the least.
_LENS_ERROR = 0.08  # of the width

_POSSIBLE_DISC = 0.1  # a chance
_DOUBTFUL_DISC = (0.35, 0.6)  # chances
_RADIUS_PER_WIDTH = (1, 2.6)  # A disc's radius is twice its width, and the search allows for the network's error.
_DISC_WINDOW = 512  # pixels
_SHARP_SHARE = (0, 0.2)  # of the light, from a doubtful disc to a likely one

_POSSIBLE, _LIKELY, _SURE = 0.25, 0.5, 0.9  # chances of a shake
_LEAST_SHAKE = 0.85  # A sharp scene with a grain in one direction may pass for a slighter one.
_SIDE_PER_WIDTH, _SIDE_MARGIN = 7, 5  # A hand that rests at one end leaves a long trace of a small width.
_WINDOW_PER_SIDE, _LEAST_WINDOW_PER_SIDE = 8, 4
_LEAST_WINDOW = 320  # pixels
_WINDOW_STEP = 8  # pixels
_EDGE_SMOOTHING = 1.5  # pixels
_STRIPED_BELOW = 0.2  # The power of the edges in the weakest direction, over that in the strongest.
_MOST_EXCESS = 1.3  # of a shake's width over the one that the network expects
_SHAKE_ERROR = 0.12  # of its width


def kernel_side(space: tuple[int, ...]) -> int:
    """Return the longest side that the estimated kernel of an image of this size may have."""
    shorter = min(space[-2:])
    return min(int(np.clip(_KERNEL_SHARE * shorter, _SMALL_KERNEL, _LARGE_KERNEL)), shorter) | 1


def seems_sharp(softness: Softness) -> bool:
    return softness.likeliest < _SHARP_BELOW


def is_doubtful(softness: Softness) -> bool:
    """Return whether the image leaves the width too open to act on. A shake's width is then measured by itself."""
    if seems_shaken(softness):
        return softness.least < _LEAST_SHAKE
    return softness.most > _DOUBT_MARGIN + _DOUBT_RATIO * softness.least


def safe_width(softness: Softness) -> float:
    """Return a width that is likely to help, and unlikely to be too large."""
    a_little_low = (softness.cautious + softness.likeliest) / 2
    return max(min(softness.likeliest, _MILD), min(a_little_low, _MOST_OVER_LEAST * softness.least))


def seems_shaken(softness: Softness) -> bool:
    return softness.shake > _LIKELY


def _halved(plane: Plane) -> Plane:
    def half(values: Floats) -> Floats:
        return np.asarray(cv2.resize(values, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.float32)

    missing, glare = (
        None if mask is None else half(mask.astype(np.float32)) > 0 for mask in (plane.missing, plane.glare)
    )
    return Plane(half(plane.values), missing, glare)


def softness_at_any_size(planes: list[Plane]) -> Softness | None:
    """Return what the planes show of their blur. They are reduced until it fits into a patch."""
    softness = softness_of(planes)
    if softness is None or softness.cautious < _WIDEST_IN_A_PATCH or min(planes[0].values.shape) < _LEAST_HALVED_SIDE:
        return softness
    reduced = softness_at_any_size([_halved(plane) for plane in planes])
    if reduced is None:
        return softness
    least, cautious, likeliest, most, disc, shake = reduced
    return Softness(2 * least, 2 * cautious, 2 * likeliest, 2 * most, disc, shake)


def _without_holes(plane: Plane) -> Floats:
    return plane.values if plane.missing is None else filled(plane.values[..., None], plane.missing)[..., 0]


def _lens_kernel(plane: Plane, softness: Softness) -> Kernel:
    """Return a disc if the plane shows one's rings, and otherwise a Gaussian."""
    soft = gaussian((safe_width(softness),) * 2)
    if softness.disc <= _POSSIBLE_DISC:
        return soft
    window = _window_with_edges(_without_holes(plane), _DISC_WINDOW)
    disc = estimate_disc(window, *(share * softness.likeliest for share in _RADIUS_PER_WIDTH))
    if disc is not None:
        return disc
    # A disc inverts some fine detail. A kernel that leaves a share of the light in place does not amplify that.
    sharp_share = float(np.interp(softness.disc, _DOUBTFUL_DISC, _SHARP_SHARE))
    return (1 - sharp_share) * soft + sharp_share * resized(np.ones((1, 1)), soft.shape)


def _lens_blur(plane: Plane, softness: Softness) -> Blur:
    side = kernel_side(plane.values.shape)
    kernel = trimmed(resized(_lens_kernel(plane, softness), (side, side)))
    return Blur(kernel / kernel.sum(), _LENS_ERROR * width_of(kernel))


def _window_with_edges(image: Floats, side: int) -> Floats:
    """Return the part of this size that has the most edges in its weakest direction."""
    height, width = (min(side, own) for own in image.shape)
    smooth = cv2.GaussianBlur(image, (0, 0), _EDGE_SMOOTHING)
    down, across = cv2.Sobel(smooth, -1, 0, 1), cv2.Sobel(smooth, -1, 1, 0)
    corners = np.s_[: image.shape[0] - height + 1 : _WINDOW_STEP, : image.shape[1] - width + 1 : _WINDOW_STEP]

    def window_means(values: Floats) -> Floats:
        return cv2.blur(values, (width, height), anchor=(0, 0))[corners].astype(np.float32)

    rows, columns, mixed = window_means(down * down), window_means(across * across), window_means(down * across)
    weakest = rows + columns - np.hypot(rows - columns, 2 * mixed)  # Twice the structure tensor's lesser eigenvalue.
    top, left = _WINDOW_STEP * np.array(np.unravel_index(weakest.argmax(), weakest.shape))
    return image[top : top + height, left : left + width]


def _is_striped(image: Floats, width: float) -> bool:
    """Return whether the edges that outlast a blur of this width all run one way. Stripes look like a shake."""
    slopes = np.reshape(np.gradient(cv2.GaussianBlur(image, (0, 0), max(width, _EDGE_SMOOTHING))), (2, -1))
    weakest, strongest = np.linalg.eigvalsh(slopes @ slopes.T)
    return bool(weakest <= _STRIPED_BELOW * strongest)


def _shake_blur(plane: Plane, softness: Softness, progress: Progress) -> Blur | None:
    """Return the plane's shake, unless it contradicts what the network has read from the patches."""
    image = _without_holes(plane)
    wanted_side = int(_SIDE_PER_WIDTH * softness.most + _SIDE_MARGIN)
    side = min(wanted_side, kernel_side(image.shape), min(image.shape) // _LEAST_WINDOW_PER_SIDE) | 1
    window = _window_with_edges(image, max(_WINDOW_PER_SIDE * side, _LEAST_WINDOW))
    if _is_striped(window, softness.likeliest):
        return None
    kernel = trimmed(estimate_shake(window, side, progress))
    expected_width = softness.most if softness.shake > _SURE else softness.likeliest
    if width_of(kernel) > _MOST_EXCESS * expected_width:
        return None
    if not seems_shaken(softness) and roundness(kernel) > LENS_ROUNDNESS:
        return None
    return Blur(kernel, _SHAKE_ERROR * width_of(kernel))


def estimate_blur(planes: list[Plane], softness: Softness, progress: Progress) -> Blur | None:
    """Return the blur that the planes share, or None if they are sharp or the evidence is too weak.

    Each frame of a video is shaken differently, so only a single plane gets a shake.
    """
    if seems_sharp(softness) or is_doubtful(softness):
        return None
    if len(planes) == 1 and softness.shake > _POSSIBLE:
        shake = _shake_blur(planes[0], softness, progress)
        if shake:
            return shake
    if seems_shaken(softness):
        return None
    return _lens_blur(planes[len(planes) // 2], softness)
