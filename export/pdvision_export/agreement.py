"""Checks an exported model against its network, by the path that the service takes."""

import numpy as np
import torch

from pdvision.arrays import drop_leaving_edges
from pdvision.runtime.model import Model
from pdvision_training.errors import TrainingError
from pdvision_training.networks.pdcnn import PDCNN

_ALLOWED = 1e-3  # Of the image's range: a quarter of a grey level.
# Odd, even, tiny and thin sizes, at the depth that each gets and at others.
_CASES: dict[int, list[tuple[tuple[int, ...], int | None]]] = {
    2: [((64, 96), None), ((75, 131), None), ((3, 2), None), ((1, 40), None), ((33, 30), 1), ((37, 50), 8)],
    3: [((16, 24, 32), None), ((9, 21, 13), None), ((1, 3, 2), None), ((5, 9, 7), 1), ((5, 9, 7), 5)],
}


def checked(difference: float, space: tuple[int, ...]) -> float:
    if not difference <= _ALLOWED:
        raise TrainingError(
            f"onnxruntime and torch differ by {difference:.2g} on an input of {space}. Nothing was written."
        )
    return difference


@torch.no_grad()
def largest_difference(network: PDCNN, model: Model) -> float:
    random, shape, differences = np.random.default_rng(0), network.shape, []
    for space, levels in _CASES[shape.axes]:
        waves = np.sin(np.indices((shape.colours, *space)).sum(0) / 7)
        image = (0.4 + 0.3 * waves + 0.3 * random.random(waves.shape)).astype(np.float32)
        edges = random.random((shape.axes, *space), np.float32)
        drop_leaving_edges(edges)
        if network.needs.denoises:
            served = model.apply(np.moveaxis(image, 0, -1), (0.1,), levels=levels)
            weights = torch.full((1, 1, 1, 1), 0.1)
        else:
            served = model.apply(np.moveaxis(image, 0, -1), (1.0,) * shape.axes, edges, levels=levels)
            weights = torch.from_numpy(edges)[None]
        batch = torch.from_numpy(image)[None]
        mean, std = torch.tensor([0, 1]) if network.needs.lifted else (batch.mean(), batch.std(correction=0))
        trained = network(batch, weights, mean, std, levels)[0].numpy()
        differences.append(checked(float(np.abs(np.moveaxis(served, -1, 0) - trained).max()), space))
    return max(differences)
