"""What each label costs at each place, from `costs` or from `probabilities`, and the slips that callers make there."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import first_place
from pdvision.errors import InputError, TooLargeError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.planes import Mask
from pdvision.pipeline.task import Inputs
from pdvision.tasks.label.labelling import LARGEST_COST
from pdvision.units import unit_of

_SAMPLE = 300  # places
_MANY_LABELS = 16  # An axis that is at least this long is more likely an image's side.
_FEWEST_JUDGED = 50  # values. Fewer may sum to 1 by chance.
_SUM_TOLERANCE = 0.02
_COARSE_SUM_TOLERANCE = 0.25  # For many labels that were rounded to 8 bits.


class Unaries(NamedTuple):
    """The (labels, *space) costs, and the input that they came from."""

    costs: NDArray[Any]
    source: Raster
    field: str
    warnings: list[str]


def _check_costs(values: NDArray[Any], field: str) -> None:
    if values.dtype.kind != "f":
        return
    least = values.min(0)
    low, high = float(least.min()), float(least.max())
    if not low > -np.inf:
        detail = f"It holds NaN or minus infinity, first at {first_place(~(values > -np.inf))}. Replace them."
        raise InputError("not_finite", detail, field)
    if high == np.inf:
        allowed = "a finite cost" if field == "costs" else "a chance above 0"
        detail = f"Every label is forbidden at pixel {first_place(least == np.inf)}. Give one {allowed}."
        raise InputError("infeasible", detail, field)
    if max(-low, high) > LARGEST_COST:
        raise InputError("out_of_range", f"A pixel's least cost is beyond {LARGEST_COST:g}. Scale it down.", field)


def _sum_to_one(values: NDArray[Any], axis: int) -> bool:
    """Return whether a sample of the places holds probabilities along that axis."""
    by_place = np.moveaxis(values, axis, -1)
    space = by_place.shape[:-1]
    first_sum = by_place[(0,) * len(space)].clip(-1, 2).sum(dtype=float)
    if not abs(first_sum - 1) < _SUM_TOLERANCE:  # This settles most inputs at no cost.
        return False
    places = math.prod(space)
    sample = by_place[np.unravel_index(np.arange(0, places, places // _SAMPLE + 1), space)]
    if not (sample.min() >= 0 and sample.max() <= 1):
        return False
    return bool(np.allclose(sample.sum(1, dtype=float), 1, atol=_SUM_TOLERANCE))


def _doubts(values: NDArray[Any], field: str, label_axis: int) -> list[str]:
    """Warn of (labels, *space) values that may have been meant otherwise."""
    *others, last = values.shape
    first_sums, last_sums = _sum_to_one(values, 0), _sum_to_one(values, -1)
    enough = values.size > _FEWEST_JUDGED
    warnings = []
    if field == "costs" and enough and (first_sums or last_sums):
        warnings.append(
            "The costs look like probabilities, so the least likely label wins. Send them as probabilities."
        )
    last_is_short = last > 1 and min(others) >= max(_MANY_LABELS, 2 * last)
    if label_axis == 0 and not first_sums and (last_is_short or (last_sums and enough)):
        warnings.append(f"It was read as {len(values)} labels. If they lie on the last axis, set label_axis=-1.")
    return warnings


def _certain(values: NDArray[Any]) -> float:
    """Return the value that stands for the probability 1."""
    return unit_of(values.dtype) if values.max() > 1 else 1


def _are_shares(values: NDArray[Any], axis: int) -> bool:
    """Return whether the values sum to 1 along that axis, however coarsely they were rounded."""
    if not -values.ndim <= axis < values.ndim:
        return False
    sums = values.sum(axis, dtype=np.float32) / _certain(values)
    return bool(np.abs(sums - 1).max() < _COARSE_SUM_TOLERANCE)


def _hidden(raster: Raster) -> Mask | None:
    """Return the values of `probabilities` that lie under alpha 0 or a mask, or None if there are none."""
    hidden = np.zeros((), bool)
    for shown in (raster.alpha, raster.known):
        if shown is not None:
            hidden = hidden | ((shown if shown.shape == raster.values.shape else shown[..., None]) == 0)
    return hidden if hidden.any() else None


def _undecided_where_hidden(raster: Raster) -> NDArray[Any]:
    """Return the probabilities, with one and the same for every label at hidden pixels: neighbours decide them."""
    hidden = _hidden(raster)
    if hidden is None:
        return raster.values
    visible = np.where(hidden, raster.values.dtype.type(0), raster.values)
    return np.where(hidden, np.float32(0.5), visible / np.float32(_certain(visible)))


def _is_one_map(values: NDArray[Any], raster: Raster, inputs: Inputs, label_axis: int, volume: bool) -> bool:
    """Return whether the probabilities have no axis of labels, and so are the chance of label 1."""
    if "edges" in inputs:
        return values.ndim == 1
    if values.ndim != 2:
        return values.ndim == (3 if volume else 1)
    # Otherwise it is (labels, places) along a line.
    if raster.is_picture or ("guide" in inputs and inputs["guide"].values.shape[:2] == values.shape):
        return True
    return min(values.shape) >= _MANY_LABELS and not (label_axis or _are_shares(values, 0) or _are_shares(values, 1))


def _as_networks_give(raster: Raster, inputs: Inputs, label_axis: int, volume: bool) -> tuple[NDArray[Any], int]:
    """Return the probabilities without a batch of one, and the axis of their labels. A single map gets one."""
    values = _undecided_where_hidden(raster)
    if values.ndim == (5 if volume else 4) and len(values) == 1:
        values = values[0]
        counts_the_batch = _are_shares(values, label_axis - 1) or not _are_shares(values, label_axis)
        if label_axis > 0 and counts_the_batch:
            label_axis -= 1
    elif raster.is_picture and not raster.pages and values.ndim == 3:
        is_grey = (values == values[..., :1]).all()
        return (values[..., :1] if is_grey else values), -1
    if _is_one_map(values, raster, inputs, label_axis, volume):
        return values[None], 0
    if label_axis == 0 and _have_labels_last(values):
        return values, -1
    return values, label_axis


def _have_labels_last(values: NDArray[Any]) -> bool:
    """Return whether an image's probabilities are laid out as Keras does, and make no sense otherwise."""
    if values.ndim < 3 or len(values) < _MANY_LABELS:
        return False
    return (values.shape[-1] == 1 or _sum_to_one(values, -1)) and not _are_shares(values, 0)


def _chances(values: NDArray[Any]) -> NDArray[Any]:
    """Return (labels, *space) probabilities from 0 to 1. A single map is the chance of label 1."""
    chances = values / np.float32(_certain(values))
    if not (chances.min() >= 0 and chances.max() <= 1.001):
        detail = "They must lie from 0 to 1. Send logits as costs, with their sign turned."
        raise InputError("out_of_range", detail, "probabilities")
    return np.concatenate([1 - np.minimum(chances, 1), chances]) if len(chances) == 1 else chances


def _chosen_field(inputs: Inputs) -> str:
    if "costs" in inputs and "probabilities" in inputs:
        raise InputError("conflicting_options", "Give costs or probabilities, not both.", "costs")
    if "costs" not in inputs and "probabilities" not in inputs:
        raise InputError("missing_field", "Give costs or probabilities.", "costs")
    return "costs" if "costs" in inputs else "probabilities"


def _check_holds_costs(raster: Raster, label_axis: int, volume: bool) -> None:
    """Refuse a picture file, but for a TIFF with a page or a band for each label."""
    has_label_planes = raster.pages or (label_axis != 0 and raster.origin == "tiff")
    if raster.is_picture and (raster.values.ndim != 3 or volume or not has_label_planes):
        detail = "A picture cannot hold costs. Send a .npy file, or a grey TIFF with a page for each label."
        raise InputError("invalid_shape", detail, "costs")


def _check_axes(values: NDArray[Any], field: str, label_axis: int, on_edges: bool, volume: bool) -> None:
    if on_edges:
        fits, places = values.ndim == 2, "nodes"
    elif volume:
        fits, places = values.ndim == 4, "depth, height, width"
    else:
        fits, places = values.ndim in (2, 3), "height, width"
    if not fits:
        detail = f"Its shape is {values.shape}, not (labels, {places})."
        if values.ndim == 4 and not on_edges:
            detail += " For a volume, set volume=true, and for several problems batch=true."
        raise InputError("invalid_shape", detail, field)
    if not -values.ndim <= label_axis < values.ndim:
        raise InputError("invalid_option", f"The {field} have only {values.ndim} axes.", "label_axis")


def read_unaries(inputs: Inputs, label_axis: int, volume: bool, limits: Limits) -> Unaries:
    """Return the checked costs of the input `costs` or `probabilities`, with the labels on their first axis."""
    field = _chosen_field(inputs)
    raster = inputs[field]
    values = raster.values
    if values.size > limits.max_costs:
        detail = f"It has {values.size:,} values, and the limit is {limits.max_costs:,}. Crop it."
        raise TooLargeError("too_large", detail, field)
    if field == "probabilities":
        values, label_axis = _as_networks_give(raster, inputs, label_axis, volume)
    else:
        _check_holds_costs(raster, label_axis, volume)
    _check_axes(values, field, label_axis, "edges" in inputs, volume)
    values = np.moveaxis(values, label_axis, 0)
    limits.check_labels(len(values), field)

    if field == "probabilities":
        limits.claim(16 * values.size * (2 if len(values) == 1 else 1))
        values = _chances(values)
    warnings = _doubts(values, field, label_axis)
    if field == "probabilities":
        with np.errstate(divide="ignore"):
            values = -np.log(values)
    _check_costs(values, field)
    return Unaries(values, raster, field, warnings)
