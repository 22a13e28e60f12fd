"""Shows the outputs that are no pictures, such as a disparity map or a blur's kernel, in colours with a legend."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from pdvision.formats import Raster
from pdvision.pipeline.pictures import coloured_disparity
from pdvision.pipeline.planes.scale import SAMPLE_SIZE, sample_of

_WHITE = 255
_LEVELS = np.arange(_WHITE + 1, dtype=np.float32)
_FAR_TO_NEAR = coloured_disparity(_LEVELS, 0, _WHITE)
_GREYS = np.repeat(_LEVELS.astype(np.uint8)[:, None], 3, 1)
_RAMPS = {"disparity": _FAR_TO_NEAR, "depth": _FAR_TO_NEAR[::-1]} | dict.fromkeys(
    ("confidence", "occluded", "psf"), _GREYS
)
# Where the ramp ends. Depth runs to infinity at the horizon, which would leave one colour for all else.
_QUANTILES = {"disparity": (0.005, 0.995), "depth": (0.005, 0.9)}
_LEGEND_STEP = 17  # levels
MAPS = frozenset(_RAMPS)
BYTES_PER_PIXEL = 24


class Legend(BaseModel):
    """The colours that stand for the values from `low` to `high`, in even steps."""

    low: float
    high: float
    colours: list[list[int]]


def coloured_map(raster: Raster, name: str) -> tuple[Raster, Legend]:
    """Return one of the `MAPS` as an 8-bit picture, which is transparent where the map has no value."""
    values, axes = _planes_last(raster)
    is_known = np.isfinite(values)
    low, high = _ends(values[is_known], name)
    shares = (np.where(is_known, values, low).clip(low, high) - low) / (high - low or 1)
    ramp = _RAMPS[name]
    colours = ramp.take(np.rint(_WHITE * shares).astype(np.uint8), 0)
    alpha = None if is_known.all() else is_known * np.uint8(_WHITE)
    picture = Raster(colours, alpha=alpha, axes=axes + "S")
    return picture, Legend(low=low, high=high, colours=ramp[::_LEGEND_STEP].tolist())


def _planes_last(raster: Raster) -> tuple[NDArray[np.float32], str]:
    """Return the values and their axes. Bands, which each have a kernel, give up S to the picture's colours."""
    values = raster.values.astype(np.float32)
    axes = raster.axes or "NYX"[-values.ndim :]
    if "S" not in axes:
        return values, axes
    return np.moveaxis(values, axes.index("S"), 0), ("T" if "C" in axes else "C") + axes.replace("S", "")


def _ends(known: NDArray[Any], name: str) -> tuple[float, float]:
    if not known.size:
        return 0, 0
    if name == "psf":
        return 0, float(known.max())
    if name not in _QUANTILES:
        return 0, 1
    low, high = np.quantile(sample_of(known, SAMPLE_SIZE), _QUANTILES[name])
    return float(low), float(high)
