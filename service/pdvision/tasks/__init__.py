"""One module a task: its inputs, its options and its plan."""

from typing import Any

from pdvision.taskkit.compiling import warm_up
from pdvision.taskkit.task import Task
from pdvision.tasks.cluster import CLUSTER
from pdvision.tasks.crf import CRF
from pdvision.tasks.deblur import DEBLUR
from pdvision.tasks.denoise import DENOISE
from pdvision.tasks.graph_cut import GRAPH_CUT
from pdvision.tasks.inpaint import INPAINT
from pdvision.tasks.mrf import MRF
from pdvision.tasks.rof import ROF
from pdvision.tasks.segment import SEGMENT
from pdvision.tasks.stereo import STEREO
from pdvision.tasks.tgv import TGV
from pdvision.tasks.tv_l1 import TV_L1
from pdvision.tasks.wrof import WROF

TASKS: dict[str, Task[Any]] = {
    task.name: task
    for task in (ROF, WROF, TV_L1, TGV, DENOISE, DEBLUR, INPAINT, GRAPH_CUT, SEGMENT, MRF, STEREO, CRF, CLUSTER)
}


def compile_kernels() -> None:
    """Of every task."""
    warm_up(list(dict.fromkeys(step for task in TASKS.values() for step in task.warm_ups)))
