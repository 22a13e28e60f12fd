"""What a pretrained network sees in each patch of a photo."""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pdvision.arrays import Floats
from pdvision.runtime.sessions import open_session, opened_once, run_session

BACKBONE_FILE = Path(__file__).parent.parent / "models/backbone/dinov2-small.onnx"
PATCH = 14  # The side of a patch, in pixels of the scaled photo.
_MOST_PATCHES = 750
_LEAST_PIXELS_PER_PATCH = 64  # Of the photo as it was given.
_FEWEST_ALONG_A_SIDE = 4
_MOST_ALONG_A_SIDE = 64
# ImageNet's, as in the network's training.
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_STD = np.array([0.229, 0.224, 0.225], np.float32)


@opened_once
def _session() -> Any:
    return open_session(BACKBONE_FILE.read_bytes())


def _patches_along(side: int, other_side: int) -> int:
    patches = min(_MOST_PATCHES, side * other_side / _LEAST_PIXELS_PER_PATCH)
    count = round(math.sqrt(patches * (side / other_side)))
    return min(max(count, _FEWEST_ALONG_A_SIDE), _MOST_ALONG_A_SIDE)


def patch_features(photo: Floats) -> Floats:
    """Return (rows, columns, features) over the whole of a (height, width, 3) photo in [0, 1]."""
    height, width = photo.shape[:2]
    rows = _patches_along(height, width)
    columns = _patches_along(width, height)
    method = cv2.INTER_AREA if rows * PATCH < height else cv2.INTER_LINEAR
    scaled = (cv2.resize(photo, (columns * PATCH, rows * PATCH), interpolation=method) - _MEAN) / _STD
    feeds = {"photo": np.ascontiguousarray(scaled.transpose(2, 0, 1)[None])}
    return run_session(_session(), feeds, 0)["patches"].reshape(rows, columns, -1)


def open_backbone() -> None:
    """Open the network and run it once, so that no request waits for that."""
    patch_features(np.zeros((8, 8, 3), np.float32))
