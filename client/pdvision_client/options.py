"""Each task's keywords. None stands for the server's default."""

import os
from collections.abc import Sequence
from typing import Literal, TypedDict

from numpy.typing import ArrayLike

Source = ArrayLike | bytes | str | os.PathLike[str]
_Method = Literal["auto", "solver", "network"]


class _Common(TypedDict, total=False):
    model: str | None
    output: str | Sequence[str] | None


class Learned(_Common, total=False):
    tolerance: float | None
    max_iterations: int | None


class Cut(Learned, total=False):
    weight: float | None
    method: _Method | None
    volume: bool | None
    spacing: Sequence[float] | None


class Smoothing(Cut, total=False):
    norm: Literal["anisotropic", "isotropic"] | None
    dtype: Literal["float32"] | None


class Wrof(Smoothing, total=False):
    contrast: float | None


class Denoise(_Common, total=False):
    sigma: float | None
    dtype: Literal["float32"] | None


class Segment(_Common, total=False):
    box: Sequence[float] | None
    background: str | None
    weight: float | None
    method: _Method | None


class Mrf(Cut, total=False):
    pairwise: Literal["potts", "linear", "truncated-linear"] | ArrayLike | None
    truncation: float | None
    region_weight: float | None


class Stereo(Learned, total=False):
    min_disparity: int | None
    max_disparity: int | None
    method: _Method | Literal["crf"] | None
    quality: Literal["best", "fast"] | None
    weight: float | None
    focal_length: float | None
    baseline: float | None
    disparity_offset: float | None
