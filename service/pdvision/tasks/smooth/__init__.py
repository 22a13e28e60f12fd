"""Total-variation smoothing: `rof`, `wrof` and `tv-l1`."""

from pdvision.tasks.smooth.rof import ROF
from pdvision.tasks.smooth.smoothing import SMOOTHED, WEIGHT
from pdvision.tasks.smooth.tv_l1 import TV_L1
from pdvision.tasks.smooth.wrof import WROF

__all__ = ["ROF", "SMOOTHED", "TV_L1", "WEIGHT", "WROF"]
