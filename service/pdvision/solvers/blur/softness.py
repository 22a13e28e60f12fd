"""Reads the kind and the width of a blur from an image's patches, with the mean of a few small networks.

Each learns which patches to believe. One sharp patch outweighs many soft ones, since a blur leaves none sharp.
`pdvision_training.tools.fit_blur` fits their weights.
"""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pdvision.arrays import Floats
from pdvision.solvers.blur.patches import Plane, describe, telling_patches

WEIGHTS_FILE = Path(__file__).with_name("weights.npz")
KINDS = ("gaussian", "disc", "shake")
QUANTILES = (0.05, 0.3, 0.5, 0.95)  # of the width, in the order of `Softness`
WIDTH_OFFSET = 0.5  # pixels. The network gives the logarithm of the width plus this.
_MOST_PATCHES = 48
_WIDEST = 20  # pixels. The networks have seen no wider blur.


class Softness(NamedTuple):
    """What an image shows of its blur. Widths are standard deviations in pixels, where a sharp photo has 0."""

    least: float  # The true width is seldom below this,
    cautious: float  # more often above this than below,
    likeliest: float
    most: float  # and seldom above this.
    disc: float  # The chance that the blur is a disc.
    shake: float


def network(features: Any, weights: Mapping[str, Any], xp: Any = np) -> Any:
    """Return the kinds' logits and the width's quantiles for (..., patches, features). `xp` is NumPy or torch."""

    def layer(name: str, values: Any) -> Any:
        return values @ weights[name] + weights[f"{name}_bias"]

    own = layer("patch", features).clip(0)
    context = layer("context", own.mean(-2))[..., None, :]
    judged = (layer("judge", own) + context).clip(0)
    belief = layer("belief", judged)
    belief = xp.exp(belief - xp.amax(belief, -2)[..., None, :])
    pooled = (belief / belief.sum(-2)[..., None, :]).swapaxes(-1, -2) @ judged
    return layer("answer", layer("summary", pooled.reshape(*pooled.shape[:-2], -1)).clip(0))


@functools.cache
def _members() -> list[dict[str, Floats]]:
    """Return each network's weights. The file stacks them along the first axis."""
    with np.load(WEIGHTS_FILE) as stacked:
        return [dict(zip(stacked, member, strict=True)) for member in zip(*stacked.values(), strict=True)]


def softness_of(planes: list[Plane]) -> Softness | None:
    """Return the blur that the planes share, or None if they have no whole patch with any contrast."""
    patches = telling_patches(planes, _MOST_PATCHES)
    if not np.ptp(patches, (1, 2)).any():
        return None
    features = describe(patches)
    answer = np.mean([network(features, weights) for weights in _members()], 0, dtype=float)
    logits, quantiles = np.split(answer, [len(KINDS)])
    widths = (np.exp(np.sort(quantiles)) - WIDTH_OFFSET).clip(0, _WIDEST)
    return Softness(*widths.tolist(), *special.softmax(logits)[1:].tolist())
