"""Aligns a frame with its neighbours by OpenCV's DIS optical flow.

A flow is (height, width, 2): how far each pixel moves to the right and down. `places` are the same plus the pixel's own
position.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats

_SHORTEST_SIDE = 32  # DIS needs room for its patches.
_LONGEST_SIDE = 2**15 - 2  # OpenCV's `remap` counts pixels in 16 bits.
# Chosen on simulated clips.
_NOISE_KEPT = 0.35  # A denoiser smooths faint texture away, and the flow needs some.
_PATCH_STRIDE, _DESCENT_STEPS, _SMOOTHNESS = 4, 8, 60.0
_WORTH_ALIGNING = 0.8  # The share of the squared difference that may remain. Flow always fits some of the noise too.


def can_align(space: tuple[int, ...]) -> bool:
    """Return whether frames of this size can be aligned."""
    return min(space) >= _SHORTEST_SIDE and max(space) <= _LONGEST_SIDE


def guide_of(noisy: Floats, estimate: Floats) -> NDArray[np.uint8]:
    """Return the grey picture in which motion is measured. It fills 8 bits, whatever the frame's light."""
    grey = (estimate + _NOISE_KEPT * (noisy - estimate)) @ np.ones(noisy.shape[2], np.float32)
    low, high = np.quantile(grey[::2, ::2], (0.002, 0.998))
    return np.rint(255 * ((grey - low) / (high - low or 1)).clip(0, 1)).astype(np.uint8)


def own_places(space: tuple[int, ...]) -> Floats:
    """Return each pixel's column and row."""
    return np.dstack(np.meshgrid(np.arange(space[1], dtype=np.float32), np.arange(space[0], dtype=np.float32)))


def sampled(image: NDArray[Any], places: Floats, method: int = cv2.INTER_LINEAR) -> NDArray[Any]:
    """Return the image's values at those places."""
    values = cv2.remap(image, places, None, method, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(*places.shape[:2], *image.shape[2:])


def _mismatch(one: NDArray[np.uint8], other: NDArray[np.uint8]) -> float:
    difference = cv2.GaussianBlur(one.astype(np.float32) - other, (0, 0), 1)
    return float(difference.var())


def flow_between(guide: NDArray[np.uint8], next_guide: NDArray[np.uint8]) -> Floats | None:
    """Return the flow from one frame to the next, or None if the scene stands still."""
    finder = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    finder.setFinestScale(0)
    finder.setPatchStride(_PATCH_STRIDE)
    finder.setGradientDescentIterations(_DESCENT_STEPS)
    finder.setVariationalRefinementAlpha(_SMOOTHNESS)
    flow = finder.calc(guide, next_guide, None)  # type: ignore[call-overload]
    aligned = sampled(next_guide, own_places(guide.shape) + flow)
    return flow if _mismatch(guide, aligned) < _WORTH_ALIGNING * _mismatch(guide, next_guide) else None


def reversed_flow(flow: Floats) -> Floats:
    """Return the flow back, by one step of a fixed-point iteration."""
    return -sampled(flow, own_places(flow.shape) - flow)


def moved_on(places: Floats | None, flow: Floats | None) -> Floats | None:
    """Return where those places lie one frame further. None stands for no motion."""
    if flow is None:
        return places
    if places is None:
        return own_places(flow.shape) + flow
    return places + sampled(flow, places)


def aligned_frame(frame: Floats, missing: NDArray[np.bool_] | None, places: Floats | None) -> tuple[Floats, Floats]:
    """Return the frame at those places, and a map that is 1 where it shows them and 0 where it does not."""
    known = np.ones(frame.shape[:2], np.float32) if missing is None else (~missing).astype(np.float32)
    if places is None:
        return frame, known
    # A sharper interpolation keeps the detail, and keeps white noise white.
    values = sampled(frame, places, cv2.INTER_LANCZOS4)
    shown = cv2.remap(known, places, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_CONSTANT)
    return values, np.asarray(shown, np.float32)
