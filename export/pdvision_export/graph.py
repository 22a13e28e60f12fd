"""A PD-CNN as ONNX functions, in the layout that `pdvision.runtime.graph` unrolls."""

import io
import warnings
from collections.abc import Callable, Sequence

import onnx
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from pdvision.runtime.graph import DOMAIN, unrolled
from pdvision.runtime.sessions import IR_VERSION, OPSET
from pdvision_training.networks.pdcnn import PDCNN, Encoded, Solved

_STORED_LEVELS = 6  # For other programs that open the file; the service unrolls it anew.
_ONNX = helper.make_opsetid("", OPSET)


class _Part(nn.Module):
    def __init__(self, network: nn.Module, call: Callable[..., Sequence[Tensor]]) -> None:
        super().__init__()
        self.network, self.call = network, call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.call(*inputs))


def traced(
    network: nn.Module,
    call: Callable[..., Sequence[Tensor]],
    example: dict[str, Tensor],
    outputs: list[str],
    free_axes: Sequence[int],
) -> onnx.ModelProto:
    """What `call` computes with the network's weights."""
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
    inputs, outputs = [f"in{index}" for index in range(len(example))], ["out0", "out1", "out2"]
    graph = traced(
        network, call, dict(zip(inputs, example, strict=True)), outputs, [0, *range(2, example[0].ndim)]
    ).graph
    nodes = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in graph.initializer]
    for node in graph.node:
        node.name = node.doc_string = ""
        nodes.append(node)
    return helper.make_function(DOMAIN, name, inputs, outputs, nodes, [_ONNX])


@torch.no_grad()
def to_onnx(network: PDCNN) -> onnx.ModelProto:
    shape = network.shape
    f = torch.rand(1, shape.colours, *range(21, 21 + 2 * shape.axes, 2))
    lam = torch.rand(1, 1, 1, 1) if network.needs.denoises else torch.rand(1, shape.axes, *f.shape[2:])
    encoded = network.level(0).encode(f, lam)
    solved = network.turn(encoded)

    parts: dict[str, tuple[Callable[..., Sequence[Tensor]], Sequence[Tensor]]] = {
        "enter": (network.level(0).encode, (f, lam)),
        "turn": (lambda *coarsest: network.turn(Encoded(*coarsest)), encoded),
    }
    for index in range(len(network.sets)):
        level = network.level(index)
        if index or len(network.sets) == 1:
            parts[f"encode_{index}"] = (lambda *finer, level=level: level.descend(Encoded(*finer)), encoded)
        parts[f"solve_{index}"] = (
            lambda *both, level=level: level.solve(Encoded(*both[:3]), Solved(*both[3:])),
            (*encoded, *solved),
        )
    functions = [_function(name, network, call, example) for name, (call, example) in parts.items()]

    space = ["depth", "height", "width"][-shape.axes :]
    sizes = {"f": [shape.colours, *space], "lam": [1, 1, 1] if network.needs.denoises else [shape.axes, *space]}
    inputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *size]) for name, size in sizes.items()]
    change = helper.make_tensor_value_info("change", TensorProto.FLOAT, ["batch", *sizes["f"]])
    model = helper.make_model(
        helper.make_graph([], "pd-cnn", inputs, [change]),
        functions=functions,
        opset_imports=[_ONNX, helper.make_opsetid(DOMAIN, 1)],
        ir_version=IR_VERSION,
        producer_name="pdvision-export",
    )
    return unrolled(model, shape.levels or _STORED_LEVELS)
