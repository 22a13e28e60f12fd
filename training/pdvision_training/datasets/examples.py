"""What every data set gives the trainer."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdvision.arrays import Floats
from pdvision_training.recipe import Recipe

_LEAST_STD = 1e-3


class Example(NamedTuple):
    """The arguments of `PDCNN.forward` and its wanted result, without the batch axis."""

    image: Floats
    weights: Floats
    mean: Floats
    std: Floats
    target: Floats


def stacked(examples: list[Example]) -> list[Tensor]:
    """Join examples into a batch: a tensor for each field."""
    return [torch.from_numpy(np.stack(field)) for field in zip(*examples, strict=True)]


class CropDataset(ABC):
    """A source of random square crops to train on, and of fixed examples to validate on."""

    recipe: Recipe
    images: int
    validation: list[Example]

    @abstractmethod
    def draw(self, random: np.random.Generator, size: int) -> Example:
        """Return a random example whose sides are `size`."""

    def batch(self, step: int, random: np.random.Generator) -> list[Tensor]:
        """Return the fields of an `Example` with a batch axis, at one of the recipe's sizes."""
        size = int(random.choice(self.recipe.data.crops))
        return stacked([self.draw(random, size) for _ in range(self.recipe.data.batch)])


def scalar(value: float, like: Floats) -> Floats:
    """Return one number as an array that broadcasts against `like`."""
    return np.full([1] * like.ndim, value, np.float32)


def normalised_by_itself(image: Floats, weights: Floats, target: Floats) -> Example:
    """Make an example whose mean and standard deviation are the image's own."""
    return Example(image, weights, scalar(image.mean(), image), scalar(max(image.std(), _LEAST_STD), image), target)


def random_crop(image: Floats, size: int, random: np.random.Generator) -> Floats:
    """Crop a (channels, *space) image, which is mirrored outwards if it is too small."""
    if min(image.shape[1:]) < size:
        padding = [(0, max(size - side, 0)) for side in image.shape[1:]]
        image = np.pad(image, [(0, 0), *padding], "symmetric")
    starts = [random.integers(side - size + 1) for side in image.shape[1:]]
    window = [slice(start, start + size) for start in starts]
    return image[:, *window]


def random_turn(random: np.random.Generator, axes: int) -> tuple[list[int], list[int]]:
    """Draw a symmetry of the grid: the axes to mirror, and then their new order."""
    mirrored = [axis for axis in range(axes) if random.random() < 0.5]
    return mirrored, random.permutation(axes).tolist()


def turned(image: Floats, mirrored: list[int], order: list[int]) -> Floats:
    """Apply a symmetry from `random_turn` to a (channels, *space) image."""
    return np.flip(image, tuple(axis + 1 for axis in mirrored)).transpose(0, *(axis + 1 for axis in order))
