"""Noise that belongs to no one instrument, and faults of any. Each kind of noise returns (noisy, clean)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from pdvision_training.noise.jpeg import compressed
from pdvision_training.noise.sampling import blurred, chance, log_uniform, normal, rms, sometimes, uniform


def in_bytes(batch: Tensor) -> Tensor:
    return (255 * batch.clamp(0, 1)).round() / 255


def white(clean: Tensor) -> tuple[Tensor, Tensor]:
    noisy = clean + uniform(clean, 0.06, 0.52) ** 2 * torch.randn_like(clean)
    return sometimes(0.4, in_bytes(noisy), noisy), clean


def correlated(clean: Tensor) -> tuple[Tensor, Tensor]:
    """Any smooth spectrum, as of film grain or filtered back-projection, at a level that varies across the image."""
    shared = uniform(clean, 0, 1)
    grain = shared.sqrt() * torch.randn_like(clean[:, :1]) + (1 - shared).sqrt() * torch.randn_like(clean)
    width = log_uniform(clean, 0.25, 1.5)
    grain = blurred(grain, width, width * normal(clean, 0.25).exp())
    grain = grain - uniform(clean, 0, 1) * chance(clean, 0.4) * blurred(grain, 2.5 * width)
    drift = F.interpolate(torch.randn_like(clean[:, :1, :3, :3]), clean.shape[2:], mode="bicubic")
    level = (drift * uniform(clean, 0, 0.3) + uniform(clean, -1, 1) * (clean - 0.5)).exp()
    noisy = clean + log_uniform(clean, 0.008, 0.14) * level * grain / rms(grain)
    return sometimes(0.35, compressed(noisy, uniform(clean, 40, 98)), noisy), clean


def resampled(clean: Tensor) -> tuple[Tensor, Tensor]:
    """A noisy image that was enlarged, up to four times."""
    side = clean.shape[2]
    small = clean[..., : (window := int(side / 4 ** (0.05 + 0.95 * float(torch.rand(()))))), :window]
    both = torch.cat([small + log_uniform(clean, 0.015, 0.15) * torch.randn_like(small), small])
    noisy, clean = F.interpolate(both, side, mode="bicubic" if torch.rand(()) < 0.7 else "bilinear").chunk(2)
    return noisy, clean


def untouched(clean: Tensor) -> tuple[Tensor, Tensor]:
    return clean, clean


def drawn(photos: Tensor) -> Tensor:
    """Flat shapes with sharp edges, as in a diagram."""
    shades = uniform(photos, 2, 8).floor()
    return (blurred(photos, uniform(photos, 0.5, 5)) * shades).round() / shades


def with_hot_pixels(noisy: Tensor, level: Tensor) -> Tensor:
    hot = chance(noisy, 0.1) & (torch.rand_like(noisy) < log_uniform(noisy, 2e-4, 3e-3))
    return noisy + hot * level * 8 * log_uniform(noisy, 1, 25) * 3 ** torch.rand_like(noisy)


def letterboxed(noisy: Tensor, clean: Tensor) -> tuple[Tensor, Tensor]:
    """Some get a bar of one shade, with no noise or nearly none."""
    side = noisy.shape[2]
    columns = torch.arange(side, device=noisy.device)
    bar = (chance(noisy, 0.06) & (columns < uniform(noisy, 4, 0.6 * side))).expand(-1, 1, side, side)
    bar = sometimes(0.5, bar.flip(3), bar)
    bar, shade = sometimes(0.5, bar.mT, bar), uniform(noisy, -0.7, 1.3).clamp(0, 1)
    faint = uniform(noisy, -0.003, 0.003).clamp_min(0) * torch.randn_like(noisy)
    return torch.where(bar, shade + faint, noisy), torch.where(bar, shade, clean)
