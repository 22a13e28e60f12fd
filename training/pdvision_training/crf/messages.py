"""The messages of `pdvision.solvers.stereo.sweeps`, with gradients."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdvision.solvers.jit import allocating


@allocating
def _send(costs: Any, jumps: Any, steps: Any, messages: Any, sources: Any) -> None:
    """Along the second axis. `sources` is the label of the place before that each message came from."""
    chains, length, count = costs.shape
    belief = np.full(count + 2, np.inf, costs.dtype)
    for chain in range(chains):
        for place in range(1, length):
            own, arrived = costs[chain, place - 1], messages[chain, place - 1]
            for label in range(count):
                belief[label + 1] = own[label] + arrived[label]
            best, least = 0, belief[1]
            for label in range(1, count):
                if belief[label + 1] < least:
                    best, least = label, belief[label + 1]
            step, ceiling = steps[chain, place - 1], least + jumps[chain, place - 1]
            sent, origins = messages[chain, place], sources[chain, place]
            for label in range(count):
                below, same, above = belief[label] + step, belief[label + 1], belief[label + 2] + step
                value, source = (below, label - 1) if below < same else (same, label)
                value, source = (above, label + 1) if above < value else (value, source)
                value, source = (ceiling, -1 - best) if ceiling < value else (value, source)
                sent[label], origins[label] = value - least, source


@allocating
def _trace_back(gradient: Any, sources: Any, to_costs: Any, to_jumps: Any, to_steps: Any) -> None:
    """Leaves out the lowering of each message by a constant, which no loss sees."""
    chains, length, count = gradient.shape
    for chain in range(chains):
        for place in range(length - 1, 0, -1):
            direct, later, origins = gradient[chain, place], to_costs[chain, place], sources[chain, place]
            earlier, jumped, stepped, best = to_costs[chain, place - 1], 0.0, 0.0, 0
            for label in range(count):
                flow, source = direct[label] + later[label], origins[label]
                if source < 0:
                    jumped, best = jumped + flow, -1 - source
                else:
                    earlier[np.uintp(source)] += flow
                    stepped += flow * (source != label)
            earlier[best] += jumped
            to_jumps[chain, place - 1], to_steps[chain, place - 1] = jumped, stepped


class _Forwards(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, costs: Tensor, jumps: Tensor, steps: Tensor) -> Tensor:
        arrays = [tensor.detach().contiguous().cpu().numpy() for tensor in (costs, jumps, steps)]
        messages, ctx.sources = np.zeros_like(arrays[0]), np.empty(costs.shape, np.int16)
        _send(*arrays, messages, ctx.sources)
        return torch.from_numpy(messages).to(costs.device)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        flows = gradient.contiguous().cpu().numpy()
        results = np.zeros_like(flows), np.zeros_like(flows[..., 0]), np.zeros_like(flows[..., 0])
        _trace_back(flows, ctx.sources, *results)
        return tuple(torch.from_numpy(result).to(gradient.device) for result in results)


def min_marginals(costs: Tensor, weights: Tensor, step: Tensor, jump: Tensor) -> Tensor:
    """Of (*chains, length, labels) costs, up to a constant at each place.

    A change of one label after place i costs `step` * `weights[..., i]`, and a larger one `jump` times it.
    """
    chains, weights = costs.flatten(0, -3), weights.flatten(0, -2)
    mirrored = weights.roll(1, 1).flip(1)
    backwards = _Forwards.apply(chains.flip(1), jump * mirrored, step * mirrored).flip(1)
    return (chains + _Forwards.apply(chains, jump * weights, step * weights) + backwards).view_as(costs)
