"""A PD-CNN as ONNX functions, in the layout that `pdvision.runtime.graph` unrolls."""

import io
import warnings
from collections.abc import Callable, Sequence
from functools import partial

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from pdvision.runtime.graph import DOMAIN, unrolled
from pdvision.runtime.sessions import IR_VERSION, OPSET
from pdvision_training.networks.pdcnn import PDCNN, Encoded, Level, Solved

_STORED_LEVELS = 6  # For other programs that open the file; the service unrolls it anew.
_ONNX = helper.make_opsetid("", OPSET)


class _Part(nn.Module):
    """A module whose forward pass is any function of the network, so that torch can export it."""

    def __init__(self, network: nn.Module, call: Callable[..., Sequence[Tensor]]) -> None:
        super().__init__()
        self.network = network
        self.call = call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.call(*inputs))


def traced(
    network: nn.Module,
    call: Callable[..., Sequence[Tensor]],
    example: dict[str, Tensor],
    outputs: list[str],
    free_axes: Sequence[int],
) -> onnx.ModelProto:
    """Export what `call` computes with the network's weights. The `free_axes` of each input may have any size."""
    stream = io.BytesIO()
    # The tracing exporter: the newer one takes half a minute for each of a network's seven parts, not seconds.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _Part(network, call).eval(),
            tuple(tensor.clone() for tensor in example.values()),
            stream,  # type: ignore[arg-type]
            input_names=list(example),
            output_names=outputs,
            dynamic_axes={key: {axis: f"{key}_{axis}" for axis in free_axes} for key in example},
            opset_version=OPSET,
            dynamo=False,
        )
    return onnx.load_from_string(stream.getvalue())


def _function(
    name: str, network: PDCNN, call: Callable[..., Sequence[Tensor]], example: Sequence[Tensor]
) -> onnx.FunctionProto:
    """Export one part of the network as a function that holds its weights as constants."""
    inputs = {f"in{index}": tensor for index, tensor in enumerate(example)}
    outputs = ["out0", "out1", "out2"]
    batch_and_space = [0, *range(2, example[0].ndim)]
    graph = traced(network, call, inputs, outputs, batch_and_space).graph
    nodes = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in graph.initializer]
    for node in graph.node:
        node.name = node.doc_string = ""
        nodes.append(node)
    return helper.make_function(DOMAIN, name, list(inputs), outputs, nodes, [_ONNX])


def _descend(level: Level, *finer: Tensor) -> Encoded:
    return level.descend(Encoded(*finer))


def _solve(level: Level, *tensors: Tensor) -> Solved:
    return level.solve(Encoded(*tensors[:3]), Solved(*tensors[3:]))


def _functions(network: PDCNN) -> list[onnx.FunctionProto]:
    """Export the entry, the turn below the coarsest level, and each set of weights' way down and way up."""
    shape = network.shape
    odd_sides = (21, 23, 25)[: shape.axes]
    f = torch.rand(1, shape.colours, *odd_sides)
    lam = torch.rand(1, 1, 1, 1) if network.needs.denoises else torch.rand(1, shape.axes, *odd_sides)
    encoded = network.level(0).encode(f, lam)
    solved = network.turn(encoded)

    functions = [
        _function("enter", network, network.level(0).encode, (f, lam)),
        _function("turn", network, lambda *coarsest: network.turn(Encoded(*coarsest)), encoded),
    ]
    for index in range(len(network.sets)):
        level = network.level(index)
        serves_only_the_finest = index == 0 and len(network.sets) > 1
        if not serves_only_the_finest:
            functions.append(_function(f"encode_{index}", network, partial(_descend, level), encoded))
        functions.append(_function(f"solve_{index}", network, partial(_solve, level), (*encoded, *solved)))
    return functions


@torch.no_grad()
def to_onnx(network: PDCNN) -> onnx.ModelProto:
    """Export a PD-CNN as a graph from the normalised image `f` and weights `lam` to the image's `change`."""
    shape = network.shape
    space = ["depth", "height", "width"][-shape.axes :]
    sizes = {"f": [shape.colours, *space], "lam": [1, 1, 1] if network.needs.denoises else [shape.axes, *space]}
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *size]) for name, size in sizes.items()]
    change = helper.make_tensor_value_info("change", TensorProto.FLOAT, ["batch", *sizes["f"]])
    model = helper.make_model(
        helper.make_graph([], "pd-cnn", inputs, [change]),
        functions=_functions(network),
        opset_imports=[_ONNX, helper.make_opsetid(DOMAIN, 1)],
        ir_version=IR_VERSION,
        producer_name="pdvision-export",
    )
    return unrolled(model, shape.levels or _STORED_LEVELS)
