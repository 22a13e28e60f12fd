"""Runs a 2D network on a GPU at a few fixed sizes, with the answer that it gives at the image's own size.

cuDNN plans every convolution anew for a new size, which takes far longer than the convolution. So an image is put in
the corner of a larger array, and each operator that looks past the image's border is shown what it would have found
there: zeros for a convolution, and the last row and column for edge padding and pooling.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner
from numpy.typing import NDArray
from onnx import TensorProto, helper

from pdvision.devices import DeviceArray, Gpu, blocks_for, namespace_of
from pdvision.runtime.gpu_sessions import Graph, sessions_on
from pdvision.runtime.sessions import open_session, run_session

Shape = tuple[int, ...]
FREE = 0  # In a shape, it stands for the height, and then for the width.
_LEAST_STEP = 128
_PROBE_LENGTH = 4096  # A power of two that no network halves to less than a pixel.
_KEPT_BORDERS = 64  # Image sizes, each with a few small arrays on the GPU.
_HEIGHT_AXIS = 2  # Of (batch, channels, height, width).
_ZERO_PADDED = ("Conv", "ConvTranspose")
_EDGE_PADDED = ("Pad", "AveragePool", "MaxPool")


def padded_side(side: int) -> int:
    """Round a side up to 128, 256, 384, 512, 768, 1024, 1536, and so on."""
    next_power_of_two = 1 << (side - 1).bit_length()
    step = max(_LEAST_STEP, next_power_of_two // 4)
    return blocks_for(side, step) * step


def padded(planes: DeviceArray, mode: str = "constant") -> DeviceArray:
    """Return (..., height, width) planes in the corner of planes whose sides are by `padded_side`."""
    widths = [(0, 0)] * (planes.ndim - 2) + [(0, padded_side(side) - side) for side in planes.shape[-2:]]
    return namespace_of(planes).pad(planes, widths, mode)


class _Border(NamedTuple):
    """Where the image ends along an axis that was halved so often: as a mask, or as the indices to read."""

    axis: int
    halvings: int
    is_mask: bool

    def values(self, space: Shape) -> NDArray[Any]:
        shrinkage = 2**self.halvings
        length = blocks_for(space[self.axis], shrinkage)
        places = np.arange(blocks_for(padded_side(space[self.axis]), shrinkage))
        if self.is_mask:
            return np.expand_dims(places < length, 1 - self.axis).astype(np.float32)
        return np.minimum(places, length - 1)


def _looks_past_the_border(node: onnx.NodeProto) -> bool:
    if node.op_type in _ZERO_PADDED:
        return any(attribute.name == "pads" and any(attribute.ints) for attribute in node.attribute)
    return node.op_type in _EDGE_PADDED


def _with_sides(shape: Shape, space: Shape) -> Shape:
    sides = iter(space)
    return tuple(next(sides) if size == FREE else size for size in shape)


def _copy_of(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def _halvings(
    model: onnx.ModelProto, inputs: Mapping[str, Shape], tensors: list[str], least_side: int
) -> dict[str, list[int]]:
    """Return how often the network halves the height and the width to get each tensor, from runs on two strips."""
    probe = _copy_of(model)
    for name in tensors:
        probe.graph.node.append(helper.make_node("Shape", [name], [f"{name}/shape"]))
        probe.graph.output.append(helper.make_tensor_value_info(f"{name}/shape", TensorProto.INT64, [4]))
    session = open_session(probe.SerializeToString(), thin=True)
    halvings: dict[str, list[int]] = {name: [] for name in tensors}
    for axis, strip in enumerate([(_PROBE_LENGTH, least_side), (least_side, _PROBE_LENGTH)], _HEIGHT_AXIS):
        feeds = {name: np.ones(_with_sides(shape, strip), np.float32) for name, shape in inputs.items()}
        found = run_session(session, feeds, 0)
        for name in tensors:
            shrinkage = _PROBE_LENGTH // int(found[f"{name}/shape"][axis])
            halvings[name].append(shrinkage.bit_length() - 1)
    return halvings


def _guard_borders(graph: onnx.GraphProto, halvings: Mapping[str, list[int]]) -> dict[str, _Border]:
    """Put a mask or a gather before each operator that looks past the border, and return the inputs that they take."""
    nodes: dict[str, onnx.NodeProto] = {}  # By their output, so that each is made once.
    borders: dict[str, _Border] = {}

    def add_node(operator: str, inputs: list[str], **attributes: Any) -> str:
        output = f"{operator}({', '.join(inputs)})"
        nodes.setdefault(output, helper.make_node(operator, inputs, [output], **attributes))
        return output

    def add_input(source: str, axis: int, is_mask: bool) -> str:
        border = _Border(axis, halvings[source][axis], is_mask)
        borders[str(border)] = border
        return str(border)

    for node in graph.node:
        if _looks_past_the_border(node):
            source = node.input[0]
            wants_zeros = node.op_type in _ZERO_PADDED
            rows, columns = (add_input(source, axis, wants_zeros) for axis in (0, 1))
            if wants_zeros:
                node.input[0] = add_node("Mul", [source, add_node("Mul", [rows, columns])])
            else:
                last_row_repeated = add_node("Gather", [source, rows], axis=_HEIGHT_AXIS)
                node.input[0] = add_node("Gather", [last_row_repeated, columns], axis=_HEIGHT_AXIS + 1)
        nodes[node.output[0]] = onnx.NodeProto.FromString(node.SerializeToString())
    del graph.node[:]
    del graph.value_info[:]
    graph.node.extend(nodes.values())
    return borders


class PaddedGraph:
    """A network that takes padded planes on a GPU. `inputs` has the shape of each, with `FREE` sides."""

    def __init__(
        self, model: onnx.ModelProto, inputs: Mapping[str, Shape], gpu: Gpu, *, tf32: bool = False, least_side: int = 4
    ) -> None:
        self._gpu = gpu
        self._tf32 = tf32
        self._model = onnx.inliner.inline_local_functions(model)
        guarded = sorted({node.input[0] for node in self._model.graph.node if _looks_past_the_border(node)})
        self._borders = _guard_borders(self._model.graph, _halvings(self._model, inputs, guarded, least_side))
        self._size = self._model.ByteSize()
        self._border_feeds = functools.lru_cache(_KEPT_BORDERS)(self._upload_borders)

    def _upload_borders(self, space: Shape) -> dict[str, DeviceArray]:
        return {name: self._gpu.upload(border.values(space)) for name, border in self._borders.items()}

    def _fixed_to(self, feeds: Mapping[str, DeviceArray]) -> bytes:
        """With every size fixed, onnxruntime folds the shape arithmetic away."""
        model = _copy_of(self._model)
        del model.graph.input[:]
        for name, values in feeds.items():
            kind = helper.np_dtype_to_tensor_dtype(values.dtype)
            model.graph.input.append(helper.make_tensor_value_info(name, kind, values.shape))
        return model.SerializeToString()

    def run(
        self, feeds: Mapping[str, DeviceArray], space: Shape, outputs: Mapping[str, Shape], memory: int
    ) -> dict[str, DeviceArray]:
        """Return padded outputs of those shapes. The image takes `space` of the feeds, whose rest must be finite."""
        key = (self, *(values.shape for values in feeds.values()))
        feeds = {**feeds, **self._border_feeds(space)}
        graph = Graph(key, self._size, functools.partial(self._fixed_to, feeds), self._tf32)
        padded_space = tuple(map(padded_side, space))
        shapes = {name: _with_sides(shape, padded_space) for name, shape in outputs.items()}
        return sessions_on(self._gpu).run(graph, feeds, shapes, memory)
