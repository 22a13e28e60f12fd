"""Low-level vision with proven bounds. The names in `__all__`, here and in `decomposition`, are public."""

from importlib.metadata import version

from pdvision.errors import InputError, SetupError, TooLargeError
from pdvision.functions import (
    cluster,
    crf,
    deblur,
    denoise,
    graph_cut,
    inpaint,
    mrf,
    rof,
    segment,
    stereo,
    tgv,
    tv_l1,
    wrof,
)
from pdvision.pipeline.report import Report, Result

__version__ = version("pdvision")

__all__ = [
    "InputError",
    "Report",
    "Result",
    "SetupError",
    "TooLargeError",
    "cluster",
    "crf",
    "deblur",
    "denoise",
    "graph_cut",
    "inpaint",
    "mrf",
    "rof",
    "segment",
    "stereo",
    "tgv",
    "tv_l1",
    "wrof",
]
