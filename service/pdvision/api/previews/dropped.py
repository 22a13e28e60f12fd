"""Helps the page with several files that were dropped together: what each one is, and frames as one clip."""

from itertools import accumulate, pairwise
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, PositiveInt

from pdvision.errors import InputError
from pdvision.formats import Raster, encode
from pdvision.limits import Limits
from pdvision.pipeline.options import COMMAS, Options
from pdvision.pipeline.planes.axes import name_axes
from pdvision.pipeline.planes.scale import SAMPLE_SIZE, sample_of
from pdvision.pipeline.sources import read_source

_CLIP_COPIES = 4  # Of the values: as frames, joined, encoded, and sent.


class Identity(BaseModel):
    """What tells an image from its point spread function, its mask or its strokes."""

    shape: tuple[int, ...]
    flatness: float  # the share of its values that are the commonest one


class JoiningOptions(Options):
    sizes: Annotated[tuple[PositiveInt, ...], Field(min_length=2), COMMAS]  # of the files, in bytes


def identify(data: bytes, limits: Limits) -> Identity:
    """Return what a file holds, or raise the error `unsupported_file` if it is no image."""
    values = read_source(data, "file", "stack", limits).values
    _, counts = np.unique(sample_of(values, SAMPLE_SIZE), return_counts=True)
    return Identity(shape=values.shape, flatness=counts.max() / counts.sum())


def join_frames(data: bytes, options: JoiningOptions, limits: Limits) -> bytes:
    """Return a TIFF with the axis T, from image files that lie one after another in `data`."""
    frames: list[Raster] = []
    for start, end in pairwise(accumulate(options.sizes, initial=0)):
        frame = read_source(data[start:end], "file", "stack", limits)
        if frames and _layout(frame) != _layout(frames[0]):
            detail = f"Frame {len(frames) + 1} differs from the first in size, type or transparency. Save them alike."
            raise InputError("shape_mismatch", detail, "file")
        frames.append(frame)
        clip_bytes = len(options.sizes) * frame.values.nbytes
        limits.check_stack(clip_bytes)
        limits.claim(_CLIP_COPIES * clip_bytes)

    first = frames[0]
    axes = name_axes(first, "file", None, None)
    if "T" in axes or "N" in axes or first.known is not None:
        raise InputError("invalid_shape", "These files cannot be the frames of one clip. Open one at a time.", "file")
    clip = Raster(
        np.stack([frame.values for frame in frames]),
        "tiff",
        alpha=None if first.alpha is None else np.array([frame.alpha for frame in frames]),
        nodata=first.nodata,
        axes="T" + axes,
        pages=True,
        colour_profile=first.colour_profile,
        cfa=first.cfa,
    )
    return encode(clip, "tiff")


def _layout(frame: Raster) -> tuple[object, ...]:
    return frame.values.shape, frame.values.dtype, frame.axes, frame.alpha is None, frame.known is None
