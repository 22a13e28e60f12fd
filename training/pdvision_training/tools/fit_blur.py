"""Fits the networks that read a blur's kind and width for `deblur`, and writes their weights into the package.

The folder holds sharp photos. Every ninth is left out, for tuning what `deblur` makes of the network's answer.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image

from pdvision.arrays import Floats
from pdvision.formats import image_files
from pdvision.solvers.blur.patches import Plane, describe, telling_patches
from pdvision.solvers.blur.softness import KINDS, QUANTILES, WEIGHTS_FILE, WIDTH_OFFSET, network
from pdvision_training.tools.blurs import Picture, Random, example

LEFT_OUT_EVERY = 9
PATCHES = 24  # of each example
HIDDEN = 64
BELIEFS = 3  # ways of weighing the patches
BATCH = 128
LEARNING_RATE = 6e-3
KIND_WEIGHT = 0.1  # in the loss, beside the width's
NO_KIND = -1
BEST_PATCHES, OTHER_PATCHES = 6, 8  # of those, in a step that varies its examples

Weights = dict[str, torch.Tensor]


class Training(NamedTuple):
    epochs: int
    weight_decay: float
    feature_noise: float  # Without any, the examples are not varied.


# The first network is the keenest on slight blurs. The others learn fewer examples by heart.
MEMBERS = (Training(25, 0.05, 0), Training(14, 0.3, 0.12), Training(14, 0.1, 0.3))


class Examples(NamedTuple):
    features: torch.Tensor  # (examples, patches, features)
    kinds: torch.Tensor
    widths: torch.Tensor


def simulate(photos: list[Picture], count: int, random: Random) -> Examples:
    """Return the features and the truth of so many simulated pictures."""
    features: list[Floats] = []
    kinds = []
    widths = []
    while len(features) < count:
        image, kind, width = example(photos, random)
        patches = telling_patches([Plane(image)], PATCHES)
        if np.ptp(patches, (1, 2)).any():
            features.append(describe(patches)[np.arange(PATCHES) % len(patches)])
            kinds.append(KINDS.index(kind) if kind else NO_KIND)
            widths.append(width)
    return Examples(torch.from_numpy(np.stack(features)), torch.tensor(kinds), torch.tensor(widths))


def loss_of(weights: Weights, examples: Examples) -> torch.Tensor:
    """Return the pinball loss of the width's quantiles, plus the cross-entropy of the kind."""
    logits, quantiles = network(examples.features, weights, torch).split([len(KINDS), len(QUANTILES)], 1)
    errors = torch.log(examples.widths + WIDTH_OFFSET)[:, None] - quantiles
    pinball = (errors * torch.tensor(QUANTILES) - errors.clip(max=0)).mean()
    return pinball + KIND_WEIGHT * torch.nn.functional.cross_entropy(logits, examples.kinds, ignore_index=NO_KIND)


def varied(examples: Examples, noise: float) -> Examples:
    """Return each example's best patches and a few of the others, with noise on their features."""
    if not noise:
        return examples
    others = BEST_PATCHES + torch.randperm(PATCHES - BEST_PATCHES)[:OTHER_PATCHES]
    features = examples.features[:, torch.cat([torch.arange(BEST_PATCHES), others])]
    return examples._replace(features=features + noise * torch.randn_like(features[:, :1]))


def initial_weights(features: int) -> Weights:
    shapes = {
        "patch": (features, HIDDEN),
        "context": (HIDDEN, HIDDEN),
        "judge": (HIDDEN, HIDDEN),
        "belief": (HIDDEN, BELIEFS),
        "summary": (BELIEFS * HIDDEN, HIDDEN),
        "answer": (HIDDEN, len(KINDS) + len(QUANTILES)),
    }
    weights = {name: torch.randn(shape) / shape[0] ** 0.5 for name, shape in shapes.items()}
    weights |= {f"{name}_bias": torch.zeros(shape[1]) for name, shape in shapes.items()}
    return {name: values.requires_grad_() for name, values in weights.items()}


def fit(examples: Examples, training: Training) -> Weights:
    """Return the network's weights. It learns on decorrelated features, and its first layer then takes that step in."""
    rows = examples.features.flatten(0, 1)
    mean = rows.mean(0)
    variances, directions = torch.linalg.eigh(torch.cov(rows[::7].T))
    whitening = directions / (variances + variances.median()).sqrt()
    examples = examples._replace(features=(examples.features - mean) @ whitening)

    torch.manual_seed(0)
    weights = initial_weights(len(mean))
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=training.weight_decay, fused=True)
    epoch_batches = [torch.randperm(len(examples.kinds)).split(BATCH) for _ in range(training.epochs)]
    batches = list(itertools.chain.from_iterable(epoch_batches))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, LEARNING_RATE, len(batches), pct_start=0.1)
    for batch in batches:
        optimiser.zero_grad()
        loss_of(weights, varied(Examples(*(column[batch] for column in examples)), training.feature_noise)).backward()
        optimiser.step()
        schedule.step()

    weights = {name: values.detach() for name, values in weights.items()}
    weights["patch"] = whitening @ weights["patch"]
    weights["patch_bias"] -= mean @ weights["patch"]
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--examples", type=int, default=30_000)
    arguments = parser.parse_args()
    files = [file for number, file in enumerate(image_files(arguments.folder)) if number % LEFT_OUT_EVERY]
    photos = [np.asarray(Image.open(file).convert("L"), np.float32) / 255 for file in files]
    examples = simulate(photos, arguments.examples, np.random.default_rng(0))
    members = [fit(examples, training) for training in MEMBERS]
    stacked: dict[str, Any] = {name: np.stack([member[name].numpy() for member in members]) for name in members[0]}
    np.savez_compressed(WEIGHTS_FILE, **stacked)


if __name__ == "__main__":
    main()
