"""The stereo finish: it mends the filled disparity, and says how far to trust each pixel.

Each pixel starts as a plane. On the way down a U-Net, four planes are averaged into one by how reliable they look.
On the way up, each takes a mix of its own plane and of the four nearest coarser ones. So a blank wall gets the
plane of its textured parts, however far away they are. Only differences of disparities are seen, so any range serves.
"""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pdvision.solvers.stereo.cues import CUES
from pdvision_training.networks.operators import channels_last

_FINEST = 16  # One block of onnxruntime's fast layout.
_STEEPEST = 0.9  # A larger step between two pixels is an edge.
_TOLERANCES = (2, 1)  # Of the two chances. The second serves views that were halved.


class Finish(NamedTuple):
    """`coarser` are the levels' disparities at their top left pixels, and `odds` has a channel for each tolerance."""

    disparity: Tensor
    odds: Tensor
    candidates: Tensor
    shares: Tensor
    coarser: list[Tensor]


def _convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1, gain: float = 1.2) -> nn.Conv2d:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2)
    nn.init.orthogonal_(convolution.weight, gain)
    nn.init.zeros_(convolution.bias)  # type: ignore[arg-type]
    return convolution


def _squashed(x: Tensor, knee: float) -> Tensor:
    return x / (x.abs() + knee)


def _doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode="nearest")


def _nearest_four(coarse: Tensor) -> Tensor:
    """For each pixel of the finer level, as four channels."""
    fine = F.pad(_doubled(coarse), (1, 1, 1, 1), "replicate")
    return torch.cat([fine[..., :-2, :-2], fine[..., :-2, 2:], fine[..., 2:, :-2], fine[..., 2:, 2:]], 1)


def _places(like: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """The y and x of the middles of pixels that are `side` wide."""
    y, x = (side * torch.arange(like.shape[axis], device=like.device).float() + (side - 1) / 2 for axis in (2, 3))
    return y[:, None], x


def _mixed(shares: Tensor, values: Tensor) -> Tensor:
    return (shares * values).sum(1, keepdim=True)


def _shares(logits: Tensor) -> Tensor:
    """A softmax over the channels, which onnxruntime's own would transpose twice for."""
    raised = (12 * torch.tanh(logits / 12)).exp()
    return raised / raised.sum(1, keepdim=True)


class _Level(nn.Module):
    def __init__(self, fine: int, coarse: int, candidates: int, outputs: int) -> None:
        super().__init__()
        self.trust = _convolution(fine, 1, 1, gain=0.1)
        self.descend, self.encode = _convolution(fine, coarse, stride=2), _convolution(coarse, coarse)
        self.bends = _convolution(4, coarse, 1, gain=0.5)
        self.narrow, self.compare = _convolution(coarse, fine, 1), _convolution(4, fine, 1)
        self.decode, self.choose = _convolution(fine, fine), _convolution(fine, candidates + outputs, 1, gain=0.1)
        with torch.no_grad():
            self.choose.bias[0] = 3  # type: ignore[index]

    def down(self, features: Tensor, planes: list[Tensor], side: int) -> tuple[Tensor, list[Tensor]]:
        """A plane is its disparity at the origin, and its slopes down and across. `side` is the coarser pixel's."""
        trust = (6 * torch.tanh(self.trust(features) / 3)).exp()
        total = F.avg_pool2d(trust, 2)
        planes = [F.avg_pool2d(trust * part, 2) / total for part in planes]
        y, x = _places(total, side)
        disparity = planes[0] + planes[1] * y + planes[2] * x
        around = F.pad(disparity, (1, 1, 1, 1), "replicate")
        down, across = disparity + side * planes[1], disparity + side * planes[2]
        bends = torch.cat(
            [around[..., 2:, 1:-1] - down, around[..., 1:-1, 2:] - across, 8 * planes[1], 8 * planes[2]], 1
        )
        coarse = F.relu(self.descend(features) + self.bends(channels_last(_squashed(bends, 2))))
        return coarse + F.relu(self.encode(coarse)), planes

    def up(self, features: Tensor, coarse: Tensor, gaps: Tensor) -> tuple[Tensor, Tensor]:
        features = F.relu(features + _doubled(self.narrow(coarse)) + self.compare(channels_last(_squashed(gaps, 3))))
        features = features + F.relu(self.decode(features))
        return features, self.choose(features).contiguous()


class Finisher(nn.Module):
    """Takes the `CUES`, with sides that are multiples of 32."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [_FINEST, width, width * 3 // 2, 2 * width, 2 * width, 2 * width]
        self.first = _convolution(_FINEST, _FINEST)
        self.levels = nn.ModuleList(
            _Level(fine, coarse, *((5, 3) if at else (8, 1 + len(_TOLERANCES))))
            for at, (fine, coarse) in enumerate(itertools.pairwise(widths))
        )
        self.doubt = _convolution(2, len(_TOLERANCES), 1, gain=0.1)

    def _seen(self, cues: dict[str, Tensor], steps: Tensor, gaps: Tensor) -> Tensor:
        view = torch.cat([cues[name] for name in CUES[:3]], 1)
        weights = torch.cat([cues["weight_down"], cues["weight_across"]], 1)
        flags = torch.cat([cues[name] for name in ("confirmed", "seen", "support", "cosine")], 1) - 0.7
        margin = (cues["margin"].clamp(0, 100) + 1).log() - 1.5
        parts = [view, margin, 2 * flags, weights.log() / 2 - 0.5, 2 * _squashed(torch.cat([steps, gaps], 1), 2)]
        return F.relu(self.first(channels_last(torch.cat(parts, 1))))

    def finish(self, batch: Tensor) -> Finish:
        cues = dict(zip(CUES, batch.split(1, 1), strict=True))
        filled = cues["filled"]
        around, (y, x) = F.pad(filled, (1, 1, 1, 1), "replicate"), _places(filled, 1)
        steps = torch.cat([around[..., 2:, 1:-1], around[..., 1:-1, 2:]], 1) - filled
        gaps = torch.cat([cues[name] for name in ("swept", "before", "after", "echo")], 1) - filled
        down, across = (steps * (steps.abs() < _STEEPEST)).split(1, 1)
        pyramid = [(self._seen(cues, steps, gaps), [filled - down * y - across * x, down, across])]
        levels: list[_Level] = list(self.levels)  # type: ignore[arg-type]
        for at, level in enumerate(levels):
            pyramid.append(level.down(*pyramid[-1], 2 << at))

        coarser: list[Tensor] = []
        features, planes = pyramid.pop()
        for at in range(len(levels) - 1, 0, -1):
            own_features, own = pyramid.pop()
            side, (y, x) = 1 << at, _places(own[0], 1 << at)
            origins, downs, acrosses = (
                torch.cat([ours, _nearest_four(theirs)], 1) for ours, theirs in zip(own, planes, strict=True)
            )
            candidates = origins + downs * y + acrosses * x
            features, said = levels[at].up(own_features, features, candidates[:, 1:] - candidates[:, :1])
            shares, disparity = _shares(said[:, :5]), said[:, 5:6]
            disparity = _mixed(shares, candidates) + disparity / 2
            down, across = _mixed(shares, downs) + said[:, 6:7] / 30, _mixed(shares, acrosses) + said[:, 7:] / 30
            planes = [disparity - down * y - across * x, down, across]
            coarser.insert(0, disparity - (side - 1) / 2 * (down + across))

        y, x = _places(filled, 1)
        offered = _nearest_four(planes[0]) + _nearest_four(planes[1]) * y + _nearest_four(planes[2]) * x - filled
        _, said = levels[0].up(pyramid.pop()[0], features, offered)
        changes, shares = torch.cat([torch.zeros_like(filled), gaps[:, :3], offered], 1), _shares(said[:, :8])
        change = _mixed(shares, changes)
        doubts = torch.cat([_mixed(shares, (changes - change).abs()), change.abs()], 1).detach()
        odds = 2 + 2 * said[:, 9:] + 4 * self.doubt(_squashed(doubts, 2))
        return Finish(filled + change + said[:, 8:9] / 4, odds, filled + changes, shares, coarser)

    def forward(self, cues: Tensor) -> dict[str, Tensor]:
        finish = self.finish(cues[None])
        return {"disparity": finish.disparity.flatten(0, 1), "chances": finish.odds.sigmoid().flatten(0, 1)}

    def loss(self, cues: Tensor, truth: Tensor) -> Tensor:
        """`truth` is (batch, height, width), and NaN where it is unknown."""
        finish, known, truth = self.finish(cues), truth[:, None].isfinite(), truth[:, None].nan_to_num(0)
        # Sparse truth counts less than dense truth, but not in proportion.
        weights = known / (known.sum((2, 3), keepdim=True) * known[0].numel() + 1e6).sqrt() / len(known)

        def harm(errors: Tensor) -> Tensor:
            """Steepest around the 2 or 3 pixels at which an answer becomes wrong."""
            squares = errors.square()
            return 0.3 * errors.abs().log1p() + squares / (squares + 5)

        errors = finish.disparity - truth
        right = torch.cat([errors.abs() < tolerance for tolerance in _TOLERANCES], 1).float()
        surprise = F.binary_cross_entropy_with_logits(finish.odds, right, reduction="none").mean(1, keepdim=True)
        squares = (finish.candidates - truth).square()
        choice = _mixed(finish.shares, (squares / (squares + 9)).detach())
        loss = (weights * (harm(errors) + 0.3 * choice + 0.25 * surprise)).sum()
        for at, disparity in enumerate(finish.coarser[:3], 1):
            corners = ..., slice(None, None, 1 << at), slice(None, None, 1 << at)
            loss = loss + 0.3 / at**2 * 4**at * (weights[corners] * harm(disparity - truth[corners])).sum()
        return loss
