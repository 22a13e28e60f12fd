"""From strokes or a box on a photo to an energy whose minimiser is the object."""

from pdvision.solvers.segmentation.cut import classify, compile_kernels
from pdvision.solvers.segmentation.energy import Energy, build_energy
from pdvision.solvers.segmentation.matting import matte
from pdvision.solvers.segmentation.objects import BACKGROUND, FIRST_OBJECT
from pdvision.solvers.segmentation.paths import connected

__all__ = ["BACKGROUND", "FIRST_OBJECT", "Energy", "build_energy", "classify", "compile_kernels", "connected", "matte"]
