"""Splits a user's own examples, so that validation sees no scene that training does."""

import itertools
from typing import TypeVar

import numpy as np

from pdvision_training.datasets.examples import Example

_Item = TypeVar("_Item")
_FEWEST_FILES = 4  # One in so many is held out. With fewer, a strip of each frame is held out instead.
_LEAST_SIDE_TO_CUT = 64
_VALIDATION_SIDE = 256


def spread(items: list[_Item], count: int) -> list[_Item]:
    """Return at most so many of the items, evenly spread."""
    count = min(count, len(items))
    return [items[int((place + 0.5) * len(items) / count)] for place in range(count)]


def _part(example: Example, window: tuple[slice, slice]) -> Example:
    return example._replace(image=example.image[:, *window], target=example.target[:, *window])


def _cut_in_two(example: Example) -> tuple[Example, Example]:
    """Return the part to train on, and the last quarter of the longer side. A tiny image serves for both."""
    height, width = example.image.shape[1:]
    if max(height, width) < _LEAST_SIDE_TO_CUT:
        return example, example
    cut = max(height, width) * 3 // 4
    if height > width:
        return _part(example, np.s_[:cut, :]), _part(example, np.s_[cut:, :])
    return _part(example, np.s_[:, :cut]), _part(example, np.s_[:, cut:])


def _validation_window(example: Example, random: np.random.Generator) -> Example:
    top, left = (random.integers(max(side - _VALIDATION_SIDE, 0) + 1) for side in example.image.shape[1:])
    return _part(example, np.s_[top : top + _VALIDATION_SIDE, left : left + _VALIDATION_SIDE])


def held_out(by_file: list[list[Example]], count: int) -> tuple[list[Example], list[Example]]:
    """Return the examples to train on, and at most `count` to validate on, which come from the first files."""
    if len(by_file) >= _FEWEST_FILES:
        held_files = min(count, len(by_file) // _FEWEST_FILES)
        held = list(itertools.chain(*by_file[:held_files]))
        training = list(itertools.chain(*by_file[held_files:]))
    else:
        parts = [_cut_in_two(example) for example in itertools.chain(*by_file)]
        training = [rest for rest, _ in parts]
        held = [strip for _, strip in parts]
    random = np.random.default_rng(0)
    windows = [_validation_window(example, random) for example in held]
    return training, spread([window for window in windows if np.isfinite(window.target).any()], count)
