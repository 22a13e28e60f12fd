"""What was released keeps working. Additions pass, and a removal fails."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from pdvision_export.cli import main as export
from pdvision_export.folder import difference_from, trained_network
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.cli import main as train
from pdvision_training.recipe import read_recipe
from release import stored
from release.surface import surface

RELEASE = Path(__file__).parent / "c0f99dc"


def test_nothing_public_is_gone():
    assert set(RELEASE.with_suffix(".txt").read_text(encoding="utf-8").splitlines()) - surface() == set()


@pytest.fixture
def unpacked(in_scratch_folder):
    shutil.unpack_archive(RELEASE.with_suffix(".zip"), "stored")
    stored.write_data()


def assert_same_answer(name, models):
    # An 8-bit graph rounds differently from one processor to the next, and a tie may go to either label.
    assert np.isclose(stored.answer(name, models), np.load(f"stored/{name}.npy"), rtol=0, atol=2e-3).mean() > 0.99


@pytest.mark.parametrize("name", stored.KINDS)
def test_a_stored_model_answers_as_it_did_and_trains_on(name, unpacked):
    assert_same_answer(name, "stored/models")
    path, recipe = Path(f"stored/{name}.pt"), Path(f"stored/{name}.toml")
    state = Checkpoint.load(path)
    assert state.recipe == read_recipe(recipe)
    assert difference_from(trained_network(state), Path("stored/models", name)) < 1e-4

    recipe.write_text(recipe.read_text().replace("steps = 3", "steps = 4"))
    assert train(stored.training_arguments(name)) == 0
    resumed = Checkpoint.load(path)
    assert (resumed.step, resumed.history[:-1]) == (4, state.history)
    torch.testing.assert_close(resumed.weights, state.weights, rtol=0, atol=0.01)


@pytest.mark.parametrize("name", ["wrof", "pairs", "potts"])
def test_a_stored_checkpoint_exports_to_the_same_answer(name, unpacked):
    assert export([f"stored/{name}.pt"]) == 0
    assert_same_answer(name, "models")
