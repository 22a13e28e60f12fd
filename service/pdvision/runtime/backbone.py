"""What a pretrained network sees in each patch of a photo."""

import functools
import math
import threading
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from pdvision.arrays import Floats
from pdvision.runtime.sessions import open_session, run_session

BACKBONE_FILE = Path(__file__).parent.parent / "models/backbone/dinov2-small.onnx"
PATCH = 14
_MOST_PATCHES, _LEAST_PIXELS = 750, 64  # The second is of the photo, for each patch.
_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
_opening = threading.Lock()


@functools.cache
def _session() -> Any:
    return open_session(BACKBONE_FILE.read_bytes())


def patch_features(photo: Floats) -> Floats:
    """From (height, width, 3) in [0, 1] to (rows, columns, features), over the whole photo."""
    height, width = photo.shape[:2]
    patches = min(_MOST_PATCHES, height * width / _LEAST_PIXELS)
    rows, columns = (min(max(round(math.sqrt(patches * ratio)), 4), 64) for ratio in (height / width, width / height))
    method = cv2.INTER_AREA if rows * PATCH < height else cv2.INTER_LINEAR
    scaled = (cv2.resize(photo, (columns * PATCH, rows * PATCH), interpolation=method) - _MEAN) / _STD
    with _opening:
        session = _session()
    feeds = {"photo": np.ascontiguousarray(scaled.transpose(2, 0, 1)[None])}
    return run_session(session, feeds, 0)["patches"].reshape(rows, columns, -1)


def open_backbone() -> None:
    patch_features(np.zeros((8, 8, 3), np.float32))
