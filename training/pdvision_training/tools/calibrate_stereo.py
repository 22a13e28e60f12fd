"""Refits a stereo checkpoint's confidence on its recipe's whole scenes, and saves the checkpoint in place.

Training sees small crops with harsh exposures, so it leaves the lowest confidences too modest for real frames.
A logistic regression corrects the finishing network's last layer. No disparity changes.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pdvision_training.checkpoint import Checkpoint
from pdvision_training.crf.joint import cues_of_scene
from pdvision_training.crf.matcher import Matcher
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.datasets.scenes import read_scene, split_paths, standardised_scene
from pdvision_training.networks.finisher import TOLERANCES

_PIXELS_A_SCENE = 30_000  # The same for all, so that sparse truth counts as much as dense truth.
_SPARE_LABELS = 16  # Searched beyond the largest true disparity.
_MOST_ITERATIONS = 60
_RIDGE = 1e-5  # It keeps a feature that is seldom active from getting a huge weight.


class Pixels(NamedTuple):
    """For some known pixels: what the confidence is computed from, its log odds, and whether the pixel is right."""

    features: Tensor
    odds: Tensor
    is_right: Tensor


@torch.no_grad()
def sampled_pixels(matcher: Matcher, scenes: list[Path]) -> Pixels:
    """Run the model on whole scenes, and draw known pixels from each."""
    assert matcher.finisher
    random = np.random.default_rng(0)
    samples = []
    for path in scenes:
        scene = standardised_scene(read_scene(path))
        cues = cues_of_scene(matcher, scene, int(np.nanmax(scene.truth)) + _SPARE_LABELS)
        finish = matcher.finisher.finish(cues[None])
        rows, columns = random.choice(np.argwhere(np.isfinite(scene.truth)), _PIXELS_A_SCENE).T
        errors = (finish.disparity[0, 0, rows, columns] - torch.from_numpy(scene.truth[rows, columns])).abs()
        is_right = errors[:, None] < torch.tensor(TOLERANCES)
        samples.append(Pixels(finish.evidence[0][:, rows, columns].T, finish.odds[0][:, rows, columns].T, is_right))
    return Pixels(*(torch.cat(column).double() for column in zip(*samples, strict=True)))


def correction(features: Tensor, odds: Tensor, is_right: Tensor) -> Tensor:
    """Return the weights, and last the bias, whose sum over the features best corrects one tolerance's log odds."""
    features = F.pad(features, (0, 1), value=1)
    weights = features.new_zeros(features.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=_MOST_ITERATIONS, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        value = F.binary_cross_entropy_with_logits(odds + features @ weights, is_right) + _RIDGE * weights @ weights
        value.backward()
        return value

    optimiser.step(loss)
    return weights.detach()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="a stereo checkpoint with a finishing network")
    parser.add_argument("data", type=Path, help="the folder that it was trained on")
    arguments = parser.parse_args()
    state = Checkpoint.load(arguments.checkpoint)
    recipe = state.recipe
    if not isinstance(recipe, CrfRecipe) or not recipe.network.finish:
        parser.error(f"{arguments.checkpoint} holds no stereo model with a finishing network.")
    matcher = Matcher(recipe)
    matcher.load_state_dict(state.weights)
    assert matcher.finisher

    training, validation = split_paths(arguments.data, recipe.data.scenes, recipe.data.validation, recipe.data.held_out)
    features, odds, is_right = sampled_pixels(matcher, sorted({*training, *validation}))
    corrections = [correction(features, odds[:, index], is_right[:, index]) for index in range(len(TOLERANCES))]
    matcher.finisher.add_to_odds(torch.stack(corrections).float())
    state.weights = matcher.state_dict()
    state.save(arguments.checkpoint)
    print(f"Saved {arguments.checkpoint}. Export it again.")


if __name__ == "__main__":
    main()
