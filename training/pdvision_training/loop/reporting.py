"""What a run tells its user: a line for each validation, a picture of the curves, and a verdict."""

from pathlib import Path

from matplotlib.figure import Figure

from pdvision.files import write_atomically
from pdvision_training.checkpoint import Checkpoint


def validation_line(state: Checkpoint) -> str:
    """Describe the latest validation, beside the starting weights' score."""
    assert state.start
    assert state.best
    latest = state.history[-1]
    mark = "  best so far" if state.best.step == latest.step else ""
    return (
        f"step {latest.step}  {latest.minutes:.1f} min  loss {latest.loss:.5f}  "
        f"validation {latest.score:.3f} (start {state.start.score:.3f}){mark}"
    )


def verdict(state: Checkpoint) -> str:
    """Say which weights the checkpoint hands on, and how they compare with the starting ones."""
    assert state.start
    assert state.best
    if state.keeps_start:
        return f"Nothing beat the starting weights ({state.start.score:.3f}), so the checkpoint keeps those."
    return (
        f"The checkpoint keeps the weights of step {state.best.step}, which score {state.best.score:.3f}. "
        f"The starting weights scored {state.start.score:.3f}."
    )


def plot_curves(state: Checkpoint, path: Path) -> None:
    """Draw the training loss and the validation score."""
    assert state.start
    figure = Figure(figsize=(8, 3), layout="constrained")
    loss, score = figure.subplots(1, 2)
    minutes = [evaluation.minutes for evaluation in state.history]
    loss.semilogy(minutes, [evaluation.loss for evaluation in state.history], ".-")
    loss.set(xlabel="minutes", ylabel="training loss")
    score.plot(minutes, [evaluation.score for evaluation in state.history], ".-")
    score.axhline(state.start.score, color="grey", linestyle="--", label="starting weights")
    score.set(xlabel="minutes", ylabel=state.metric, title="validation")
    score.legend()
    with write_atomically(path) as file:
        figure.savefig(file, format="png", dpi=80)
