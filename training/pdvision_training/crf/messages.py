"""The messages of `pdvision.solvers.stereo.sweeps`, with gradients.

The way back sends each chain's messages again, which costs less than keeping them.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.simd import LANES, least_lane, load, minimum, splat, store, total, where_less

_NO_LABEL = 1e9


@inlined
def _send(costs: Any, steps: Any, jumps: Any, first: int, stride: int, beliefs: Any, leasts: Any, out: Any) -> None:
    """Along one chain. `beliefs` has a row a place, between infinities. `out`, if not empty, gains the messages."""
    count = beliefs.shape[1] - 2 * LANES
    for place in range(len(leasts)):
        at, row, lowest = first + place * stride, place * beliefs.shape[1] + LANES, splat(np.inf, costs)
        edge, before = min(at, at - stride), row - beliefs.shape[1]
        for label in range(0, count, LANES):
            belief = load(costs, at * count + label)
            if place:
                beside = minimum(load(beliefs, before + label - 1), load(beliefs, before + label + 1)) + steps[edge]
                sent = minimum(minimum(load(beliefs, before + label), beside) - leasts[place - 1], jumps[edge])
                belief = belief + sent
                if len(out):
                    store(out, at * count + label, load(out, at * count + label) + sent)
            store(beliefs, row + label, belief)
            lowest = minimum(lowest, belief)
        leasts[place] = least_lane(lowest)


@kernel
def _add_messages(
    costs: Any, steps: Any, jumps: Any, firsts: Any, stride: int, beliefs: Any, leasts: Any, out: Any
) -> None:
    for first in firsts:
        _send(costs, steps, jumps, first, stride, beliefs, leasts, out)
        _send(costs, steps, jumps, first + (len(leasts) - 1) * stride, -stride, beliefs, leasts, out)


@inlined
def _trace_back(
    gradient: Any, steps: Any, jumps: Any, first: int, stride: int, beliefs: Any, leasts: Any, flows: Any, outs: Any
) -> None:
    """Leaves out the lowering of each message by a constant, which no loss sees."""
    to_costs, to_steps, to_jumps = outs
    length, count = beliefs.shape[1], beliefs.shape[1] - 2 * LANES
    later, downward, upward = LANES, length + LANES, 2 * length + LANES  # The rows of `flows`.
    flows[:] = 0
    for place in range(len(leasts) - 1, 0, -1):
        at, before, least = first + place * stride, (place - 1) * length + LANES, leasts[place - 1]
        edge, jumped, stepped = min(at, at - stride), splat(0, flows), splat(0, flows)
        for label in range(0, count, LANES):
            flow, same = load(gradient, at * count + label) + load(flows, later + label), load(beliefs, before + label)
            below, above = load(beliefs, before + label - 1), load(beliefs, before + label + 1)
            beside = minimum(below, above) + steps[edge]
            near = where_less(minimum(same, beside) - least, jumps[edge], flow, 0)
            moved = where_less(beside, same, near, 0)
            store(flows, later + label, near - moved)
            store(flows, downward + label, where_less(below, above, moved, 0))
            store(flows, upward + label, where_less(below, above, 0, moved))
            jumped, stepped = jumped + (flow - near), stepped + moved
        to_best = total(jumped)
        to_jumps[edge] += to_best
        to_steps[edge] += total(stepped)
        for label in range(0, count, LANES):
            flow = load(flows, later + label) + load(flows, downward + label + 1) + load(flows, upward + label - 1)
            store(flows, later + label, flow)
        best = 0
        while best < count - 1 and beliefs[place - 1, LANES + best] > least:
            best += 1
        flows[0, LANES + best] += to_best
        for label in range(0, count, LANES):
            target = (at - stride) * count + label
            store(to_costs, target, load(to_costs, target) + load(flows, later + label))


@kernel
def _add_gradients(
    costs: Any,
    steps: Any,
    jumps: Any,
    firsts: Any,
    stride: int,
    beliefs: Any,
    leasts: Any,
    gradient: Any,
    flows: Any,
    outs: Any,
) -> None:
    for first in firsts:
        for start, way in ((first, stride), (first + (len(leasts) - 1) * stride, -stride)):
            _send(costs, steps, jumps, start, way, beliefs, leasts, outs[0][:0])
            _trace_back(gradient, steps, jumps, start, way, beliefs, leasts, flows, outs)


def flat(tensor: Tensor) -> Any:
    return tensor.detach().contiguous().cpu().numpy().ravel()


class _MinMarginals(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, costs: Tensor, steps: Tensor, jumps: Tensor, axis: int) -> Tensor:
        arrays, (*space, count) = [flat(tensor) for tensor in (costs, steps, jumps)], costs.shape
        firsts = np.arange(len(arrays[1])).reshape(space).take(0, axis).ravel()
        beliefs = np.full((space[axis], count + 2 * LANES), np.inf, arrays[0].dtype)
        ctx.chains = *arrays, firsts, int(np.prod(space[axis:][1:])), beliefs, beliefs[:, 0].copy()
        marginals = arrays[0].copy()
        _add_messages(*ctx.chains, marginals)
        return torch.from_numpy(marginals).view(costs.shape).to(costs.device)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        incoming, steps = flat(gradient), ctx.chains[1]
        outs = incoming.copy(), np.zeros_like(steps), np.zeros_like(steps)
        _add_gradients(*ctx.chains, incoming, np.zeros((3, gradient.shape[-1] + 2 * LANES), steps.dtype), outs)
        to_costs, *others = (torch.from_numpy(out).to(gradient.device) for out in outs)
        return to_costs.view(gradient.shape), *(other.view(gradient.shape[:-1]) for other in others), None


def min_marginals(costs: Tensor, weights: Tensor, step: Tensor, jump: Tensor, axis: int = -1) -> Tensor:
    """Of (*places, labels) costs, along that axis of the places, up to a constant at each.

    A change of one label after a place costs `step` times its weight, and a larger one `jump` times it.
    """
    labels = costs.shape[-1]
    if labels % LANES:
        return min_marginals(F.pad(costs, (0, -labels % LANES), value=_NO_LABEL), weights, step, jump, axis)[
            ..., :labels
        ]
    return _MinMarginals.apply(costs, step * weights, jump * weights, axis)
