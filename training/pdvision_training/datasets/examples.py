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
    return [torch.from_numpy(np.stack(field)) for field in zip(*examples, strict=True)]


class CropDataset(ABC):
    recipe: Recipe
    images: int
    validation: list[Example]

    @abstractmethod
    def draw(self, random: np.random.Generator, size: int) -> Example: ...

    def batch(self, step: int, random: np.random.Generator) -> list[Tensor]:
        """The fields of an `Example`, with a batch axis."""
        size = int(random.choice(self.recipe.data.crops))
        return stacked([self.draw(random, size) for _ in range(self.recipe.data.batch)])


def scalar(value: float, like: Floats) -> Floats:
    return np.full([1] * like.ndim, value, np.float32)


def normalised_by_itself(image: Floats, weights: Floats, target: Floats) -> Example:
    return Example(image, weights, scalar(image.mean(), image), scalar(max(image.std(), _LEAST_STD), image), target)


def random_crop(image: Floats, size: int, random: np.random.Generator) -> Floats:
    """Of a (channels, *space) image, mirrored outwards if it is too small."""
    if min(image.shape[1:]) < size:
        image = np.pad(image, [(0, 0)] + [(0, max(size - side, 0)) for side in image.shape[1:]], "symmetric")
    starts = [random.integers(side - size + 1) for side in image.shape[1:]]
    return image[(slice(None), *(slice(start, start + size) for start in starts))]


def random_turn(random: np.random.Generator, axes: int) -> tuple[list[int], list[int]]:
    """A symmetry of the grid: the axes to mirror, and then their new order."""
    return [axis for axis in range(axes) if random.random() < 0.5], random.permutation(axes).tolist()


def turned(image: Floats, mirrored: list[int], order: list[int]) -> Floats:
    return np.flip(image, tuple(axis + 1 for axis in mirrored)).transpose(0, *(axis + 1 for axis in order))
