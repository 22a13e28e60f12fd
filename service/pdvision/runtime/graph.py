"""Unrolls a stored network to any number of levels.

`model.onnx` keeps each set of weights once, in ONNX functions: `encode_k` goes down a level and
`solve_k` up, and the last k serves all deeper levels. onnxruntime inlines the calls, so each level
gets nodes of its own and CUDA tunes each for one shape.
"""

import onnx
from onnx import helper

DOMAIN = "pdvision"


def _sort_by_depth(function: onnx.FunctionProto) -> None:
    """Put each node as early as its inputs allow, which makes onnxruntime compute it as late as possible.

    onnxruntime orders its work depth first from the outputs, and visits a node's last listed input first. In the
    traced order it would compute the thresholds of all iterations before the first, and hold them all in memory.
    """
    depths: dict[str, int] = {}
    for node in function.node:
        depth = 1 + max((depths.get(name, 0) for name in node.input), default=0)
        depths.update(dict.fromkeys(node.output, depth))
    function.node.sort(key=lambda node: depths[node.output[0]])


def unrolled(stored: onnx.ModelProto, levels: int) -> onnx.ModelProto:
    """Return a model from the normalised image `f` and weights `lam` to `change`, the normalised result minus `f`."""
    last_set = sum(function.name.startswith("solve_") for function in stored.functions) - 1

    def encoded(depth: int) -> list[str]:
        return [f"{name}_down{depth}" for name in ("f", "lam", "phi")]

    def solved(depth: int) -> list[str]:
        return [f"change_up{depth}" if depth else "change", f"y_up{depth}", f"phi_up{depth}"]

    calls = [("enter", ["f", "lam"], encoded(0))]
    calls += [(f"encode_{min(depth, last_set)}", encoded(depth - 1), encoded(depth)) for depth in range(1, levels)]
    calls.append(("turn", encoded(levels - 1), solved(levels)))
    for depth in reversed(range(levels)):
        calls.append((f"solve_{min(depth, last_set)}", encoded(depth) + solved(depth + 1), solved(depth)))

    model = onnx.ModelProto()
    model.CopyFrom(stored)
    for function in model.functions:
        _sort_by_depth(function)
    del model.graph.node[:]
    model.graph.node.extend(helper.make_node(*call, domain=DOMAIN) for call in calls)
    return model
