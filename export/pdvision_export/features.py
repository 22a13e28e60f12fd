"""A CRF's potentials or an estimator as an ONNX graph, and its check against torch."""

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from pdvision.arrays import BLOCK_SIDE
from pdvision.runtime.card import FeatureCard
from pdvision.runtime.features import FeatureModel
from pdvision.solvers.stereo.cues import CUES
from pdvision_export.agreement import checked
from pdvision_export.graph import traced


def _features(network: nn.Module, card: FeatureCard, space: tuple[int, int]) -> Tensor:
    """Make a random input for the network. Where it takes any number of channels, that varies with `space` too."""
    height, width = space
    if card.needs.reads == "points":
        shape: tuple[int, ...] = (width, card.channels or height)
    elif card.needs.reads == "blocks":
        shape = (width, card.channels or height, BLOCK_SIDE, BLOCK_SIDE)
    elif card.needs.reads == "views" and card.channels:
        shape = (card.channels, 4 * height, 4 * width)  # The matcher takes multiples of 4.
    else:
        shape = (card.channels or 3 + height, height, width)
    features = torch.rand(shape, generator=torch.Generator().manual_seed(0))
    return features * getattr(network, "std", 1) + getattr(network, "mean", 0)


@torch.no_grad()
def features_to_onnx(network: nn.Module, card: FeatureCard) -> onnx.ModelProto:
    """Export a network that maps features to named arrays."""
    example = _features(network, card, (11, 13))
    outputs = list(network(example))
    return traced(
        network, lambda features: list(network(features).values()), {"features": example}, outputs, range(example.ndim)
    )


def _cues(space: tuple[int, int]) -> Tensor:
    """Make random cues whose disparities rise in steps."""
    cues = torch.rand(len(CUES), *space, generator=torch.Generator().manual_seed(0)) + 0.1
    cues[CUES.index("filled") :] += torch.arange(space[1]) // 9 * 2.5
    return cues


@torch.no_grad()
def finisher_to_onnx(finisher: nn.Module) -> onnx.ModelProto:
    """Export a stereo matcher's finishing network."""
    example = _cues((64, 96))
    outputs = list(finisher(example))
    return traced(finisher, lambda cues: list(finisher(cues).values()), {"features": example}, outputs, (1, 2))


def _differences(network: nn.Module, model: FeatureModel, features: Tensor) -> list[float]:
    served = model.run(features.numpy())
    errors = (
        float(np.abs(served[name] - trained.numpy()).max()) / max(float(trained.abs().max()), 1)
        for name, trained in network(features).items()
    )
    return [checked(error, tuple(features.shape)) for error in errors]


@torch.no_grad()
def largest_feature_difference(network: nn.Module, model: FeatureModel) -> float:
    """Return the model's largest difference from the network, as a share of each output's size, or raise."""
    differences = []
    for space in ((20, 31), (1, 9), (2, 1)):
        differences += _differences(network, model, _features(network, model.card, space))
    if model.finisher:
        for space in ((32, 32), (96, 160)):
            differences += _differences(network.get_submodule("finisher"), model.finisher, _cues(space))
    return max(differences)
