"""The features by which places in a window are compared."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from pdvision.progress import Progress
from pdvision.solvers.patches.blending import interpolated
from pdvision.solvers.patches.window import Floats, Mask, Window, blurred, dilated, shrunk

_SMOOTHING = 2.0  # pixels of the coarsest level, over which colour and texture are averaged
_TEXTURE_WEIGHT = 3.0  # against colour
_FORGIVEN_TONE = 0.5  # The share of a difference in mean colour that does not count, since blending removes it.
_NEAR = 4  # pixels of the coarsest level
_NEAR_SAMPLES = 250
_NEAREST_WITHIN = 0.5  # The share by which the search for the most similar pixel may miss.
_TINY = 1e-12


@dataclass(frozen=True)
class Features:
    """What is compared on the coarsest level. `sharp` and `smooth` are (height, width, features).

    Colours alone would favour flat sources, in which any cut is cheap. So both include the strength of the texture.
    """

    sharp: Floats  # They must agree across seams, and along the hole's rim.
    smooth: Floats  # The local means. In the hole they are interpolated, and tell what kind of source belongs there.
    # (height, width): how unlike a place is to everything around the hole. It keeps foreign objects from being copied.
    foreignness: Floats

    @classmethod
    def of(cls, finest: Window, coarsest: Window, progress: Progress) -> "Features":
        """Return the features of a window that is given at its own size and at the coarsest."""
        colours = coarsest.values / np.float32(coarsest.values.shape[2] ** 0.5)
        mean_colours = _local_means(colours, coarsest.known)
        texture = _texture(finest, coarsest)
        sharp = np.dstack([colours - _FORGIVEN_TONE * mean_colours, texture])
        smooth = np.dstack([mean_colours, texture])
        smooth[coarsest.hole] = interpolated(Window(smooth, coarsest.known, coarsest.hole), progress)
        return cls(sharp, smooth, _foreignness(smooth, coarsest))


def _foreignness(smooth: Floats, window: Window) -> Floats:
    """Return each source's distance from the most similar pixel near the hole."""
    distances = np.zeros(window.hole.shape, np.float32)
    near = smooth[dilated(window.hole, _NEAR) & window.sources]
    if len(near):
        sample = near[:: math.ceil(len(near) / _NEAR_SAMPLES)]
        distances[window.sources] = KDTree(sample).query(smooth[window.sources], eps=_NEAREST_WITHIN)[0]
    return distances


def _local_means(values: Floats, valid: Mask) -> Floats:
    """Return the Gaussian means of the valid pixels around each pixel."""
    weights = valid[..., None].astype(np.float32)
    means = blurred(values * weights, _SMOOTHING) / np.maximum(blurred(weights, _SMOOTHING), _TINY)
    return means.astype(np.float32, copy=False)


def _brightness(window: Window) -> Floats:
    channels = window.values.shape[2]
    return window.values @ np.full(channels, 1 / channels, np.float32)


def _texture(finest: Window, coarsest: Window) -> Floats:
    """Return the local strength of the finest detail, and of the coarsest level's slopes along each axis."""
    detail = np.abs(cv2.Laplacian(_brightness(finest), -1, scale=0.5), dtype=np.float32)
    brightness = _brightness(coarsest)
    slopes = [np.abs(cv2.Sobel(brightness, -1, across, 1 - across, ksize=1, scale=0.5)) for across in (0, 1)]
    strengths = _local_means(np.dstack([shrunk(detail, brightness.shape), *slopes]), coarsest.sources)
    # The root makes a little texture in a flat sky count as much as a lot more in foliage.
    return _TEXTURE_WEIGHT * np.sqrt(strengths * strengths[coarsest.sources].mean())
