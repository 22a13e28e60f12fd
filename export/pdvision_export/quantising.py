"""Turns a network's convolutions into 8-bit integers: first its weights in torch, then its ONNX graph."""

import copy
import io
import tempfile
from collections.abc import Callable, Iterable
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxruntime import quantization
from torch import Tensor, nn
from torch.nn import functional as F

from pdvision.arrays import Floats

# onnxruntime's `reduce_range`. With all 8 bits, sums would saturate on processors without VNNI.
_LARGEST_WEIGHT = 64
_DAMPING = 1e-3  # Of the inputs' mean variance. It keeps the corrections small where inputs are nearly dependent.
_SAMPLE_STRIDE = 3  # Every third patch each way is enough for their covariance.
_FOLLOWERS = ("Add", "Relu", "Resize")  # These stay in integers when they read integers.


def _patches(layer: nn.Conv2d, inputs: Tensor) -> Tensor:
    """Return a sample of what the layer's filters see, a patch a row."""
    assert not isinstance(layer.padding, str)
    return F.unfold(inputs, layer.kernel_size, layer.dilation, layer.padding, _SAMPLE_STRIDE).mT.flatten(0, 1)


def _round_layer(layer: nn.Conv2d, patches: Tensor) -> None:
    """Round one weight of each filter at a time, and let the later ones make up for its error on those patches.

    That is GPTQ (Frantar, Ashkboos, Hoefler and Alistarh, 2023).
    """
    weights = layer.weight.flatten(1).double()
    step = weights.abs().amax(1).clamp(min=1e-12) / _LARGEST_WEIGHT
    is_largest = weights.abs() == weights.abs().amax(1, keepdim=True)
    moments = (patches.T @ patches).double()
    moments += (_DAMPING * moments.diagonal().mean() + 1e-12) * torch.eye(len(moments))
    corrections = torch.linalg.cholesky(moments.inverse(), upper=True)
    signs = weights.sign()
    for column in range(weights.shape[1]):
        levels = (weights[:, column] / step).round().clamp(-_LARGEST_WEIGHT, _LARGEST_WEIGHT)
        # onnxruntime finds the step again from a filter's largest weight, which must therefore stay.
        levels = torch.where(is_largest[:, column], signs[:, column] * _LARGEST_WEIGHT, levels)
        error = weights[:, column] - levels * step
        weights[:, column:] -= error[:, None] * corrections[column, column:] / corrections[column, column]
    layer.weight.copy_(weights.view(layer.weight.shape))


@torch.no_grad()
def round_weights(layers: Iterable[nn.Conv2d], run_examples: Callable[[], object]) -> None:
    """Round the layers' weights in place, so that their outputs change least on what `run_examples` feeds them."""
    patches: dict[nn.Conv2d, list[Tensor]] = {layer: [] for layer in layers}
    hooks = [
        layer.register_forward_pre_hook(lambda layer, inputs: patches[layer].append(_patches(layer, inputs[0])))
        for layer in patches
    ]
    run_examples()
    for hook in hooks:
        hook.remove()
    for layer, seen in patches.items():
        _round_layer(layer, torch.cat(seen))


class _Feeds(quantization.CalibrationDataReader):
    def __init__(self, feeds: Iterable[dict[str, Floats]]) -> None:
        self._feeds = iter(feeds)

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._feeds, None)


def _integer_nodes(graph: onnx.GraphProto, layers: Iterable[str]) -> list[str]:
    """Return the names of those layers' nodes, and of the sums, rectifiers and enlargements that follow them."""
    weights = [f"{layer}.weight" for layer in layers]
    chosen = []
    integers: set[str] = set()
    for node in graph.node:
        is_layer = node.op_type == "Conv" and any(name in node.input[1] for name in weights)
        if is_layer or (node.op_type in _FOLLOWERS and integers.intersection(node.input)):
            chosen.append(node.name)
            integers.update(node.output)
    return chosen


def _doubling(source: str, target: str) -> list[onnx.NodeProto]:
    """Return nodes that repeat each pixel of a map 2 x 2 times, by copies with the channels last."""

    def named(step: str) -> str:
        return f"{target}/{step}"

    def constant(name: str, values: list[int]) -> onnx.NodeProto:
        return helper.make_node("Constant", [], [named(name)], value=numpy_helper.from_array(np.array(values)))

    return [
        helper.make_node("Transpose", [source], [named("pixels")], perm=[0, 2, 3, 1]),
        helper.make_node("Concat", [named("pixels")] * 2, [named("wider")], axis=3),
        helper.make_node("Concat", [named("wider")] * 2, [named("taller")], axis=2),
        helper.make_node("Shape", [named("pixels")], [named("shape")]),
        constant("factors", [1, 2, 2, 1]),
        helper.make_node("Mul", [named("shape"), named("factors")], [named("doubled shape")]),
        helper.make_node("Reshape", [named("taller"), named("doubled shape")], [named("doubled")]),
        helper.make_node("Transpose", [named("doubled")], [target], perm=[0, 3, 1, 2]),
    ]


def _double_by_copies(model: onnx.ModelProto) -> None:
    """Replace each `Resize` of integers, which must double its map. onnxruntime's takes one value at a time there."""
    nodes: list[onnx.NodeProto] = []
    for node in model.graph.node:
        is_of_integers = node.op_type == "Resize" and node.input[0].endswith("_quantized")
        nodes += _doubling(node.input[0], node.output[0]) if is_of_integers else [copy.deepcopy(node)]
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    used = {name for node in nodes for name in node.input} | {output.name for output in model.graph.output}
    for unused in [tensor for tensor in model.graph.initializer if tensor.name not in used]:
        model.graph.initializer.remove(unused)


def quantised(
    model: onnx.ModelProto, layers: Iterable[str], feeds: Iterable[dict[str, Floats]], percentile: float
) -> onnx.ModelProto:
    """Return the graph with the layers of those names in integers.

    Features have long tails, which would take most of the 256 values. So these span that percentile of them on `feeds`.
    """
    for index, node in enumerate(model.graph.node):
        node.name = str(index)
    with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
        traced, optimised, result = (Path(scratch, f"{name}.onnx") for name in ("traced", "optimised", "result"))
        onnx.save(model, traced)
        quantization.quant_pre_process(traced, optimised, skip_symbolic_shape=True)
        quantization.quantize_static(
            optimised,
            result,
            _Feeds(feeds),
            quant_format=quantization.QuantFormat.QOperator,
            nodes_to_quantize=_integer_nodes(onnx.load(optimised).graph, layers),
            op_types_to_quantize=["Conv", *_FOLLOWERS],
            activation_type=quantization.QuantType.QUInt8,
            weight_type=quantization.QuantType.QInt8,
            per_channel=True,
            reduce_range=True,
            calibrate_method=quantization.CalibrationMethod.Percentile,
            extra_options={"CalibPercentile": percentile, "CalibTensorRangeSymmetric": False},
            calibration_providers=["CPUExecutionProvider"],
        )
        in_integers = onnx.load(result)
    _double_by_copies(in_integers)
    return in_integers
