"""The messages of `pdvision.solvers.stereo.sweeps`, with gradients.

The way back sends each chain's messages again, which costs less than keeping them. On a GPU, tensor
operations take the kernels' place.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.simd import LANES, least_lane, load, minimum, splat, store, total, where_less

_NO_LABEL = 1e9  # The cost of the labels that only fill the last vector.


@inlined
def _send(costs: Any, steps: Any, jumps: Any, first: int, stride: int, beliefs: Any, leasts: Any, out: Any) -> None:
    """Send the messages along one chain, and add them to `out` unless it is empty.

    `beliefs` gets a row for each place, with a vector of infinities at both ends, and `leasts` each row's minimum.
    """
    count = beliefs.shape[1] - 2 * LANES
    for place in range(len(leasts)):
        at = first + place * stride
        edge = min(at, at - stride)
        row = place * beliefs.shape[1] + LANES
        before = row - beliefs.shape[1]
        lowest = splat(np.inf, costs)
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
    """Carry the gradient back along one chain, each message's to the term that was its minimum.

    That term kept the label, took a step to the next label, or jumped to the best one. The lowering of each message by
    a constant is left out, since no loss sees it.
    """
    to_costs, to_steps, to_jumps = outs
    length = beliefs.shape[1]
    count = length - 2 * LANES
    later, downward, upward = LANES, length + LANES, 2 * length + LANES  # The rows of `flows`.
    flows[:] = 0
    for place in range(len(leasts) - 1, 0, -1):
        at = first + place * stride
        edge = min(at, at - stride)
        before = (place - 1) * length + LANES
        least = leasts[place - 1]
        jumped, stepped = splat(0, flows), splat(0, flows)
        for label in range(0, count, LANES):
            flow = load(gradient, at * count + label) + load(flows, later + label)
            same = load(beliefs, before + label)
            below, above = load(beliefs, before + label - 1), load(beliefs, before + label + 1)
            beside = minimum(below, above) + steps[edge]
            near = where_less(minimum(same, beside) - least, jumps[edge], flow, 0)
            moved = where_less(beside, same, near, 0)
            store(flows, later + label, near - moved)
            store(flows, downward + label, where_less(below, above, moved, 0))
            store(flows, upward + label, where_less(below, above, 0, moved))
            jumped = jumped + (flow - near)
            stepped = stepped + moved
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


def runs_kernels(tensor: Tensor) -> bool:
    """Return whether the CPU's kernels are to work on this tensor."""
    return tensor.is_cpu


def flat(tensor: Tensor) -> Any:
    """Return a tensor's values as a flat array on the host, as the kernels take them."""
    return tensor.detach().contiguous().cpu().numpy().ravel()


class _MinMarginals(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, costs: Tensor, steps: Tensor, jumps: Tensor, axis: int) -> Tensor:
        *space, labels = costs.shape
        flat_costs = flat(costs)
        firsts = np.arange(steps.numel()).reshape(space).take(0, axis).ravel()
        stride = math.prod(space[axis:][1:])
        beliefs = np.full((space[axis], labels + 2 * LANES), np.inf, flat_costs.dtype)
        leasts = np.empty(space[axis], flat_costs.dtype)
        ctx.chains = flat_costs, flat(steps), flat(jumps), firsts, stride, beliefs, leasts
        marginals = flat_costs.copy()
        _add_messages(*ctx.chains, marginals)
        return torch.from_numpy(marginals).view(costs.shape).to(costs.device)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        *space, labels = gradient.shape
        incoming = flat(gradient)
        flows = np.zeros((3, labels + 2 * LANES), incoming.dtype)
        places = math.prod(space)
        outs = incoming.copy(), np.zeros(places, incoming.dtype), np.zeros(places, incoming.dtype)
        _add_gradients(*ctx.chains, incoming, flows, outs)
        to_costs, to_steps, to_jumps = (torch.from_numpy(out).to(gradient.device) for out in outs)
        return to_costs.view(gradient.shape), to_steps.view(space), to_jumps.view(space), None


def _messages_by_tensors(costs: Tensor, steps: Tensor, jumps: Tensor) -> Tensor:
    """Return what each place hears from those before it. The places are the first axis, and the labels the last."""
    messages = [torch.zeros_like(costs[0])]
    for cost, step, jump in zip(*(part[:-1].unbind() for part in (costs, steps, jumps)), strict=True):
        belief = cost + messages[-1]
        least = belief.amin(-1, keepdim=True)
        padded = F.pad(belief, (1, 1), value=_NO_LABEL)
        beside = padded[..., :-2].minimum(padded[..., 2:]) + step
        messages.append(belief.minimum(beside).minimum(least + jump) - least.detach())
    return torch.stack(messages)


def _min_marginals_by_tensors(costs: Tensor, steps: Tensor, jumps: Tensor, axis: int) -> Tensor:
    """Do what the kernels do, for all chains and both directions at once."""
    along = costs.movedim(axis - 1, 0)
    both_ways = [torch.stack([along, along.flip(0)], 1)]
    for penalties in (steps, jumps):
        forwards = penalties.movedim(axis, 0)[..., None]
        both_ways.append(torch.stack([forwards, forwards.flip(0).roll(-1, 0)], 1))
    forward, backward = _messages_by_tensors(*both_ways).unbind(1)
    return costs + (forward + backward.flip(0)).movedim(0, axis - 1)


def min_marginals(costs: Tensor, weights: Tensor, step: Tensor, jump: Tensor, axis: int = -1) -> Tensor:
    """Return the min-marginals of (*places, labels) costs along an axis of the places, up to a constant at each.

    A change of one label after a place costs `step` times its weight, and a larger one `jump` times it.
    """
    if not runs_kernels(costs):
        return _min_marginals_by_tensors(costs, step * weights, jump * weights, axis)
    labels = costs.shape[-1]
    if labels % LANES:
        padded = F.pad(costs, (0, -labels % LANES), value=_NO_LABEL)
        return min_marginals(padded, weights, step, jump, axis)[..., :labels]
    return _MinMarginals.apply(costs, step * weights, jump * weights, axis)
