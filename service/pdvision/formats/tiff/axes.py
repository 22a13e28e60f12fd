"""From the axes that a TIFF names to the few that tasks know, and back."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

IMAGES = "N"  # A file's separate images, and whatever else is neither space, time nor channel.
UNNAMED = "Q"
_WAVELENGTH = "E"


def _meanings(file_axes: str) -> str:
    """Give each of tifffile's letters its meaning. Positions, tiles, angles, phases and the like all become N."""
    meanings = ""
    for letter in file_axes:
        if letter in "TZCYX" + UNNAMED:
            meanings += letter
        elif letter == _WAVELENGTH and "C" not in file_axes:
            meanings += "C"
        else:
            meanings += IMAGES
    return meanings


def _order(meanings: str) -> list[int]:
    """Return the order of the axes that puts each N beside the first."""
    first = meanings.find(IMAGES)
    return sorted(range(len(meanings)), key=lambda axis: first if meanings[axis] == IMAGES else axis)


def task_axes(file_axes: str, shape: tuple[int, ...]) -> tuple[str, tuple[int, ...]]:
    """Return the axes and the shape that tasks see, in which all axes of separate images are one."""
    meanings = _meanings(file_axes)
    images = math.prod(size for meaning, size in zip(meanings, shape, strict=True) if meaning == IMAGES)
    axes = ""
    sizes = []
    for meaning, size in zip(meanings, shape, strict=True):
        if meaning == IMAGES and IMAGES in axes:
            continue
        axes += meaning
        sizes.append(images if meaning == IMAGES else size)
    return axes, tuple(sizes)


def for_tasks(values: NDArray[Any], file_axes: str) -> NDArray[Any]:
    """Rearrange (*file's axes, ...) as (*tasks' axes, ...)."""
    count = len(file_axes)
    _, shape = task_axes(file_axes, values.shape[:count])
    moved = np.moveaxis(values, _order(_meanings(file_axes)), range(count))
    return moved.reshape(*shape, *values.shape[count:])


def for_the_file(values: NDArray[Any], file_axes: str, shape: tuple[int, ...]) -> NDArray[Any]:
    """Undo `for_tasks`, for a file of this shape."""
    order = _order(_meanings(file_axes))
    samples = values.shape[len(task_axes(file_axes, shape)[0]) :]
    moved = values.reshape(*(shape[axis] for axis in order), *samples)
    return np.moveaxis(moved, range(len(order)), order)
