"""A CRF's potentials as an ONNX graph, and their check against torch."""

import numpy as np
import onnx
import torch
from torch import Tensor

from pdvision.runtime.crf import CrfModel
from pdvision_export.agreement import checked
from pdvision_export.graph import traced
from pdvision_training.crf.exemplars import Exemplars
from pdvision_training.crf.grids import GridCrf
from pdvision_training.crf.matcher import Matcher


def _features(crf: GridCrf | Exemplars | Matcher, channels: int | None, space: tuple[int, int]) -> Tensor:
    random = torch.Generator().manual_seed(0)
    space = (4 * space[0], 4 * space[1]) if isinstance(crf, Matcher) else space
    shape = (space[1], channels or space[0]) if isinstance(crf, Exemplars) else (channels or 3 + space[0], *space)
    features = torch.rand(shape, generator=random)
    return features * getattr(crf, "std", 1) + getattr(crf, "mean", 0)


@torch.no_grad()
def crf_to_onnx(crf: GridCrf | Exemplars | Matcher, channels: int | None) -> onnx.ModelProto:
    example = _features(crf, channels, (11, 13))
    return traced(
        crf,
        lambda features: list(crf(features).values()),
        {"features": example},
        list(crf(example)),
        range(example.ndim),
    )


@torch.no_grad()
def largest_crf_difference(crf: GridCrf | Exemplars | Matcher, model: CrfModel) -> float:
    """As a share of each potential's size."""
    differences = []
    for space in ((20, 31), (1, 9), (2, 1)):
        features = _features(crf, model.card.channels, space)
        served = model.run(features.numpy())
        for name, trained in crf(features).items():
            error = float(np.abs(served[name] - trained.numpy()).max()) / max(float(trained.abs().max()), 1)
            differences.append(checked(error, space))
    return max(differences)
