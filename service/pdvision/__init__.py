"""Low-level vision with proven bounds. The names in `__all__`, here and in `decomposition`, are public."""

from importlib.metadata import version

from pdvision.errors import InputError, SetupError, TooLargeError
from pdvision.tasks import TASKS as _TASKS
from pdvision.tasks.functions import as_function as _as_function
from pdvision.tasks.report import Report, Result

__version__ = version("pdvision")

rof = _as_function(_TASKS["rof"])
wrof = _as_function(_TASKS["wrof"])
tv_l1 = _as_function(_TASKS["tv-l1"])
denoise = _as_function(_TASKS["denoise"])
graph_cut = _as_function(_TASKS["graph-cut"])
segment = _as_function(_TASKS["segment"])
mrf = _as_function(_TASKS["mrf"])
stereo = _as_function(_TASKS["stereo"])
crf = _as_function(_TASKS["crf"])
cluster = _as_function(_TASKS["cluster"])

__all__ = [
    "InputError",
    "Report",
    "Result",
    "SetupError",
    "TooLargeError",
    "cluster",
    "crf",
    "denoise",
    "graph_cut",
    "mrf",
    "rof",
    "segment",
    "stereo",
    "tv_l1",
    "wrof",
]
