"""The finishing network's cues from tensor operations alone, so that a step on a GPU never visits the host.

Each function follows the rule of the same purpose in `pdvision.solvers.stereo`, for (batch, height, width) maps.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from pdvision.solvers.stereo.cues import CUES
from pdvision.solvers.stereo.finishing import AGREEMENT, Windows
from pdvision_training.crf.matcher import Matcher

_WINDOWS = Windows.at(1)
_NEAR = 2  # Labels further than this from the best are its rivals.
_STEEPEST = 3  # A plane's two neighbours may differ by so many times the most bend.
_DOWN, _ACROSS = 1, 2


def _swept(matcher: Matcher, costs: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the disparity and its margin."""
    beliefs = matcher.constants()["sharpness"] * matcher.beliefs(costs, weights)
    least, best = beliefs.min(3, keepdim=True)
    offsets = torch.arange(beliefs.shape[3], device=beliefs.device) - best
    chances = (least - beliefs).exp() * (offsets.abs() <= 1)
    fraction = (chances * offsets).sum(3) / chances.sum(3)
    margin = (beliefs - least).masked_fill(offsets.abs() <= _NEAR, torch.inf).amin(3)
    return best[..., 0] + fraction, margin


def _columns(like: Tensor) -> Tensor:
    return torch.arange(like.shape[_ACROSS], device=like.device)


def _cross_check(left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
    """Return which left pixels their match agrees with, and which any right pixel lands on or beside."""
    width = left.shape[_ACROSS]
    matches = (_columns(left) - left + 0.5).floor().long()
    echo = right.gather(_ACROSS, matches.clamp(0, width - 1))
    confirmed = (matches >= 0) & (matches < width) & ((left - echo).abs() <= AGREEMENT)
    landings = (_columns(right) + right + 0.5).floor().long().clamp(0, width + 1)
    hits = F.pad(torch.zeros_like(left), (0, 2)).scatter(_ACROSS, landings, 1)
    return confirmed, F.max_pool1d(hits, 3, stride=1, padding=1)[..., :width] > 0


def _without_speckles(disparity: Tensor, confirmed: Tensor) -> Tensor:
    """Take the confirmation from each small surface."""
    pixels = torch.arange(disparity.numel(), device=disparity.device).view(disparity.shape)
    links = []
    for axis, shift in ((_DOWN, 1), (_DOWN, -1), (_ACROSS, 1), (_ACROSS, -1)):
        others = pixels.roll(shift, axis)
        is_beside = (pixels - others).sign() == shift  # Not so where the roll has wrapped around.
        is_level = (disparity - disparity.roll(shift, axis)).abs() <= 1
        links.append(torch.where(is_beside & is_level & confirmed & confirmed.roll(shift, axis), others, pixels))
    neighbours = torch.stack([pixels, *links]).flatten(1)

    # In so many rounds the least index spreads over any speckle. A surface that still has two labels is none.
    labels = pixels.flatten()
    for _ in range(_WINDOWS.speckle):
        labels = labels[neighbours].amin(0)
    is_unfinished = (labels[neighbours] != labels).any(0)
    sizes = torch.zeros_like(labels).scatter_add(0, labels, 1 + _WINDOWS.speckle * is_unfinished)
    return confirmed & (sizes[labels] >= _WINDOWS.speckle).view(confirmed.shape)


def _nearest(confirmed: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    """Return the place of the nearest confirmed pixel before each and after it. Without any it is -1, or the length."""
    length = confirmed.shape[axis]
    places = torch.arange(length, device=confirmed.device).view((-1, 1) if axis == _DOWN else -1)
    before = torch.where(confirmed, places, -1).cummax(axis).values
    after = torch.where(confirmed, places, length).flip(axis).cummin(axis).values.flip(axis)
    return before, after


def _at(values: Tensor, axis: int, places: Tensor) -> Tensor:
    return values.gather(axis, places.clamp(0, values.shape[axis] - 1))


def _gaps_filled(disparity: Tensor, confirmed: Tensor, seen: Tensor) -> Tensor:
    above, below = (_at(disparity, _DOWN, rows) for rows in _nearest(confirmed, _DOWN))
    start, end = _nearest(confirmed, _ACROSS)
    before = _at(disparity, _ACROSS, torch.where(start >= 0, start, end))
    after = _at(disparity, _ACROSS, torch.where(end < disparity.shape[_ACROSS], end, start))
    median = torch.stack([disparity, above, below, before, after]).sort(0).values[2]
    filled = torch.where(seen, median, before.minimum(after))
    return torch.where(confirmed | ~confirmed.any(_ACROSS, keepdim=True), disparity, filled)


def _smoothed(disparity: Tensor) -> tuple[Tensor, Tensor]:
    """Return the disparity and its support, after a median and a mean that levels stairs but keeps edges."""
    height, width = disparity.shape[1:]
    middle = F.pad(disparity, (2, 2, 2, 2), "replicate")
    for axis in (_ACROSS, _DOWN):
        middle = middle.unfold(axis, 5, 1).sort(3).values[..., 2]
    reach = 2 * _WINDOWS.spacing
    padded = F.pad(middle, [reach] * 4, "replicate")
    corners = range(0, 2 * reach + 1, _WINDOWS.spacing)
    around = torch.stack([padded[:, top : top + height, left : left + width] for top in corners for left in corners])
    opposite = around.flip(0)
    bend = (around + opposite - 2 * middle).abs()
    is_planar = bend.maximum((around - opposite).abs() / _STEEPEST) < _WINDOWS.bend
    return (is_planar * around).sum(0) / is_planar.sum(0), is_planar.float().mean(0)


@torch.no_grad()
def tensor_cues(matcher: Matcher, views: Tensor, ours: Tensor, theirs: Tensor, weights: Tensor, labels: int) -> Tensor:
    """Return (batch, cues, height, width) for the left `views`, from both views' unit descriptors.

    `weights` holds the left views' edge weights and then the right views'.
    """
    mirrored_costs = matcher.costs_of_pair(theirs.flip(2), ours.flip(2), labels)
    costs = torch.cat([matcher.costs_of_pair(ours, theirs, labels), mirrored_costs.flip(2)])
    disparities, margins = _swept(matcher, costs, weights)
    left, right = disparities.chunk(2)
    confirmed, seen = _cross_check(left, right)
    confirmed = _without_speckles(left, confirmed)
    filled, support = _smoothed(_gaps_filled(left, confirmed, seen))

    width = left.shape[_ACROSS]
    matches = (_columns(left) - filled + 0.5).floor().long().clamp(0, width - 1)
    start, end = _nearest(confirmed, _ACROSS)
    maps = {
        **dict(zip(("red", "green", "blue"), views.unbind(1), strict=True)),
        "margin": margins[: len(left)],
        "confirmed": confirmed.float(),
        "seen": seen.float(),
        "support": support,
        "cosine": (ours * theirs.gather(2, matches[..., None].expand_as(ours))).sum(3),
        "weight_down": weights[: len(left), 0],
        "weight_across": weights[: len(left), 1],
        "filled": filled,
        "swept": left,
        "before": torch.where(start >= 0, _at(filled, _ACROSS, start), filled),
        "after": torch.where(end < width, _at(filled, _ACROSS, end), filled),
        "echo": right.gather(_ACROSS, matches),
    }
    return torch.stack([maps[name] for name in CUES], 1)
