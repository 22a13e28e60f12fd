"""`rof`, `wrof` and `tv_l1` as users call them: units, types, methods and refusals."""

import inspect

import numpy as np
import pytest

import pdvision
from pdvision.tasks import TASKS
from support import psnr, refusal, saved


def smooth(task, image, **options):
    return getattr(pdvision, task)(image, **options | ({"guide": image} if task == "wrof" else {}))


def test_the_public_names():
    tasks = {name.replace("-", "_") for name in TASKS}
    assert set(pdvision.__all__) == tasks | {"InputError", "Report", "Result", "SetupError", "TooLargeError"}
    assert inspect.signature(pdvision.tv_l1).parameters["weight"].default == 0.6


@pytest.mark.parametrize("task", ["rof", "wrof", "tv_l1"])
@pytest.mark.parametrize("method", ["solver", "network"])
def test_one_picture_gives_one_result_in_every_type(task, method, grey):
    kinds = [grey, grey.astype(np.uint16) * 257, grey / 255, (grey / 255).astype(">f4"), (grey / 255).tolist()]
    first, *others = (smooth(task, image, method=method, dtype="float32") for image in kinds)
    assert psnr(first.image, grey / 255) < 45
    # A rounding can move a cut of the ROF solver, and with it a few pixels by part of a grey level.
    largest = 1 / 510 if method == "solver" and task != "tv_l1" else 2e-4
    for other in others:
        assert other.image == pytest.approx(first.image, abs=largest)
        assert psnr(other.image, first.image) > 80  # a tenth of the tolerance
        assert other.report.energy == pytest.approx(first.report.energy, 1e-4)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "int32", "uint64", "float16", "float32", "bool"])
def test_an_image_returns_in_its_own_type(dtype, grey):
    image = (grey // 2 * (grey > 100)).astype(dtype)
    unchanged = pdvision.rof(image, weight=0).image
    assert unchanged.dtype == pdvision.rof(image).image.dtype == image.dtype
    assert np.array_equal(unchanged, image)


@pytest.mark.parametrize("method", ["solver", "network"])
@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e20, 0), (1, 1e9)])
def test_scale_and_offset_carry_through(method, scale, offset, grey):
    plain = pdvision.rof(grey / 255, weight=0.1, method=method).image
    moved = pdvision.rof(grey / 255 * scale + offset, weight=0.1 * scale, method=method).image
    assert (moved - offset) / scale == pytest.approx(plain, abs=1e-3)


def test_colours_are_not_smoothed_into_each_other(colour):
    together = pdvision.rof(colour / 255, weight=0.1, tolerance=1e-5).image
    for channel in range(3):
        alone = pdvision.rof(colour[..., channel] / 255, weight=0.1, tolerance=1e-5).image
        assert psnr(together[..., channel], alone) > 90


def test_a_guide_gives_the_documented_weights(grey):
    f = grey / 255
    edges = np.exp(-((np.stack([np.diff(f, axis=axis, append=0) for axis in (0, 1)]) / 0.05) ** 2))
    guided = pdvision.wrof(f, guide=grey, contrast=0.05, tolerance=1e-4).image
    assert psnr(guided, pdvision.wrof(f, edges, tolerance=1e-4).image) > 73


def test_edge_weights_are_rescaled_only_in_a_picture_file(grey):
    ones = np.ones_like(grey)
    plain = pdvision.rof(grey, weight=0.1).image.astype(int)
    assert np.abs(pdvision.wrof(grey, ones, weight=0.1).image - plain).max() <= 1
    assert np.abs(pdvision.wrof(grey, saved(255 * ones), weight=0.1).image - plain).max() <= 1


def test_an_early_stop_is_told(grey):
    report = pdvision.rof(grey, weight=1, max_iterations=2).report
    assert (report.iterations, report.converged) == (2, False)
    assert "max_iterations" in report.warnings[0]


@pytest.mark.parametrize(("task", "least"), [("rof", 46), ("wrof", 42), ("tv_l1", 37)])
def test_the_shipped_networks_come_close_to_the_solver(task, least, colour):
    network, solver = (smooth(task, colour / 255, method=method) for method in ("network", "solver"))
    assert psnr(network.image, solver.image) > least
    assert network.report.energy >= solver.report.lower_bound
    assert (network.report.model, network.report.converged, network.report.warnings) == (
        task.replace("_", "-"),
        None,
        [],
    )


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (2, 3), (33, 1, 4)])
@pytest.mark.parametrize("method", ["solver", "network"])
def test_tiny_and_constant_images(shape, method, random):
    assert pdvision.rof(random.random(shape), method=method).image.shape == shape
    assert np.array_equal(pdvision.rof(np.full(shape, 0.3), method=method).image, np.full(shape, 0.3))


def test_the_solver_finishes_from_the_network(grey):
    report = pdvision.rof(grey, method="network", tolerance=1e-4).report
    assert (report.method, report.converged) == ("network", True)
    assert report.error_bound <= 1e-4


def test_a_weight_far_from_the_trained_range_is_told(grey):
    assert "trained range" in pdvision.rof(grey, weight=500, method="network").report.warnings[0]


IMAGE = np.zeros((4, 5))


@pytest.mark.parametrize(
    ("task", "fields", "code", "field"),
    [
        ("rof", {"weight": -1}, "invalid_option", "weight"),
        ("rof", {"weight": np.nan}, "invalid_option", "weight"),
        ("rof", {"weight": True}, "invalid_option", "weight"),
        ("rof", {"image": np.eye(3), "weight": 1e300}, "out_of_range", "weight"),
        ("rof", {"wieght": 1}, "unknown_field", "wieght"),
        ("rof", {"spacing": (1, 1, 1)}, "invalid_option", "spacing"),
        ("rof", {"image": [[np.nan, np.nan]]}, "not_finite", "image"),
        ("rof", {"image": [[0, np.inf]]}, "not_finite", "image"),
        ("rof", {"image": [[0, 1], [2]]}, "invalid_array", "image"),
        ("rof", {"image": np.zeros((0, 3))}, "invalid_shape", "image"),
        ("rof", {"image": np.zeros((6, 6, 6))}, "invalid_shape", "image"),
        ("rof", {"image": IMAGE.astype(complex)}, "unsupported_type", "image"),
        ("rof", {"image": None}, "missing_field", "image"),
        ("rof", {"method": "network", "norm": "isotropic"}, "not_trained", "norm"),
        ("rof", {"image": np.zeros((6, 6, 6)), "method": "network", "volume": True}, "not_trained", "volume"),
        ("rof", {"model": "wrof"}, "unknown_model", "model"),
        ("wrof", {}, "missing_field", "edge_weights"),
        ("wrof", {"edge_weights": IMAGE - 1}, "negative_weight", "edge_weights"),
        ("wrof", {"edge_weights": IMAGE.T}, "shape_mismatch", "edge_weights"),
        ("wrof", {"guide": IMAGE.T}, "shape_mismatch", "guide"),
        ("wrof", {"guide": IMAGE, "edge_weights": IMAGE}, "conflicting_options", "guide"),
    ],
)
def test_bad_input_is_refused_by_name(task, fields, code, field):
    error = refusal(getattr(pdvision, task), **{"image": IMAGE} | fields)
    assert (error.code, error.field) == (code, field)
