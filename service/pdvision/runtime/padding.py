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

from pdvision.devices import DeviceArray, Gpu
from pdvision.runtime.sessions import open_session, run_bound, run_session

_PROBE_LENGTH = 4096  # A power of two that no network halves to less than a pixel.
_KEPT_SESSIONS = 16
_ZERO_PADDED, _EDGE_PADDED = ("Conv", "ConvTranspose"), ("Pad", "AveragePool", "MaxPool")


def padded_side(side: int) -> int:
    """128, 256, 384, 512, 768, 1024, 1536, and so on."""
    step = max(128, 1 << max((side - 1).bit_length() - 2, 0))
    return -(-side // step) * step


class _Border(NamedTuple):
    """Where the image ends along an axis that was halved so often: as a mask, or as the indices to read."""

    axis: int
    halvings: int
    is_mask: bool

    def values(self, space: tuple[int, ...], padded: tuple[int, ...]) -> NDArray[Any]:
        length, places = -(-space[self.axis] >> self.halvings), np.arange(-(-padded[self.axis] >> self.halvings))
        if self.is_mask:
            return np.expand_dims(places < length, 1 - self.axis).astype(np.float32)
        return np.minimum(places, length - 1)


def _looks_past_the_border(node: onnx.NodeProto) -> bool:
    if node.op_type in _ZERO_PADDED:
        return any(attribute.name == "pads" and any(attribute.ints) for attribute in node.attribute)
    return node.op_type in _EDGE_PADDED


def _with_sizes(shape: tuple[int, ...], space: tuple[int, ...]) -> tuple[int, ...]:
    """0 stands for the height, and then for the width."""
    sides = iter(space)
    return tuple(size or next(sides) for size in shape)


class PaddedGraph:
    """The shapes of inputs and outputs are given with 0 for the height and the width."""

    def __init__(
        self,
        model: onnx.ModelProto,
        inputs: Mapping[str, tuple[int, ...]],
        gpu: Gpu,
        *,
        tf32: bool = False,
        least_side: int = 4,
    ) -> None:
        self._model, self._inputs = onnx.inliner.inline_local_functions(model), inputs
        self._gpu, self._tf32, self._least_side = gpu, tf32, least_side
        self._borders = self._guard_borders()
        self._session = functools.lru_cache(_KEPT_SESSIONS)(self._open)

    def _halvings_of(self, tensors: list[str]) -> dict[str, tuple[int, ...]]:
        """How often the network has halved the height and the width to get each, from runs on two thin strips."""
        probe = onnx.ModelProto()
        probe.CopyFrom(self._model)
        for name in tensors:
            probe.graph.node.append(helper.make_node("Shape", [name], [f"{name}/shape"]))
            probe.graph.output.append(helper.make_tensor_value_info(f"{name}/shape", TensorProto.INT64, [4]))
        session, lengths = open_session(probe.SerializeToString(), thin=True), []
        for axis, strip in enumerate([(_PROBE_LENGTH, self._least_side), (self._least_side, _PROBE_LENGTH)], 2):
            feeds = {name: np.ones(_with_sizes(shape, strip), np.float32) for name, shape in self._inputs.items()}
            found = run_session(session, feeds, 0)
            lengths.append([int(found[f"{name}/shape"][axis]) for name in tensors])
        halvings = np.log2(_PROBE_LENGTH // np.transpose(lengths)).astype(int).tolist()
        return dict(zip(tensors, map(tuple, halvings), strict=True))

    def _guard_borders(self) -> dict[str, _Border]:
        """Rewrites the graph, and returns its new inputs."""
        graph = self._model.graph
        halvings = self._halvings_of([*{node.input[0]: 0 for node in graph.node if _looks_past_the_border(node)}])
        nodes: dict[str, onnx.NodeProto] = {}  # By their output, so that each is made once.
        borders: dict[str, _Border] = {}

        def made(operator: str, inputs: list[str], **attributes: Any) -> str:
            output = f"{operator}({', '.join(inputs)})"
            nodes.setdefault(output, helper.make_node(operator, inputs, [output], **attributes))
            return output

        for node in graph.node:
            if _looks_past_the_border(node):
                source, zeros = node.input[0], node.op_type in _ZERO_PADDED
                sides = {str(border): border for border in map(_Border, (0, 1), halvings[source], (zeros,) * 2)}
                borders |= sides
                if zeros:
                    source = made("Mul", [source, made("Mul", list(sides))])
                for axis, name in enumerate(() if zeros else sides, 2):
                    source = made("Gather", [source, name], axis=axis)
                node.input[0] = source
            nodes[node.output[0]] = onnx.NodeProto.FromString(node.SerializeToString())
        del graph.node[:], graph.value_info[:]
        graph.node.extend(nodes.values())
        return borders

    def _open(self, padded: tuple[int, ...]) -> Any:
        """With every size fixed, onnxruntime folds the shape arithmetic away."""
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        del model.graph.input[:]
        for name, shape in self._inputs.items():
            model.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, _with_sizes(shape, padded)))
        for name, border in self._borders.items():
            kind = TensorProto.FLOAT if border.is_mask else TensorProto.INT64
            model.graph.input.append(helper.make_tensor_value_info(name, kind, border.values(padded, padded).shape))
        return open_session(model.SerializeToString(), self._gpu, thin=True, tf32=self._tf32)

    def run(
        self,
        feeds: Mapping[str, DeviceArray],
        space: tuple[int, ...],
        outputs: Mapping[str, tuple[int, ...]],
        memory: int,
    ) -> dict[str, DeviceArray]:
        """The image takes `space` of the feeds, whose sides are by `padded_side`. Beyond it they must be finite."""
        padded = tuple(map(padded_side, space))
        borders = {name: self._gpu.upload(border.values(space, padded)) for name, border in self._borders.items()}
        shapes = {name: _with_sizes(shape, padded) for name, shape in outputs.items()}
        return run_bound(self._session(padded), self._gpu, {**feeds, **borders}, shapes, memory)
