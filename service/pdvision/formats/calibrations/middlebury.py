"""Middlebury's calib.txt, which describes rectified views."""

import numpy as np

from pdvision.formats.calibrations.choice import Wanted, refuse_a_choice
from pdvision.formats.calibrations.entries import Entries
from pdvision.formats.calibrations.rig import Rig


def read(documents: list[Entries], wanted: Wanted) -> Rig | None:
    """Return the rig of the matrices cam0 and cam1, and of the baseline between them."""
    file = Entries.merged(documents)
    if not file.has("cam0"):
        return None
    refuse_a_choice(wanted)
    left, right = file.camera_matrix("cam0"), file.camera_matrix("cam1")
    translation = np.array([-file.number("baseline"), 0, 0])
    projections = [np.c_[left, np.zeros(3)], np.c_[right, right @ translation]]
    space = file.space("width", "height") if file.has("width", "height") else None
    return Rig.of_rectified_views(projections, space, "mm")
