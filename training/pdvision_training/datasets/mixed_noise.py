"""Batches with every kind of noise in `data.mix`, made on the training device."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pdvision.formats import image_files
from pdvision_training.datasets import noise_models
from pdvision_training.datasets.examples import CropDataset, Example
from pdvision_training.datasets.folder import read_image, read_stretched, split
from pdvision_training.datasets.sampling import (
    blurred,
    chance,
    log_uniform,
    luma,
    normal,
    random_crops,
    rms,
    sometimes,
    uniform,
)
from pdvision_training.errors import TrainingError
from pdvision_training.recipe import Architecture, Images, NoiseKind, Recipe

_COLOUR = Architecture(colours=3)
_STEPS_A_DRAW = 32  # Making many batches at once takes few launches.
_GROUPS = 24  # The crops of one share a kind of noise, a zoom and a JPEG grid.
_FLICKER_WIDTH = 10.0
_VALIDATION_CROPS, _VALIDATION_SIDE = 48, 128
_HELD_SCENES = 0.14


class Noisy(NamedTuple):
    """`level` is the noise's RMS, without hot pixels and letterboxes."""

    image: Tensor
    clean: Tensor
    level: Tensor
    white: Tensor


def _read_scene(scene: Path) -> Tensor:
    """The noisy shot's channels, then the mean's."""
    files = {path.stem: path for path in image_files(scene)}
    if not files.keys() >= {"noisy", "mean"}:
        raise TrainingError(f"{scene} needs an image named noisy and one named mean.")
    noisy, mean = (read_image(files[name], _COLOUR) for name in ("noisy", "mean"))
    if noisy.shape != mean.shape:
        raise TrainingError(f"The two images in {scene} differ in size.")
    return torch.from_numpy(np.concatenate([noisy, mean])).half()


class NoiseSource:
    """Photos, and real noisy shots beside the mean of many, all in colour."""

    def __init__(self, photos: list[Tensor], scenes: list[Tensor]) -> None:
        self.photos, self.scenes = photos, scenes

    def _content(self, kind: str, count: int, side: int) -> Tensor:
        """Published photos are shrunk, and so sharper than a camera's own pixels: many are enlarged again."""
        at_own_size = {"clean": 0.8, "white": 0.6, "resampled": 1}.get(kind, 0.25)
        choice, zoom = torch.rand(2).tolist()
        if self.scenes and kind == "camera" and choice > 0.7:
            crops = random_crops([scene[3:] for scene in self.scenes], count, side, 0.4 + 0.6 * zoom)
        else:
            crops = random_crops(self.photos, count, side, 1 if choice < at_own_size else 0.7 * 3.5**zoom)
        crops = sometimes(0.3, crops[:, torch.randperm(3)], sometimes(0.5, crops.mT, crops))
        # Nearly flat images teach it to find nothing in pure noise.
        return sometimes(
            0.06, crops.lerp(crops.mean((2, 3), keepdim=True), uniform(crops, 0.7, 1.3).clamp_max(1)), crops
        )

    def _real(self, count: int, side: int) -> tuple[Tensor, Tensor]:
        both = random_crops(self.scenes, count, side)
        noisy, clean = sometimes(0.5, both.mT, both).chunk(2, 1)
        noise = noisy - clean
        noise = noise - blurred(noise, uniform(noise, _FLICKER_WIDTH, _FLICKER_WIDTH))
        noisy = (clean + sometimes(0.55, log_uniform(noise, 1, 2.8) * noise, noise)).clamp(0, 1)
        swapped = chance(noisy, 0.3)
        return torch.where(swapped, noisy.flip(1), noisy), torch.where(swapped, clean.flip(1), clean)

    def make(self, kind: str, count: int, side: int, colours: int) -> Noisy:
        shown = luma if colours == 1 else lambda batch: batch
        if kind == "real":
            noisy, clean = map(shown, self._real(count, side))
        elif kind == "camera":
            noisy, clean = map(shown, noise_models.camera(self._content(kind, count, side)))
        else:
            model = noise_models.untouched if kind == "clean" else getattr(noise_models, kind)
            noisy, clean = model(shown(self._content(kind, count, side)))
        # What clipping and tone curves add to a region's mean is part of the measurement, and is to be kept.
        clean = clean + blurred(noisy - clean, uniform(clean, _FLICKER_WIDTH, _FLICKER_WIDTH))
        return Noisy(
            noisy, clean, rms(noisy - clean), torch.full((count, 1, 1, 1), kind == "white", device=clean.device)
        )

    def mixture(self, shares: dict[NoiseKind, float], count: int, side: int, colours: int) -> Noisy:
        """Each kind gets its share of the groups, to within one."""
        ends = np.cumsum(list(shares.values())) / sum(shares.values())
        groups, each = min(count, _GROUPS), -(-count // _GROUPS)
        kinds = np.array(list(shares))[np.searchsorted(ends[:-1], (np.arange(groups) + float(torch.rand(()))) / groups)]
        parts = [self.make(kind, each, side, colours) for kind in kinds]
        order = torch.randperm(groups * each)[:count]
        noisy, clean, level, white = (torch.cat(field)[order] for field in zip(*parts, strict=True))
        spotted = noise_models.with_hot_pixels(noisy, level)
        return Noisy(*noise_models.letterboxed(spotted, clean), level, white & (rms(spotted - noisy) == 0))


def open_sources(folder: Path, data: Images, device: str) -> tuple[NoiseSource, NoiseSource]:
    """For training and for validation, with no photo or scene in common."""
    files = split(folder / data.photos, data)
    scenes = sorted(path for path in (folder / data.real_pairs).glob("*") if path.is_dir()) if data.real_pairs else []
    if data.mix.get("real") and not scenes:
        raise TrainingError(f"{folder / data.real_pairs} has no scenes: subfolders with a noisy and a mean image.")
    held = scenes[3 :: round(1 / _HELD_SCENES)] or scenes[:1]
    training, validation = (
        NoiseSource(
            [torch.from_numpy(read_stretched(path, _COLOUR)).half().to(device) for path in photos],
            [_read_scene(scene).to(device) for scene in chosen],
        )
        for photos, chosen in (
            (files.training, [scene for scene in scenes if scene not in held] or scenes),
            (files.validation, held),
        )
    )
    return training, validation


def _as_served(batch: Noisy) -> list[Tensor]:
    """The fields of an `Example`. The service knows the level, mean and contrast of the whole image, not the crop's."""
    noisy, clean, level, _ = batch
    own_mean, own_std = clean.mean((1, 2, 3), keepdim=True), clean.std((1, 2, 3), keepdim=True)
    contrast = sometimes(0.6, 0.22 * normal(clean, 0.3).exp(), own_std * normal(clean, 0.5).exp())
    told = level * (normal(clean, 0.25) * sometimes(0.15, torch.full_like(level, 2.5), torch.ones_like(level))).exp()
    # A clean photo's texture may pass for faint noise.
    told = torch.where(level > 0, told, log_uniform(clean, 0.001, 0.03)).clamp_min(0.001)
    std = torch.hypot(contrast.clamp_min(0.005), rms(noisy - clean)).maximum(told / 1.2)
    mean = own_mean + (uniform(clean, 0, 1) * (0.44 - own_mean) + normal(clean, 0.08)).clamp(-2 * std, 2 * std)
    return [noisy, told, mean, std, clean]


class MixedNoiseDataset(CropDataset):
    def __init__(self, recipe: Recipe, folder: Path, device: str = "cpu") -> None:
        self.recipe = recipe
        self._source, held = open_sources(folder, recipe.data, device)
        self.images = len(self._source.photos) + len(self._source.scenes)
        fields = self._drawn(held, 0, _VALIDATION_CROPS, _VALIDATION_SIDE)
        self.validation = [Example(*(field.cpu().numpy() for field in crop)) for crop in zip(*fields, strict=True)]
        self._batches = functools.lru_cache(1)(self._draw_batches)

    def _drawn(self, source: NoiseSource, seed: int, count: int, side: int) -> list[Tensor]:
        torch.manual_seed(seed)
        return _as_served(source.mixture(self.recipe.data.mix, count, side, self.recipe.network.colours))

    def _draw_batches(self, draw: int) -> list[Tensor]:
        data, random = self.recipe.data, np.random.default_rng([self.recipe.training.seed, draw])
        seed, side = int(random.integers(2**32)), int(random.choice(data.crops))
        return self._drawn(self._source, seed, _STEPS_A_DRAW * data.batch, side)

    def batch(self, step: int, random: np.random.Generator) -> list[Tensor]:
        draw, index = divmod(step, _STEPS_A_DRAW)
        return [field.chunk(_STEPS_A_DRAW)[index] for field in self._batches(draw)]

    def draw(self, random: np.random.Generator, size: int) -> Example:
        fields = self._drawn(self._source, int(random.integers(2**32)), 1, size)
        return Example(*(field[0].cpu().numpy() for field in fields))
