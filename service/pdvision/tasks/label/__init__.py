"""Discrete labelling: `graph-cut`, `mrf`, `crf` and `cluster`."""

from pdvision.tasks.label.cluster import CLUSTER
from pdvision.tasks.label.crf import CRF
from pdvision.tasks.label.graph_cut import GRAPH_CUT
from pdvision.tasks.label.labelling import network_report, solver_memory, solver_report
from pdvision.tasks.label.mrf import MRF

__all__ = ["CLUSTER", "CRF", "GRAPH_CUT", "MRF", "network_report", "solver_memory", "solver_report"]
