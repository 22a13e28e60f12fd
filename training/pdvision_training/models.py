"""Builds the untrained model that a recipe describes."""

from typing import Any

from pdvision_training.crf.trainables import build_crf
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.networks.estimator import NoiseEstimator
from pdvision_training.networks.pdcnn import PDCNN
from pdvision_training.networks.tone import ToneNetwork
from pdvision_training.recipe import AnyRecipe, EstimatorRecipe, ToneRecipe


def build_model(recipe: AnyRecipe) -> Any:
    """Return the recipe's torch module, with its initial weights."""
    if isinstance(recipe, EstimatorRecipe):
        return NoiseEstimator(recipe.network)
    if isinstance(recipe, ToneRecipe):
        return ToneNetwork(recipe.network.width)
    if isinstance(recipe, CrfRecipe):
        return build_crf(recipe)
    return PDCNN(recipe.network, recipe.needs)
