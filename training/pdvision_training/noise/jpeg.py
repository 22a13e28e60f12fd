"""What JPEG compression does to a batch, computed on its device."""

import functools
import io
import math

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from pdvision_training.noise.sampling import sometimes

_TO_YCC = ((0.299, 0.587, 0.114), (-0.1687, -0.3313, 0.5), (0.5, -0.4187, -0.0813))


@functools.cache
def _constants(device: torch.device) -> tuple[Tensor, ...]:
    """The standard's quantisation tables, the cosine transform, and the colour transform with its inverse."""
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG", quality=50)
    tables = torch.tensor([*Image.open(file).quantization.values()]).view(2, 8, 8).float()  # type: ignore[attr-defined]
    at = torch.arange(8)
    cosines = F.normalize(torch.cos(math.pi * at[:, None] * (at + 0.5) / 8), dim=1)
    to_ycc = torch.tensor(_TO_YCC)
    return tuple(constant.to(device) for constant in (tables, cosines, to_ycc, to_ycc.inverse()))


def compressed(batch: Tensor, quality: Tensor, offset: tuple[int, int] | None = None) -> Tensor:
    """Sides are multiples of 16. Without `offset` the blocks lie anywhere, as in a cropped photo."""
    tables, cosines, to_ycc, to_rgb = _constants(batch.device)
    factor = torch.where(quality < 50, 50 / quality, 2 - quality / 50)[..., None, None]

    def quantised(planes: Tensor, table: Tensor) -> Tensor:
        blocks = planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)
        steps = (table * factor).round().clamp_min(1)
        spectra = ((cosines @ blocks @ cosines.T) / steps).round() * steps
        return (cosines.T @ spectra @ cosines).transpose(3, 4).reshape(planes.shape)

    down, across = offset or torch.randint(16, (2,)).tolist()
    batch = (255 * batch.clamp(0, 1) - 128).roll((down, across), (2, 3))
    if batch.shape[1] == 1:
        batch = quantised(batch, tables[0])
    else:
        light, chroma = torch.einsum("oc,bchw->bohw", to_ycc, batch).split([1, 2], 1)
        subsampled = F.interpolate(quantised(F.avg_pool2d(chroma, 2), tables[1]), scale_factor=2, mode="bilinear")
        chroma = sometimes(0.5, subsampled, quantised(chroma, tables[1]))
        batch = torch.einsum("oc,bchw->bohw", to_rgb, torch.cat([quantised(light, tables[0]), chroma], 1))
    return ((batch.roll((-down, -across), (2, 3)) + 128) / 255).clamp(0, 1)
