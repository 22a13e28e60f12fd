"""Max-margin training of CRFs by dual decomposition. The names in `__all__` are public."""

from pdvision_training.crf.learner import Crf, Learner, Problem

__all__ = ["Crf", "Learner", "Problem"]
