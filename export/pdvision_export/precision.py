"""Whether a network may run in TF32, which tensor cores multiply several times faster than float32."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from pdvision.units import as_channels
from pdvision_training.networks.pdcnn import PDCNN

LEAST_DB = 60
_CONVOLUTIONS = (F.conv2d, F.conv_transpose2d)
_DROPPED_BITS = 13  # Of float32's 23 bits of mantissa.


class _InTf32(TorchFunctionMode):
    """Cuts the factors of each convolution to 10 bits of mantissa. Hardware that rounds them does better."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def cut(values: Tensor) -> Tensor:
            return (values.view(torch.int32) >> _DROPPED_BITS << _DROPPED_BITS).view(torch.float32)

        if func in _CONVOLUTIONS:
            args = (cut(args[0]), cut(args[1]), *args[2:])
        return func(*args, **(kwargs or {}))


@torch.no_grad()
def tf32_agreement(network: PDCNN, valid_range: tuple[float, float]) -> float:
    """Return a 2D network's least PSNR in TF32 against float32, on a photo, at both ends of its trained range."""
    with files("pdvision").joinpath("api/playground/samples/coffee.jpg").open("rb") as file:
        photo = np.array(Image.open(file).resize((192, 128)))
    clean = torch.tensor(as_channels(photo, network.shape.colours))[None]
    errors = []
    for relative in valid_range:
        weight = relative / float(network.needs.normalised(torch.ones(()), clean.std()))
        noise = torch.randn(clean.shape, generator=torch.Generator().manual_seed(0))
        image = clean + weight * noise if network.needs.denoises else clean
        shape = (1, 1, 1, 1) if network.needs.denoises else (1, 2, *image.shape[2:])
        inputs = image, torch.full(shape, weight), image.mean(), image.std()
        exact = network(*inputs)
        with _InTf32():
            errors.append(float((network(*inputs) - exact).square().mean()))
    return -10 * float(np.log10(max(*errors, 1e-15)))
