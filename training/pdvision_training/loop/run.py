"""One run: it steps, validates, keeps the best weights and saves the checkpoint."""

import math
import signal
import threading
import time
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from pdvision_training.checkpoint import Checkpoint, Evaluation, Score
from pdvision_training.errors import TrainingError
from pdvision_training.loop import reporting
from pdvision_training.loop.schedule import next_learning_rate, share_done
from pdvision_training.loop.stepping import stepper_for
from pdvision_training.loop.trainable import Trainable
from pdvision_training.optimisers import Optimiser

_EVALUATIONS = 25  # In a whole run.
_MINUTES_BETWEEN_SAVES = 1.0
_SAME_SCORE = 1e-3  # Relative. Another device may round a score by so much; other data changes it more.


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


class Run:
    """A model in training, with the checkpoint that records it."""

    def __init__(self, trainable: Trainable, state: Checkpoint, path: Path) -> None:
        self._trainable = trainable
        self._model = trainable.model
        self._state = state
        self._path = path
        self.unscored_steps = 0
        self.saved_at = state.minutes

        self._load(state.weights)
        self._score_start()
        self._load(state.latest_weights)
        self._optimiser = Optimiser(self._model.parameters(), state.recipe.training.optimiser)
        if state.optimiser:
            self._optimiser.load_state_dict(state.optimiser)
        self._stepper = stepper_for(trainable, self._optimiser)
        state.metric = trainable.metric.name
        state.images = trainable.images
        state.trained_range = trainable.trained_range()
        state.hardware = _hardware(trainable.device)

    def _load(self, weights: dict[str, Tensor]) -> None:
        self._model.load_state_dict(self._model.state_dict() | weights)  # A matcher's new finish keeps its own.

    def _present_weights(self) -> dict[str, Tensor]:
        return {name: values.to("cpu", copy=True) for name, values in self._model.state_dict().items()}

    def _score_start(self) -> None:
        """Score the weights that the checkpoint keeps. If the data has changed, they are the new start."""
        state = self._state
        score = self._trainable.validate()
        if state.best is None or not math.isclose(score, state.best.score, rel_tol=_SAME_SCORE):
            state.start = state.best = Score(step=state.best.step if state.best else state.step, score=score)
            state.weights = self._present_weights()

    def step(self) -> None:
        """Train on one batch."""
        state, schedule = self._state, self._state.recipe.training
        started = time.perf_counter()
        # Seeded by the step, so that a resumed run sees the data that an unbroken one would.
        batch = self._trainable.draw(state.step, np.random.default_rng([schedule.seed, state.step]))
        state.learning_rate = next_learning_rate(state)
        self._stepper.step(batch, state.learning_rate)
        self._trainable.after_step(state.learning_rate / schedule.learning_rate)
        self.unscored_steps += 1
        state.step += 1
        state.minutes += (time.perf_counter() - started) / 60

    def _mean_loss(self) -> float:
        """Read the mean loss since the last validation, and stop a run that has diverged."""
        loss = self._stepper.loss_sum.item() / max(self.unscored_steps, 1)
        if not math.isfinite(loss):
            raise TrainingError(f"The loss is not finite by step {self._state.step}. Lower training.learning_rate.")
        return loss

    def evaluate(self) -> None:
        """Validate the present weights, and keep them if they are the best so far."""
        state, metric = self._state, self._trainable.metric
        assert state.start
        assert state.best
        loss = self._mean_loss()
        score = self._trainable.validate()
        state.history.append(Evaluation(step=state.step, minutes=state.minutes, loss=loss, score=score))
        self._stepper.loss_sum.zero_()
        self.unscored_steps = 0
        if metric.gain(score, state.best.score) >= 0 and metric.gain(score, state.start.score) >= metric.least_gain:
            state.best = Score(step=state.step, score=score)
            state.weights = self._present_weights()
        reporting.plot_curves(state, self._path.with_suffix(".png"))

    def save(self) -> None:
        """Write the checkpoint, unless the run has diverged."""
        state = self._state
        assert state.best
        self._mean_loss()
        state.latest_weights = {} if state.best.step == state.step else self._present_weights()
        state.optimiser = self._optimiser.state_dict()
        state.save(self._path)
        self.saved_at = state.minutes

    def finish(self) -> None:
        """Save, leave the best weights in the model, and tell the user what they are worth."""
        state, metric = self._state, self._trainable.metric
        assert state.best
        self.save()
        self._load(state.weights)
        print(reporting.verdict(state))
        shipped = self._trainable.shipped_score()
        if shipped is not None and metric.gain(shipped, state.best.score) > metric.least_gain:
            print(f"The shipped models do better on the same images ({shipped:.3f}). Keep using those.")


def train(trainable: Trainable, state: Checkpoint, path: Path) -> bool:
    """Train until the budget is spent (True) or until SIGINT or SIGTERM (False), and save to `path` either way."""
    run = Run(trainable, state, path)
    assert state.start
    print(f"Validation measures {state.metric}. The starting weights score {state.start.score:.3f}.", flush=True)
    stop = _stop_on_signals()
    done = share_done(state)
    with tqdm(total=1, initial=done, disable=None, bar_format="{l_bar}{bar}| {remaining} left") as bar:
        while done < 1 and not stop.is_set():
            run.step()
            before = done
            done = share_done(state)
            bar.update(done - before)
            if int(done * _EVALUATIONS) > int(before * _EVALUATIONS) or stop.is_set():
                run.evaluate()
                bar.write(f"{done:4.0%}  {reporting.validation_line(state)}")
                run.save()
            elif state.minutes - run.saved_at >= _MINUTES_BETWEEN_SAVES:
                run.save()
    run.finish()
    return done >= 1
