"""Stereo scenes with known disparity, and varied crops of them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional as F

from pdvision.arrays import Floats
from pdvision.solvers.stereo.views import standardised
from pdvision.units import as_channels
from pdvision_training.datasets.folder import read_raster
from pdvision_training.errors import TrainingError


class Scene(NamedTuple):
    """Views are (3, height, width). `truth` is the left view's disparity, and NaN where it is unknown."""

    left: Floats
    right: Floats
    truth: Floats


class Crop(NamedTuple):
    """`right` is wider by the labels less one: with label l, left x matches right x + labels - 1 - l.

    `inside` is 0 where `right` lies outside its view.
    """

    left: Floats
    right: Floats
    inside: Floats
    truth: Floats


def find_scenes(folder: Path, patterns: tuple[str, ...], exclude: tuple[str, ...] = ()) -> list[Path]:
    found = {path.parent for pattern in patterns for path in folder.glob(f"{pattern}/left.png")}
    if scenes := sorted(scene for scene in found if scene.name not in exclude):
        return scenes
    raise TrainingError(f"{folder} has no subfolder {' or '.join(patterns)} with left.png, right.png and disp.png.")


def read_scene(folder: Path) -> Scene:
    left, right = (
        as_channels(np.atleast_3d(read_raster(folder / f"{name}.png").values), 3) for name in Scene._fields[:2]
    )
    if left is None or right is None:
        raise TrainingError(f"The views in {folder} must be grey or RGB.")
    truth = read_raster(folder / "disp.png").values
    for name, shape in (("right.png", right.shape[1:]), ("disp.png", truth.shape)):
        if shape != left.shape[1:]:
            raise TrainingError(f"{folder / name} is {shape}, and left.png is {left.shape[1:]}.")
    if not truth.any():
        raise TrainingError(f"{folder / 'disp.png'} is 0 everywhere, which means unknown.")
    return Scene(left, right, np.where(truth > 0, truth / 256, np.nan).astype(np.float32))


def standardised_scene(scene: Scene) -> Scene:
    left, right = (standardised(np.moveaxis(view, 0, -1)) for view in scene[:2])
    return Scene(left, right, scene.truth)


def split_paths(
    folder: Path, patterns: tuple[str, ...], held: int, held_out: tuple[str, ...] = ()
) -> tuple[list[Path], list[Path]]:
    """To train on, and to validate on: those that `held_out` names, or else `held` of them. A lone scene is both."""
    paths = find_scenes(folder, patterns)
    chosen = np.linspace(0, len(paths), 2 * max(min(held, len(paths) // 4), 1) + 1)[1::2].astype(int)
    validation = find_scenes(folder, held_out) if held_out else [paths[at] for at in chosen]
    return [path for path in paths if path not in validation] or paths, validation


def split_scenes(folder: Path, patterns: tuple[str, ...], held: int) -> tuple[list[Scene], list[Scene]]:
    """The same, read and standardised."""
    training, validation = (
        [standardised_scene(read_scene(path)) for path in paths] for paths in split_paths(folder, patterns, held)
    )
    return training, validation


def _sampled(view: Floats, rows: Floats, columns: Floats) -> Floats:
    places = np.broadcast_arrays((2 * columns + 1) / view.shape[2] - 1, (2 * rows + 1) / view.shape[1] - 1)
    grid = torch.from_numpy(np.stack(places, -1).astype(np.float32))
    return F.grid_sample(torch.from_numpy(view)[None], grid[None], "bicubic", "border", False)[0].numpy()


def _warped(scene: Scene, random: np.random.Generator, height: int, width: int, labels: int) -> Crop:
    """Around a known pixel, at some scale. Stretching and shearing the right view tilts the scene."""
    full_height, full_width = scene.truth.shape
    row, column = random.integers(0, scene.truth.shape, (200, 2)).T
    first = np.isfinite(scene.truth[row, column]).argmax()
    plain = random.random() < 0.4
    step = 1 if plain else np.exp(random.uniform(-0.15, 0.8))
    stretch, shear = (1, 0) if plain or random.random() < 0.4 else random.normal((1, 0), (0.04, 0.15))
    top = np.clip(row[first] - height * step // 2, 0, max(full_height - height * step, 0))
    start = np.clip(column[first] - width * step // 2, 0, max(full_width - width * step, 0))
    y, x = np.ogrid[:height, :width]
    rows, columns = top + step * y, start + step * x
    nearest = (
        np.rint(at).astype(int).clip(0, side - 1) for at, side in zip((rows, columns), scene.truth.shape, strict=True)
    )
    disparity = np.where((rows < full_height) & (columns < full_width), scene.truth[tuple(nearest)], np.nan)

    matched = ((columns - disparity) / step - shear * y) / stretch
    known = (x + labels - 1 - matched)[np.isfinite(matched)]
    low, high = np.percentile(known, [2, 98]) if known.size else (0, 0)
    shift = np.rint(random.uniform(*sorted((low - 1, high + 2 - labels))))
    right_columns = step * (stretch * (np.arange(width + labels - 1) - shift) + shear * y)
    misalignment = 0 if plain else random.normal(0, 0.25)
    return Crop(
        _sampled(scene.left, rows, columns),
        _sampled(scene.right, rows + misalignment, right_columns),
        ((right_columns > -0.5) & (right_columns < full_width - 0.5)).astype(np.float32),
        (x + labels - 1 - matched - shift).astype(np.float32),
    )


def _paste(crop: Crop, source: Floats, random: np.random.Generator) -> None:
    """A flat blob or rod in front of the scene: real truth has few thin things, and KITTI's few edges."""
    height, width = crop.truth.shape
    labels = crop.right.shape[2] - width + 1
    behind = np.nanpercentile(crop.truth, 80) if np.isfinite(crop.truth).any() else 0
    if behind > labels - 6:
        return
    label, middle = random.uniform(behind + 2, labels - 2), random.uniform(0, (height, width))
    radii, angle = np.exp(random.uniform((0.3, 2.3), (3.3, 4.3))), random.normal(0, 0.7)
    corner, power = (
        random.uniform(0, np.maximum(np.subtract(source.shape[1:], (height, width)), 1)),
        random.choice([2, 6]),
    )
    for view, offset in ((crop.left, 0), (crop.right, labels - 1 - label)):
        y, x = np.arange(height)[:, None], np.arange(view.shape[2]) - offset
        turned = ((x - middle[1]) + 1j * (y - middle[0])) * np.exp(1j * angle)
        reach = (np.abs(turned.real / radii[0]) ** power + np.abs(turned.imag / radii[1]) ** power) ** (1 / power)
        cover = np.clip((1 - reach) * radii.min() + 0.5, 0, 1).astype(np.float32)
        view += cover * (_sampled(source, corner[0] + y, corner[1] + x) - view)
        if view is crop.left:
            crop.truth[cover > 0.5] = label


def draw_crop(scenes: list[Scene], random: np.random.Generator, height: int, width: int, labels: int) -> Crop:
    crop = _warped(scenes[random.integers(len(scenes))], random, height, width, labels)
    for _ in range(random.choice(3, p=[0.75, 0.2, 0.05])):
        _paste(crop, scenes[random.integers(len(scenes))].left, random)
    left, right, inside, truth = crop
    mixing = np.full((3, 3), 1 / 3) if random.random() < 0.2 else np.eye(3)[random.permutation(3)]
    mixing *= np.exp(random.normal(-0.1, 0.3))
    unequal, noise = random.choice([0.02, 0.15], p=[0.7, 0.3]), random.choice([0, 0.015, 0.04], p=[0.5, 0.35, 0.15])

    def exposed(view: Floats) -> Floats:
        gain, offset, bend = random.normal(0, unequal, 3)
        view = np.tensordot(mixing, view, 1)
        return (view * np.exp(gain) + offset + bend / 3 * view**2 + random.normal(0, noise, view.shape[1:])).astype("f")

    left, right = exposed(left), exposed(right)
    truth = np.where((truth >= 0) & (truth <= labels - 1), truth, np.float32(np.nan))
    # Mirrored left to right, it is the problem of a right view.
    axes = tuple(axis for axis, chance in ((-2, 0.2), (-1, 0.4)) if random.random() < chance)
    parts = left, right, inside, labels - 1 - truth if -1 in axes else truth
    return Crop(*(np.flip(part, axes).copy() for part in parts))
