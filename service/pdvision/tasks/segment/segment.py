"""The task `segment`: cuts objects out of a photo."""

import dataclasses
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from pdvision.arrays import Floats, placeholder
from pdvision.devices import Device
from pdvision.errors import InputError
from pdvision.formats import Raster
from pdvision.pipeline import pictures
from pdvision.pipeline.images import IMAGE, Image
from pdvision.pipeline.options import COMMAS, NUMBER, MethodOptions, Options
from pdvision.pipeline.planes import Mask
from pdvision.pipeline.report import Answer, Report, with_warnings
from pdvision.pipeline.task import Context, Input, Inputs, Job, Output, Task
from pdvision.progress import Progress
from pdvision.runtime.backbone import open_backbone, patch_features
from pdvision.runtime.model import Model
from pdvision.solvers import mrf
from pdvision.solvers.mrf.level_sets.networks import cut_by_network
from pdvision.solvers.segmentation import BACKGROUND, FIRST_OBJECT, build_energy, classify, compile_kernels, matte
from pdvision.tasks.label import network_report, solver_report
from pdvision.tasks.segment.strokes import Strokes, read_strokes

Labels = NDArray[np.uint8]
_Pixels = Annotated[float, Field(ge=-1e9, le=1e9), NUMBER]
_NO_BACKGROUND = "No stroke marks the background (the value 1), so every pixel went to an object."
_NO_OBJECT = "No object was found. A box is x,y,width,height in pixels, not in shares. Or add a stroke on the object."
_ONE_OBJECT_ONLY = "The network cuts out one object of a 2D image. Use method=solver."


class _PromptOptions(Options):
    box: Annotated[tuple[_Pixels, ...], Field(min_length=4, max_length=4), COMMAS] | None = Field(
        None, description="x,y,width,height in pixels. The object is cut off at it. Strokes can mark more outside."
    )
    background: Annotated[str, Field(pattern="^#?[0-9a-fA-F]{6}$", title="a colour such as #0000ff")] | None = Field(
        None, description="In a colour drawing, the colour of the background's strokes, such as #0000ff."
    )
    weight: Annotated[float, Field(ge=0, le=1e12), NUMBER] = Field(1.0, description="A factor on the smoothness.")
    soft: bool = Field(False, description="Give the cutout the matte's soft edge.")


class SegmentOptions(MethodOptions, _PromptOptions):
    pass


@dataclasses.dataclass(frozen=True)
class _Prompt:
    """What the user has marked."""

    strokes: Strokes
    box: Mask | None  # True inside
    classes: NDArray[np.intp]  # the values of the strokes that are there

    @classmethod
    def of(cls, inputs: Inputs, options: SegmentOptions, space: tuple[int, ...]) -> "_Prompt":
        box = _box_mask(options.box, space) if options.box else None
        if "scribbles" in inputs:
            strokes = read_strokes(inputs["scribbles"], space, options.background, boxed=box is not None)
        else:
            strokes = Strokes(np.zeros(space, np.uint8))
        classes = np.flatnonzero(np.bincount(strokes.values.ravel())[1:]) + 1
        if box is None and len(classes) < 2:
            detail = "It needs strokes of two classes, such as 1 on the background and 2 on the object. Or add a box."
            raise InputError("invalid_strokes", detail, "scribbles")
        return cls(strokes, box, classes)

    @property
    def warnings(self) -> list[str]:
        if self.box is None and BACKGROUND not in self.classes:
            return [*self.strokes.warnings, _NO_BACKGROUND]
        return list(self.strokes.warnings)


def _box_mask(box: tuple[float, ...], space: tuple[int, ...]) -> Mask:
    x, y, width, height = box
    left, top, right, bottom = (max(round(edge), 0) for edge in (x, y, x + width, y + height))
    mask = np.zeros(space, bool)
    mask[top:bottom, left:right] = True
    if not mask.any():
        detail = f"It must be x,y,width,height, and cover part of the image: {space[1]} wide, {space[0]} high."
        raise InputError("invalid_option", detail, "box")
    return mask


def _network(options: SegmentOptions, prompt: _Prompt, context: Context) -> Model | None:
    if not options.asks_for_network():
        return None
    model = context.store.find("wrof", options.model or "wrof")
    if model.card.axes != 2 or (prompt.classes > BACKGROUND).sum() > 1:
        raise InputError("not_trained", _ONE_OBJECT_ONLY, "method")
    return model


def _labels(
    image: Image, prompt: _Prompt, weight: float, model: Model | None, device: Device, progress: Progress
) -> tuple[Labels, Report]:
    """Return 0 for the background and the missing pixels, and 1, 2, … for the objects."""

    def minimise(lattice: mrf.Lattice) -> tuple[NDArray[Any], Report]:
        if model:
            labels = cut_by_network(lattice, model, device, progress)
            return labels, network_report(lattice, model, labels)
        result = mrf.solve(lattice, progress=progress)
        return result.labels, solver_report(result)

    strokes = prompt.strokes.values
    energy = build_energy(image.values, strokes, prompt.box, patch_features, progress)
    if model and len(energy.classes) > 2:  # Only the photo tells whether a stroke lies on the box's object.
        raise InputError("not_trained", _ONE_OBJECT_ONLY, "method")
    classes, report = classify(energy, weight, image.space, minimise)
    if prompt.box is not None:
        classes[~prompt.box & np.isin(classes, energy.confined)] = BACKGROUND
    labels = np.where(strokes, strokes, classes) - np.uint8(BACKGROUND)
    if image.missing is not None:
        labels[image.missing] = 0
    return labels, report


def _matte(image: Image, prompt: _Prompt, objects: Mask) -> Floats:
    opacity = matte(image.values, objects)
    stroked = prompt.strokes.values > 0
    if prompt.box is not None and not (objects & ~stroked)[~prompt.box].any():
        opacity[~prompt.box] = 0  # The soft edge ends at the box, as the objects do.
    np.copyto(opacity, objects, where=stroked)
    if image.missing is not None:
        opacity[image.missing] = 0
    return opacity


def _cutout(image: Image, opacity: Floats | Mask) -> Raster:
    """Return the image at that opacity. Nothing is left under alpha 0, so the background cannot be brought back."""
    source = image.source
    dtype = source.values.dtype
    alpha = (np.array(image.unit, dtype) if source.alpha is None else source.alpha) * opacity
    if opacity.dtype != bool:
        alpha = (alpha if dtype.kind == "f" else np.rint(alpha)).astype(dtype)
    values = np.where(alpha[..., None] > 0, image.values, dtype.type(0))
    return _as_cutout(source, values.reshape(source.values.shape), alpha)


def _as_cutout(source: Raster, values: NDArray[Any], alpha: NDArray[Any]) -> Raster:
    return dataclasses.replace(source.without_location(), values=values, alpha=alpha, known=None)


def _expected(image: Image) -> dict[str, Raster]:
    source, space = image.source, image.space
    return {
        "labels": source.derived(placeholder(space, np.uint8), palette=pictures.PALETTE, exact=True),
        "overlay": source.derived(placeholder((*space, 3), np.uint8)),
        "cutout": _as_cutout(source, source.values, placeholder(space, source.values.dtype)),
        "matte": source.derived(placeholder(space, np.float32), png_scale=65535),
    }


def _memory(image: Image, prompt: _Prompt) -> int:
    pixels = image.space[0] * image.space[1]
    cut = min(pixels, 4_000_000) * (200 + 60 * len({BACKGROUND, FIRST_OBJECT, *prompt.classes}))
    return 45 * pixels + cut + 2 * image.values.nbytes + 80_000_000


def _plan(inputs: Inputs, options: SegmentOptions, context: Context) -> Job:
    if "scribbles" not in inputs and options.box is None:
        raise InputError("missing_field", "Give scribbles, a box, or both.", "scribbles")
    image = Image.of(inputs["image"], "image", context.limits)
    prompt = _Prompt.of(inputs, options, image.space)
    model = _network(options, prompt, context)
    dtype = image.values.dtype
    if options.soft and dtype.kind != "f" and image.unit == 1:
        detail = f"An alpha of {dtype} is 0 or 1. Ask for the output matte, or send 8 or 16 bits, or floats."
        raise InputError("invalid_option", detail, "soft")
    expected = _expected(image)

    def compute(device: Device) -> Answer:
        labels, report = _labels(image, prompt, options.weight, model, device, context.progress)
        objects = labels > 0
        arrays: dict[str, NDArray[Any]] = {"labels": labels}
        if context.wants("overlay"):
            arrays["overlay"] = pictures.overlay(image.values, labels)
        if options.soft or context.wants("matte"):
            arrays["matte"] = _matte(image, prompt, objects)
        outputs = {name: dataclasses.replace(expected[name], values=values) for name, values in arrays.items()}
        if context.wants("cutout"):
            outputs["cutout"] = _cutout(image, arrays["matte"] if options.soft else objects)

        warnings = image.warnings + prompt.warnings
        if not objects.any():
            warnings.append(_NO_OBJECT)
        report = dataclasses.replace(report, objects=prompt.strokes.object_colours)
        return Answer(outputs, with_warnings(report, warnings))

    if model:
        return Job(expected, compute, _memory(image, prompt) + model.memory(image.space), model.gpu_memory(image.space))
    return Job(expected, compute, _memory(image, prompt))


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
        Output("cutout", "The objects alone: transparent and black elsewhere, and without the photo's location."),
        Output("matte", "The objects' opacity, from 0 to 1: soft along the cut.", on_request=True),
    ),
    plan=_plan,
    example=("np.pad(np.ones((20, 20)), 20), box=(15, 15, 30, 30)", "result.labels[30, [5, 30]].tolist()"),
    prints="[0, 1]",
    warm_ups=(compile_kernels, open_backbone, *mrf.WARM_UPS),
)
