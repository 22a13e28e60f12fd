"""The noise of cameras, microscopes and scanners. Each model takes photos in [0, 1], and gives (noisy, clean)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from pdvision_training.datasets.jpeg import compressed
from pdvision_training.datasets.sampling import blurred, chance, log_uniform, luma, normal, rms, sometimes, uniform

_GAMMA = 2.2


def in_bytes(batch: Tensor) -> Tensor:
    return (255 * batch.clamp(0, 1)).round() / 255


def white(clean: Tensor) -> tuple[Tensor, Tensor]:
    noisy = clean + uniform(clean, 0.06, 0.52) ** 2 * torch.randn_like(clean)
    return sometimes(0.4, in_bytes(noisy), noisy), clean


def _demosaiced(raw: Tensor) -> Tensor:
    """Keeps one colour at each pixel, as a Bayer sensor does, and interpolates the others."""
    count, _, side, _ = raw.shape
    rows, columns = (torch.arange(side, device=raw.device) + torch.randint(2, (2, count, 1), device=raw.device)) % 2
    mosaic = (rows[:, :, None] + columns[:, None])[:, None] == torch.arange(3, device=raw.device).view(3, 1, 1)
    width = uniform(raw, 0.5, 0.9)
    coverage = blurred(mosaic.float(), width)

    def filled(planes: Tensor) -> Tensor:
        return torch.where(mosaic, planes, blurred(planes * mosaic, width) / coverage)

    plain = filled(raw)
    green = plain[:, 1:2]
    return sometimes(0.7, green + filled(raw - green), plain)


def camera(clean: Tensor) -> tuple[Tensor, Tensor]:
    """Shot and read noise through a camera: mosaic, colour matrix, tone curve, smoothing, sharpening and JPEG."""
    clean = clean ** log_uniform(clean, 0.8, 1.6)
    linear, shot = clean**_GAMMA, log_uniform(clean, 5e-5, 2e-2)
    white_balance = torch.cat([uniform(clean, 1.2, 2.4), torch.ones_like(shot), uniform(clean, 1.2, 2.4)], 1)
    read = white_balance * shot * log_uniform(clean, 0.3, 4)
    noise = _demosaiced((shot * white_balance * linear + read**2).sqrt() * torch.randn_like(clean))
    grey = noise.mean(1, keepdim=True)
    noise = (linear + grey + uniform(clean, 0.8, 1.9) * (noise - grey)).clamp(0, 1) ** (1 / _GAMMA) - clean

    light = blurred(luma(noise), uniform(clean, 0, 1) * chance(clean, 0.6))
    sharpening = uniform(clean, 0, 1.5) * chance(clean, 0.5)
    light = light + sharpening * (light - blurred(light, uniform(clean, 0.8, 2)))
    chroma = blurred(noise - luma(noise), log_uniform(clean, 0.4, 4)) * uniform(clean, 0.5, 2)
    noisy = clean + light + chroma
    return in_bytes(sometimes(0.6, compressed(noisy, 99 - 44 * uniform(clean, 0, 1) ** 2), noisy)), clean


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


def _fluorescent(photos: Tensor) -> Tensor:
    """Sparse bright structure behind a lens, over a faint background."""

    def stretched(batch: Tensor, least: float) -> Tensor:
        return batch / batch.amax((1, 2, 3), keepdim=True).clamp_min(least)

    scene = sometimes(0.4, 1 - photos, photos)
    ridges = (scene - blurred(scene, log_uniform(scene, 1.5, 10))).clamp_min(0) + uniform(scene, 0, 0.05) * scene
    scene = stretched(sometimes(0.4, ridges, scene), 0.02) ** log_uniform(scene, 1, 4)
    dots = (torch.rand_like(scene) < log_uniform(scene, 5e-4, 1e-2)) * torch.rand_like(scene).sqrt()
    scene = sometimes(0.12, stretched(blurred(dots, uniform(scene, 1, 4)), 1e-3), scene)
    return stretched(blurred(scene, uniform(scene, 0, 2.2)), 1e-3) + log_uniform(scene, 1e-3, 0.5)


def photons(photos: Tensor) -> tuple[Tensor, Tensor]:
    """Light counted by a detector with its own gain noise and read noise, and smeared along its scan lines."""
    clean = sometimes(0.85, _fluorescent(photos), photos)
    peak = log_uniform(clean, 0.8, 1500)
    counts = torch.poisson(clean * peak)
    gain_noise = uniform(clean, 0, 0.8) * chance(clean, 0.5) * counts.sqrt() * torch.randn_like(clean)
    read_noise = log_uniform(clean, 0.05, 3) * chance(clean, 0.6) * torch.randn_like(clean)
    noise = ((counts + gain_noise).clamp_min(0) + read_noise) / peak - clean
    smear = uniform(clean, 0.3, 0.7) * chance(clean, 0.35)
    noise = blurred(noise, smear * chance(clean, 0.4), smear)
    noisy = clean + sometimes(0.3, noise.mT, noise)
    return sometimes(0.3, (255 * noisy.clamp_min(0)).round() / 255, noisy), clean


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
