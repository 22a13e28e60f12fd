"""Stereo scenes with known disparity, and varied crops of them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from pdvision.arrays import Floats
from pdvision.solvers.stereo.views import standardised
from pdvision.units import as_channels
from pdvision_training.datasets.folder import read_raster
from pdvision_training.errors import TrainingError

_PNG_SCALE = 256  # disp.png holds the disparity times this, and 0 where it is unknown.
_TRIES_FOR_A_KNOWN_PIXEL = 200


class Scene(NamedTuple):
    """Two views of (3, height, width), and the left one's disparity, which is NaN where it is unknown."""

    left: Floats
    right: Floats
    truth: Floats


class Crop(NamedTuple):
    """A part of a scene for the matcher.

    `right` is wider by the labels less one: with label l, left x matches right x + labels - 1 - l.
    `inside` is 0 where `right` lies outside its view.
    """

    left: Floats
    right: Floats
    inside: Floats
    truth: Floats


def find_scenes(folder: Path, patterns: tuple[str, ...], exclude: tuple[str, ...] = ()) -> list[Path]:
    """List the subfolders that match a pattern and hold a scene."""
    found = {path.parent for pattern in patterns for path in folder.glob(f"{pattern}/left.png")}
    scenes = sorted(scene for scene in found if scene.name not in exclude)
    if scenes:
        return scenes
    raise TrainingError(f"{folder} has no subfolder {' or '.join(patterns)} with left.png, right.png and disp.png.")


def read_scene(folder: Path) -> Scene:
    """Read a folder's left.png, right.png and disp.png."""
    left = as_channels(np.atleast_3d(read_raster(folder / "left.png").values), 3)
    right = as_channels(np.atleast_3d(read_raster(folder / "right.png").values), 3)
    if left is None or right is None:
        raise TrainingError(f"The views in {folder} must be grey or RGB.")
    truth = read_raster(folder / "disp.png").values
    for name, shape in (("right.png", right.shape[1:]), ("disp.png", truth.shape)):
        if shape != left.shape[1:]:
            raise TrainingError(f"{folder / name} is {shape}, and left.png is {left.shape[1:]}.")
    if not truth.any():
        raise TrainingError(f"{folder / 'disp.png'} is 0 everywhere, which means unknown.")
    return Scene(left, right, np.where(truth > 0, truth / _PNG_SCALE, np.nan).astype(np.float32))


def standardised_scene(scene: Scene) -> Scene:
    """Scale a scene's views as the service does."""
    left, right = (standardised(np.moveaxis(view, 0, -1)) for view in scene[:2])
    return Scene(left, right, scene.truth)


def split_paths(
    folder: Path, patterns: tuple[str, ...], held: int, held_out: tuple[str, ...] = ()
) -> tuple[list[Path], list[Path]]:
    """Choose scenes to train and to validate on: those that `held_out` names, or `held` of them. A lone one is both."""
    paths = find_scenes(folder, patterns)
    if held_out:
        validation = find_scenes(folder, held_out)
    else:  # The middle scenes of equal parts of the list.
        parts = max(min(held, len(paths) // 4), 1)
        validation = [paths[index] for index in np.linspace(0, len(paths), 2 * parts + 1)[1::2].astype(int)]
    return [path for path in paths if path not in validation] or paths, validation


def split_scenes(folder: Path, patterns: tuple[str, ...], held: int) -> tuple[list[Scene], list[Scene]]:
    """Choose scenes as `split_paths` does, and read and standardise them."""
    training, validation = (
        [standardised_scene(read_scene(path)) for path in paths] for paths in split_paths(folder, patterns, held)
    )
    return training, validation


def _sampled(view: Floats, rows: Floats, columns: Floats) -> Floats:
    """Interpolate a view at these places, bicubically."""
    places = np.broadcast_arrays((2 * columns + 1) / view.shape[2] - 1, (2 * rows + 1) / view.shape[1] - 1)
    grid = torch.from_numpy(np.stack(places, -1).astype(np.float32))
    return F.grid_sample(torch.from_numpy(view)[None], grid[None], "bicubic", "border", False)[0].numpy()


def known_pixel(truth: Floats, random: np.random.Generator) -> NDArray[np.int64]:
    """Draw the row and the column of a pixel, most likely one whose disparity is known."""
    places = random.integers(0, truth.shape, (_TRIES_FOR_A_KNOWN_PIXEL, 2))
    return places[np.isfinite(truth[*places.T]).argmax()]


def _nearest_truth(truth: Floats, rows: Floats, columns: Floats) -> Floats:
    height, width = truth.shape
    nearest = truth[np.rint(rows).astype(int).clip(0, height - 1), np.rint(columns).astype(int).clip(0, width - 1)]
    return np.where((rows < height) & (columns < width), nearest, np.nan)


def _warped(scene: Scene, random: np.random.Generator, height: int, width: int, labels: int) -> Crop:
    """Crop around a known pixel, at some scale. Stretching and shearing the right view tilts the scene."""
    full_height, full_width = scene.truth.shape
    row, column = known_pixel(scene.truth, random)
    plain = random.random() < 0.4
    step = 1 if plain else np.exp(random.uniform(-0.15, 0.8))
    stretch, shear = (1, 0) if plain or random.random() < 0.4 else random.normal((1, 0), (0.04, 0.15))
    top = np.clip(row - height * step // 2, 0, max(full_height - height * step, 0))
    start = np.clip(column - width * step // 2, 0, max(full_width - width * step, 0))
    y, x = np.ogrid[:height, :width]
    rows, columns = top + step * y, start + step * x

    # The right view is then shifted so that most true labels fall into the range.
    matched = ((columns - _nearest_truth(scene.truth, rows, columns)) / step - shear * y) / stretch
    unshifted = x + labels - 1 - matched
    known = unshifted[np.isfinite(matched)]
    low, high = np.percentile(known, [2, 98]) if known.size else (0, 0)
    shift = np.rint(random.uniform(*sorted((low - 1, high + 2 - labels))))
    right_columns = step * (stretch * (np.arange(width + labels - 1) - shift) + shear * y)
    misalignment = 0 if plain else random.normal(0, 0.25)
    return Crop(
        left=_sampled(scene.left, rows, columns),
        right=_sampled(scene.right, rows + misalignment, right_columns),
        inside=((right_columns > -0.5) & (right_columns < full_width - 0.5)).astype(np.float32),
        truth=(unshifted - shift).astype(np.float32),
    )


def _paste(crop: Crop, source: Floats, random: np.random.Generator) -> None:
    """Put a flat blob or rod in front of the scene: real truth has few thin things, and KITTI's few edges."""
    height, width = crop.truth.shape
    labels = crop.right.shape[2] - width + 1
    behind = np.nanpercentile(crop.truth, 80) if np.isfinite(crop.truth).any() else 0
    if behind > labels - 6:
        return
    label = random.uniform(behind + 2, labels - 2)
    middle = random.uniform(0, (height, width))
    radii = np.exp(random.uniform((0.3, 2.3), (3.3, 4.3)))
    angle = random.normal(0, 0.7)
    corner = random.uniform(0, np.maximum(np.subtract(source.shape[1:], (height, width)), 1))  # of its texture
    power = random.choice([2, 6])  # An ellipse, or nearly a rectangle.
    for view, offset in ((crop.left, 0), (crop.right, labels - 1 - label)):
        y = np.arange(height)[:, None]
        x = np.arange(view.shape[2]) - offset
        turned = ((x - middle[1]) + 1j * (y - middle[0])) * np.exp(1j * angle)
        reach = (np.abs(turned.real / radii[0]) ** power + np.abs(turned.imag / radii[1]) ** power) ** (1 / power)
        cover = np.clip((1 - reach) * radii.min() + 0.5, 0, 1).astype(np.float32)
        view += cover * (_sampled(source, corner[0] + y, corner[1] + x) - view)
        if view is crop.left:
            crop.truth[cover > 0.5] = label


def _exposed(crop: Crop, random: np.random.Generator) -> Crop:
    """Mix the colours of both views alike, and give each view its own response curve and noise."""
    mixing = np.full((3, 3), 1 / 3) if random.random() < 0.2 else np.eye(3)[random.permutation(3)]
    mixing *= np.exp(random.normal(-0.1, 0.3))
    inequality = random.choice([0.02, 0.15], p=[0.7, 0.3])
    noise = random.choice([0, 0.015, 0.04], p=[0.5, 0.35, 0.15])
    views = []
    for view in (crop.left, crop.right):
        gain, offset, bend = random.normal(0, inequality, 3)
        mixed = np.tensordot(mixing, view, 1)
        response = mixed * np.exp(gain) + offset + bend / 3 * mixed**2
        views.append((response + random.normal(0, noise, mixed.shape[1:])).astype(np.float32))
    return crop._replace(left=views[0], right=views[1])


def mirrored(crop: Crop, labels: int) -> Crop:
    """Mirror a crop left to right, which makes it the problem of a right view."""
    parts = crop._replace(truth=labels - 1 - crop.truth)
    return Crop(*(part[..., ::-1].copy() for part in parts))


def draw_crop(scenes: list[Scene], random: np.random.Generator, height: int, width: int, labels: int) -> Crop:
    """Draw a crop of a random scene: warped, with things pasted in, exposed anew and perhaps mirrored."""
    crop = _warped(scenes[random.integers(len(scenes))], random, height, width, labels)
    for _ in range(random.choice(3, p=[0.75, 0.2, 0.05])):
        _paste(crop, scenes[random.integers(len(scenes))].left, random)
    crop = _exposed(crop, random)
    crop.truth[(crop.truth < 0) | (crop.truth > labels - 1)] = np.nan
    if random.random() < 0.2:
        crop = Crop(*(part[..., ::-1, :].copy() for part in crop))
    return mirrored(crop, labels) if random.random() < 0.4 else crop
