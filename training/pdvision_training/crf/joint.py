"""The stereo matcher and its finishing network, trained as one.

The finish always sees the cues that the service would compute. It reaches back into the matcher in two ways: its
gradient flows through the edge weights and the cosine of each match, and the pixels that it cannot mend count more
in the matcher's likelihood.
"""

import numpy as np
import torch
from torch import Tensor

from pdvision.arrays import Floats
from pdvision.solvers.stereo.cues import CUES, gathered_cues
from pdvision.solvers.stereo.finishing import fill
from pdvision.solvers.stereo.learned import Features, matching_of, swept
from pdvision.solvers.stereo.views import padded
from pdvision_training.crf import messages
from pdvision_training.crf.matcher import Matcher, unit_length
from pdvision_training.crf.tensor_cues import tensor_cues
from pdvision_training.datasets.scenes import Scene
from pdvision_training.networks.finisher import finish_loss

_WRONG_BY = 2  # pixels
_UNMENDED_EMPHASIS = 2.0  # How much a pixel that the finish gets wrong counts in the likelihood, beside 1 for the rest.


def _on_host(outputs: dict[str, Tensor]) -> Features:
    return {name: values.detach().contiguous().cpu().numpy() for name, values in outputs.items()}


def _service_cues(view: Floats, left: Features, right: Features, labels: int) -> Floats:
    """Return what the service would hand to the finishing network, given both views' features."""
    space = view.shape[1:]
    left_estimate = swept(matching_of(left, right, space, range(labels), 1), left)
    right_estimate = swept(matching_of(right, left, space, range(labels), -1), right)
    return gathered_cues(view, [left, right], left_estimate, right_estimate, fill(left_estimate, right_estimate))


@torch.no_grad()
def cues_of_scene(matcher: Matcher, scene: Scene, labels: int) -> Tensor:
    """Return the finishing network's input for a standardised scene of any size."""
    device = matcher.log_scale.device
    left, right = (_on_host(matcher(torch.from_numpy(padded(view)).to(device))) for view in scene[:2])
    return torch.from_numpy(_service_cues(scene.left, left, right, labels)).to(device)


def _cues_of_batch(matcher: Matcher, left: Tensor, descriptors: Tensor, weights: Tensor, labels: int) -> Tensor:
    """Return a batch's cues, without gradients. The maps hold the left views' and then the right views'."""
    constants = matcher.constants()
    features = [
        _on_host({"descriptors": own_descriptors, "edge_weights": own_weights, **constants})
        for own_descriptors, own_weights in zip(descriptors, weights, strict=True)
    ]
    cues = [
        _service_cues(view, features[index], features[len(left) + index], labels)
        for index, view in enumerate(left.cpu().numpy())
    ]
    return torch.from_numpy(np.stack(cues)).to(left.device)


def _with_gradients(cues: Tensor, ours: Tensor, theirs: Tensor, weights: Tensor) -> Tensor:
    """Compute again, with the same values but with gradients, the cues that are smooth in the matcher's outputs."""
    maps = dict(zip(CUES, cues.unbind(1), strict=True))
    width = cues.shape[3]
    matches = (torch.arange(width, device=cues.device) - maps["filled"] + 0.5).floor().clamp(0, width - 1).long()
    maps["cosine"] = (ours * theirs.gather(2, matches[..., None].expand_as(ours))).sum(3)
    maps["weight_down"], maps["weight_across"] = weights.unbind(1)
    return torch.stack([maps[name] for name in CUES], 1)


def joint_loss(matcher: Matcher, left: Tensor, right: Tensor, truth: Tensor, labels: int, likelihood: float) -> Tensor:
    """Return the finish's loss on a batch of pairs, plus `likelihood` times the matcher's."""
    assert matcher.finisher
    descriptors, weights = matcher.maps(torch.cat([left, right]))
    ours, theirs = unit_length(descriptors).chunk(2)
    left_weights = weights[: len(left)]
    if messages.runs_kernels(left):
        cues = _cues_of_batch(matcher, left, descriptors, weights, labels)
    else:
        cues = tensor_cues(matcher, left, ours, theirs, weights, labels)
    finish = matcher.finisher.finish(_with_gradients(cues, ours, theirs, left_weights))
    loss = finish_loss(finish, truth)
    if not likelihood:
        return loss
    is_unmended = (finish.disparity[:, 0] - truth).abs() > _WRONG_BY
    emphasis = torch.where(is_unmended, _UNMENDED_EMPHASIS, 1.0)
    # The cost volume is the dearest part of a step, so the likelihood takes the middle half of the rows.
    height = truth.shape[1]
    rows = slice(height // 4, 3 * height // 4)
    costs = matcher.costs_of_pair(ours[:, rows], theirs[:, rows], labels)
    matcher_loss = matcher.negative_log_likelihood(costs, left_weights[:, :, rows], truth[:, rows], emphasis[:, rows])
    return loss + likelihood * matcher_loss
