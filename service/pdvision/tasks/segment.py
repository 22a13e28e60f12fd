import colorsys
import dataclasses
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pdvision.arrays import blocks, placeholder
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.progress import Progress, silent
from pdvision.runtime.model import Model
from pdvision.solvers import mrf
from pdvision.solvers.segmentation import BACKGROUND, Energy, build_energy, connected
from pdvision.tasks.images import IMAGE, Image
from pdvision.tasks.labelling import network_report, solver_report
from pdvision.tasks.network_labels import cut_by_network
from pdvision.tasks.options import COMMAS, NUMBER, MethodOptions, Options
from pdvision.tasks.report import Answer, Report
from pdvision.tasks.strokes import Strokes, read_strokes
from pdvision.tasks.task import Context, Input, Inputs, Job, Task

# Black, then hues a golden angle apart.
PALETTE = np.array([(0, 0, 0), *(colorsys.hsv_to_rgb(0.382 * index % 1, 0.85, 255) for index in range(255))], np.uint8)
_Pixels = Annotated[float, Field(ge=-1e9, le=1e9), NUMBER]


class _PromptOptions(Options):
    box: Annotated[tuple[_Pixels, ...], Field(min_length=4, max_length=4), COMMAS] | None = Field(
        None, description="x,y,width,height in pixels. All outside it is background."
    )
    background: Annotated[str, Field(pattern="^#?[0-9a-fA-F]{6}$")] | None = Field(
        None, description="In a colour drawing, the colour of the background's strokes, such as #0000ff."
    )
    weight: Annotated[float, Field(ge=0, le=1e12), NUMBER] = Field(1.0, description="A factor on the smoothness.")


class SegmentOptions(MethodOptions, _PromptOptions):
    pass


def _box_mask(box: tuple[float, ...], space: tuple[int, ...]) -> NDArray[np.bool_]:
    x, y, width, height = box
    mask = np.zeros(space, bool)
    mask[
        tuple(slice(max(round(start), 0), max(round(start + side), 0)) for start, side in ((y, height), (x, width)))
    ] = True
    if not mask.any():
        detail = f"It must be x,y,width,height, and cover part of the image: {space[1]} wide, {space[0]} high."
        raise InputError("invalid_option", detail, "box")
    return mask


def _label(energy: Energy, weight: float, model: Model | None, progress: Progress) -> tuple[NDArray[Any], Report]:
    lattice = mrf.Lattice(energy.costs, (weight, weight), energy.edges, mrf.Pairwise.truncated_linear(1))
    if model:
        labels = cut_by_network(lattice, model, progress)
        return labels.reshape(lattice.space), network_report(lattice, model, labels)
    result = mrf.solve(lattice, progress=progress)
    return result.labels, solver_report(result)


def _classes(energy: Energy, weight: float, model: Model | None, progress: Progress) -> tuple[NDArray[Any], Report]:
    """Parts of an object that no stroke of it touches go to another class, if strokes say where it is."""
    labels, report = _label(energy, weight, model, progress)
    objects = energy.classes[labels] != BACKGROUND
    adrift = objects & ~connected(labels, energy.stroked & objects)
    if adrift.any() and (objects & ~adrift).any():
        rows, columns = np.nonzero(adrift)
        alternatives = np.isfinite(energy.costs[:, rows, columns]).sum(0) > 1
        energy.costs[labels[rows, columns][alternatives], rows[alternatives], columns[alternatives]] = np.inf
        labels, report = _label(energy, weight, model, progress)
    return energy.classes[labels], report


def _overlay(image: Image, labels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The objects tinted, on the dimmed image."""
    values = image.values[..., : 3 if image.values.shape[2] > 2 else 1]
    low, high = (0, 255) if values.dtype == np.uint8 else (float(values.min()), float(values.max()))
    overlay = np.empty((*labels.shape, 3), np.uint8)
    for part in blocks(values):
        overlay[part] = (values[part] - np.float64(low)) * (0.6 * 255 / (high - low or 1)) + 0.4 * PALETTE[labels[part]]
    return overlay


def _outputs(
    image: Image, labels: NDArray[np.uint8], overlay: NDArray[np.uint8], alpha: NDArray[Any]
) -> dict[str, Raster]:
    origin = image.source.origin
    return {
        "labels": Raster(labels, origin, palette=PALETTE),
        "overlay": Raster(overlay, origin),
        "cutout": dataclasses.replace(image.source, alpha=alpha),
    }


def _plan(inputs: Inputs, options: SegmentOptions, context: Context) -> Job:
    if "scribbles" not in inputs and options.box is None:
        raise InputError("missing_field", "Give scribbles, a box, or both.", "scribbles")
    image = Image.of(inputs["image"], "image", None, context.limits)
    box = _box_mask(options.box, image.space) if options.box else None
    strokes = Strokes(np.zeros(image.space, np.uint8))
    if "scribbles" in inputs:
        strokes = read_strokes(inputs["scribbles"], image.space, options.background, box is not None)
    present = np.flatnonzero(np.bincount(strokes.values.ravel())[1:]) + 1
    if box is None and len(present) < 2:
        detail = "It needs strokes of two classes, such as 1 on the background and 2 on the object. Or add a box."
        raise InputError("invalid_strokes", detail, "scribbles")
    warnings = list(strokes.warnings)
    if box is None and BACKGROUND not in present:
        warnings.append("No stroke marks the background (the value 1), so every pixel went to an object.")
    model = context.store.find("wrof", options.model or "wrof") if options.asks_for_network() else None
    if model and (model.card.axes != 2 or (present > BACKGROUND).sum() > 1):
        raise InputError("not_trained", "The network cuts out one object of a 2D image. Use method=solver.", "method")
    dtype = image.values.dtype

    def compute() -> Answer:
        energy = build_energy(image.values, strokes.values, box, context.progress)
        classes, report = _classes(energy, options.weight, model, context.progress)
        for axis, side in enumerate(image.space):
            classes = classes.take((2 * np.arange(side) + 1) * classes.shape[axis] // (2 * side), axis)
        if box is not None:
            classes[~box] = BACKGROUND
        labels = np.where(strokes.values, strokes.values, classes) - np.uint8(BACKGROUND)
        opaque = np.array(image.unit, dtype) if image.source.alpha is None else image.source.alpha
        report = dataclasses.replace(report, warnings=warnings + report.warnings, objects=strokes.object_colours)
        return Answer(_outputs(image, labels, _overlay(image, labels), opaque * (labels > 0)), report)

    blank, overlay = placeholder(image.space, np.uint8), placeholder((*image.space, 3), np.uint8)
    alpha = placeholder(image.space, dtype)
    memory = 30 * blank.size + min(blank.size, 4_000_000) * (200 + 60 * max(len(present), 2)) + 50_000_000
    return Job(_outputs(image, blank, overlay, alpha), compute, memory + (model.memory(image.space) if model else 0))


def _warm_up() -> None:
    strokes = np.diag(np.array([1, 0, 0, 2], np.uint8))
    _classes(build_energy(np.eye(4)[..., None], strokes, None, silent), 1, None, silent)


SEGMENT = Task(
    name="segment",
    summary="Cuts objects out of a photo, from strokes on it or a box around one.",
    inputs=(
        IMAGE,
        Input(
            "scribbles",
            "Strokes, the image's size: 0 unmarked, 1 background, 2 and up objects; or a colour drawing.",
            required=False,
            kind="labels",
        ),
    ),
    options=SegmentOptions,
    outputs=("labels", "overlay", "cutout"),
    plan=_plan,
    warm_up=_warm_up,
)
