"""Fluorescent specimens, and the noise of the microscopes that image them."""

import torch
from torch import Tensor
from torch.nn import functional as F

from pdvision_training.noise.sampling import blurred, chance, log_uniform, normal, rms, sometimes, uniform


def _with_peak_of_one(batch: Tensor, least_peak: float = 1e-3) -> Tensor:
    return batch / batch.amax((1, 2, 3), keepdim=True).clamp_min(least_peak)


def _smooth_field(like: Tensor, narrowest: float, widest: float) -> Tensor:
    """Return blurred Gaussian noise with an RMS of 1."""
    field = blurred(torch.randn_like(like), log_uniform(like, narrowest, widest))
    return field / rms(field)


def _spots(like: Tensor) -> Tensor:
    """Draw vesicles or beads."""
    points = (torch.rand_like(like) < log_uniform(like, 5e-4, 2e-2)) * torch.rand_like(like).sqrt()
    return _with_peak_of_one(blurred(points, log_uniform(like, 0.7, 4)))


def _filaments(like: Tensor) -> Tensor:
    """Draw membranes or fibres, as the lines along which a smooth field is zero."""
    field = _smooth_field(like, 3, 14)
    down, across = torch.gradient(field, dim=(2, 3))
    distance = field / (torch.hypot(down, across) + 0.02)
    lines = torch.exp(-0.5 * (distance / log_uniform(like, 0.5, 2)) ** 2)
    return _with_peak_of_one(lines * (_smooth_field(like, 2, 10) + 0.7).clamp_min(0))


def _cells(like: Tensor) -> Tensor:
    """Draw bodies with a clear outline and a mottled inside, as of nuclei."""
    body = torch.sigmoid((_smooth_field(like, 5, 16) - uniform(like, 0, 1.2)) * log_uniform(like, 4, 30))
    return _with_peak_of_one(body * (uniform(like, 0.05, 0.5) * _smooth_field(like, 0.8, 4)).exp(), 0.5)


def drawn_specimens(photos: Tensor) -> Tensor:
    """Return sparse bright structure behind a lens, drawn or made from the photos' ridges."""
    scene = sometimes(0.4, 1 - photos, photos)
    ridges = (scene - blurred(scene, log_uniform(scene, 1.5, 10))).clamp_min(0) + uniform(scene, 0, 0.05) * scene
    from_photos = _with_peak_of_one(sometimes(0.5, ridges, scene), 0.02) ** log_uniform(scene, 1, 3)
    drawn = sum(draw(photos) * uniform(photos, -0.6, 1).clamp_min(0) for draw in (_spots, _filaments, _cells))
    specimen = sometimes(0.45, drawn + uniform(photos, 0, 0.3) * from_photos, from_photos)
    in_focus = blurred(specimen, uniform(specimen, 0.3, 2))
    haze = blurred(specimen, uniform(specimen, 4, 12)) * uniform(specimen, -1, 2).clamp_min(0)
    return _with_peak_of_one(in_focus + haze) + log_uniform(specimen, 1e-3, 0.3)


def varied_specimens(means: Tensor) -> Tensor:
    """Return real, nearly noiseless frames with another contrast and background."""
    smooth = blurred(means, uniform(means, 0.5, 0.8))  # A mean of many frames keeps a trace of their noise.
    darkest = smooth.amin((1, 2, 3), keepdim=True)
    specimen = smooth - darkest * uniform(means, 0.3, 1.5).clamp_max(1)
    # Without some of its haze, a widefield frame looks like a confocal one.
    haze = blurred(specimen, uniform(means, 3, 10)) * uniform(means, -0.6, 0.9).clamp_min(0)
    specimen = _with_peak_of_one((specimen - haze).clamp_min(0), 0.04) ** log_uniform(means, 0.8, 1.6)
    return specimen + log_uniform(means, 2e-3, 0.2)


def _correlated(noise: Tensor) -> Tensor:
    """Spread some images' noise as a scanner's amplifier, an intensifier or a colour sensor's interpolation does."""
    along_lines = uniform(noise, 0.3, 0.7)
    smeared = blurred(noise, along_lines * chance(noise, 0.3), along_lines)
    width = uniform(noise, 0.35, 1.2)
    spread = blurred(noise, width, width * normal(noise, 0.1).exp())
    half = noise[..., ::2, ::2]
    interpolated = blurred(F.interpolate(half, noise.shape[2:], mode="bilinear"), uniform(noise, 0, 0.7))
    spread = sometimes(0.25, interpolated, spread)
    sharpened = spread + uniform(noise, -2, 1).clamp_min(0) * (spread - blurred(spread, uniform(noise, 1, 2.5)))
    changed = sometimes(0.65, sharpened, smeared)
    changed = changed * (rms(noise) / rms(changed).clamp_min(1e-9)) ** uniform(noise, 0.3, 1)
    partly_white = changed + noise * uniform(noise, -0.6, 0.4).clamp_min(0)
    return sometimes(0.5, partly_white, noise)


def _stripes(noise: Tensor) -> Tensor:
    """Return an offset for each row and each column, as a sensor's amplifiers add."""
    rows = torch.randn_like(noise[..., :1]) * log_uniform(noise, 0.05, 0.5) * chance(noise, 0.1)
    columns = torch.randn_like(noise[..., :1, :]) * log_uniform(noise, 0.05, 0.5) * chance(noise, 0.1)
    return rms(noise) * (rows + columns)


def detected(light: Tensor) -> tuple[Tensor, Tensor]:
    """Return (noisy, clean) for light that is counted with gain noise and read noise, above a camera's offset."""
    peak = sometimes(0.7, log_uniform(light, 4, 200), log_uniform(light, 0.8, 1500))
    counts = torch.poisson(light * peak)
    gain_noise = uniform(light, 0, 0.8) * chance(light, 0.5) * counts.sqrt() * torch.randn_like(light)
    read_noise = log_uniform(light, 0.05, 3) * chance(light, 0.6) * torch.randn_like(light)
    noise = _correlated(((counts + gain_noise).clamp_min(0) + read_noise) / peak - light)
    noise = sometimes(0.3, noise.mT, noise)

    clean = light + uniform(light, -0.3, 0.2).clamp_min(0)
    noisy = clean + noise + _stripes(noise)
    levels = log_uniform(light, 40, 255)  # A dim frame uses few of its 256 values.
    return sometimes(0.45, (levels * noisy.clamp_min(0)).round() / levels, noisy), clean
