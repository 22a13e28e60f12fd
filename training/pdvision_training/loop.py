"""The training loop: schedule, progress, checkpoints."""

import signal
import threading
import time
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from matplotlib.figure import Figure
from tqdm import tqdm

from pdvision.files import write_atomically
from pdvision_training.checkpoint import Checkpoint, Evaluation
from pdvision_training.errors import TrainingError
from pdvision_training.sections import Schedule
from pdvision_training.soap import Soap

_WARM_UP_STEPS = 60
_DECAY_SHARE = 0.7
_EVALUATIONS = 25
_MINUTES_BETWEEN_SAVES = 1.0


class Trainable(Protocol):
    """A model with its data."""

    device: str
    images: int
    metric: str

    @property
    def model(self) -> torch.nn.Module: ...

    def loss(self, step: int, random: np.random.Generator) -> torch.Tensor: ...

    def after_step(self, rate_share: float) -> None:
        """`rate_share` is the learning rate as a share of the recipe's."""

    def validate(self) -> float: ...

    def trained_range(self) -> tuple[float, float]: ...


def _share_done(state: Checkpoint, schedule: Schedule) -> float:
    """With `steps` set, the clock only ends a run early, so that the result does not depend on it."""
    if state.minutes >= schedule.minutes:
        return 1
    return min(state.step / schedule.steps, 1) if schedule.steps else state.minutes / schedule.minutes


def _learning_rate(state: Checkpoint, schedule: Schedule) -> float:
    """Constant, then falling to zero. It rises gently: at the start, and when a finished run gets more time."""
    planned = schedule.learning_rate * min(1, (1 - _share_done(state, schedule)) / _DECAY_SHARE)
    return min(planned, state.learning_rate + schedule.learning_rate / _WARM_UP_STEPS)


def _plot(history: list[Evaluation], metric: str, path: Path) -> None:
    figure = Figure(figsize=(8, 3), layout="constrained")
    loss, score = figure.subplots(1, 2)
    minutes = [evaluation.minutes for evaluation in history]
    loss.semilogy(minutes, [evaluation.loss for evaluation in history], ".-")
    loss.set(xlabel="minutes", ylabel="training loss")
    score.plot(minutes, [evaluation.score for evaluation in history], ".-")
    score.set(xlabel="minutes", ylabel=metric, title="validation")
    with write_atomically(path) as file:
        figure.savefig(file, format="png", dpi=80)


def train(trainable: Trainable, state: Checkpoint, path: Path) -> bool:
    """Trains until the budget is spent (True) or until SIGINT or SIGTERM (False), and saves either way."""
    schedule = state.recipe.training
    optimiser = Soap(trainable.model.parameters(), schedule.optimiser)
    trainable.model.load_state_dict(trainable.model.state_dict() | state.weights)
    optimiser.state = state.optimiser = state.optimiser or optimiser.state
    state.weights = trainable.model.state_dict()
    state.metric, state.images, state.trained_range = trainable.metric, trainable.images, trainable.trained_range()
    threads = torch.get_num_threads()
    state.hardware = (
        torch.cuda.get_device_name() if trainable.device == "cuda" else f"CPU, {threads} thread{'s' * (threads > 1)}"
    )

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    losses: list[float] = []
    saved_at, done = state.minutes, _share_done(state, schedule)
    with tqdm(total=1, initial=done, disable=None, bar_format="{l_bar}{bar}| {remaining} left") as bar:
        while done < 1 and not stop.is_set():
            started = time.perf_counter()
            # Seeded by the step, so that a resumed run sees the data that an unbroken one would.
            loss = trainable.loss(state.step, np.random.default_rng([schedule.seed, state.step]))
            if not loss.isfinite():
                raise TrainingError(f"The loss is not finite at step {state.step}. Lower training.learning_rate.")
            loss.backward()
            state.learning_rate = _learning_rate(state, schedule)
            optimiser.step(state.learning_rate)
            trainable.after_step(state.learning_rate / schedule.learning_rate)
            losses.append(loss.item())
            state.step += 1
            state.minutes += (time.perf_counter() - started) / 60

            before, done = done, _share_done(state, schedule)
            bar.update(done - before)
            if int(done * _EVALUATIONS) > int(before * _EVALUATIONS):
                evaluation = Evaluation(
                    step=state.step, minutes=state.minutes, loss=np.mean(losses), score=trainable.validate()
                )
                state.history.append(evaluation)
                losses.clear()
                bar.write(f"{done:4.0%}  {evaluation}")
                _plot(state.history, state.metric, path.with_suffix(".png"))
            elif state.minutes - saved_at < _MINUTES_BETWEEN_SAVES:
                continue
            state.save(path)
            saved_at = state.minutes
    state.save(path)
    return done >= 1
