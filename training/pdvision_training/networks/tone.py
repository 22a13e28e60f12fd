"""The network that finds how far strong noise has shifted a camera photo's brightness and colour.

It is a small U-Net on the grid of cells of `pdvision.solvers.denoising.tone`. A skew needs many pixels to be measured,
so each level averages the moments anew before it normalises them.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pdvision.solvers.denoising.tone import MOMENTS
from pdvision_training.networks import operators as op

_LEVELS = 3
_FAINTEST_NOISE = 2e-3  # Half a level of 255.


def _spread(mean_square: Tensor) -> Tensor:
    return (mean_square + _FAINTEST_NOISE**2).sqrt()


def _normalised(moments: Tensor) -> Tensor:
    colour, mean, square, cube, next_channel, next_pixel, at_black, at_white = moments.split(3, 1)
    spread = _spread(square)
    next_spread = spread[:, [2, 0, 1]]
    features = [
        4 * (colour - 0.4),
        (colour.clamp_min(0) + 0.02).log() + 1.5,
        spread.log() + 3,
        3 * mean / spread,
        (cube / spread**3).clamp(-4, 4),
        2 * next_channel / (spread * next_spread),
        2 * next_pixel / spread**2,
        3 * at_black,
        3 * at_white,
    ]
    return torch.cat(features, 1)


def _block(width: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.ReLU(), nn.Conv2d(width, width, 1))


class ToneNetwork(nn.Module):
    """Maps (3 × moments, rows, columns) to the `shift` that is to be added to red, green and blue."""

    channels = 3 * len(MOMENTS)
    reach = 32  # How far it looks, in cells.

    def __init__(self, width: int) -> None:
        super().__init__()
        features = self.channels + 3
        self.embed = nn.ModuleList(
            nn.Sequential(nn.Conv2d(features, width, 1), nn.ReLU(), nn.Conv2d(width, width, 1)) for _ in range(_LEVELS)
        )
        self.down = nn.ModuleList(_block(width) for _ in range(_LEVELS))
        self.middle = nn.ModuleList(_block(width) for _ in range(2))
        self.up = nn.ModuleList(_block(width) for _ in range(_LEVELS - 1))
        self.out = nn.Conv2d(width, 3, 1)
        nn.init.zeros_(self.out.weight)

    def shifts(self, moments: Tensor) -> Tensor:
        """Return the shifts for a batch. They are learned as multiples of the noise's local strength."""
        square = moments.split(3, 1)[MOMENTS.index("square")]
        box_filter = torch.eye(3, device=moments.device)[..., None, None].repeat(1, 1, 3, 3) / 9
        spread = _spread(op.analyse(square, box_filter))

        levels: list[Tensor] = []
        for embed, block in zip(self.embed, self.down, strict=True):
            if levels:
                moments = op.downsample(moments)
            hidden = embed(op.channels_last(_normalised(moments)))
            if levels:
                hidden = hidden + op.downsample(levels[-1])
            levels.append(hidden + block(hidden))
        hidden = levels.pop()
        for block in self.middle:
            hidden = hidden + block(hidden)
        for block in self.up:
            finer = levels.pop()
            hidden = finer + op.upsample(hidden, finer)
            hidden = hidden + block(hidden)
        return 0.2 * spread * self.out(F.relu(hidden))

    def forward(self, moments: Tensor) -> dict[str, Tensor]:
        return {"shift": self.shifts(moments[None])[0]}
