"""What each label costs at each place, from `costs` or from `probabilities`, and the slips that callers make there."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import first_place
from pdvision.errors import InputError, TooLargeError
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.task import Inputs
from pdvision.tasks.label.labelling import LARGEST_COST
from pdvision.units import unit_of

_SAMPLE = 300  # places
_MANY_LABELS = 16


class Unaries(NamedTuple):
    """`costs` is (labels, *space)."""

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
    by_label = np.moveaxis(values, axis, 0) if axis else values
    if not 0.98 < by_label[(slice(None),) + (0,) * (values.ndim - 1)].clip(-1, 2).sum(dtype=float) < 1.02:
        return False
    sample = np.moveaxis(by_label, 0, -1)[
        np.unravel_index(np.arange(0, by_label[0].size, by_label[0].size // _SAMPLE + 1), by_label.shape[1:])
    ].T
    return bool(sample.min() >= 0 and sample.max() <= 1 and np.allclose(sample.sum(0, dtype=float), 1, atol=0.02))


def _doubts(values: NDArray[Any], field: str, label_axis: int) -> list[str]:
    """Of (labels, *space) values."""
    *others, last = values.shape
    first_sums, last_sums = _sum_to_one(values, 0), _sum_to_one(values, -1)
    warnings = []
    if field == "costs" and values.size > 50 and (first_sums or last_sums):
        warnings.append(
            "The costs look like probabilities, so the least likely label wins. Send them as probabilities."
        )
    short = min(others) >= max(_MANY_LABELS, 2 * last) and last > 1 and not first_sums
    if label_axis == 0 and (short or (last_sums and not first_sums and values.size > 50)):
        warnings.append(f"It was read as {len(values)} labels. If they lie on the last axis, set label_axis=-1.")
    return warnings


def _are_shares(values: NDArray[Any], axis: int) -> bool:
    """Whether they sum to 1 along that axis, however coarsely they were rounded."""
    if not -values.ndim <= axis < values.ndim:
        return False
    sums = values.sum(axis, dtype=np.float32) / (unit_of(values.dtype) if values.max() > 1 else 1)
    return bool(np.abs(sums - 1).max() < 0.25)


def _as_networks_give(raster: Raster, inputs: Inputs, label_axis: int, volume: bool) -> tuple[NDArray[Any], int]:
    """Probabilities without their batch, and the axis of their labels. A single map gets one of length 1."""
    values = raster.values
    if values.ndim == 4 + volume and len(values) == 1:  # A batch of one, which the axis may count or not.
        values = values[0]
        counted = label_axis > 0 and (_are_shares(values, label_axis - 1) or not _are_shares(values, label_axis))
        label_axis -= counted
    elif raster.is_picture and not raster.pages and values.ndim == 3:
        return values[..., :1] if (values == values[..., :1]).all() else values, -1
    if values.ndim == 2 and "edges" not in inputs:
        guided = "guide" in inputs and inputs["guide"].values.shape[:2] == values.shape
        wide = min(values.shape) >= _MANY_LABELS and not (
            label_axis or _are_shares(values, 0) or _are_shares(values, 1)
        )
        return (values[None], 0) if raster.is_picture or guided or wide else (values, label_axis)
    if values.ndim == (3 if volume and "edges" not in inputs else 1):
        return values[None], 0
    one_last = values.ndim > 2 and values.shape[-1] == 1 and not label_axis
    return values, -1 if one_last and len(values) >= _MANY_LABELS and not _are_shares(values, 0) else label_axis


def _chances(values: NDArray[Any]) -> NDArray[Any]:
    """Of (labels, *space). A single map is the chance of label 1."""
    chances = values / np.float32(unit_of(values.dtype) if values.max() > 1 else 1)
    if not (chances.min() >= 0 and chances.max() <= 1.001):
        detail = "They must lie from 0 to 1. Send logits as costs, with their sign turned."
        raise InputError("out_of_range", detail, "probabilities")
    return np.concatenate([1 - np.minimum(chances, 1), chances]) if len(chances) == 1 else chances


def read_unaries(inputs: Inputs, label_axis: int, volume: bool, limits: Limits) -> Unaries:
    given = [name for name in ("costs", "probabilities") if name in inputs]
    if len(given) != 1:
        code, detail = ("conflicting_options", ", not both") if given else ("missing_field", "")
        raise InputError(code, f"Give costs or probabilities{detail}.", "costs")
    field, raster = given[0], inputs[given[0]]
    values = raster.values
    if values.size > limits.max_costs:
        detail = f"It has {values.size:,} values, and the limit is {limits.max_costs:,}. Crop it."
        raise TooLargeError("too_large", detail, field)
    if field == "probabilities":
        values, label_axis = _as_networks_give(raster, inputs, label_axis, volume)
    elif raster.is_picture and not (
        values.ndim == 3 and not volume and (raster.pages or (label_axis and raster.origin == "tiff"))
    ):
        detail = "A picture cannot hold costs. Send a .npy file, or a grey TIFF with a page for each label."
        raise InputError("invalid_shape", detail, field)
    if values.ndim not in ((2,) if "edges" in inputs else (4,) if volume else (2, 3)):
        wanted = "nodes" if "edges" in inputs else f"{'depth, ' * volume}height, width"
        hint = " For a volume, set volume=true." * (values.ndim == 4 and "edges" not in inputs)
        raise InputError("invalid_shape", f"Its shape is {values.shape}, not (labels, {wanted}).{hint}", field)
    if not -values.ndim <= label_axis < values.ndim:
        raise InputError("invalid_option", f"The {field} have only {values.ndim} axes.", "label_axis")
    values = np.moveaxis(values, label_axis, 0) if label_axis else values
    limits.check_labels(len(values), field)
    if field == "probabilities":
        limits.claim(16 * values.size * (1 + (len(values) == 1)))
        values = _chances(values)
    warnings = _doubts(values, field, label_axis)
    if field == "probabilities":
        with np.errstate(divide="ignore"):
            values = -np.log(values)
    _check_costs(values, field)
    return Unaries(values, raster, field, warnings)
