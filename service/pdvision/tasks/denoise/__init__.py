"""Denoising by networks: `denoise`."""

from pdvision.tasks.denoise.denoise import DENOISE
from pdvision.tasks.denoise.frames import is_grey

__all__ = ["DENOISE", "is_grey"]
