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
_MOST_PLACES = 2500  # About, of a crop in the likelihood: dense truth would otherwise drown sparse truth.
_CENSUS_STEEPNESS = 8
_CHANCE_FLOOR = 1e-4  # It limits what an occluded pixel costs.
_EXACT_SHARE = 0.15  # The weight of the cross-entropy of the exact disparity, beside that of being near it.
_RAW_SHARE = 0.1  # The weight of the cross-entropy of the costs alone, beside that of the beliefs.
_RAW_SHARPNESS = 4
_PRIOR_PLACES = 200  # With this added to their count, a batch with few known pixels weighs little.


def _layers(*shapes: tuple[int, int, int, int]) -> nn.Sequential:
    """Chain convolutions with ReLUs. Each shape is inputs, outputs, stride and dilation."""
    layers = nn.Sequential()
    for inputs, outputs, stride, dilation in shapes:
        convolution = nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation)
        nn.init.orthogonal_(convolution.weight, 1.2)
        layers.extend([convolution, nn.ReLU()])
    return layers


def _doubled(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode="nearest")


def unit_length(descriptors: Tensor) -> Tensor:
    """Normalise (batch, channels, height, width) descriptors, and move their channels to the end."""
    vectors = descriptors.permute(0, 2, 3, 1)
    return vectors * (vectors.square().sum(3, keepdim=True) + FAINTNESS).rsqrt()


def _known_places(truth: Tensor) -> tuple[Tensor, Tensor]:
    """Return flat indices of the batch's known pixels, thinned out where a crop has many, and which of them count.

    Every crop gets as many, so that no shape depends on the data.
    """
    ranks = truth.isfinite().flatten(1).cumsum(1)
    crops, pixels = ranks.shape
    known = ranks[:, -1:]
    stride = known // _MOST_PLACES | 1  # Odd, so that it does not keep to a few columns.
    wanted = 1 + stride * torch.arange(min(2 * _MOST_PLACES, pixels), device=truth.device)
    places = torch.searchsorted(ranks, wanted).clamp_max(pixels - 1)
    firsts = pixels * torch.arange(crops, device=truth.device)[:, None]
    return (firsts + places).flatten(), (wanted <= known).flatten()


def _cross_entropy(logits: Tensor, truth: Tensor) -> Tensor:
    """Score each of (places, labels) by the chance of being near the truth, and of the two labels that share it."""
    labels = logits.shape[1]
    beside = truth[:, None].floor() + torch.arange(-2, 4, device=truth.device)
    distances = torch.where((beside >= 0) & (beside < labels), (beside - truth[:, None]).abs(), torch.inf)
    chances = logits.softmax(1).gather(1, beside.long().clamp(0, labels - 1))
    nearness = (_NEAR + 1 - distances).clamp(0, 1)
    roughly = ((chances * nearness).sum(1) + _CHANCE_FLOOR).log()
    exactly = (F.relu(1 - distances) * (chances + _CHANCE_FLOOR).log()).sum(1)
    return -(roughly + _EXACT_SHARE * exactly)


class Matcher(nn.Module):
    """The network and the constants of the stereo CRF. Its views have sides that are multiples of 4."""

    reach = 40  # How far from a pixel its descriptor looks.

    def __init__(self, recipe: CrfRecipe) -> None:
        super().__init__()
        self.learning = recipe.learning
        wide, thin = recipe.network.width, _DESCRIPTOR
        self.first = nn.Conv2d(3, thin, 3, padding=1)
        self.half_size = _layers((thin, wide, 2, 1), (wide, wide, 1, 1))
        self.quarter_size = _layers((wide, wide, 2, 1), (wide, wide, 1, 1), (wide, wide, 1, 2))
        self.context = _layers((wide, thin, 1, 1))
        self.detail = nn.Conv2d(thin, thin, 3, padding=1)
        self.describe = nn.Conv2d(thin, thin, 3, padding=1, bias=False)
        self.weigh = nn.Conv2d(thin, 2, 1)
        self.log_scale = nn.Parameter(torch.tensor(1.0))
        self.log_sharpness = nn.Parameter(torch.tensor(-1.0))
        self.outside = nn.Parameter(torch.tensor(0.5))  # The cosine that a match outside the view counts as.
        self.step_logit = nn.Parameter(torch.tensor(-1.5))
        # The sweeps count evidence in their own way, so they scale each axis's penalties: (step, jump).
        self.log_gains = nn.Parameter(torch.tensor([[1.5, 2.5], [1.5, 2.0]]))
        self.finisher = Finisher(recipe.network.finish) if recipe.network.finish else None

    def maps(self, views: Tensor) -> tuple[Tensor, Tensor]:
        """Return the descriptors and the edge weights of a batch of views."""
        # Steep, saturating differences, as in a census transform: faint texture counts, and exposure hardly does.
        filters = self.first.weight
        level = filters.mean((2, 3), keepdim=True)
        steep = _CENSUS_STEEPNESS * (filters - level) + level
        signs = torch.tanh(F.conv2d(channels_last(views), steep, self.first.bias, padding=1))
        half = self.half_size(signs)
        hidden = F.relu(self.detail(signs) + _doubled(self.context(half + _doubled(self.quarter_size(half)))))
        return self.describe(hidden), 4 * torch.exp(3 * torch.tanh(self.weigh(hidden) / 3))

    def constants(self) -> dict[str, Tensor]:
        step = torch.sigmoid(self.step_logit)
        return {
            "scale": self.log_scale.exp(),
            "outside": self.outside.clamp(-1, 1),
            "step": step,
            "sweep_penalties": self.log_gains.exp() * torch.stack([step, torch.ones_like(step)]),
            "sharpness": self.log_sharpness.exp(),
        }

    def forward(self, view: Tensor) -> dict[str, Tensor]:
        descriptors, weights = (maps.flatten(0, 1) for maps in self.maps(view[None]))  # ONNX copies for [0].
        return {"descriptors": descriptors, "edge_weights": weights, **self.constants()}

    def _costs(self, ours: Tensor, theirs: Tensor, inside: Tensor) -> Tensor:
        """Return the costs (batch, height, width, labels) of unit descriptors, laid out as a `Crop`'s views are."""
        constants = self.constants()
        scale = constants["scale"]
        labels = theirs.shape[2] - ours.shape[2] + 1
        costs = products(-scale * ours, inside[..., None] * theirs, labels)
        # A match outside the view has no product, and so only this part.
        rest = scale * torch.where(inside > 0, 1, 1 - constants["outside"])
        return costs + rest.flip(2).unfold(2, labels, 1).flip(2).contiguous()

    def energy(self, left: Tensor, right: Tensor, inside: Tensor) -> tuple[Tensor, Tensor]:
        """Return the costs and the edge weights of a batch of `Crop`s."""
        ours, weights = self.maps(left)
        theirs, _ = self.maps(F.pad(right, (0, 1, 0, 0), "replicate"))  # One more column makes a multiple of 4.
        return self._costs(unit_length(ours), unit_length(theirs)[:, :, :-1], inside), weights

    def costs_of_pair(self, ours: Tensor, theirs: Tensor, labels: int) -> Tensor:
        """Return the left view's costs, from the unit descriptors of two views of one size."""
        inside = F.pad(theirs.new_ones(1, 1, theirs.shape[2]), (labels - 1, 0))
        return self._costs(ours, F.pad(theirs, (0, 0, labels - 1, 0)), inside)

    def beliefs(self, costs: Tensor, weights: Tensor) -> Tensor:
        """Compute what the service's sweeps do: min-marginals along the rows, and then of those along the columns."""
        down, across = self.constants()["sweep_penalties"]
        along_rows = min_marginals(costs, weights[:, 1], step=across[0], jump=across[1])
        return min_marginals(along_rows, weights[:, 0], step=down[0], jump=down[1], axis=-2)

    def negative_log_likelihood(self, costs: Tensor, weights: Tensor, truth: Tensor, emphasis: Tensor) -> Tensor:
        """Return the cross-entropy of the sweeps' beliefs, plus a little of that of the costs alone.

        Each pixel counts by its `emphasis`.
        """
        places, counts = _known_places(truth)
        known_truth = truth.flatten()[places].nan_to_num(0, 0, 0)
        known_beliefs = self.beliefs(costs, weights).flatten(0, 2).index_select(0, places)
        known_costs = costs.flatten(0, 2).index_select(0, places)
        of_beliefs = _cross_entropy(-self.log_sharpness.exp() * known_beliefs, known_truth)
        of_costs = _cross_entropy(-_RAW_SHARPNESS * known_costs, known_truth)
        losses = counts * emphasis.flatten()[places] * (of_beliefs + _RAW_SHARE * of_costs)
        return losses.sum() / (counts.sum() + _PRIOR_PLACES)

    def problem(self, crop: list[Tensor]) -> Problem:
        """State the problem of a batch of one `Crop` for the learner."""
        left, right, inside, disparity = crop
        (costs,), (weights,) = self.energy(left, right, inside)
        labels = torch.arange(costs.shape[2], device=costs.device)
        apart = (labels[:, None] - labels).abs()
        pairwise = (apart > 1) + (apart == 1) * self.constants()["step"]
        truth = disparity[0].round().nan_to_num(-1).long()
        loss = self.learning.margin * ((labels[:, None, None] - truth).abs() > _NEAR)
        potentials = {"costs": costs.permute(2, 0, 1), "edge_weights": weights, "pairwise": pairwise}
        return grid_problem(potentials, truth, loss, self.learning.decomposition)
