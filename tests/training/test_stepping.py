"""A training step stays on its device, and a graph of it trains as the step itself does."""

import copy
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from graphs_on_the_cpu import RecordedGraph, counted_reads, pretend_cuda
from PIL import Image

from conftest import ROOT
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.crf import messages
from pdvision_training.crf.correlation import products
from pdvision_training.crf.joint import cues_of_scene
from pdvision_training.crf.matcher import Matcher, unit_length
from pdvision_training.crf.tensor_cues import tensor_cues
from pdvision_training.datasets.scenes import Scene, standardised_scene
from pdvision_training.loop import stepping
from pdvision_training.loop.run import Run
from pdvision_training.optimisers import Optimiser
from pdvision_training.recipe import checked_recipe
from pdvision_training.trainables import open_trainable
from pdvision_training.trained import open_trained
from release import stored

TINY = "iterations = [1], features = 4, encoder_layers = 0, channels = 4"
DENOISER = f'task = "denoise"\nloss.l2 = 1\nnetwork = {{levels = 2, {TINY}}}\n'
MATCHER = 'task = "stereo"\nlearning = {hinge = 0, likelihood = 1, batch = 1}\ndata = {crop = 32, validation = 1}\n'
FEW = "data = {samples = 4, crop = 32, batch = 2, mix = {phone = 1}}"
# Each recipe with its folder.
RECIPES = {
    "wrof": (f'task = "wrof"\nnetwork = {{{TINY}}}\nloss = {{l1 = 1, energy = 1}}\ndata.crops = [16]', "photos"),
    "adam": (DENOISER + 'data.crops = [16, 20]\ntraining.optimiser = "adam"', "photos"),
    "self": (DENOISER + 'data = {crops = [16], pairs = true, supervision = "self"}', "pairs"),
    "blind": (DENOISER + "data = {crops = [16], mix = {white = 1, photons = 1}}", "photos"),
    "noise-level": (f'task = "noise-level"\nnetwork.width = 4\n{FEW}', "photos"),
    "noise-tone": (f'task = "noise-tone"\nnetwork.width = 4\n{FEW}', "photos"),
    "matcher": (MATCHER + 'network = {form = "matcher", labels = 16, width = 8}', "scenes"),
    "finish": (MATCHER + 'network = {form = "matcher", labels = 16, width = 8, finish = 8}', "scenes"),
}


@pytest.fixture(autouse=True)
def data(in_scratch_folder):
    stored.write_data()
    torch.set_num_threads(1)


@pytest.fixture
def without_cpu_kernels(monkeypatch):
    monkeypatch.setattr(messages, "runs_kernels", lambda tensor: False)


def opened(name, device="cpu"):
    text, folder = RECIPES[name]
    recipe = checked_recipe(tomllib.loads(text), Path(name))
    return recipe, open_trainable(recipe, Path(folder), Path("cache"), device)


def weights_after(steps, kind, name, device="cpu"):
    recipe, trainable = opened(name, device)
    start = copy.deepcopy(trainable.model.state_dict())
    stepper = kind(trainable, Optimiser(trainable.model.parameters(), recipe.training.optimiser))
    for step in range(steps):
        stepper.step(trainable.draw(step, np.random.default_rng(step)), 1e-4 * (1 + step))
    return torch.cat([(values - start[key]).flatten() for key, values in trainable.model.state_dict().items()])


@pytest.mark.parametrize("name", RECIPES)
def test_a_step_reads_nothing_from_the_device(name, without_cpu_kernels, monkeypatch):
    recipe, trainable = opened(name)
    batch = trainable.draw(0, np.random.default_rng(0))  # That is the host's work.
    monkeypatch.setattr(trainable, "draw", lambda step, random: batch)
    monkeypatch.setattr(trainable, "trained_range", lambda: (0, 0))
    run = Run(trainable, Checkpoint(recipe=recipe), Path("mine.pt"))
    with counted_reads() as reads:
        run.step()
    assert (reads, trainable.is_replayable) == ([], True)


def test_the_count_finds_reads():
    values = torch.eye(2)
    with counted_reads() as reads:
        values.sum().item(), values[values > 0], values.numpy(), torch.linalg.eigh(values)
    assert {"_local_scalar_dense", "index", "numpy", "_linalg_eigh"} <= set(reads)


@pytest.mark.parametrize(("name", "steps"), [("wrof", 14), ("adam", 14), ("self", 6), ("finish", 5)])
def test_a_replayed_step_trains_as_a_plain_one(name, steps, without_cpu_kernels, monkeypatch):
    plain = weights_after(steps, stepping.Stepper, name)
    pretend_cuda(monkeypatch)
    replayed = weights_after(steps, stepping.GraphStepper, name)
    assert RecordedGraph.replays > 0
    assert (replayed - plain).norm() < 1e-3 * plain.norm()


def test_a_capture_that_fails_costs_only_speed(monkeypatch):
    def refuse(*arguments, **options):
        raise RuntimeError("operation not permitted when stream is capturing")

    plain = weights_after(6, stepping.Stepper, "self")
    pretend_cuda(monkeypatch)
    monkeypatch.setattr(torch.cuda, "graph", refuse)
    with pytest.warns(UserWarning, match="without CUDA graphs"):
        assert torch.equal(weights_after(6, stepping.GraphStepper, "self"), plain)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")
@pytest.mark.filterwarnings("error:Training goes on without CUDA graphs")
@pytest.mark.parametrize("name", RECIPES)
def test_cuda_graphs_train_as_plain_steps_and_never_wait(name):
    class NeverWaiting(stepping.GraphStepper):
        def step(self, batch, learning_rate):
            torch.cuda.set_sync_debug_mode("error" if self._graphs and name not in ("wrof", "adam") else "default")
            try:
                super().step(batch, learning_rate)
            finally:
                torch.cuda.set_sync_debug_mode("default")

    plain = weights_after(14, stepping.Stepper, name, "cuda")
    assert (weights_after(14, NeverWaiting, name, "cuda") - plain).norm() < 0.2 * plain.norm()  # Sums vary in order.


def test_tensors_give_the_kernels_beliefs_and_gradients(random, monkeypatch):
    sizes = (2, 5, 7, 16), (2, 5, 12, 16), (2, 5, 7), (), ()
    inputs = [torch.tensor(random.random(size), dtype=torch.float32, requires_grad=True) for size in sizes]

    def chances_and_gradients():
        own, other, weights, step, jump = inputs
        beliefs = products(own, other, 6)
        for axis in (-1, -2):
            beliefs = messages.min_marginals(beliefs, weights, step, 1 + jump, axis)
        chances = (-beliefs).softmax(3)
        return chances, *torch.autograd.grad(chances[..., 2].sum(), inputs)

    by_kernels = chances_and_gradients()
    monkeypatch.setattr(messages, "runs_kernels", lambda tensor: False)
    torch.testing.assert_close(chances_and_gradients(), by_kernels, rtol=1e-3, atol=1e-4)


@torch.no_grad()
def test_tensors_give_the_services_cues(without_cpu_kernels):
    state = open_trained("stereo")
    matcher = Matcher(state.recipe)
    matcher.load_state_dict(state.weights)
    views = [
        np.array(Image.open(ROOT / f"samples/{side}.jpg").reduce(2), np.float32)[60:124, 90:218].transpose(2, 0, 1)
        for side in ("left", "right")
    ]
    scene = standardised_scene(Scene(*views, np.zeros((64, 128), np.float32)))
    left, right = (torch.tensor(view)[None] for view in scene[:2])
    descriptors, weights = matcher.maps(torch.cat([left, right]))
    found = tensor_cues(matcher, left, *unit_length(descriptors).chunk(2), weights, 32)[0]
    served = cues_of_scene(matcher, scene, 32)
    assert 0.3 < served[4].mean() < 0.95  # The confirmed share: there are gaps to fill.
    # The service sums whole levels, which may tip a few of its decisions.
    assert torch.isclose(found, served, rtol=0.02, atol=0.05).float().mean((1, 2)).min() > 0.97
