"""The tasks, in a folder a family. A family uses of another only what its `__init__.py` exports."""

from typing import Any

from pdvision.pipeline.task import Task
from pdvision.solvers.compiling import warm_up
from pdvision.tasks.denoise import DENOISE
from pdvision.tasks.label import CLUSTER, CRF, GRAPH_CUT, MRF
from pdvision.tasks.restore import DEBLUR, INPAINT, TGV
from pdvision.tasks.segment import SEGMENT
from pdvision.tasks.smooth import ROF, TV_L1, WROF
from pdvision.tasks.stereo import STEREO

TASKS: dict[str, Task[Any]] = {
    task.name: task
    for task in (ROF, WROF, TV_L1, TGV, DENOISE, DEBLUR, INPAINT, GRAPH_CUT, SEGMENT, MRF, STEREO, CRF, CLUSTER)
}


def compile_kernels() -> None:
    """Compile the kernels of every task, or load them from the cache."""
    warm_up(list(dict.fromkeys(step for task in TASKS.values() for step in task.warm_ups)))
