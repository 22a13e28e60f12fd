import dataclasses
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pdvision.arrays import placeholder
from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline import pictures
from pdvision.pipeline.images import IMAGE, Image
from pdvision.pipeline.options import COMMAS, NUMBER, MethodOptions, Options
from pdvision.pipeline.report import Answer, Report
from pdvision.pipeline.task import Context, Input, Inputs, Job, Output, Task
from pdvision.runtime.backbone import open_backbone, patch_features
from pdvision.solvers import mrf
from pdvision.solvers.mrf.level_sets.networks import cut_by_network
from pdvision.solvers.segmentation import BACKGROUND, build_energy, classify, compile_kernels, matte
from pdvision.tasks.label import network_report, solver_report
from pdvision.tasks.segment.strokes import Strokes, read_strokes

_Pixels = Annotated[float, Field(ge=-1e9, le=1e9), NUMBER]
_NO_OBJECT = "No object was found. A box is x,y,width,height in pixels, not in shares. Or add a stroke on the object."


class _PromptOptions(Options):
    box: Annotated[tuple[_Pixels, ...], Field(min_length=4, max_length=4), COMMAS] | None = Field(
        None, description="x,y,width,height in pixels. All outside it is background."
    )
    background: Annotated[str, Field(pattern="^#?[0-9a-fA-F]{6}$", title="a colour such as #0000ff")] | None = Field(
        None, description="In a colour drawing, the colour of the background's strokes, such as #0000ff."
    )
    weight: Annotated[float, Field(ge=0, le=1e12), NUMBER] = Field(1.0, description="A factor on the smoothness.")
    soft: bool = Field(False, description="Give the cutout the matte's soft edge.")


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


def _outputs(
    image: Image, labels: NDArray[np.uint8], overlay: NDArray[np.uint8], alpha: NDArray[Any], soft: NDArray[np.float32]
) -> dict[str, Raster]:
    return {
        "labels": image.source.derived(labels, palette=pictures.PALETTE, exact=True),
        "overlay": image.source.derived(overlay),
        "cutout": dataclasses.replace(image.source, alpha=alpha),
        "matte": image.source.derived(soft, png_scale=65535),
    }


def _plan(inputs: Inputs, options: SegmentOptions, context: Context) -> Job:
    if "scribbles" not in inputs and options.box is None:
        raise InputError("missing_field", "Give scribbles, a box, or both.", "scribbles")
    image = Image.of(inputs["image"], "image", context.limits)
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
    if options.soft and dtype.kind != "f" and image.unit == 1:
        detail = f"An alpha of {dtype} is 0 or 1. Ask for the output matte, or send 8 or 16 bits, or floats."
        raise InputError("invalid_option", detail, "soft")

    def compute(device: Device) -> Answer:
        def label(lattice: mrf.Lattice) -> tuple[NDArray[Any], Report]:
            if model:
                labels = cut_by_network(lattice, model, device, context.progress)
                return labels, network_report(lattice, model, labels)
            result = mrf.solve(lattice, progress=context.progress)
            return result.labels, solver_report(result)

        energy = build_energy(image.values, strokes.values, box, patch_features, context.progress)
        classes, report = classify(energy, options.weight, image.space, label)
        if box is not None:
            classes[~box] = BACKGROUND
        labels = np.where(strokes.values, strokes.values, classes) - np.uint8(BACKGROUND)
        opaque = np.array(image.unit, dtype) if image.source.alpha is None else image.source.alpha
        empty = [] if labels.any() else [_NO_OBJECT]
        report = dataclasses.replace(
            report, warnings=warnings + empty + report.warnings, objects=strokes.object_colours
        )
        soft, alpha = placeholder(image.space, np.float32), opaque * (labels > 0)
        if options.soft or context.wants("matte"):
            soft = matte(image.values, labels > 0)
            np.copyto(soft, labels > 0, where=strokes.values > 0 if box is None else (strokes.values > 0) | ~box)
        if options.soft:
            alpha = (opaque * soft + np.float32(0.5 * (dtype.kind != "f"))).astype(alpha.dtype)
        return Answer(_outputs(image, labels, pictures.overlay(image.values, labels), alpha, soft), report)

    blank, overlay = placeholder(image.space, np.uint8), placeholder((*image.space, 3), np.uint8)
    alpha = placeholder(image.space, dtype)
    memory = 45 * blank.size + min(blank.size, 4_000_000) * (200 + 60 * max(len(present), 2)) + 80_000_000
    memory += model.memory(image.space) if model else 0
    return Job(
        _outputs(image, blank, overlay, alpha, placeholder(image.space, np.float32)),
        compute,
        memory,
        model.gpu_memory(image.space) if model else None,
    )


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
    returns=(
        Output("labels", "0 for the background, and 1, 2, … for the objects."),
        Output("overlay", "The objects tinted, on the dimmed image."),
        Output("cutout", "The image, transparent outside the objects."),
        Output("matte", "The objects' opacity, from 0 to 1: soft along the cut.", on_request=True),
    ),
    plan=_plan,
    example=("np.pad(np.ones((20, 20)), 20), box=(15, 15, 30, 30)", "result.labels[30, [5, 30]].tolist()"),
    prints="[0, 1]",
    warm_ups=(compile_kernels, open_backbone, *mrf.WARM_UPS),
)
