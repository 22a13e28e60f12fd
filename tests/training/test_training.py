"""From a folder of images to a served model, by the two commands."""

import copy
import hashlib
import json
import shutil
import subprocess
import sys
from typing import get_args

import numpy as np
import onnx
import pytest
import torch

import pdvision
from conftest import ROOT
from pdvision.runtime.store import SHIPPED, ModelStore
from pdvision_export import agreement, int8
from pdvision_export.cli import main as export
from pdvision_export.folder import difference_from, trained_network
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.cli import main
from pdvision_training.networks.trainable import NetworkTrainable
from pdvision_training.recipe import NoiseKind, read_recipe
from pdvision_training.trained import open_trained
from support import psnr, saved

SMALL = {"iterations": [2, 1], "channels": 4, "features": 4, "encoder_layers": 0}


@pytest.fixture(autouse=True)
def photos(in_scratch_folder, tmp_path, colour):
    (tmp_path / "photos").mkdir()
    for index in range(4):
        (tmp_path / f"photos/{index}.png").write_bytes(saved(colour[20 * index :][:40, 30 * index :][:, :50]))
    return tmp_path / "photos"


DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def write_recipe(task="rof", steps=3, network=(), data=(), loss=None, name="mine", rate=3e-3):
    sections = {
        "network": SMALL | dict(network),
        "data": {"crops": [24], "crops_per_image": 1, "weights_per_crop": 2} | dict(data),
        "loss": loss or {"l1": 1},
        "training": {"steps": steps, "learning_rate": rate},
    }
    lines = [f'task = "{task}"']
    for section, keys in sections.items():
        lines += [f"[{section}]", *(f"{key} = {json.dumps(value)}" for key, value in keys.items())]
    with open(f"{name}.toml", "w") as file:
        file.write("\n".join(lines))
    return [f"{name}.toml", "--data", "photos", "--cache", "cache", "--threads", "1", "--device", DEVICE]


def test_training_improves_and_the_model_is_served(tmp_path, grey):
    assert main(write_recipe(steps=100, data={"weights": [0.05, 0.2]})) == 0
    history = Checkpoint.load(tmp_path / "mine.pt").history
    assert history[-1].score > history[0].score + 1
    assert (tmp_path / "mine.png").exists()
    assert any((tmp_path / "cache").iterdir())
    assert export(["mine.pt"]) == 0
    result, exact = pdvision.rof(grey, model="mine", models="models"), pdvision.rof(grey, method="solver").image
    assert result.report.model == "mine"
    assert psnr(result.image, exact) > psnr(grey, exact) + 2


@pytest.mark.parametrize(
    ("task", "network", "loss"),
    [
        ("wrof", {"form": "paper"}, {"l1": 1, "per_level": 0.5}),
        ("tv-l1", {"patch": 2, "channels": 8, "iterations": [1]}, {"energy": 1}),
        ("wrof", {"axes": 3, "channels": 3}, {"l1": 1, "energy": 0.1}),
    ],
)
def test_every_form_trains_and_exports(task, network, loss, photos, random, tmp_path):
    volume = network.get("axes") == 3
    if volume:
        shutil.rmtree(photos)
        photos.mkdir()
        np.save(photos / "scan.npy", random.random((10, 12, 14)))
    assert main(write_recipe(task, network=network, loss=loss, data={"crops": [16]})) == 0
    assert export(["mine.pt"]) == 0
    image = random.random((5, 30, 21) if volume else (30, 21))
    guide = {"guide": image} if task == "wrof" else {}
    result = getattr(pdvision, task.replace("-", "_"))(image, **guide, volume=volume, model="mine", models="models")
    assert result.report.method == "network"
    assert not np.allclose(result.image, image)

    stored = onnx.load(tmp_path / "models/mine/model.onnx")
    onnx.checker.check_model(stored)
    constants = [
        node.attribute[0].t for function in stored.functions for node in function.node if node.op_type == "Constant"
    ]
    parameters = json.loads((tmp_path / "models/mine/card.json").read_text())["parameters"]
    assert sum(np.prod(tensor.dims) for tensor in constants) < 2 * parameters + 2000


def test_a_blind_denoiser_and_its_helpers_train_on_every_kind_of_noise(photos, tmp_path, colour, random):
    (photos / "real/desk").mkdir(parents=True)
    np.save(photos / "real/desk/mean.npy", colour / 255)
    np.save(photos / "real/desk/noisy.npy", colour / 255 + 0.03 * random.standard_normal(colour.shape))
    data = "real_pairs = 'real'\nphone_pairs = 'real'\nmicroscope_pairs = 'real'\n"
    data += f"mix = {{{', '.join(f'{kind} = 1' for kind in get_args(NoiseKind))}}}"
    network = "network = {colours = 3, iterations = [1], levels = 1}"
    estimator = "network = {width = 8, extended = true}"
    recipes = {
        "blind": f"task = 'denoise'\nloss.psnr = 1\n{network}\n[data]\ncrops = [32]\n{data}",
        "noise-level": f"task = 'noise-level'\n{estimator}\n[data]\nsamples = 96\ncrop = 48\n{data}",
        "noise-tone": "task = 'noise-tone'\nnetwork.width = 8\n[data]\nsamples = 32\ncrop = 32\nmix = {phone = 1}",
    }
    for name, recipe in recipes.items():
        (tmp_path / f"{name}.toml").write_text(f"{recipe}\n[training]\nsteps = 30\n")
        assert main([f"{name}.toml", "--data", "photos", "--threads", "1"]) == export([f"{name}.pt"]) == 0
    for name in ("noise-level", "noise-tone"):
        history = Checkpoint.load(tmp_path / f"{name}.pt").history
        assert history[-1].loss < history[0].loss
    noisy = colour / 255 + 0.1 * random.standard_normal(colour.shape)
    assert psnr(pdvision.denoise(noisy, model="blind", models="models").image, colour / 255) > 22


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path):
    arguments = [*write_recipe(steps=75), "--device", "cpu"]  # A GPU does not repeat its sums exactly.
    program = "from pdvision_training.cli import main; main()"
    with subprocess.Popen([sys.executable, "-uc", program, *arguments], stdout=subprocess.PIPE) as trainer:
        next(line for line in trainer.stdout if b"step 6 " in line)
        trainer.kill()
    assert 0 < Checkpoint.load(tmp_path / "mine.pt").step < 75
    assert main(arguments) == main([*arguments, "--checkpoint", "unbroken.pt"]) == 0
    resumed, unbroken = (Checkpoint.load(tmp_path / name).weights for name in ("mine.pt", "unbroken.pt"))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=1e-5)


def test_a_run_from_another_checkpoint_keeps_its_weights_and_counts_its_time(tmp_path):
    assert main(write_recipe("denoise", 40, loss={"log_l2": 1}, name="first")) == 0
    assert main([*write_recipe("denoise", 1, loss={"log_l2": 1}), "--start-from", "first.pt"]) == 0
    first, second = (Checkpoint.load(tmp_path / name) for name in ("first.pt", "mine.pt"))
    assert first.history[-1].score > first.history[0].score
    torch.testing.assert_close(second.weights, first.weights, rtol=0, atol=1e-3)
    assert (second.step, second.earlier_minutes) == (1, first.minutes)
    assert [stage.steps for stage in second.stages()] == [40, 1]


def test_a_run_that_only_gets_worse_says_so_and_hands_on_its_start(tmp_path, capsys):
    assert main([*write_recipe("denoise", 6, loss={"l2": 1}, rate=0.5), "--start-from", "denoise-colour"]) == 0
    printed = capsys.readouterr().out
    state, shipped = Checkpoint.load(tmp_path / "mine.pt"), open_trained("denoise-colour")
    assert max(evaluation.score for evaluation in state.history) < state.start.score - 0.5
    assert printed.count(f"(start {state.start.score:.3f})") == len(state.history)
    assert "Nothing beat the starting weights" in printed
    torch.testing.assert_close(state.weights, shipped.weights, rtol=0, atol=0)
    assert state.kept().recipe == shipped.recipe


def test_the_best_weights_are_kept_and_exported_and_the_latest_resume(tmp_path, monkeypatch, capsys):
    seen = []

    def validate(trainable):
        seen.append(copy.deepcopy(trainable.model.state_dict()))
        return [20, 22, 25, 23, 25, 24, 21][len(seen) - 1]

    monkeypatch.setattr(NetworkTrainable, "validate", validate)
    assert main(write_recipe(network={"iterations": [1]})) == 0
    assert "weights of step 2, which score 25.000. The starting weights scored 20.000" in capsys.readouterr().out
    assert main(write_recipe(steps=4, network={"iterations": [1]})) == export(["mine.pt"]) == 0
    torch.testing.assert_close(open_trained("models/mine").weights, seen[2], check_device=False)
    torch.testing.assert_close(Checkpoint.load(tmp_path / "mine.pt").latest_weights, seen[5], check_device=False)
    scores = json.loads((tmp_path / "models/mine/card.json").read_text())["scores"]
    assert (scores["validation PSNR, dB"], scores["validation PSNR, dB, at the start"]) == (25, 20)


def test_minutes_replace_a_recipes_steps_so_that_the_rate_still_falls(tmp_path):
    assert main([*write_recipe(steps=1), "--minutes", "1e-9"]) == 0
    assert Checkpoint.load(tmp_path / "mine.pt").recipe.training.steps is None


def test_a_shipped_recipe_is_found_by_its_name(capsys):
    assert main(["denoise-self", "--show"]) == 0
    assert capsys.readouterr().out == (ROOT / "training/recipes/denoise-self.toml").read_text(encoding="utf-8")
    assert main(["denoise-shelf", "--data", "photos"]) == 1
    assert "denoise-self" in capsys.readouterr().err


def test_faults_stop_training_before_it_starts(photos, tmp_path, capsys):
    def complaint(arguments):
        assert main(arguments) == 1
        return capsys.readouterr().err

    assert "task must be one of rof" in complaint(write_recipe("ROF"))
    assert "network.chanels" in complaint(write_recipe(network={"chanels": 4}))
    (tmp_path / "mine.pt").write_bytes(b"precious")
    assert "mine.pt is damaged" in complaint(write_recipe())
    assert (tmp_path / "mine.pt").read_bytes() == b"precious"
    (tmp_path / "mine.pt").unlink()
    shutil.copytree(photos, tmp_path / "noisy")
    (tmp_path / "noisy").rename(photos / "noisy")
    assert "0.png needs one image of its name" in complaint(write_recipe("denoise", data={"pairs": True}))
    (photos / "cut.png").write_bytes(b"\x89PNG")
    assert "cut.png" in complaint(write_recipe())
    shutil.rmtree(photos)
    assert "no folder with images" in complaint(write_recipe())


def test_an_export_that_disagrees_with_torch_writes_nothing(tmp_path, monkeypatch, capsys):
    assert main(write_recipe(network={"iterations": [1]})) == 0
    apply = agreement.Model.apply
    monkeypatch.setattr(agreement.Model, "apply", lambda *inputs, **options: apply(*inputs, **options) + 0.01)
    assert export(["mine.pt"]) == 1
    assert "differ" in capsys.readouterr().err
    assert not (tmp_path / "models").exists()


def test_a_denoiser_in_integers_is_as_good_or_is_refused(tmp_path, grey, random, monkeypatch, capsys):
    network = {"levels": 3, "iterations": [1, 1], "update_features": True}
    assert main(write_recipe("denoise", 30, network, loss={"l2": 1})) == 0
    clean = grey / 255
    noisy = clean + 0.1 * random.standard_normal(clean.shape)

    def served():
        return ModelStore(tmp_path / "models").find("denoise", "mine").apply(noisy[..., None], (0.1,))[..., 0]

    assert export(["mine.pt", "--int8", "photos"]) == 0
    operations = [node.op_type for node in onnx.load(tmp_path / "models/mine/model-int8.onnx").graph.node]
    assert operations.count("QLinearConv") > operations.count("Conv")
    in_integers = served()
    assert export(["mine.pt"]) == 0
    assert not (tmp_path / "models/mine/model-int8.onnx").exists()
    assert 45 < psnr(in_integers, served()) < 100
    assert psnr(in_integers, clean) > psnr(served(), clean) - 0.05

    monkeypatch.setattr(int8, "round_weights", lambda layers, _: [layer.reset_parameters() for layer in layers])
    assert export(["mine.pt", "--int8", "photos", "-o", "untrained"]) == 1
    assert "In integers this network loses" in capsys.readouterr().err
    assert not (tmp_path / "untrained").exists()


def test_only_a_denoiser_is_exported_in_integers(capsys):
    assert export([str(ROOT / "training/checkpoints/cluster.pt"), "--int8", "photos"]) == 1
    assert "--int8 is for a denoiser" in capsys.readouterr().err


@pytest.mark.parametrize(
    "folder", sorted(card.parent for card in SHIPPED.glob("*/card.json")), ids=lambda folder: folder.name
)
def test_a_shipped_model_matches_its_checkpoint_and_recipe(folder):
    path = ROOT / f"training/checkpoints/{folder.name}.pt"
    state, card = Checkpoint.load(path), json.loads((folder / "card.json").read_text(encoding="utf-8"))
    assert card["sha256"]["checkpoint"] == hashlib.sha256(path.read_bytes()).hexdigest()
    assert state.recipe == read_recipe(ROOT / f"training/recipes/{folder.name}.toml")
    assert difference_from(trained_network(state), folder) < 1e-4


@pytest.mark.parametrize("damage", ["card.json", "model.onnx", "model-int8.onnx"])
def test_a_damaged_model_folder_is_named(damage, tmp_path, grey):
    folder = shutil.copytree(SHIPPED / "denoise-colour", tmp_path / "models/broken")
    (folder / damage).write_bytes((folder / damage).read_bytes()[:500])
    with pytest.raises(pdvision.SetupError, match=f"broken.{damage}"):
        pdvision.rof(grey, models="models", device="cpu")


@pytest.mark.parametrize(("package", "arguments"), [("training", "mine.toml --data photos"), ("export", "mine.pt")])
def test_without_torch_the_commands_say_what_to_install(package, arguments):
    write_recipe()
    program = f"import sys; sys.modules['torch'] = None; from pdvision_{package}.cli import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", program, *arguments.split()], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "[train]" in done.stderr
