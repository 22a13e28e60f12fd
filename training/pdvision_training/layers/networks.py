"""Trained PD-CNNs as modules that normalise their input as the service does."""

from pathlib import Path

import torch
from torch import Tensor, nn

from pdvision_training.checkpoint import Checkpoint, Stage
from pdvision_training.errors import TrainingError
from pdvision_training.layers.arguments import check_images, per_plane, weight_of_each_edge
from pdvision_training.networks.pdcnn import PDCNN
from pdvision_training.recipe import Recipe
from pdvision_training.trained import open_trained

_LEAST_VARIANCE = 1e-24  # It keeps the gradient finite on a constant image, which comes back unchanged.


class Network(nn.Module):
    """A PD-CNN with trained weights. `load` makes one."""

    def __init__(self, recipe: Recipe, origin: Checkpoint) -> None:
        super().__init__()
        self._origin = origin
        with torch.random.fork_rng(devices=[]):  # Loading should not use up the caller's random numbers.
            self.network = PDCNN(recipe.network, recipe.needs)
        self.network.load_state_dict(origin.weights)

    def forward(self, image: Tensor, weight: float | Tensor, edge_weights: Tensor | None = None) -> Tensor:
        """Return the network's answer. The arguments are those of `rof`; a denoiser's `weight` is the noise level."""
        shape, needs = self.network.shape, self.network.needs
        check_images(image, axes=(shape.axes,))
        if image.shape[1] % shape.colours:
            raise ValueError(f"This model takes {shape.colours} channels, and the image has {image.shape[1]}.")
        if edge_weights is not None and needs.weights != "edges":
            raise ValueError("This model was not trained with edge_weights. The model wrof was.")
        dtype = next(self.parameters()).dtype
        planes = image.reshape(-1, shape.colours, *image.shape[2:])
        weights = per_plane(weight, image, dtype)
        if needs.denoises:
            weights = weights.reshape(len(planes), shape.colours, 1, 1).mean(1, keepdim=True)
        else:
            weights = weight_of_each_edge(weights, edge_weights, image).flatten(0, 1)

        variance, mean = torch.var_mean(planes, list(range(1, planes.ndim)), correction=0, keepdim=True)
        std = variance.clamp_min(_LEAST_VARIANCE).sqrt()
        if needs.lifted:
            mean, std = torch.zeros_like(mean), torch.ones_like(std)
        centred = (planes - mean).to(dtype)
        change = self.network.changes(centred, weights, centred.new_zeros(()), std.to(dtype))[0]
        is_varied = (variance > 0) | needs.lifted
        return image + (change * is_varied).reshape(image.shape).to(image.dtype)

    def save(self, path: str | Path) -> None:
        """Write the present weights as a checkpoint, which `pdvision-export` and `load` take."""
        state = self._origin.successor(self._origin.recipe)
        state.weights = {name: values.float().cpu() for name, values in self.network.state_dict().items()}
        state.trained_range = self._origin.trained_range
        state.earlier_stages = [*state.earlier_stages, Stage(what="trained on as a PyTorch layer", minutes=0)]
        state.save(Path(path))


def load(name: str | Path) -> Network:
    """Return a PD-CNN as a module that can be trained on.

    `name` is that of a shipped model, such as "denoise-colour", or the path of a model folder or of a checkpoint.
    """
    try:
        origin = open_trained(name)
    except TrainingError as error:
        raise ValueError(str(error)) from None
    if not isinstance(origin.recipe, Recipe):
        raise ValueError(f"{name} is a model for {origin.recipe.task}, and no PD-CNN.")
    return Network(origin.recipe, origin)
