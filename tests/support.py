"""What several test modules need."""

import io
import os
import shutil
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

import pdvision


def saved(values, kind="PNG", **options):
    stream = io.BytesIO()
    if kind == "NPY":
        np.save(stream, values)
    else:
        (values if isinstance(values, Image.Image) else Image.fromarray(values)).save(stream, kind, **options)
    return stream.getvalue()


def tiff(values, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, values, **options)
    return stream.getvalue()


def opened(data):
    return np.load(io.BytesIO(data)) if data.startswith(b"\x93NUMPY") else np.array(Image.open(io.BytesIO(data)))


def psnr(a, b, peak=1.0):
    return 10 * np.log10(peak**2 / np.mean((np.asarray(a, float) - b) ** 2))


def refusal(function, *inputs, **options):
    with pytest.raises(pdvision.InputError) as caught:
        function(*inputs, **options)
    return caught.value


def neighbours(space):
    """(axis, pixel, next pixel) of each edge of a grid, as three arrays; pixels are flat indices."""
    index = np.arange(np.prod(space)).reshape(space)
    pairs = [(np.delete(index, -1, axis).ravel(), np.delete(index, 0, axis).ravel()) for axis in range(len(space))]
    axes = np.concatenate([np.full(len(first), axis) for axis, (first, _) in enumerate(pairs)])
    return axes, *(np.concatenate(side) for side in zip(*pairs, strict=True))


def program(*names):
    """`.ci/run` installs the programs, and there a missing one is a failure."""
    path = f"{sys.prefix}/tools/bin:{os.environ['PATH']}:/usr/sbin"
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    if not found:
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(f"{names[0]} is not installed")
    return found
