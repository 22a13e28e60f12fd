"""Training a denoiser on a user's own noise: pairs, second shots, time-lapses and single images."""

import itertools
import re
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import pdvision
import pdvision.cli
from conftest import ROOT
from pdvision.runtime.store import ModelStore
from pdvision_export.cli import main as export
from pdvision_training.cli import main
from pdvision_training.datasets.folder import read_clean_images
from pdvision_training.datasets.pairs import PairDataset
from pdvision_training.datasets.stripes import shared_stripes
from pdvision_training.noise.own_noise import estimated_error
from pdvision_training.recipe import Recipe
from support import psnr, saved, tiff

pytestmark = pytest.mark.usefixtures("in_scratch_folder")
RECIPE = """task = "denoise"
network = {iterations = [2], levels = 1, channels = 8, features = 4, encoder_layers = 0}
data = {pairs = true, supervision = "%s", crops = [32], validation = 2}
loss.l2 = 1
training.steps = %d"""


def trained(supervision, steps, data="data"):
    Path("mine.toml").write_text(RECIPE % (supervision, steps))
    assert main(["mine.toml", "--data", data, "--threads", "1"]) == export(["mine.pt"]) == 0
    return {"model": "mine", "models": "models"}


def dataset(data, supervision="self", colours=1, **keys):
    tables = {"network": {"colours": colours}, "data": {"pairs": True, "supervision": supervision} | keys}
    return PairDataset(Recipe.model_validate({"task": "denoise", "loss": {"l2": 1}} | tables), Path(data))


def striped(clean, random):
    stripes = 0.08 * random.standard_normal((*clean.shape[:-2], 1, clean.shape[-1]))
    return (clean + stripes + 0.02 * random.standard_normal(clean.shape)).astype(np.float32)


def pan(grey, frames=5):
    return np.stack([grey[frame : frame + 64, 2 * frame : 2 * frame + 96] / 255 for frame in range(frames)])


def noisy(clean, random):
    return (clean + 0.04 * random.standard_normal(clean.shape)).astype(np.float32)


@pytest.mark.parametrize(("supervision", "twin"), [("clean", "clean"), ("second-shot", "second"), ("self", "unused")])
def test_images_teach_to_remove_stripes(supervision, twin, grey, random):
    for index, folder in itertools.product(range(8), ("noisy", twin)):
        clean = grey[7 * index :][:50, :70] / 255
        Path("data", folder).mkdir(parents=True, exist_ok=True)
        np.save(f"data/{folder}/{index}.npy", clean if folder == "clean" else striped(clean, random))
    model = trained(supervision, 130)
    clean = grey[:, 80:] / 255
    image = striped(clean, random)
    assert psnr(pdvision.denoise(image, **model).image, clean) > psnr(image, clean) + 3


def test_one_time_lapse_teaches_to_remove_stripes(grey, random, capsys):
    counts = np.uint16(1000 + 2000 * striped(pan(grey, 6), random))
    Path("cells.tif").write_bytes(tiff(counts, imagej=True, metadata={"axes": "TYX"}))
    model = trained("self", 130, "cells.tif")
    assert "Neighbouring frames serve as second shots" in capsys.readouterr().out
    clean = grey[:, 80:] / 255
    image = striped(clean, random)
    assert psnr(pdvision.denoise(image, **model).image, clean) > psnr(image, clean) + 3


def test_the_manuals_three_commands_take_a_time_lapse_to_a_served_model(monkeypatch, capsys):
    script = re.search(r"```sh\n(.*?)```", (ROOT / "docs/training.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    training, exporting, serving = (line.split()[1:] for line in script.splitlines())
    Path("samples").symlink_to(ROOT / "samples")
    stores = []
    monkeypatch.setattr(pdvision.cli, "run_server", lambda arguments: stores.append(ModelStore(arguments.models)) or 0)
    assert (
        main([*training, "--minutes", "1e-9", "--threads", "1"]) == export(exporting) == pdvision.cli.main(serving) == 0
    )
    assert "Neighbouring frames serve as second shots" in capsys.readouterr().out
    # One tiny step gains nothing, so the card is that of the model that it started from.
    own, shipped = (stores[0].find("denoise", name).card for name in ("my-camera", "denoise-blind-grey"))
    assert (own.recipe["data"]["mix"], own.learned_from_pairs) == (shipped.recipe["data"]["mix"], False)


def test_a_model_that_the_shipped_ones_beat_is_called_so(grey, random, capsys):
    np.save("frames.npy", noisy(pan(grey, 3), random))
    Path("mine.toml").write_text(RECIPE % ("self", 1))
    assert main(["mine.toml", "--data", "frames.npy"]) == 1
    assert "--axes TYX" in capsys.readouterr().err
    assert main(["mine.toml", "--data", "frames.npy", "--axes", "TYX"]) == 0
    assert "The shipped models do better" in capsys.readouterr().out


def test_a_moving_scenes_targets_are_aligned_and_have_their_own_noise(grey, random):
    clean = pan(grey)
    frames = noisy(clean, random)
    np.save("frames.npy", frames)
    first = dataset("frames.npy", axes="TYX").training[0]
    width = first.image.shape[2]
    truth = (clean[0, :, :width] - frames[0].min()) / np.ptp(frames[0])
    noise, target_error = first.image[0] - truth, first.target[0] - truth
    assert target_error.std() < 1.1 * noise.std()
    assert abs(np.corrcoef(noise.ravel(), target_error.ravel())[0, 1]) < 0.15


@pytest.mark.parametrize("kind", ["unrelated", "repeated", "dissolving"])
def test_frames_that_are_no_second_shots_are_not_taken_for_such(kind, grey, random):
    scene = grey[:64, :96] / 255
    textures = [cv2.GaussianBlur(random.standard_normal(scene.shape), (0, 0), 1.5) for _ in range(5)]
    frames = {
        "unrelated": noisy(np.stack([scene, 1 - scene[::-1], scene[:, ::-1], 1 - scene]), random),
        "repeated": noisy(scene, random)[None].repeat(4, 0),
        "dissolving": noisy(scene + 0.4 * np.cumsum(textures, 0), random),
    }
    np.save("frames.npy", frames[kind])
    assert not dataset("frames.npy", axes="TYX").has_targets


def test_stripes_that_all_frames_share_leave_the_targets(grey, random):
    np.save("frames.npy", noisy(grey[None, :96, :96].repeat(3, 0) / 255, random) + 0.1 * random.standard_normal(96))

    def stripes_left(**keys):
        first = dataset("frames.npy", axes="TYX", **keys).training[0]
        return np.diff(first.target[0].mean(0)).std() / np.diff(first.image[0].mean(0)).std()

    assert stripes_left() < 0.2 < 0.9 < stripes_left(remove_fixed_stripes=False)


def test_a_scenes_own_lines_are_no_stripes(grey, random):
    columns = np.arange(grey.shape[1])
    for scene in (grey / 255, grey / 255 + np.sin(columns / 2), grey / 255 + (columns % 20 < 4)):
        one, other = (noisy(scene, random)[..., None] for _ in range(2))
        assert not shared_stripes(one, other).any()


def test_numbered_pictures_are_a_time_lapse_and_holes_teach_nothing(grey, random):
    frames = noisy(pan(grey, 4), random)
    Path("data").mkdir()
    for number, frame in enumerate(frames, 8):
        Path(f"data/frame_{number}.png").write_bytes(saved(np.uint16(20_000 * (frame + 1))))
    frames[:, 10:14, 10:14] = np.nan
    np.save("frames.npy", frames)
    pictures, with_holes = (dataset(data, axes="TYX").training[0] for data in ("data", "frames.npy"))
    assert np.median(np.abs(pictures.image - with_holes.image)) < 1e-3
    assert np.isfinite(with_holes.image).all()
    assert np.isnan(with_holes.target).sum() == 16


def test_a_stack_takes_its_mean_as_the_twin_of_all_frames(grey, random):
    clean = grey[:40, :80] / 255
    for folder, values in (("noisy", noisy(np.stack([clean] * 3), random)), ("clean", clean)):
        Path(folder).mkdir()
        np.save(f"{folder}/cells.npy", values)
    pairs = dataset(".", "clean", axes="TYX")
    assert [example.image.shape for example in pairs.training] == [(1, 40, 60)] * 3
    assert [example.image.shape for example in pairs.validation] == [(1, 40, 20)] * 3  # The rest of each frame


def test_each_frame_of_a_clean_stack_is_an_image_to_train_on(grey):
    Path("cells.tif").write_bytes(tiff(np.uint8(255 * pan(grey)), imagej=True, metadata={"axes": "ZYX"}))
    training, validation = read_clean_images(Path("cells.tif"), Recipe(task="rof"))
    assert (len(training), len(validation), training[0].shape) == (4, 1, (1, 64, 96))


def test_the_estimate_without_truth_ranks_results_as_the_truth_does(grey, random):
    clean = grey.astype(np.float32) / 255
    stripes = 0.03 * random.standard_normal(clean.shape[1], np.float32)
    grain = 0.1 * cv2.GaussianBlur(random.standard_normal(clean.shape, np.float32), (0, 0), 1)

    def error(result, shipped):
        return estimated_error(*(torch.tensor(image)[None, None] for image in (result, shipped)), noise_level=0.03)

    assert error(clean, clean + stripes) < error(clean + stripes / 2, clean + stripes) < error(*[clean + stripes] * 2)
    assert error(clean, clean) < error(clean + grain, clean)
    assert error(clean, clean) < error(cv2.GaussianBlur(clean, (0, 0), 1), clean)
