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
_COARSE_CANDIDATES = 5  # A pixel's own plane, and the four nearest coarser ones.
_FINE_CANDIDATES = 8  # The filled disparity, three other cues, and the four nearest coarser planes.
_SLOPE_DAMPING = 30  # Of the corrections of a plane's slopes.
_SUPERVISED_LEVELS = 3  # Of the coarser ones.


class _Planes(NamedTuple):
    """A plane for each pixel: its disparity at the image's origin, and its slopes."""

    origin: Tensor
    down: Tensor
    across: Tensor

    @classmethod
    def through(cls, disparity: Tensor, down: Tensor, across: Tensor, y: Tensor, x: Tensor) -> "_Planes":
        return cls(disparity - down * y - across * x, down, across)

    def at(self, y: Tensor, x: Tensor) -> Tensor:
        return self.origin + self.down * y + self.across * x


class Finish(NamedTuple):
    """What the network finds, with what its loss needs.

    `odds` has a channel for each tolerance. The disparity mixes the `candidates` by their `shares`. `coarser` are the
    levels' disparities at their top left pixels.
    """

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
    """Return the four nearest coarse values for each pixel of the finer level, as channels."""
    fine = F.pad(_doubled(coarse), (1, 1, 1, 1), "replicate")
    return torch.cat([fine[..., :-2, :-2], fine[..., :-2, 2:], fine[..., 2:, :-2], fine[..., 2:, 2:]], 1)


def _places(like: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """Return the y and x of the middles of pixels that are `side` wide."""
    y, x = (side * torch.arange(like.shape[axis], device=like.device).float() + (side - 1) / 2 for axis in (2, 3))
    return y[:, None], x


def _mixed(shares: Tensor, values: Tensor) -> Tensor:
    return (shares * values).sum(1, keepdim=True)


def _shares(logits: Tensor) -> Tensor:
    """Take a softmax over the channels. onnxruntime's own would transpose twice for it."""
    raised = (12 * torch.tanh(logits / 12)).exp()
    return raised / raised.sum(1, keepdim=True)


class _Level(nn.Module):
    """One step down the U-Net, and the same step back up."""

    def __init__(self, fine: int, coarse: int, candidates: int, outputs: int) -> None:
        super().__init__()
        self.trust = _convolution(fine, 1, 1, gain=0.1)
        self.descend = _convolution(fine, coarse, stride=2)
        self.encode = _convolution(coarse, coarse)
        self.bends = _convolution(4, coarse, 1, gain=0.5)
        self.narrow = _convolution(coarse, fine, 1)
        self.compare = _convolution(4, fine, 1)
        self.decode = _convolution(fine, fine)
        self.choose = _convolution(fine, candidates + outputs, 1, gain=0.1)
        with torch.no_grad():  # At first each pixel keeps its own plane.
            self.choose.bias[0] = 3  # type: ignore[index]

    def down(self, features: Tensor, planes: _Planes, side: int) -> tuple[Tensor, _Planes]:
        """Return the coarser level's features and planes. `side` is the width of its pixels."""
        trust = (6 * torch.tanh(self.trust(features) / 3)).exp()
        total = F.avg_pool2d(trust, 2)
        planes = _Planes(*(F.avg_pool2d(trust * part, 2) / total for part in planes))
        disparity = planes.at(*_places(total, side))
        # How far the next pixel lies from where this one's plane would have it.
        around = F.pad(disparity, (1, 1, 1, 1), "replicate")
        bend_down = around[..., 2:, 1:-1] - (disparity + side * planes.down)
        bend_across = around[..., 1:-1, 2:] - (disparity + side * planes.across)
        bends = torch.cat([bend_down, bend_across, 8 * planes.down, 8 * planes.across], 1)
        coarse = F.relu(self.descend(features) + self.bends(channels_last(_squashed(bends, 2))))
        return coarse + F.relu(self.encode(coarse)), planes

    def up(self, features: Tensor, coarse: Tensor, gaps: Tensor) -> tuple[Tensor, Tensor]:
        """Return the finer level's features, and its outputs: the candidates' logits, and then the corrections."""
        features = F.relu(features + _doubled(self.narrow(coarse)) + self.compare(channels_last(_squashed(gaps, 3))))
        features = features + F.relu(self.decode(features))
        return features, self.choose(features).contiguous()


def _mixed_planes(
    level: _Level, own: tuple[Tensor, _Planes], coarse: tuple[Tensor, _Planes], side: int
) -> tuple[Tensor, _Planes, Tensor]:
    """Go up to a level whose pixels are `side` wide. Return its features, its planes and its corners' disparities."""
    own_features, own_planes = own
    coarse_features, coarse_planes = coarse
    y, x = _places(own_planes.origin, side)
    parts = zip(own_planes, coarse_planes, strict=True)
    offered = _Planes(*(torch.cat([ours, _nearest_four(theirs)], 1) for ours, theirs in parts))
    candidates = offered.at(y, x)
    features, outputs = level.up(own_features, coarse_features, candidates[:, 1:] - candidates[:, :1])

    shares = _shares(outputs[:, :_COARSE_CANDIDATES])
    corrections = outputs[:, _COARSE_CANDIDATES:]
    disparity = _mixed(shares, candidates) + corrections[:, :1] / 2
    down = _mixed(shares, offered.down) + corrections[:, 1:2] / _SLOPE_DAMPING
    across = _mixed(shares, offered.across) + corrections[:, 2:] / _SLOPE_DAMPING
    corners = disparity - (side - 1) / 2 * (down + across)
    return features, _Planes.through(disparity, down, across, y, x), corners


def _harm(errors: Tensor) -> Tensor:
    """Return a robust loss that is steepest around the 2 or 3 pixels at which an answer becomes wrong."""
    squares = errors.square()
    return 0.3 * errors.abs().log1p() + squares / (squares + 5)


class Finisher(nn.Module):
    """The finishing network. It takes the `CUES`, with sides that are multiples of 32."""

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width, width * 3 // 2, 2 * width, 2 * width, 2 * width]
        self.first = _convolution(_FINEST, _FINEST)
        # The finest level corrects the disparity and gives the odds. The others correct a plane's three numbers.
        self.levels = nn.ModuleList([_Level(_FINEST, width, _FINE_CANDIDATES, outputs=1 + len(_TOLERANCES))])
        for fine, coarse in itertools.pairwise(widths):
            self.levels.append(_Level(fine, coarse, _COARSE_CANDIDATES, outputs=3))
        self.doubt = _convolution(2, len(_TOLERANCES), 1, gain=0.1)

    def _first_features(self, cues: dict[str, Tensor], steps: Tensor, gaps: Tensor) -> Tensor:
        """Bring each cue to a mean of about 0 and a spread of about 1, and convolve them."""
        view = torch.cat([cues[name] for name in CUES[:3]], 1)
        weights = torch.cat([cues["weight_down"], cues["weight_across"]], 1)
        flags = torch.cat([cues[name] for name in ("confirmed", "seen", "support", "cosine")], 1) - 0.7
        margin = (cues["margin"].clamp(0, 100) + 1).log() - 1.5
        parts = [view, margin, 2 * flags, weights.log() / 2 - 0.5, 2 * _squashed(torch.cat([steps, gaps], 1), 2)]
        return F.relu(self.first(channels_last(torch.cat(parts, 1))))

    def finish(self, batch: Tensor) -> Finish:
        """Run the network on (batch, cues, height, width)."""
        cues = dict(zip(CUES, batch.split(1, 1), strict=True))
        filled = cues["filled"]
        y, x = _places(filled, 1)
        around = F.pad(filled, (1, 1, 1, 1), "replicate")
        steps = torch.cat([around[..., 2:, 1:-1], around[..., 1:-1, 2:]], 1) - filled
        gaps = torch.cat([cues[name] for name in ("swept", "before", "after", "echo")], 1) - filled
        down, across = (steps * (steps.abs() < _STEEPEST)).split(1, 1)

        levels: list[_Level] = list(self.levels)  # type: ignore[arg-type]
        pyramid = [(self._first_features(cues, steps, gaps), _Planes.through(filled, down, across, y, x))]
        for depth, level in enumerate(levels):
            pyramid.append(level.down(*pyramid[-1], side=2 ** (depth + 1)))

        coarser: list[Tensor] = []
        features, planes = pyramid.pop()
        for depth in range(len(levels) - 1, 0, -1):
            features, planes, corners = _mixed_planes(levels[depth], pyramid.pop(), (features, planes), side=2**depth)
            coarser.insert(0, corners)

        offered = _Planes(*map(_nearest_four, planes)).at(y, x) - filled
        finest_features, _ = pyramid.pop()
        _, outputs = levels[0].up(finest_features, features, offered)
        shares = _shares(outputs[:, :_FINE_CANDIDATES])
        correction = outputs[:, _FINE_CANDIDATES : _FINE_CANDIDATES + 1]
        own_odds = outputs[:, _FINE_CANDIDATES + 1 :]
        changes = torch.cat([torch.zeros_like(filled), gaps[:, :3], offered], 1)
        change = _mixed(shares, changes)
        doubts = torch.cat([_mixed(shares, (changes - change).abs()), change.abs()], 1).detach()
        odds = 2 + 2 * own_odds + 4 * self.doubt(_squashed(doubts, 2))
        return Finish(filled + change + correction / 4, odds, filled + changes, shares, coarser)

    def forward(self, cues: Tensor) -> dict[str, Tensor]:
        finish = self.finish(cues[None])
        return {"disparity": finish.disparity.flatten(0, 1), "chances": finish.odds.sigmoid().flatten(0, 1)}


def finish_loss(finish: Finish, truth: Tensor) -> Tensor:
    """Return the training loss. `truth` is (batch, height, width), and NaN where it is unknown."""
    known = truth[:, None].isfinite()
    truth = truth[:, None].nan_to_num(0)
    # Sparse truth counts less than dense truth, but not in proportion.
    weights = known / (known.sum((2, 3), keepdim=True) * known[0].numel() + 1e6).sqrt() / len(known)

    errors = finish.disparity - truth
    is_right = torch.cat([errors.abs() < tolerance for tolerance in _TOLERANCES], 1).float()
    odds_loss = F.binary_cross_entropy_with_logits(finish.odds, is_right, reduction="none").mean(1, keepdim=True)
    squares = (finish.candidates - truth).square()
    choice_loss = _mixed(finish.shares, (squares / (squares + 9)).detach())
    loss = (weights * (_harm(errors) + 0.3 * choice_loss + 0.25 * odds_loss)).sum()
    for depth, disparity in enumerate(finish.coarser[:_SUPERVISED_LEVELS], 1):
        corners = ..., slice(None, None, 2**depth), slice(None, None, 2**depth)
        loss = loss + 0.3 / depth**2 * 4**depth * (weights[corners] * _harm(disparity - truth[corners])).sum()
    return loss
