"""The training loop: its schedule, its progress and its checkpoints."""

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
from pdvision_training.optimisers import Optimiser
from pdvision_training.sections import Schedule

_WARM_UP_STEPS = 60
_DECAY_SHARE = 0.7  # The last part of a run, over which the learning rate falls to zero.
_EVALUATIONS = 25  # In a whole run.
_MINUTES_BETWEEN_SAVES = 1.0


class Trainable(Protocol):
    """A model with its data."""

    device: str
    images: int  # how many it trains on
    metric: str  # the name of what `validate` returns

    @property
    def model(self) -> torch.nn.Module: ...

    def loss(self, step: int, random: np.random.Generator) -> torch.Tensor:
        """Return the loss on this step's batch."""

    def after_step(self, rate_share: float) -> None:
        """Apply any constraints. `rate_share` is the learning rate as a share of the recipe's."""

    def validate(self) -> float:
        """Return the score on the held-out data."""

    def trained_range(self) -> tuple[float, float]:
        """Return the least and the largest weight or noise level that the model sees, or zeros if it takes none."""


def _share_done(state: Checkpoint, schedule: Schedule) -> float:
    """Measure the run's progress. With `steps` set the clock only ends it early, so that the result is repeatable."""
    if state.minutes >= schedule.minutes:
        return 1
    if schedule.steps:
        return min(state.step / schedule.steps, 1)
    return state.minutes / schedule.minutes


def _learning_rate(state: Checkpoint, schedule: Schedule) -> float:
    """Return a constant rate that then falls to zero. It rises gently at the start, and when a run gets more time."""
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


def _hardware(device: str) -> str:
    if device == "cuda":
        return torch.cuda.get_device_name()
    threads = torch.get_num_threads()
    return "CPU, 1 thread" if threads == 1 else f"CPU, {threads} threads"


def _stop_on_signals() -> threading.Event:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


class _Run:
    """A model in training, with the checkpoint that records it."""

    def __init__(self, trainable: Trainable, state: Checkpoint, path: Path) -> None:
        self._trainable = trainable
        self._state = state
        self._path = path
        self._losses: list[float] = []  # since the last evaluation
        self.saved_at = state.minutes

        model = trainable.model
        model.load_state_dict(model.state_dict() | state.weights)  # A matcher's new finish keeps its initial weights.
        self._optimiser = Optimiser(model.parameters(), state.recipe.training.optimiser)
        if state.optimiser:
            self._optimiser.load_state_dict(state.optimiser)
        state.metric = trainable.metric
        state.images = trainable.images
        state.trained_range = trainable.trained_range()
        state.hardware = _hardware(trainable.device)

    def step(self) -> None:
        state, schedule = self._state, self._state.recipe.training
        started = time.perf_counter()
        # Seeded by the step, so that a resumed run sees the data that an unbroken one would.
        loss = self._trainable.loss(state.step, np.random.default_rng([schedule.seed, state.step]))
        if not loss.isfinite():
            raise TrainingError(f"The loss is not finite at step {state.step}. Lower training.learning_rate.")
        loss.backward()
        state.learning_rate = _learning_rate(state, schedule)
        self._optimiser.step(state.learning_rate)
        self._trainable.after_step(state.learning_rate / schedule.learning_rate)
        self._losses.append(loss.item())
        state.step += 1
        state.minutes += (time.perf_counter() - started) / 60

    def evaluate(self) -> Evaluation:
        state = self._state
        score = self._trainable.validate()
        state.history.append(
            Evaluation(step=state.step, minutes=state.minutes, loss=np.mean(self._losses), score=score)
        )
        self._losses.clear()
        _plot(state.history, state.metric, self._path.with_suffix(".png"))
        return state.history[-1]

    def save(self) -> None:
        self._state.weights = self._trainable.model.state_dict()
        self._state.optimiser = self._optimiser.state_dict()
        self._state.save(self._path)
        self.saved_at = self._state.minutes


def train(trainable: Trainable, state: Checkpoint, path: Path) -> bool:
    """Train until the budget is spent (True) or until SIGINT or SIGTERM (False), and save to `path` either way."""
    run = _Run(trainable, state, path)
    stop = _stop_on_signals()
    done = _share_done(state, state.recipe.training)
    with tqdm(total=1, initial=done, disable=None, bar_format="{l_bar}{bar}| {remaining} left") as bar:
        while done < 1 and not stop.is_set():
            run.step()
            before = done
            done = _share_done(state, state.recipe.training)
            bar.update(done - before)
            if int(done * _EVALUATIONS) > int(before * _EVALUATIONS):
                bar.write(f"{done:4.0%}  {run.evaluate()}")
                run.save()
            elif state.minutes - run.saved_at >= _MINUTES_BETWEEN_SAVES:
                run.save()
    run.save()
    return done >= 1
