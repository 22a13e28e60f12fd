"""From a folder of stereo scenes to a served model."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import pdvision
from conftest import ROOT
from pdvision_export.cli import main as export
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.cli import main
from pdvision_training.crf.joint import cues_of_scene, joint_loss
from pdvision_training.crf.matcher import Matcher
from pdvision_training.datasets.lifted import signed_distance
from pdvision_training.datasets.scenes import _warped, read_scene
from pdvision_training.datasets.varied_pairs import VariedPairs

VIEW = np.array(Image.open(ROOT / "samples/left.jpg"))[120:200]
LEFT, RIGHT, SHIFT = VIEW[:, 200:320], VIEW[:, 206:326], 6


@pytest.fixture(autouse=True)
def scene(in_scratch_folder):
    folder = Path("scenes/flat")
    folder.mkdir(parents=True)
    for name, values in {"left": LEFT, "right": RIGHT, "disp": np.full((80, 120), 256 * SHIFT, np.uint16)}.items():
        Image.fromarray(values).save(folder / f"{name}.png")
    return folder


def train(recipe, steps, *flags):
    Path("mine.toml").write_text(f"{recipe}\n[training]\nsteps = {steps}\nlearning_rate = 0.003")
    return main(["mine.toml", "--data", "scenes", "--threads", "1", *flags])


MATCHER = """task = "stereo"
network = {form = "matcher", labels = 16, width = 8}
data = {crop = 32, samples = 4}
learning = {hinge = 1, likelihood = 1}"""
FINISHED = """task = "stereo"
network = {form = "matcher", labels = 16, width = 8, finish = 8}
data = {crop = 32, drawn = 0.3}
learning = {hinge = 0, likelihood = 1}"""
LIFTED = """task = "mrf"
network = {axes = 3, iterations = [1, 1], channels = 3, features = 4, encoder_layers = 0}
data = {crops = [8], batch = 1, surface = "%s"}"""


@pytest.mark.parametrize(
    ("recipe", "method"),
    [(MATCHER, "crf"), (FINISHED, "crf"), (LIFTED % "tv", "network"), (LIFTED % "true", "network")],
)
def test_a_trained_model_is_exported_and_finds_the_plane(recipe, method):
    assert train(recipe, 30) == export(["mine.pt"]) == 0
    assert Checkpoint.load(Path("mine.pt")).step == 30
    result = pdvision.stereo(LEFT, RIGHT, max_disparity=15, model="mine", models="models")
    assert (result.report.method, result.report.model) == (method, "mine")
    assert np.median(np.abs(result.disparity - SHIFT)) < 1


def test_a_matcher_in_integers_finds_the_plane_and_goes_with_the_next_export(monkeypatch):
    monkeypatch.setattr("pdvision_export.stereo_int8._CALIBRATION_PAIRS", 2)
    assert export([str(ROOT / "training/checkpoints/stereo.pt"), "--int8", "."]) == 1  # Its scenes are not here.
    assert train(FINISHED, 1) == export(["mine.pt", "--int8", "scenes"]) == 0
    assert {path.name for path in Path("models/mine").glob("*int8*")} == {"model-int8.onnx", "finish-int8.onnx"}
    result = pdvision.stereo(LEFT, RIGHT, max_disparity=15, model="mine", models="models", device="cpu")
    assert np.median(np.abs(result.disparity - SHIFT)) < 1
    assert export(["mine.pt"]) == 0
    assert not list(Path("models/mine").glob("*int8*"))


def test_a_matcher_may_gain_a_finish_or_lose_it():
    assert train(MATCHER, 1) == 0
    for recipe in (FINISHED, MATCHER):
        Path("mine.pt").replace("before.pt")
        assert train(recipe, 1, "--start-from", "before.pt") == export(["mine.pt"]) == 0
        assert Path("models/mine/finish.onnx").exists() == (recipe is FINISHED)


@pytest.mark.parametrize("drawn", [0, 1])
def test_a_varied_pair_matches_where_its_truth_says(drawn, scene, random):
    pairs, misfits = VariedPairs([read_scene(scene)], [], drawn), []
    for _ in range(20):
        left, right, truth = pairs.pair(random, (32, 96), 24)
        rows, columns = np.indices(truth.shape, np.float32)
        seen = [
            cv2.remap(right[0], columns - np.nan_to_num(truth) - error, rows, cv2.INTER_LINEAR) for error in (-1, 0, 1)
        ]
        misfits.append([np.std((view - left[0])[truth < columns - 2]) for view in seen])
    assert np.mean(np.argmin(misfits, 1) == 1) >= 0.8


def test_a_truth_of_another_size_is_named(scene, capsys):
    Image.fromarray(np.ones((8, 8), np.uint16)).save(scene / "disp.png")
    assert train(MATCHER, 1) == 1
    assert "disp.png" in capsys.readouterr().err


def test_a_warped_snippet_matches_where_its_truth_says(scene, random):
    for _ in range(20):
        left, right, _, truth = _warped(read_scene(scene), random, 16, 24, 16)
        columns = np.arange(right.shape[2])

        def misfit(error, left=left, right=right, truth=truth, columns=columns):
            matches = np.arange(24) + 15 - truth - error
            seen = [np.interp(match, columns, row) for match, row in zip(matches, right[0], strict=True)]
            return np.nanmean(np.abs(seen - left[0]))

        assert misfit(0) < min(misfit(-1), misfit(1))


def test_the_distance_to_a_flat_surface_is_its_height():
    distance = signed_distance(np.full((4, 5), 4.25, np.float32), 9)
    assert distance[:, 2, 2] == pytest.approx(np.clip((np.arange(10) - 0.5 - 4.25) / 3, -1, 1))


def test_the_finish_sees_the_services_cues_and_its_gradient_reaches_the_matcher(scene, random, monkeypatch):
    state = Checkpoint.load(ROOT / "training/checkpoints/stereo.pt")
    matcher = Matcher(state.recipe)
    matcher.load_state_dict(state.weights)
    pair = VariedPairs([read_scene(scene)], [], 0).pair(random, (32, 96), 24)
    seen = []
    finish = matcher.finisher.finish
    monkeypatch.setattr(matcher.finisher, "finish", lambda cues: seen.append(cues) or finish(cues))
    joint_loss(matcher, *(torch.from_numpy(part)[None] for part in pair), labels=24, likelihood=0).backward()
    agrees = torch.isclose(seen[0][0], cues_of_scene(matcher, pair, 24), atol=0.02)
    assert agrees.float().mean((1, 2)).min() > 0.98  # Rounding may tip a few of the sweeps' decisions.
    assert matcher.describe.weight.grad.any()
    assert matcher.weigh.weight.grad.any()
