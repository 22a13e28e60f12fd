"""Solvers and trained networks as PyTorch layers. `docs/layers.md` has examples."""

from pdvision_training.layers.networks import Network, load
from pdvision_training.layers.total_variation import rof

__all__ = ["Network", "load", "rof"]
