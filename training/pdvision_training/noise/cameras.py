"""The noise of cameras and phones, simulated through their pipelines. Each function returns (noisy, clean)."""

import torch
from torch import Tensor

from pdvision_training.noise.jpeg import compressed
from pdvision_training.noise.sampling import blurred, chance, log_uniform, luma, sometimes, uniform
from pdvision_training.noise.simple import in_bytes

_GAMMA = 2.2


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


def _tone_curve(linear: Tensor, gamma: Tensor, contrast: Tensor) -> Tensor:
    """Return sRGB's curve with another exponent, and with a share `contrast` of an S-curve after it."""
    toe = 0.0031308
    offset = 0.055
    at_toe = (1 + offset) * toe ** (1 / gamma) - offset
    curved = (1 + offset) * linear.clamp(toe, 1) ** (1 / gamma) - offset
    encoded = torch.where(linear < toe, linear.clamp_min(0) * at_toe / toe, curved)
    return encoded.lerp(encoded**2 * (3 - 2 * encoded), contrast)


def _colour_matrices(batch: Tensor) -> Tensor:
    """Return matrices from a sensor's colours to sRGB's. Each raises the saturation, and keeps grey."""
    typical = torch.tensor([[0, 0.55, 0.1], [0.2, 0, 0.3], [0.05, 0.6, 0]], device=batch.device)
    crosstalk = typical * uniform(batch, 0.4, 1.5)[:, 0] * (0.3 * torch.randn_like(batch[:, 0, :3, :3])).exp()
    return torch.diag_embed(1 + crosstalk.sum(2)) - crosstalk


def phone(scene: Tensor) -> tuple[Tensor, Tensor]:
    """Return a small sensor's shot in dim light, developed with little smoothing, and the same without noise.

    Clipping and the tone curve bend such strong noise, so that the noisy shot's mean is not the clean one's.
    """
    to_srgb = _colour_matrices(scene)
    red_gain = uniform(scene, 1.2, 2.5)
    white_balance = torch.cat([red_gain, torch.ones_like(red_gain), uniform(scene, 3, 4.6) / red_gain], 1)
    linear = scene**_GAMMA * log_uniform(scene, 0.08, 2)
    balanced = torch.einsum("nij,njhw->nihw", to_srgb.inverse(), linear)
    raw = (balanced / white_balance).clamp(0, 1)

    shot = log_uniform(scene, 1e-4, 1.5e-2)
    read = shot * log_uniform(scene, 0.4, 3)
    noisy_raw = raw + (shot * raw + read**2).sqrt() * torch.randn_like(raw)
    noisy_raw = sometimes(0.7, noisy_raw.clamp_min(0), noisy_raw)  # Most pipelines clip at the black level.
    clean = (raw * white_balance).clamp_max(1)
    noisy = clean + _demosaiced((noisy_raw * white_balance).clamp_max(1) - clean)

    gamma = sometimes(0.5, uniform(scene, 2, 2.6), torch.full_like(shot, 2.4))
    contrast = uniform(scene, -0.6, 0.8).clamp_min(0)
    noisy, clean = (
        _tone_curve(torch.einsum("nij,njhw->nihw", to_srgb, image), gamma, contrast) for image in (noisy, clean)
    )
    return in_bytes(sometimes(0.25, compressed(noisy, uniform(scene, 80, 99)), noisy)), clean


def linear(scene: Tensor) -> tuple[Tensor, Tensor]:
    """Return photons counted in three colours, with no tone curve: from a developed raw file, or from three sensors."""
    clean = sometimes(0.6, scene**_GAMMA, scene) * log_uniform(scene, 0.1, 1)
    peak = log_uniform(scene, 10, 3000)
    read_noise = log_uniform(scene, 0.1, 3) * torch.randn_like(clean)
    noise = (torch.poisson(clean * peak) + read_noise) / peak - clean
    noisy = clean + sometimes(0.5, _demosaiced(noise), noise)
    return sometimes(0.4, in_bytes(noisy), noisy), clean
