"""The layers against independent solvers, finite differences and the service."""

import shutil
from pathlib import Path

import cvxpy
import numpy as np
import pytest
import torch

import pdvision
from conftest import ROOT
from pdvision.runtime.store import SHIPPED, ModelStore
from pdvision_export.cli import main as export
from pdvision_training.checkpoint import Checkpoint
from pdvision_training.layers import load, rof
from pdvision_training.trained import open_trained


def minimiser(image, edges):
    """By an interior-point method."""
    x = cvxpy.Variable(image.size)
    pixels = np.arange(image.size).reshape(image.shape)
    energy = cvxpy.sum_squares(x - image.ravel()) / 2
    for axis, side in enumerate(image.shape):
        first, second = (pixels.take(range(start, start + side - 1), axis).ravel() for start in (0, 1))
        if first.size:
            energy += edges[axis].ravel()[first] @ cvxpy.abs(x[second] - x[first])
    cvxpy.Problem(cvxpy.Minimize(energy)).solve(cvxpy.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12)
    return x.value.reshape(image.shape)


@pytest.mark.parametrize("space", [(12, 15), (1, 20), (20, 1), (4, 5, 6)])
@pytest.mark.parametrize("has_ties", [False, True])
def test_rof_is_the_minimiser(space, has_ties, random):
    image, edges = random.random(space), random.random((len(space), *space))
    if has_ties:  # Few levels, and many edges without weight.
        image, edges = np.round(4 * image), 4 * np.round(2 * edges)
    found = rof(torch.tensor(image)[None, None], 0.125, torch.tensor(edges))
    assert np.abs(found[0, 0].numpy() - minimiser(image, 0.125 * edges)).max() < 1e-5


def test_rof_is_what_the_service_approaches(grey):
    image = grey / 255
    found = rof(torch.tensor(image)[None, None], 0.1)[0, 0].numpy()
    served = pdvision.rof(image, weight=0.1, method="solver")
    assert np.sqrt(np.mean((found - served.image) ** 2)) <= served.report.error_bound


@pytest.mark.parametrize("shape", [(2, 2, 4, 5), (1, 1, 3, 3, 4)])
def test_the_gradients_of_rof_are_those_of_finite_differences(shape, random):
    sizes = shape, shape[:2], (shape[0], len(shape) - 2, *shape[2:])
    image, weight, edges = (torch.tensor(random.uniform(0.1, 1, size), requires_grad=True) for size in sizes)
    assert 1 < len(rof(image, weight / 4, edges).unique()) < 0.7 * image.numel()
    assert torch.autograd.gradcheck(lambda image, weight, edges: rof(image, weight / 4, edges), (image, weight, edges))


def test_a_weight_of_zero_changes_nothing_and_has_a_gradient():
    image = torch.tensor([[[[0.0, 0.0, 1.0]]]], requires_grad=True)
    weight = torch.zeros((), requires_grad=True)
    result = rof(image, weight)
    result[..., 1:].flatten().dot(torch.tensor([1.0, 5.0])).backward()
    assert torch.equal(result, image)
    assert image.grad.flatten().tolist() == [0, 1, 5]
    assert weight.grad < 0


@pytest.mark.parametrize("trained_on", ["cpu", "cuda"])
def test_each_plane_of_a_batch_is_solved_alone_in_its_type_and_place(trained_on, random):
    if trained_on == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    images = torch.tensor(random.random((3, 2, 8, 9)), dtype=torch.float32, device=trained_on)
    weights = torch.tensor([0.05, 0.1, 50])
    together = rof(images.to(memory_format=torch.channels_last), weights)
    assert (together.dtype, together.device) == (images.dtype, images.device)
    torch.testing.assert_close(together[1, 1], rof(images[1:2, 1:], weights[1])[0, 0])
    torch.testing.assert_close(together[2], images[2].mean((1, 2), keepdim=True).expand(2, 8, 9))


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((torch.zeros(4, 4), 1), "batch, channels"),
        ((torch.zeros(1, 1, 4, 4, dtype=torch.uint8), 1), "floats"),
        ((torch.full((1, 1, 4, 4), torch.nan), 1), "NaN"),
        ((torch.zeros(1, 1, 4, 4), -1), "negative"),
        ((torch.zeros(1, 1, 4, 4), torch.ones(1, 1, 4, 4)), "goes into edge_weights"),
        ((torch.zeros(1, 1, 4, 4), 1, torch.ones(1, 1, 4, 4)), r"\(1, 2, 4, 4\)"),
    ],
)
def test_rof_names_what_is_wrong(arguments, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        rof(*arguments)


@pytest.mark.parametrize("name", sorted(card.parent.name for card in SHIPPED.glob("*/card.json")))
def test_a_shipped_name_opens_to_its_checkpoints_weights_with_what_a_wheel_holds(name, monkeypatch):
    def load_if_in_wheel(path):
        assert f'"training/checkpoints/{path.name}"' in (ROOT / "pyproject.toml").read_text(encoding="utf-8")
        return stored

    stored = Checkpoint.load(ROOT / f"training/checkpoints/{name}.pt")
    monkeypatch.setattr(Checkpoint, "load", load_if_in_wheel)
    opened = open_trained(name)
    torch.testing.assert_close(opened.weights, stored.weights, rtol=0, atol=0)
    assert (opened.recipe, opened.step) == (stored.recipe, stored.step)


@pytest.mark.parametrize(("task", "name"), [("denoise", "denoise-grey"), ("denoise", "denoise-colour"), ("wrof",) * 2])
def test_a_loaded_network_answers_as_its_served_graph(task, name, colour, random):
    image = (1000 + colour[:33, :40] / 2).astype(np.float32)
    edges = random.random((2, 33, 40), np.float32) if task == "wrof" else None
    served = ModelStore().find(task, name).in_floats().apply(image, (9.0,) * (2 if task == "wrof" else 1), edges)
    with torch.no_grad():
        found = load(name)(
            torch.tensor(image).permute(2, 0, 1)[None], 9, None if edges is None else torch.tensor(edges)
        )
    assert np.abs(served - image).max() > 3
    assert np.abs(found[0].permute(1, 2, 0).numpy() - served).max() < 0.01


def test_a_loaded_network_trains_on_and_goes_back_to_the_service(in_scratch_folder, grey):
    folder = shutil.copytree(SHIPPED / "mrf", "copied")
    assert load(folder).network.shape.axes == 3
    network = load("denoise-colour")
    image = torch.stack([torch.tensor(grey[:32, :32] / 255), torch.zeros(32, 32)])[:, None].repeat(1, 3, 1, 1)
    image.requires_grad_()
    before = network(image, 0.05)
    assert torch.equal(before[1], image[1])  # A constant image
    before.sum().backward()
    assert image.grad.isfinite().all()
    torch.optim.Adam(network.parameters(), 1e-3).step()
    network.save("mine.pt")
    assert load("mine.pt")(image, 0.05)[0].sum() < before[0].sum() - 1
    assert export(["mine.pt"]) == 0
    torch.testing.assert_close(load(Path("models/mine")).state_dict(), network.state_dict())


def test_load_names_what_it_cannot_open():
    with pytest.raises(ValueError, match=r"These ship: .*denoise-grey"):
        load("denoise-gray")
    with pytest.raises(ValueError, match="no PD-CNN"):
        load("cluster")
