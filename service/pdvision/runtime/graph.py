"""Unrolls a stored network to any number of levels.

`model.onnx` keeps each set of weights once, in ONNX functions: `encode_k` goes down a level and
`solve_k` up, and the last k serves all deeper levels. onnxruntime inlines the calls, so each level
gets nodes of its own and CUDA tunes each for one shape.
"""

import onnx
from onnx import helper

DOMAIN = "pdvision"


def unrolled(stored: onnx.ModelProto, levels: int) -> onnx.ModelProto:
    """A model from the normalised image `f` and weights `lam` to `change`, the normalised result minus `f`."""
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
    del model.graph.node[:]
    model.graph.node.extend(helper.make_node(*call, domain=DOMAIN) for call in calls)
    return model
