"""Pairs a recipe's model with its data, for the training loop."""

from pathlib import Path

from pdvision_training.crf.stereo_trainable import StereoTrainable
from pdvision_training.crf.trainables import CrfTrainable
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.datasets.examples import CropDataset
from pdvision_training.datasets.lifted import LiftedDataset
from pdvision_training.datasets.noise import NoiseDataset
from pdvision_training.datasets.pairs import PairDataset
from pdvision_training.datasets.tv import TvDataset
from pdvision_training.loop.trainable import Trainable
from pdvision_training.networks.trainable import LiftedTrainable, NetworkTrainable
from pdvision_training.noise.dataset import MixedNoiseDataset
from pdvision_training.noise.estimator_trainable import EstimatorTrainable
from pdvision_training.noise.own_noise import PairTrainable, SingleImageTrainable
from pdvision_training.noise.tone_trainable import ToneTrainable
from pdvision_training.recipe import AnyRecipe, EstimatorRecipe, Recipe, ToneRecipe


def noisy_dataset(recipe: Recipe, data: Path, device: str = "cpu") -> CropDataset:
    """Open the data set of a denoiser's recipe."""
    if recipe.data.mix:
        return MixedNoiseDataset(recipe, data, device)
    return PairDataset(recipe, data) if recipe.data.pairs else NoiseDataset(recipe, data)


def _network_trainable(recipe: Recipe, data: Path, cache: Path, device: str) -> Trainable:
    if recipe.needs.lifted:
        return LiftedTrainable(recipe, LiftedDataset(recipe, data), device)
    dataset = noisy_dataset(recipe, data, device) if recipe.needs.denoises else TvDataset(recipe, data, cache)
    if isinstance(dataset, PairDataset):
        kind = PairTrainable if dataset.has_targets else SingleImageTrainable
        return kind(recipe, dataset, device)
    return NetworkTrainable(recipe, dataset, device)


def open_trainable(recipe: AnyRecipe, data: Path, cache: Path, device: str) -> Trainable:
    """Build the recipe's model, and open its data."""
    if isinstance(recipe, EstimatorRecipe):
        return EstimatorTrainable(recipe, data, device)
    if isinstance(recipe, ToneRecipe):
        return ToneTrainable(recipe, data, device)
    if isinstance(recipe, CrfRecipe):
        kind = StereoTrainable if recipe.network.form == "matcher" else CrfTrainable
        return kind(recipe, data, device)
    return _network_trainable(recipe, data, cache, device)
