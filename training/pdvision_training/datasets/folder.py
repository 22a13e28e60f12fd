"""Finds, splits and reads a folder's images."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pdvision.arrays import Floats
from pdvision.formats import Raster, image_files
from pdvision.units import as_channels
from pdvision_training.datasets.recordings import decoded, read_recordings
from pdvision_training.errors import TrainingError
from pdvision_training.recipe import Architecture, Images, Recipe


class Split(NamedTuple):
    """A folder's files by their use."""

    training: list[Path]
    validation: list[Path]
    set_aside: list[Path]


def files_in(folder: Path) -> list[Path]:
    """Return the image files in a folder and its subfolders. A file stands for itself."""
    files = [folder] if folder.is_file() else image_files(folder, recursive=True)
    if not files:
        raise TrainingError(f"{folder} is no folder with images in it.")
    return files


def split(folder: Path, data: Images) -> Split:
    """Split a folder's files, alike for every seed. Files set aside are never opened; a lone image validates itself."""
    return split_files(files_in(folder), folder, data)


def split_files(files: list[Path], folder: Path, data: Images) -> Split:
    """Split files that have been found in `folder`, as `split` does."""
    if len(files) <= data.set_aside:
        raise TrainingError(f"{folder} has {len(files)} images, and data.set_aside takes {data.set_aside}. Lower it.")
    files = [files[index] for index in np.random.default_rng(0).permutation(len(files))]
    usable = files[data.set_aside :]
    held = max(min(data.validation, len(usable) // 4), 1)
    return Split(usable[held:] or usable, usable[:held], files[: data.set_aside])


def twins(folder: Path, others: Path) -> dict[Path, Path]:
    """Find for each image in `folder` the one in `others` with the same name, whatever its extension."""
    by_name: dict[Path, list[Path]] = {}
    for path in image_files(others, recursive=True):
        by_name.setdefault(path.relative_to(others).with_suffix(""), []).append(path)
    found = {}
    for path in image_files(folder, recursive=True):
        matches = by_name.get(path.relative_to(folder).with_suffix(""), [])
        if len(matches) != 1:
            raise TrainingError(f"{path} needs one image of its name in {others}, and there are {len(matches)}.")
        found[path] = matches[0]
    return found


def read_raster(path: Path) -> Raster:
    """Read a file whose values are all finite."""
    raster = decoded(path)
    if not raster.values.size or not np.isfinite(raster.values).all():
        raise TrainingError(f"{path} is empty, or holds NaN or infinity.")
    return raster


def read_image(path: Path, shape: Architecture) -> Floats:
    """Read an image as (colours, *space), in the service's units."""
    raster = read_raster(path)
    values = raster.values[..., None] if raster.values.ndim == shape.axes else raster.values
    is_other_kind = raster.is_picture and raster.pages != (shape.axes == 3)
    fits = values.ndim == shape.axes + 1 and not is_other_kind
    image = as_channels(values, shape.colours) if fits else None
    if image is None:
        raise TrainingError(f"{path} is no grey or RGB {'volume' if shape.axes == 3 else 'image'}.")
    return image


def _stretched(image: Floats) -> Floats:
    """Scale an image to [0, 1], so that a recipe's weights and noise levels suit faint and float images too."""
    return (image - image.min()) / (np.ptp(image) or np.float32(1))


def read_stretched(path: Path, shape: Architecture, axes: str | None = None) -> list[Floats]:
    """Read each frame of a file, or its one volume, as (colours, *space) in [0, 1]."""
    if shape.axes == 3:
        return [_stretched(read_image(path, shape))]
    frames = []
    for recording in read_recordings(path, axes):
        for number in range(len(recording)):
            frame = as_channels(recording.frame(number), shape.colours)
            if frame is None:
                raise TrainingError(f"{path} is no grey or RGB image.")
            frames.append(_stretched(frame))
    return frames


def read_clean_images(folder: Path, recipe: Recipe) -> tuple[list[Floats], list[Floats]]:
    """Return the images to train on, and those to validate on: the last frame of each file that is held out."""
    files = split(folder, recipe.data)
    training = [frame for path in files.training for frame in read_stretched(path, recipe.network, recipe.data.axes)]
    if files.training == files.validation:  # A lone file
        return training[:-1] or training, training[-1:]
    return training, [read_stretched(path, recipe.network, recipe.data.axes)[-1] for path in files.validation]
