"""Chooses the patches of an image that show its blur best, and describes them to the network of `softness.py`."""

import functools
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from pdvision.arrays import Floats

PATCH_SIDE = 32
_OVERLAP_BELOW = 40  # patches. A smaller image is cut into patches that overlap by half.
_FINE_SMOOTHING = 0.7  # pixels. It keeps white noise from deciding which patches have fine detail.

# Radii in a patch's Fourier transform. Rings are narrow, to show the zeros of a disc. Bands are cut into sectors.
_RING_EDGES = (*np.arange(0.5, 16), 17.5, 20, 23)
_BAND_EDGES = (1.9, 4.5, 7.5, 11.5, 16.5)
_SECTORS = 6
_ECHO_EDGES = (1.5, 2.5, 4.5, 7.5, 11.5, 16)  # pixels
_SMOOTHINGS = (0, 0.7, 1.2, 2, 3.2)  # pixels
_RIM = 3  # pixels of a patch, where smoothing sees past its border
_FAINTEST = 1e-7  # of the patches' variance. An image without any noise must not give the logarithm of 0.


class Plane(NamedTuple):
    """A grey image of about the range 1, with masks of its missing pixels and of its clipped lights."""

    values: Floats
    missing: NDArray[np.bool_] | None = None
    glare: NDArray[np.bool_] | None = None


def telling_patches(planes: list[Plane], count: int) -> Floats:
    """Return at most `count` whole patches: by turns those with the most fine detail and with the most contrast."""
    usable = [plane for plane in planes if min(plane.values.shape) >= PATCH_SIDE]
    candidates = [_best_of_plane(plane, count) for plane in usable]
    if not candidates:
        return np.empty((0, PATCH_SIDE, PATCH_SIDE), np.float32)
    patches, scores = (np.concatenate(parts) for parts in zip(*candidates, strict=True))
    return patches[_best(scores, count)]


def _best(scores: Floats, count: int) -> NDArray[np.intp]:
    """Return the numbers of the rows that rank highest in any column."""
    ranks = np.argsort(np.argsort(-scores, 0, kind="stable"), 0)
    return np.argsort(ranks.min(1), kind="stable")[:count]


def _best_of_plane(plane: Plane, count: int) -> tuple[Floats, Floats]:
    """Return the plane's best patches, and their fine detail and contrast as (patches, 2)."""
    values, missing, glare = plane
    stride = PATCH_SIDE if values.size >= _OVERLAP_BELOW * PATCH_SIDE**2 else PATCH_SIDE // 2
    rows, columns = (np.arange(0, side - PATCH_SIDE + 1, stride) for side in values.shape)

    def patch_means(image: Floats) -> Floats:
        means = cv2.blur(image, (PATCH_SIDE, PATCH_SIDE), anchor=(0, 0))
        return means[np.ix_(rows, columns)].ravel()

    def is_clear_of(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return patch_means(mask.astype(np.float32)) < 0.5 / PATCH_SIDE**2

    smooth = cv2.GaussianBlur(values, (0, 0), _FINE_SMOOTHING)
    detail = patch_means(np.square(cv2.Laplacian(smooth, -1)))
    contrast = patch_means(np.square(cv2.Sobel(smooth, -1, 1, 0)) + np.square(cv2.Sobel(smooth, -1, 0, 1)))
    is_usable = contrast > _FAINTEST * contrast.max()
    if missing is not None:
        is_usable &= is_clear_of(missing)
    if glare is not None:  # Clipping gives a blurred lamp a sharp outline.
        without_glare = is_usable & is_clear_of(glare)
        if without_glare.any():
            is_usable = without_glare
    scores = np.stack([detail, contrast], 1)[is_usable]
    best = _best(scores, count)
    row_numbers, column_numbers = np.divmod(np.flatnonzero(is_usable)[best], len(columns))
    windows = np.lib.stride_tricks.sliding_window_view(values, (PATCH_SIDE, PATCH_SIDE))
    return windows[rows[row_numbers], columns[column_numbers]], scores[best]


def _averaging(groups: NDArray[np.intp], count: int) -> Floats:
    """Return the matrix that averages the values in each of the groups from 0 to count − 1."""
    members = groups.reshape(-1, 1) == np.arange(count)
    return (members / members.sum(0)).astype(np.float32)


class _Tables(NamedTuple):
    window: Floats
    rings: Floats
    sectors: Floats
    echoes: Floats
    smoothings: Floats


@functools.cache
def _tables() -> _Tables:
    taper = np.sin(np.pi * (np.arange(PATCH_SIDE) + 0.5) / PATCH_SIDE) ** 2
    places = fft.fftfreq(PATCH_SIDE, 1 / PATCH_SIDE)
    down, across = places[:, None], fft.rfftfreq(PATCH_SIDE, 1 / PATCH_SIDE)
    radius = np.hypot(down, across)
    sector = np.rint(np.arctan2(down, across) / np.pi * _SECTORS).astype(np.intp) % _SECTORS
    band = np.digitize(radius, _BAND_EDGES) - 1
    identity = np.eye(PATCH_SIDE)
    smoothings = [ndimage.gaussian_filter(identity, (width, 0))[_RIM:-_RIM] for width in _SMOOTHINGS]
    return _Tables(
        window=np.outer(taper, taper).astype(np.float32),
        rings=_averaging(np.digitize(radius, _RING_EDGES) - 1, len(_RING_EDGES) - 1),
        sectors=_averaging(band * _SECTORS + sector, (len(_BAND_EDGES) - 1) * _SECTORS),
        echoes=_averaging(np.digitize(np.hypot(down, places), _ECHO_EDGES) - 1, len(_ECHO_EDGES) - 1),
        smoothings=np.array(smoothings, np.float32),
    )


def _edge_powers(patches: Floats) -> Floats:
    """Return the peak and the mean power of slopes and bends under growing blur. They fade fast at sharp edges."""
    powers = []
    for smoothing in _tables().smoothings:
        smooth = smoothing @ patches @ smoothing.T
        above, below, left, right = smooth[:, :-2, 1:-1], smooth[:, 2:, 1:-1], smooth[:, 1:-1, :-2], smooth[:, 1:-1, 2:]
        slopes = np.square(below - above) + np.square(right - left)
        bends = np.square(above + below + left + right - 4 * smooth[:, 1:-1, 1:-1])
        for power in (slopes.reshape(len(patches), -1), bends.reshape(len(patches), -1)):
            powers += [power.max(1), power.mean(1)]
    return np.stack(powers, 1)


def _shared_features(spectra: Floats, sectors: Floats) -> Floats:
    """Return what all patches have in common, as they do under one shake: a direction, and echoes in the cepstrum."""
    features = [np.log([len(spectra)])]
    for by_sector in (sectors.mean(0), sectors.max(0)):
        uneven = by_sector - by_sector.mean(1, keepdims=True)
        features += [uneven.min(1), uneven.max(1)]
    cepstrum = fft.irfft2(np.log(spectra).mean(0))
    features.append(np.log(np.square(cepstrum).ravel() @ _tables().echoes + _FAINTEST))
    return np.concatenate(features)


def describe(patches: Floats) -> Floats:
    """Return the features of each patch. They depend neither on the image's brightness nor on its contrast."""
    tables = _tables()
    count = len(patches)
    patches = patches - np.average(patches, (1, 2), tables.window, keepdims=True)
    patches /= patches.std()
    spectra = np.square(np.abs(fft.rfft2(patches * tables.window, norm="ortho"))) + _FAINTEST
    rings = np.log(spectra.reshape(count, -1) @ tables.rings)
    sectors = np.log(spectra.reshape(count, -1) @ tables.sectors).reshape(count, -1, _SECTORS)
    edges = np.log(_edge_powers(patches) + _FAINTEST)
    contrast = edges.mean(1, keepdims=True)
    own = np.concatenate([rings, sectors.min(2), sectors.max(2), edges], 1) - contrast
    shared = np.tile(_shared_features(spectra, sectors), (count, 1))
    return np.concatenate([own, contrast, shared], 1, dtype=np.float32)
