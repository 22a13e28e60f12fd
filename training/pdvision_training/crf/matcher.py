"""The stereo CRF: a network describes each pixel of a view, and weighs its edges.

A disparity costs scale * (1 - the cosine of the two descriptors). Neighbours one label apart cost
`step` times their edge's weight, and those further apart all of it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pdvision.solvers.stereo.costs import FAINTNESS
from pdvision_training.crf.correlation import products
from pdvision_training.crf.grids import grid_problem
from pdvision_training.crf.learner import Problem
from pdvision_training.crf.messages import min_marginals
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.networks.finisher import Finisher
from pdvision_training.networks.operators import channels_last

_DESCRIPTOR = 16  # One vector of the kernels, and one block of onnxruntime's fast layout.
_NEAR = 1.5  # Labels this close to the truth are no error.
_MOST_PLACES = 1700  # About, of a crop in the likelihood: dense truth would otherwise drown sparse truth.


def _layers(*shapes: tuple[int, int, int, int]) -> nn.Sequential:
    """Each shape is inputs, outputs, stride and dilation."""
    layers = nn.Sequential()
    for inputs, outputs, stride, dilation in shapes:
        convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation)
        nn.init.orthogonal_(convolution.weight, 1.2)
        layers.extend([convolution, nn.ReLU()])
    return layers


def _doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode="nearest")


class Matcher(nn.Module):
    """Views have sides that are multiples of 4."""

    reach = 40

    def __init__(self, recipe: CrfRecipe) -> None:
        super().__init__()
        self.learning, wide, thin = recipe.learning, recipe.network.width, _DESCRIPTOR
        self.first = nn.Conv2d(3, thin, 3, padding=1)
        self.half_size = _layers((thin, wide, 2, 1), (wide, wide, 1, 1))
        self.quarter_size = _layers((wide, wide, 2, 1), (wide, wide, 1, 1), (wide, wide, 1, 2))
        self.context = _layers((wide, thin, 1, 1))
        self.detail = nn.Conv2d(thin, thin, 3, padding=1)
        self.describe = nn.Conv2d(thin, thin, 3, padding=1, bias=False)
        self.weigh = nn.Conv2d(thin, 2, 1)
        self.log_scale, self.log_sharpness = nn.Parameter(torch.tensor(1.0)), nn.Parameter(torch.tensor(-1.0))
        self.outside, self.step_logit = nn.Parameter(torch.tensor(0.5)), nn.Parameter(torch.tensor(-1.5))
        # The sweeps count evidence in their own way, so they scale each axis's penalties: (step, jump).
        self.log_gains = nn.Parameter(torch.tensor([[1.5, 2.5], [1.5, 2.0]]))
        self.finisher = Finisher(recipe.network.finish) if recipe.network.finish else None

    def _maps(self, views: Tensor) -> tuple[Tensor, Tensor]:
        # Steep, saturating differences, as in a census transform: faint texture counts, and exposure hardly does.
        filters = self.first.weight
        level = filters.mean((2, 3), keepdim=True)
        signs = torch.tanh(F.conv2d(channels_last(views), 8 * (filters - level) + level, self.first.bias, padding=1))
        half = self.half_size(signs)
        hidden = F.relu(self.detail(signs) + _doubled(self.context(half + _doubled(self.quarter_size(half)))))
        return self.describe(hidden), 4 * torch.exp(3 * torch.tanh(self.weigh(hidden) / 3))

    def _constants(self) -> dict[str, Tensor]:
        step = torch.sigmoid(self.step_logit)
        return {
            "scale": self.log_scale.exp(),
            "outside": self.outside.clamp(-1, 1),
            "step": step,
            "sweep_penalties": self.log_gains.exp() * torch.stack([step, torch.ones_like(step)]),
            "sharpness": self.log_sharpness.exp(),
        }

    def forward(self, view: Tensor) -> dict[str, Tensor]:
        descriptors, weights = (maps.flatten(0, 1) for maps in self._maps(view[None]))  # ONNX copies for [0].
        return {"descriptors": descriptors, "edge_weights": weights, **self._constants()}

    def _energy(self, left: Tensor, right: Tensor, inside: Tensor) -> tuple[Tensor, Tensor]:
        """The costs (batch, height, width, labels) and edge weights of a batch of `Crop`s."""
        constants, labels = self._constants(), right.shape[3] - left.shape[3] + 1
        (ours, weights), (theirs, _) = self._maps(left), self._maps(F.pad(right, (0, 1, 0, 0), "replicate"))
        ours, theirs = (maps.permute(0, 2, 3, 1) for maps in (ours, theirs))
        ours, theirs = (maps * (maps.square().sum(3, keepdim=True) + FAINTNESS).rsqrt() for maps in (ours, theirs))
        within, scale = F.pad(inside, (0, 1))[..., None], constants["scale"]
        costs = products(-scale * ours, within * theirs, labels)
        # A match outside the view has no product, and so only this part.
        rest = scale * torch.where(inside > 0, 1, 1 - constants["outside"])
        return costs + (scale if inside.all() else rest.flip(2).unfold(2, labels, 1).flip(2)), weights

    def beliefs(self, costs: Tensor, weights: Tensor) -> Tensor:
        """What the service's sweeps compute: along the rows, and then with that along the columns."""
        (step, jump), across = self._constants()["sweep_penalties"]
        return min_marginals(min_marginals(costs, weights[:, 1], *across), weights[:, 0], step, jump, -2)

    def negative_log_likelihood(self, left: Tensor, right: Tensor, inside: Tensor, truth: Tensor) -> Tensor:
        """Cross-entropies of the sweeps' beliefs and, less, of the costs alone."""
        costs, weights = self._energy(left, right, inside)
        known = [crop.isfinite().flatten().nonzero()[:, 0] + at * crop.numel() for at, crop in enumerate(truth)]
        places = torch.cat([crop[:: len(crop) // _MOST_PLACES | 1] for crop in known])
        labels, truth = costs.shape[3], truth.flatten()
        beside = truth[places, None].floor() + torch.arange(-2, 4, device=truth.device)
        distances = torch.where((beside >= 0) & (beside < labels), (beside - truth[places, None]).abs(), torch.inf)
        shares, near = F.relu(1 - distances), (_NEAR + 1 - distances).clamp(0, 1)

        def cross_entropy(volume: Tensor, factor: Tensor | float) -> Tensor:
            # Of being near the truth, and of the two labels that share it. The floor limits what occlusions cost.
            logits = factor * volume.flatten(0, 2).index_select(0, places)
            chances = logits.softmax(1).gather(1, beside.long().clamp(0, labels - 1))
            roughly, exactly = ((chances * near).sum(1) + 1e-4).log(), (shares * (chances + 1e-4).log()).sum(1)
            return -(roughly + 0.15 * exactly).sum() / (len(chances) + 200)

        return cross_entropy(self.beliefs(costs, weights), -self.log_sharpness.exp()) + 0.1 * cross_entropy(costs, -4)

    def problem(self, crop: list[Tensor]) -> Problem:
        (costs,), (weights,) = self._energy(*crop[:3])
        labels = torch.arange(costs.shape[2], device=costs.device)
        apart = (labels[:, None] - labels).abs()
        pairwise = (apart > 1) + (apart == 1) * self._constants()["step"]
        truth = crop[3][0].round().nan_to_num(-1).long()
        loss = self.learning.margin * ((labels[:, None, None] - truth).abs() > _NEAR)
        potentials = {"costs": costs.permute(2, 0, 1), "edge_weights": weights, "pairwise": pairwise}
        return grid_problem(potentials, truth, loss, self.learning.decomposition)
