"""`crf` and `cluster`: the shipped models, and a user's own from a folder to an answer."""

import itertools
import json

import numpy as np
import pytest
import torch
from fastapi.testclient import TestClient
from PIL import Image

import pdvision
from conftest import ROOT, when_ready
from pdvision.api.app import create_app
from pdvision.api.settings import Settings
from pdvision.runtime.store import ModelStore
from pdvision.solvers.clustering import cluster
from pdvision.solvers.mrf.potentials import Potentials
from pdvision.solvers.stereo.differences import absolute_differences
from pdvision_export.cli import main as export
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.cli import main as train
from pdvision_training.crf.grids import Labeller, Sample
from pdvision_training.crf.synthetic import made_up
from pdvision_training.crf_recipe import CrfRecipe
from pdvision_training.recipe import read_recipe
from support import opened, refusal, saved

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


def fresh(name, side):
    return made_up(read_recipe(ROOT / f"training/recipes/{name}.toml"), np.random.default_rng(99), side)


def test_the_piecewise_constant_model_denoises():
    (noisy,), clean = fresh("piecewise-constant", 40)
    image = np.rint(255 * noisy).astype(np.uint8)
    result = pdvision.crf(image, model="piecewise-constant", max_iterations=20)
    assert np.abs(result.labels - clean).mean() < np.abs(image - clean).mean() / 3
    assert result.report.lower_bound <= result.report.energy
    assert (result.report.method, result.report.model) == ("crf", "piecewise-constant")


def test_the_pn_potts_model_beats_the_evidence_alone():
    features, truth = fresh("pn-potts", 40)
    labels = pdvision.crf(features=features, model="pn-potts").labels
    assert (labels != truth).mean() < 0.1 < 0.3 < ((features[:5] + features[5:]).argmax(0) != truth).mean()
    assert pdvision.crf(features=features[:, :1, :2], model="pn-potts").labels.shape == (1, 2)


def test_the_stereo_potts_model_finds_a_shift(colour):
    left, right = (np.moveaxis(view, 2, 0) / 255 for view in (colour[:, :-7], colour[:, 7:]))
    potentials = (
        ModelStore()
        .find_features("stereo", "stereo-potts")
        .run(np.r_[left, absolute_differences(left, right, range(12))])
    )
    assert (Potentials(**potentials).solve().labels == 7).all()


def test_windows_have_their_documented_energy(random):
    costs, edges, rewards = random.random((2, 3, 4)), 0.1 * random.random((2, 3, 4)), random.random((2, 3, 4))
    every = np.array(list(itertools.product(range(2), repeat=12))).reshape(-1, 3, 4)
    energies = np.where(every, costs[1], costs[0]).sum((1, 2))
    energies += ((np.diff(every, axis=1) != 0) * edges[0, :-1]).sum((1, 2)) + (
        (np.diff(every) != 0) * edges[1, :, :-1]
    ).sum((1, 2))
    for label, column in itertools.product(range(2), (1, 2)):
        energies -= rewards[label, 1, column] * (every[:, :, column - 1 : column + 2] == label).all((1, 2))
    result = Potentials(costs, edges, rewards=rewards).solve(tolerance=1e-9)
    assert result.lower_bound - 1e-9 <= energies.min() == pytest.approx(result.energy)


def scene(random, side=40):
    """Reddish discs on green, in much noise."""
    mask = np.hypot(*(np.indices((side, side)) - random.uniform(8, side - 8, (2, 1, 1)))) < 12
    image = np.where(mask[..., None], [140, 110, 100], [110, 130, 100]) + 30 * random.standard_normal((side, side, 3))
    return image.clip(0, 255).astype(np.uint8), mask


@pytest.fixture
def labelled(tmp_path, random):
    for folder in ("images", "masks"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    for index in range(4):
        image, mask = scene(random)
        palette = Image.fromarray(mask.astype(np.uint8))
        palette.putpalette([9, 9, 9, 200, 0, 0])
        (tmp_path / f"data/images/{index}.tif").write_bytes(saved(image, "TIFF"))
        (tmp_path / f"data/masks/{index}.png").write_bytes(
            saved([mask, mask.astype(np.uint8), palette, mask * np.uint8(255)][index])
        )
    return tmp_path / "data"


def recipe(tmp_path, network="", data="", learning="", steps=150, task="crf"):
    text = f'task = "{task}"\n[network]\n{network}\n[data]\n{data}\n[learning]\n{learning}\n'
    (tmp_path / "mine.toml").write_text(f"{text}[training]\nsteps = {steps}\nlearning_rate = 0.02\n")
    return ["mine.toml", "--data", "data", "--threads", "1", "--device", "cpu"]


@pytest.mark.parametrize(
    ("network", "learning"),
    [("layers = 2\nwidth = 8", ""), ("windows = true", 'order = "incremental"\ndecomposition = "trees"')],
)
def test_a_users_model_from_a_folder_to_the_route(network, learning, labelled, tmp_path, random):
    assert train(recipe(tmp_path, network, learning=learning, steps=100)) == 0
    assert train(recipe(tmp_path, network, learning=learning, steps=200)) == 0
    assert Checkpoint.load(tmp_path / "mine.pt").step == 200
    assert export(["mine.pt"]) == 0
    image, mask = scene(random, 60)
    store = ModelStore(tmp_path / "models")
    with TestClient(create_app(store, Settings())) as client:
        answer = when_ready(client).post("/v1/crf", files={"image": saved(image)}, data={"model": "mine"})
        assert "mine" in client.post("/v1/crf", files={"image": saved(image)}, data={"model": "rof"}).json()["detail"]
    assert (opened(answer.content) != mask).mean() < 0.04
    assert json.loads(answer.headers["x-report"])["lower_bound"] is not None

    model, features = store.models["mine"], np.moveaxis(image, 2, 0) / 255
    model.tile_side = 24
    for name, tiled in model.run_in_tiles(features).items():
        assert tiled == pytest.approx(model.run(features)[name], abs=1e-4)


def test_ignored_pixels_count_as_if_cropped_away(random):
    model = Labeller(CrfRecipe(task="crf", network={"windows": True}))
    features, truth = torch.rand(3, 8, 12), torch.tensor(random.integers(2, size=(8, 12)))
    truth[:, 8:] = -1
    whole, cropped = (model.problem(Sample(features[..., :width], truth[:, :width])) for width in (12, 8))
    assert whole.truth_energy.item() == pytest.approx(cropped.truth_energy.item(), abs=1e-4)
    assert not whole.unary.reshape(8, 12, 2)[:, 8:].any()


@pytest.mark.parametrize(
    ("mask", "complaint"),
    [
        (np.zeros((40, 39), np.uint8), "2.png is (40, 39)"),
        (np.full((40, 40), 3, np.uint8), "2.png holds the unknown label 3"),
        (np.full((40, 40, 3), [0, 1, 2], np.uint8), "2.png is in colour"),
        (None, "2.tif needs one image"),
    ],
)
def test_a_bad_mask_stops_training_before_it_starts(mask, complaint, labelled, tmp_path, capsys):
    (labelled / "masks/2.png").unlink()
    if mask is not None:
        (labelled / "masks/2.png").write_bytes(saved(mask))
    assert train(recipe(tmp_path, data="samples = 1")) == 1
    assert complaint in capsys.readouterr().err
    assert not (tmp_path / "mine.pt").exists()


def test_an_empty_folder_is_named(tmp_path, capsys):
    assert train(recipe(tmp_path)) == 1
    assert "images is no folder with images" in capsys.readouterr().err


def same_partition(labels, truth):
    return np.array_equal(labels[:, None] == labels, truth[:, None] == truth)


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_the_number_of_clusters_is_found(count, random):
    truth = np.arange(150) % count
    points = np.c_[np.cos(2 * np.pi * truth / count), np.sin(2 * np.pi * truth / count)]
    points += 0.1 * (count > 1) * random.standard_normal(points.shape)
    for moved in (points, 1e20 * points, 1e-3 * points + 1e6):
        result = pdvision.cluster(moved)
        assert same_partition(result.labels, truth)
        assert np.array_equal(result.labels[result.exemplars], np.arange(count))
        assert result.report.converged


def test_far_apart_points_are_each_their_own_cluster(random):
    assert np.array_equal(cluster(random.random((500, 20)), 1e-3).labels, np.arange(500))


def test_clustering_agrees_with_brute_force(random):
    subsets = np.array(list(itertools.product([False, True], repeat=9)))[1:]
    for penalty in np.geomspace(0.05, 20, 20):
        points = random.standard_normal((9, 2))
        distances = np.square(points[:, None] - points).sum(2)
        optimum = (np.where(subsets[:, None], distances, np.inf).min(2).sum(1) + penalty * subsets.sum(1)).min()
        result = cluster(points, penalty, tolerance=1e-6)
        assert result.lower_bound <= optimum * (1 + 1e-6)
        assert result.energy == pytest.approx(optimum, 1e-5)
        assert distances[range(9), result.labels].sum() + penalty * len(set(result.labels)) == pytest.approx(
            optimum, 1e-5
        )


def test_a_learned_distance_ignores_noise_columns(tmp_path, random):
    def points(truth):
        return np.c_[
            np.eye(3)[truth] + 0.12 * random.standard_normal((len(truth), 3)),
            5 * random.standard_normal((len(truth), 9)),
        ]

    truth = np.arange(60) % 3
    for folder, values in (("points", points(truth)), ("labels", truth + 10)):
        (tmp_path / "data" / folder).mkdir(parents=True)
        np.save(tmp_path / "data" / folder / "all.npy", values)
    assert (
        train(
            recipe(
                tmp_path,
                'form = "feature-weights"\nchannels = 12',
                "crop = 30\nsamples = 4\nvalidation = 1",
                steps=800,
                task="cluster",
            )
        )
        == 0
    )
    assert export(["mine.pt"]) == 0
    unseen = points(truth)
    assert same_partition(pdvision.cluster(unseen, model="mine", models="models").labels, truth)
    assert not same_partition(pdvision.cluster(unseen).labels, truth)


def test_clusters_over_http(client):
    answer = client.post(
        "/v1/cluster", json={"points": [[0], [1], [2], [50], [51], [52]], "output": "labels,exemplars"}
    )
    assert answer.json()["outputs"] == {"labels": [0, 0, 0, 1, 1, 1], "exemplars": [1, 4]}


@pytest.mark.parametrize(
    ("task", "fields", "code", "detail"),
    [
        ("crf", {"image": np.eye(3)}, "missing_field", "piecewise-constant"),
        ("crf", {"image": np.eye(3), "model": "cluster"}, "unknown_model", "pn-potts"),
        ("crf", {"model": "pn-potts"}, "missing_field", "features"),
        ("crf", {"image": np.eye(3), "model": "pn-potts"}, "invalid_shape", "10"),
        ("crf", {"features": np.zeros((3, 3, 10)), "model": "pn-potts"}, "invalid_shape", "(10, height"),
        ("crf", {"features": np.full((10, 3, 3), 1e60), "model": "pn-potts"}, "out_of_range", "too large"),
        ("crf", {"image": np.zeros((2000, 2000), np.uint8), "model": "piecewise-constant"}, "too_large", "1,048,576"),
        ("cluster", {"points": np.eye(3), "model": "pn-potts"}, "unknown_model", "cluster-digits"),
        ("cluster", {"points": np.eye(3), "model": "cluster-digits"}, "invalid_shape", "128"),
        ("cluster", {"points": [[np.nan]]}, "not_finite", "NaN"),
        ("cluster", {"points": np.zeros((10**5, 1))}, "too_large", "10,000"),
    ],
)
def test_bad_input_is_refused_by_name(task, fields, code, detail):
    error = refusal(getattr(pdvision, task), **fields)
    assert error.code == code
    assert detail in error.detail
