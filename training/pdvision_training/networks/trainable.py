"""A PD-CNN and its examples, as the training loop sees them."""

import math

import numpy as np
import torch
from torch import Tensor

from pdvision.solvers.mrf.level_sets.lifted import zero_level
from pdvision_training.datasets.examples import CropDataset, Example, stacked
from pdvision_training.loop.trainable import Batch, Metric, Trainable
from pdvision_training.losses import batch_loss
from pdvision_training.networks.pdcnn import PDCNN
from pdvision_training.recipe import Recipe

_RANGE_EXAMPLES = 200
_LEAST_ERROR = 1e-6  # That is 60 dB. An example that is solved exactly would otherwise decide the mean.


def psnr(mean_squared_error: float) -> float:
    """Return the PSNR of an image whose range is 1."""
    return -10 * math.log10(max(mean_squared_error, _LEAST_ERROR))


class NetworkTrainable(Trainable):
    """A PD-CNN that learns from examples with targets."""

    metric = Metric("PSNR, dB", higher_is_better=True)

    def __init__(self, recipe: Recipe, dataset: CropDataset, device: str) -> None:
        self.recipe = recipe
        self.device = device
        self.dataset = dataset
        self.images = dataset.images
        torch.manual_seed(recipe.training.seed)
        self.model: PDCNN = PDCNN(recipe.network, recipe.needs).to(device)
        layout = torch.channels_last if recipe.network.axes == 2 else torch.channels_last_3d
        self.model.to(memory_format=layout)  # type: ignore[call-overload]

    def draw(self, step: int, random: np.random.Generator) -> Batch:
        fields = self.dataset.batch(step, random)
        # Varying the depth teaches the shared weights to work at any.
        levels = self.recipe.network.levels or max(self.model.level_count(fields[0]) - int(random.integers(2)), 1)
        return Batch(fields, levels)

    def loss(self, batch: Batch) -> Tensor:
        image, weights, mean, std, target = batch.tensors
        in_bfloat16 = self.recipe.training.precision == "bfloat16"
        with torch.autocast(image.device.type, torch.bfloat16, in_bfloat16, cache_enabled=False):
            changes = self.model.changes(image, weights, mean, std, batch.levels)
        return batch_loss(self.recipe, changes, image, weights, std, target)

    @torch.no_grad()
    def result(self, example: Example) -> Tensor:
        """Return the network's answer to one example, as a batch of one on the host."""
        *inputs, _ = stacked([example])
        return self.model(*(tensor.to(self.device) for tensor in inputs)).cpu()

    def score(self, result: Tensor, example: Example) -> float:
        """Return the PSNR of a result, where the example's target is known."""
        errors = result[0].numpy() - example.target
        return psnr(float(np.square(errors[np.isfinite(example.target)]).mean()))

    def validate(self) -> float:
        return float(np.mean([self.score(self.result(example), example) for example in self.dataset.validation]))

    def trained_range(self) -> tuple[float, float]:
        """Return the range of the normalised weights or noise levels that the network sees, less the rarest 2%."""
        if self.recipe.needs.lifted:
            return self.recipe.data.weights
        random = np.random.default_rng(0)
        examples = [self.dataset.draw(random, min(self.recipe.data.crops)) for _ in range(_RANGE_EXAMPLES)]
        seen = [self.recipe.needs.normalised(example.weights.mean(), example.std.item()) for example in examples]
        low, high = np.percentile(seen, [1, 99])
        return float(low), float(high)


class LiftedTrainable(NetworkTrainable):
    """A 3D PD-CNN that learns to solve lifted labelling problems."""

    metric = Metric("labels wrong by more than 1, %", higher_is_better=False)

    def validate(self) -> float:
        errors = []
        for example in self.dataset.validation:
            solution = self.result(example)[0, 0].numpy()
            target = example.target[0]
            errors.append(np.abs(zero_level(solution) - zero_level(target))[np.isfinite(target[0])])
        return 100 * float(np.mean(np.concatenate(errors) > 1))
