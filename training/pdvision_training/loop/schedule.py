"""How far a run has come, and its learning rate."""

from pdvision_training.checkpoint import Checkpoint

_WARM_UP_STEPS = 60
_DECAY_SHARE = 0.7  # The last part of a run, over which the learning rate falls to zero.


def share_done(state: Checkpoint) -> float:
    """Measure the run's progress. With `steps` set the clock only ends it early, so that the result is repeatable."""
    schedule = state.recipe.training
    if state.minutes >= schedule.minutes:
        return 1
    if schedule.steps:
        return min(state.step / schedule.steps, 1)
    return state.minutes / schedule.minutes


def next_learning_rate(state: Checkpoint) -> float:
    """Return a constant rate that then falls to zero. It rises gently at the start, and when a run gets more time."""
    peak = state.recipe.training.learning_rate
    planned = peak * min(1, (1 - share_done(state)) / _DECAY_SHARE)
    return min(planned, state.learning_rate + peak / _WARM_UP_STEPS)
