"""Disparity, depth and points from two views: `stereo`."""

from pdvision.tasks.stereo.stereo import STEREO

__all__ = ["STEREO"]
