"""The photos and real pairs that noisy images are made from, and a mixture of every kind of noise on them."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from pdvision.formats import image_files
from pdvision_training.datasets.folder import read_image, read_stretched, split
from pdvision_training.errors import TrainingError
from pdvision_training.noise import cameras, microscopes, simple
from pdvision_training.noise.graphics import graphics
from pdvision_training.noise.sampling import (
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
from pdvision_training.recipe import Architecture, Images, NoiseKind

KINDS: tuple[NoiseKind, ...] = get_args(NoiseKind)
_COLOUR = Architecture(colours=3)
_GROUPS = 24  # The crops of one group share a kind of noise, a zoom and a JPEG grid.
_REGION_WIDTH = 10.0  # Of the Gaussian that gives a region's mean, in pixels.
_HELD_OUT = np.s_[3::7]  # The real pairs that validate.
# Published photos were shrunk, and so are sharper than a camera's own pixels. These shares are not enlarged again.
_SHARE_AT_OWN_SIZE = {"clean": 0.8, "white": 0.6, "resampled": 1.0}
_USUAL_SHARE_AT_OWN_SIZE = 0.25
_TEXTURE_CANDIDATES = 6
_PLAIN_NOISE = {
    "white": simple.white,
    "correlated": simple.correlated,
    "resampled": simple.resampled,
    "clean": simple.untouched,
    "texture": simple.untouched,
    "graphic": simple.untouched,
    "noisy_graphic": simple.white,
}
_CAMERA_NOISE = {"camera": cameras.camera, "phone": cameras.phone, "linear": cameras.linear}  # These need colours.


class NoisyBatch(NamedTuple):
    """`level` is each image's noise RMS, without hot pixels and letterboxes. `kind` counts in `KINDS`."""

    image: Tensor
    clean: Tensor
    level: Tensor
    kind: Tensor
    has_hot_pixels: Tensor

    def is_of(self, *kinds: NoiseKind) -> Tensor:
        """Return for each image whether its noise is of one of these kinds."""
        return torch.isin(self.kind, torch.tensor([KINDS.index(kind) for kind in kinds], device=self.kind.device))


def _random() -> float:
    return float(torch.rand(()))


def _region_means(batch: Tensor) -> Tensor:
    return blurred(batch, uniform(batch, _REGION_WIDTH, _REGION_WIDTH))


def real_crops(pairs: list[Tensor], count: int, side: int) -> tuple[Tensor, Tensor]:
    """Return (noisy, clean) crops of real pairs."""
    both = random_crops(pairs, count, side)
    noisy, clean = sometimes(0.5, both.mT, both).chunk(2, 1)
    return noisy, clean


@dataclass(frozen=True)
class NoiseSource:
    """Clean photos, and real pairs: the three channels of a noisy shot, and then those of the mean of many."""

    photos: list[Tensor]
    camera_pairs: list[Tensor]
    phone_pairs: list[Tensor]
    microscope_pairs: list[Tensor]

    def __len__(self) -> int:
        return len(self.photos) + len(self.camera_pairs) + len(self.phone_pairs) + len(self.microscope_pairs)

    def scenes(self, kind: NoiseKind, count: int, side: int) -> Tensor:
        """Return clean colour crops that suit that kind of noise."""
        if kind in ("graphic", "noisy_graphic"):
            return graphics(random_crops(self.photos, count, side))
        if kind == "texture":
            return self._textures(count, side)
        if self.camera_pairs and kind in ("camera", "phone") and _random() < 0.3:
            crops = random_crops([pair[3:] for pair in self.camera_pairs], count, side, 0.4 + 0.6 * _random())
        elif _random() < _SHARE_AT_OWN_SIZE.get(kind, _USUAL_SHARE_AT_OWN_SIZE):
            crops = random_crops(self.photos, count, side)
        else:
            crops = random_crops(self.photos, count, side, 0.7 * 3.5 ** _random())
        crops = sometimes(0.5, crops.mT, crops)
        crops = sometimes(0.3, crops[:, torch.randperm(3)], crops)
        # Nearly flat images teach a network to find nothing in pure noise.
        flattened = crops.lerp(crops.mean((2, 3), keepdim=True), uniform(crops, 0.7, 1.3).clamp_max(1))
        return sometimes(0.06, flattened, crops)

    def _textures(self, count: int, side: int) -> Tensor:
        """Return the crops, of many, whose smoothest parts still have the most fine detail: sand, grass or fur."""
        zoom = 1 if _random() < 0.4 else 0.4 + 0.6 * _random()
        crops = random_crops(self.photos, _TEXTURE_CANDIDATES * count, side, zoom)
        grey = luma(crops)
        detail = F.avg_pool2d(grey.diff(dim=2).diff(dim=3).abs(), 15).flatten(1)
        chosen = crops[detail.quantile(0.15, 1).topk(count).indices]
        chosen = sometimes(0.5, chosen.mT, chosen)
        return sometimes(0.3, 1 - chosen, chosen) ** log_uniform(chosen, 0.7, 1.4)

    def _bands(self, count: int, side: int, colours: int) -> tuple[Tensor, Tensor]:
        """Return channels that have nothing to do with each other, as a microscope's stains or a survey's bands."""
        noisy, clean = self.pairs("photons" if _random() < 0.75 else "white", count * colours, side, 1)
        scale = (normal(noisy, 1.5) * (_random() < 0.6)).exp() * ~chance(noisy, 0.07)  # Some are empty.
        shape = count, colours, side, side
        return (scale * noisy).reshape(shape), (scale * clean).reshape(shape)

    def _specimens(self, count: int, side: int, colours: int) -> Tensor:
        if self.microscope_pairs and _random() < 0.55:
            means = [pair[3:4] for pair in self.microscope_pairs]
            zoom = 0.35 * 3.5 ** _random()
            specimens = microscopes.varied_specimens(random_crops(means, count * colours, side, zoom))
            return sometimes(0.5, specimens.mT, specimens).reshape(count, colours, side, side)
        photos = self.scenes("photons", count, side)
        photos = luma(photos) if colours == 1 else photos
        return sometimes(0.88, microscopes.drawn_specimens(photos), photos)

    def _real_camera(self, count: int, side: int) -> tuple[Tensor, Tensor]:
        noisy, clean = real_crops(self.camera_pairs, count, side)
        noise = noisy - clean
        noise = noise - _region_means(noise)  # The light flickered between the shots.
        noisy = (clean + sometimes(0.55, log_uniform(noise, 1, 2.8) * noise, noise)).clamp(0, 1)
        swaps_red_and_blue = chance(noisy, 0.3)
        return torch.where(swaps_red_and_blue, noisy.flip(1), noisy), torch.where(
            swaps_red_and_blue, clean.flip(1), clean
        )

    def pairs(self, kind: NoiseKind, count: int, side: int, colours: int) -> tuple[Tensor, Tensor]:
        """Return (noisy, clean) crops with one kind of noise."""
        if kind == "photons":
            return microscopes.detected(self._specimens(count, side, colours))
        if kind == "bands":
            return self._bands(count, side, colours)
        if kind in _PLAIN_NOISE:
            scenes = self.scenes(kind, count, side)
            return _PLAIN_NOISE[kind](luma(scenes) if colours == 1 else scenes)

        if kind in _CAMERA_NOISE:
            noisy, clean = _CAMERA_NOISE[kind](self.scenes(kind, count, side))
        elif kind == "real":
            noisy, clean = self._real_camera(count, side)
        else:
            noisy, clean = real_crops(self.phone_pairs if kind == "real_phone" else self.microscope_pairs, count, side)
        return (luma(noisy), luma(clean)) if colours == 1 else (noisy, clean)

    def batch(self, kind: NoiseKind, count: int, side: int, colours: int) -> NoisyBatch:
        """Return crops with one kind of noise, whose clean images have the noisy ones' mean in every region."""
        noisy, clean = self.pairs(kind, count, side, colours)
        # What clipping and tone curves add to a region's mean is part of the measurement, so a denoiser keeps it.
        clean = clean + _region_means(noisy - clean)
        kinds = torch.full((count, 1, 1, 1), KINDS.index(kind), device=clean.device)
        return NoisyBatch(noisy, clean, rms(noisy - clean), kinds, torch.zeros_like(kinds, dtype=torch.bool))

    def mixture(self, shares: dict[NoiseKind, float], count: int, side: int, colours: int) -> NoisyBatch:
        """Return crops of all kinds in a random order. Each kind gets its share of the groups, to within one."""
        groups = min(count, _GROUPS)
        group_size = -(-count // _GROUPS)
        ends = np.cumsum(list(shares.values())) / sum(shares.values())
        kinds = [list(shares)[np.searchsorted(ends[:-1], place)] for place in (np.arange(groups) + _random()) / groups]
        batches = [self.batch(kind, group_size, side, colours) for kind in kinds]
        order = torch.randperm(groups * group_size)[:count]
        noisy, clean, level, kind, _ = (torch.cat(field)[order] for field in zip(*batches, strict=True))

        spotted = simple.with_hot_pixels(noisy, level)
        has_hot_pixels = rms(spotted - noisy) > 0
        noisy, clean = simple.letterboxed(spotted, clean)
        return NoisyBatch(noisy, clean, level, kind, has_hot_pixels)


def _read_pair(scene: Path) -> Tensor:
    files = {path.stem: path for path in image_files(scene)}
    if not files.keys() >= {"noisy", "mean"}:
        raise TrainingError(f"{scene} needs an image named noisy and one named mean.")
    noisy = read_image(files["noisy"], _COLOUR)
    mean = read_image(files["mean"], _COLOUR)
    if noisy.shape != mean.shape:
        raise TrainingError(f"The two images in {scene} differ in size.")
    return torch.from_numpy(np.concatenate([noisy, mean])).half()


def _read_pairs(folder: Path, subfolder: str, is_needed: bool, device: str) -> tuple[list[Tensor], list[Tensor]]:
    """Return the pairs for training and those for validation. A lone pair serves both."""
    scenes = sorted(path for path in (folder / subfolder).glob("*") if path.is_dir()) if subfolder else []
    if is_needed and not scenes:
        raise TrainingError(f"{folder / subfolder} has no scenes: subfolders with a noisy and a mean image.")
    pairs = {scene: _read_pair(scene).to(device) for scene in scenes}
    validation = scenes[_HELD_OUT] or scenes[:1]
    training = [scene for scene in scenes if scene not in validation] or scenes
    return [pairs[scene] for scene in training], [pairs[scene] for scene in validation]


def _read_photos(paths: list[Path], device: str) -> list[Tensor]:
    return [torch.from_numpy(frame).half().to(device) for path in paths for frame in read_stretched(path, _COLOUR)]


def open_sources(folder: Path, data: Images, device: str) -> tuple[NoiseSource, NoiseSource]:
    """Return a source for training and one for validation, with no photo or pair in common."""
    files = split(folder / data.photos, data)
    photos = _read_photos(files.training, device), _read_photos(files.validation, device)
    from_cameras = _read_pairs(folder, data.real_pairs, "real" in data.mix, device)
    from_phones = _read_pairs(folder, data.phone_pairs, "real_phone" in data.mix, device)
    from_microscopes = _read_pairs(folder, data.microscope_pairs, "real_microscope" in data.mix, device)
    training, validation = map(NoiseSource, photos, from_cameras, from_phones, from_microscopes)
    return training, validation
