"""The one way in and the one way out for images.

    Raster ─ Stack.read ─► Planes ─ a task's stages ─► an array ─ ImageWriter.write ─► Raster

The way in decides what the axes mean, which pixels are known and what the image's range is. The way out converts and
rounds, puts the missing pixels back, and keeps the metadata that is still true. No task does any of this by itself.
"""

from pdvision.pipeline.planes.axes import AXIS_LETTERS, MOST_CHANNELS, Index
from pdvision.pipeline.planes.missing import Mask, check_finite
from pdvision.pipeline.planes.planes import Frame, Planes, as_batch
from pdvision.pipeline.planes.scale import Scale
from pdvision.pipeline.planes.stack import Series, Stack
from pdvision.pipeline.planes.writers import DifferenceWriter, ImageWriter

__all__ = [
    "AXIS_LETTERS",
    "MOST_CHANNELS",
    "DifferenceWriter",
    "Frame",
    "ImageWriter",
    "Index",
    "Mask",
    "Planes",
    "Scale",
    "Series",
    "Stack",
    "as_batch",
    "check_finite",
]
