"""What was released keeps working. Additions pass, and a removal fails."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from pdvision_export.cli import main as export
from pdvision_export.folder import difference_from, trained_network
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.cli import main as train
from pdvision_training.optimisers import Optimiser
from pdvision_training.recipe import read_recipe
from release import stored
from release.surface import surface

RELEASES = [Path(__file__).with_name(commit) for commit in ("c0f99dc", "c5c2f01")]


def test_nothing_public_is_gone():
    lists = [release.with_suffix(".txt").read_text(encoding="utf-8") for release in RELEASES]
    assert set("".join(lists).splitlines()) - surface() == set()


@pytest.fixture
def unpacked(in_scratch_folder):
    for release in RELEASES:
        shutil.unpack_archive(release.with_suffix(".zip"), "stored")
    stored.write_data()


def resumed(name, steps):
    recipe = Path(f"stored/{name}.toml")
    recipe.write_text(re.sub(r"steps = \d+", f"steps = {steps}", recipe.read_text()))
    assert train(stored.training_arguments(name)) == 0
    return Checkpoint.load(recipe.with_suffix(".pt"))


def assert_same_answer(name, models):
    # An 8-bit graph rounds differently from one processor to the next, and a tie may go to either label.
    # Stereo's later steps may move a disparity's fraction. Its networks' outputs are held to their graphs below.
    tolerance = 1 if stored.KINDS[name][0] == "stereo" else 2e-3
    matches = np.isclose(stored.answer(name, models), np.load(f"stored/{name}.npy"), rtol=0, atol=tolerance)
    assert matches.mean() > 0.99


@pytest.mark.parametrize("name", stored.KINDS)
def test_a_stored_model_answers_as_it_did(name, unpacked):
    assert_same_answer(name, "stored/models")


@pytest.mark.parametrize("name", stored.LATER_KINDS)
def test_a_later_stored_model_is_served(name, unpacked):
    answer = stored.answer(name, "stored/models")
    assert answer.ndim == 2
    assert np.isfinite(answer).all()


@pytest.mark.parametrize("name", [*stored.KINDS, "blind", "noise-level", "finish"])
def test_a_stored_checkpoint_computes_what_its_graph_does_and_trains_on(name, unpacked):
    state = Checkpoint.load(Path(f"stored/{name}.pt"))
    assert state.recipe == read_recipe(Path(f"stored/{name}.toml"))
    assert difference_from(trained_network(state), Path("stored/models", name)) < 1e-4
    later = resumed(name, 4)
    assert (later.step, later.history[:-1]) == (4, state.history)
    torch.testing.assert_close(later.latest_weights or later.weights, state.weights, rtol=0, atol=0.01)


@pytest.mark.parametrize("name", stored.OPTIMISERS)
def test_a_stored_optimiser_resumes_as_the_release_did(name, unpacked):
    def distance_from_the_release(state):
        wanted = torch.load(f"stored/{name}-step-12.pt")
        weights = state.latest_weights or state.weights
        return sum(float((weights[key] - wanted[key]).abs().sum()) for key in wanted)

    start = Checkpoint.load(Path(f"stored/{name}.pt"))
    share = distance_from_the_release(resumed(name, 12)) / distance_from_the_release(start)
    # Without its state, Adam ends 0.0005 of the way off. SOAP turns its bases more gently than the release's did.
    assert share < (0.2 if name == "soap" else 1e-4)


def test_a_stored_soap_gets_all_its_state(unpacked):
    state = Checkpoint.load(Path("stored/soap.pt"))
    optimiser = Optimiser(trained_network(state).parameters(), "soap")
    optimiser.load_state_dict(state.optimiser)
    raw = torch.load("stored/soap.pt")["optimiser"]
    assert any(group.get("bases") for group in raw["groups"])
    for loaded, group in zip(optimiser.state_dict()["groups"], raw["groups"], strict=True):
        torch.testing.assert_close({key: loaded[key] for key in group}, group, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["soap", "adam"])
def test_format_2_opens_to_the_state_of_the_same_run_in_format_1(name, unpacked):
    older = Checkpoint.load(Path(f"stored/{name}.pt"))
    newer = Checkpoint.load(Path(__file__).with_name("format-2") / f"{name}.pt")
    assert (newer.recipe, newer.history) == (older.recipe, older.history)
    torch.testing.assert_close(newer.optimiser, older.optimiser, rtol=0, atol=0)


def test_the_first_checkpoints_earlier_minutes_become_a_stage(unpacked):
    torch.save(torch.load("stored/rof.pt") | {"earlier_minutes": 12.0}, "tuned.pt")
    assert [stage.minutes for stage in Checkpoint.load(Path("tuned.pt")).stages()] == [12, 0]


@pytest.mark.parametrize("name", ["wrof", "pairs", "potts"])
def test_a_stored_checkpoint_exports_to_the_same_answer(name, unpacked):
    assert export([f"stored/{name}.pt"]) == 0
    assert_same_answer(name, "models")
