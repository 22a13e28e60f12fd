"""Checks an exported model against its network, by the path that the service takes."""

import numpy as np
import torch

from pdvision.arrays import drop_leaving_edges
from pdvision.runtime.model import Model
from pdvision_training.errors import TrainingError
from pdvision_training.networks.pdcnn import PDCNN

_ALLOWED = 1e-3  # Of the image's range: a quarter of a grey level.
_SIGMA = 0.1
# Odd, even, tiny and thin sizes, at the depth that each gets and at others.
_CASES: dict[int, list[tuple[tuple[int, ...], int | None]]] = {
    2: [((64, 96), None), ((75, 131), None), ((3, 2), None), ((1, 40), None), ((33, 30), 1), ((37, 50), 8)],
    3: [((16, 24, 32), None), ((9, 21, 13), None), ((1, 3, 2), None), ((5, 9, 7), 1), ((5, 9, 7), 5)],
}


def checked(difference: float, space: tuple[int, ...]) -> float:
    """Return the difference on an input of this size, or raise if it is too large or NaN."""
    if not difference <= _ALLOWED:
        raise TrainingError(
            f"onnxruntime and torch differ by {difference:.2g} on an input of {space}. Nothing was written."
        )
    return difference


def _difference(
    network: PDCNN, model: Model, space: tuple[int, ...], levels: int | None, random: np.random.Generator
) -> float:
    axes = network.shape.axes
    waves = np.sin(np.indices((network.shape.colours, *space)).sum(0) / 7)
    image = (0.4 + 0.3 * waves + 0.3 * random.random(waves.shape)).astype(np.float32)
    edges = random.random((axes, *space), np.float32)
    drop_leaving_edges(edges)
    if network.needs.denoises:
        served = model.apply(np.moveaxis(image, 0, -1), (_SIGMA,), levels=levels)
        weights = torch.full((1, 1, 1, 1), _SIGMA)
    else:
        served = model.apply(np.moveaxis(image, 0, -1), (1.0,) * axes, edges, levels=levels)
        weights = torch.from_numpy(edges)[None]
    batch = torch.from_numpy(image)[None]
    mean, std = torch.tensor([0, 1]) if network.needs.lifted else (batch.mean(), batch.std(correction=0))
    trained = network(batch, weights, mean, std, levels)[0].numpy()
    return float(np.abs(np.moveaxis(served, -1, 0) - trained).max())


@torch.no_grad()
def largest_difference(network: PDCNN, model: Model) -> float:
    """Return how far the model's answers lie from the network's at most, or raise if that is too far."""
    random = np.random.default_rng(0)
    cases = _CASES[network.shape.axes]
    return max(checked(_difference(network, model, space, levels, random), space) for space, levels in cases)
