"""A small request for every task, on which the contracts run.

A task that needs nothing but an image is here without a word. Any other needs an entry in `_REQUESTS`.
"""

import numpy as np
from PIL import Image

from conftest import SAMPLE
from pdvision.pipeline.options import ImageOptions
from pdvision.pipeline.task import Context
from pdvision.tasks import TASKS
from servers import STORE

SPACE = (48, 64)
_ROWS, _COLUMNS = np.indices(SPACE)
_SCRATCH = abs(_ROWS - 10 - _COLUMNS // 8) < 2
_COSTS = np.random.default_rng(0).random((3, *SPACE))


def photo(seed=0):
    """Return a noisy 8-bit RGB picture. Each seed has another part of the sample, at another contrast."""
    part = np.array(Image.open(SAMPLE).reduce(3))[20 + 9 * seed :, 30 + 11 * seed :][: SPACE[0], : SPACE[1]]
    noisy = part / (1 + seed) + np.random.default_rng(seed).normal(0, 6, part.shape)
    return noisy.clip(0, 255).astype(np.uint8)


def _pair(picture):
    return {"left": picture, "right": np.roll(picture, -3, 1), "max_disparity": 7}


def _points(picture):
    return {"points": picture[0, :30] / 255}


# From a picture to a request. A name's first word is its task.
_REQUESTS = {name: lambda picture: {"image": picture} for name in TASKS} | {
    "rof by its network": lambda picture: {"image": picture, "method": "network"},
    "wrof": lambda picture: {"image": picture, "guide": picture},
    "deblur": lambda picture: {"image": picture, "blur": 0.8},
    "deblur by the solver": lambda picture: {"image": picture, "blur": 0.8, "max_iterations": 50},
    "inpaint": lambda picture: {"image": picture, "mask": _SCRATCH},
    "inpaint by the solver": lambda picture: {"image": picture, "mask": _SCRATCH, "method": "solver"},
    "graph-cut": lambda picture: {"costs": _COSTS[:2], "guide": picture, "weight": 0.2},
    "mrf": lambda picture: {"costs": _COSTS, "guide": picture, "weight": 0.2},
    "segment": lambda picture: {"image": picture, "box": (10, 8, 40, 30)},
    "stereo": lambda picture: _pair(picture) | {"focal_length": 50, "baseline": 0.1},
    "crf": lambda picture: {"image": picture, "model": "piecewise-constant", "max_iterations": 5},
    "cluster": _points,
}


def task_of(case):
    return TASKS[case.split()[0]]


def request(case, picture=None):
    """Return the fields of a case's request."""
    return _REQUESTS[case](photo() if picture is None else picture)


def prepared(case, fields, **context):
    return task_of(case).prepare(fields, Context(STORE, **context))


def outputs(case, fields, **context):
    """Return the arrays that a request gives, by name."""
    return {name: raster.values for name, raster in prepared(case, fields, **context).run().outputs.items()}


def picture_inputs(case):
    """Return the names of a case's inputs that are pictures."""
    fields = request(case)
    return [item.name for item in task_of(case).inputs if item.may_have_holes and item.name in fields]


ALL = list(_REQUESTS)
ON_PICTURES = [case for case in ALL if picture_inputs(case)]
IMAGE_TO_IMAGE = [case for case in ALL if issubclass(task_of(case).options, ImageOptions)]
