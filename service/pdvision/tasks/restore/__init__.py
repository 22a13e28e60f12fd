"""Restoration by one primal-dual solver: `tgv`, `deblur` and `inpaint`."""

from pdvision.tasks.restore.deblur import DEBLUR
from pdvision.tasks.restore.inpaint import INPAINT
from pdvision.tasks.restore.tgv import TGV

__all__ = ["DEBLUR", "INPAINT", "TGV"]
