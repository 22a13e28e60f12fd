"""The PD-CNN, its operators, its data and its optimiser."""

import numpy as np
import pytest
import torch

import pdvision
from pdvision.arrays import drop_leaving_edges
from pdvision.runtime.description import DESCRIPTIONS
from pdvision_training.datasets.examples import normalised_by_itself
from pdvision_training.datasets.tv import augmented
from pdvision_training.losses import energy
from pdvision_training.networks import operators as op
from pdvision_training.networks.pdcnn import PDCNN
from pdvision_training.noise.jpeg import compressed
from pdvision_training.noise.sources import NoiseSource
from pdvision_training.optimisers import Optimiser
from pdvision_training.recipe import Architecture
from support import opened, psnr, saved


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def run(network, image, weight):
    image = torch.as_tensor(image, dtype=torch.float32)[None, None]
    weights = torch.full((1, image.ndim - 2, *image.shape[2:]), weight)
    for axis, along in enumerate(weights[0]):
        along.movedim(axis, 0)[-1] = 0
    with torch.no_grad():
        return network(image, weights, image.mean(), image.std())[0, 0].numpy()


@pytest.mark.parametrize("axes", [2, 3])
def test_synthesis_is_the_adjoint_of_analysis_but_for_learned_filters_on_the_border(axes):
    def adjoint(y, filters):
        x = torch.zeros(1, filters.shape[1], *y.shape[2:], dtype=y.dtype, requires_grad=True)
        return torch.autograd.grad(op.analyse(x, filters), x, y)[0]

    torch.manual_seed(0)
    filters, y = torch.randn(4, 2, *[3] * axes), torch.randn(1, 4, *[7] * axes)
    precise = y.double(), filters.double()  # In float32, rounding alone reaches the bound.
    apart = (op.synthesise(*precise) - adjoint(*precise)).abs()
    assert apart[..., *[slice(1, -1)] * axes].max() < 1e-5 < 1 < apart.max()

    differences, y = op.difference_filters(1, axes, 1, 3), y[:, :axes]
    drop_leaving_edges(y[0].numpy())
    torch.testing.assert_close(op.synthesise(y, differences), adjoint(y, differences))


def test_the_projection_has_the_right_gradient():
    value, limit = torch.randn(40, dtype=torch.float64), torch.rand(40, dtype=torch.float64)
    assert torch.autograd.gradcheck(op.project, (value.requires_grad_(), limit.requires_grad_()))


@pytest.mark.parametrize(("axes", "patch"), [(2, 1), (2, 2), (3, 1)])
def test_untrained_the_classical_form_is_a_tv_solver(axes, patch, grey):
    image = grey / 255 if axes == 2 else np.stack([grey[shift : shift + 30, :40] for shift in range(12)]) / 255
    shape = Architecture(axes=axes, patch=patch, channels=axes * patch**axes, iterations=(30,), mixing_size=1)
    exact = pdvision.rof(image, weight=0.2, volume=axes == 3, method="solver").image
    assert psnr(run(PDCNN(shape, DESCRIPTIONS["rof"]), image, 0.2), exact) > psnr(image, exact) + 10


@pytest.mark.parametrize("form", ["classical", "paper"])
@pytest.mark.parametrize(("task", "factor"), [("rof", 50), ("tv-l1", 1)])
def test_the_network_has_its_problems_invariances(form, task, factor, grey):
    network = PDCNN(Architecture(form=form, iterations=(2, 2)), DESCRIPTIONS[task])
    plain, moved = run(network, grey / 255, 0.4), run(network, grey / 255 * 50 + 7, 0.4 * factor)
    assert (moved - 7) / 50 == pytest.approx(plain, abs=1e-3)


def test_all_levels_but_the_finest_share_weights():
    network = PDCNN(Architecture(), DESCRIPTIONS["rof"])
    assert network.level(0) is not network.level(1) is network.level(9)


@pytest.mark.parametrize("l1", [False, True])
def test_the_energy_loss_is_the_solvers_energy(l1, random):
    f = random.random((9, 11))
    result = (pdvision.tv_l1 if l1 else pdvision.rof)(f, weight=0.5, method="solver")
    x, f = (torch.from_numpy(values)[None, None] for values in (result.image, f))
    assert energy(x, f, torch.full((1, 2, 9, 11), 0.5), l1) * 99 == pytest.approx(result.report.energy, 1e-5)


@pytest.mark.parametrize("space", [(6, 8), (3, 4, 5)])
def test_an_augmented_target_is_still_exact(space, random):
    def solved(image, weights):
        return pdvision.wrof(image[0], weights, volume=len(space) == 3, tolerance=1e-5).image[None]

    image, weights = random.random((1, *space)), 0.3 * random.random((len(space), *space))
    for _ in range(12):
        example = augmented(normalised_by_itself(image, weights, solved(image, weights)), random)
        assert example.target == pytest.approx(solved(example.image, example.weights), abs=1e-3)


@pytest.mark.parametrize("quality", [30, 90])
def test_simulated_jpeg_is_pillows(quality, grey):
    block = grey[:96, :144]
    ours = compressed(torch.tensor(block / np.float32(255))[None, None], torch.full((1, 1, 1, 1), quality), (0, 0))
    theirs = opened(saved(block, "JPEG", quality=quality))
    assert psnr(255 * ours[0, 0].numpy(), theirs, 255) > psnr(block, theirs, 255) + 8


@pytest.mark.parametrize("kind", ["white", "camera", "phone", "correlated", "resampled", "photons"])
def test_a_simulated_target_keeps_the_noisy_images_mean(kind, colour):
    made = NoiseSource([torch.tensor(colour / 255).permute(2, 0, 1)], [], [], []).batch(kind, 24, 48, colours=3)
    assert ((made.image - made.clean).mean((1, 2, 3)).abs() < 0.03 * made.level.flatten()).all()


def test_soap_beats_adam_on_correlated_inputs():
    torch.manual_seed(0)
    inputs = torch.randn(64, 8) @ torch.diag(torch.logspace(0, -2, 8)) @ torch.linalg.qr(torch.randn(8, 8))[0]
    wanted = inputs @ torch.randn(8, 4)

    def final_loss(method):
        weight = torch.nn.Parameter(torch.zeros(8, 4))
        optimiser = Optimiser([weight], method)
        for _ in range(150):
            loss = (inputs @ weight - wanted).square().mean()
            loss.backward()
            optimiser.step(0.03)
        return loss.item()

    assert final_loss("soap") < final_loss("adam") / 2 < wanted.square().mean() / 100


@pytest.mark.parametrize("method", ["soap", "adam"])
def test_a_wild_gradient_is_clipped_and_one_that_is_not_finite_dropped(method):
    def after(*gradients):
        weight = torch.nn.Parameter(torch.zeros(1))
        optimiser = Optimiser([weight], method)
        for gradient in gradients:
            weight.grad = torch.tensor([gradient])
            optimiser.step(0.1)
        return weight.item()

    assert after(1.0) == pytest.approx(-0.1)
    assert after(1.0, -1e6, 1.0) == pytest.approx(after(1.0, -2.0, 1.0))
    assert after(1.0, torch.nan, 0.5) == after(1.0, 0.5)
