"""The way in and the way out, against what their inputs were made to hold."""

import numpy as np
import pytest

import pdvision
from pdvision.devices import CPU
from pdvision.formats import Raster
from pdvision.limits import Limits
from pdvision.pipeline.planes import DifferenceWriter, ImageWriter, Stack
from support import psnr, refusal


def stack_of(values, axes=None, nodata=None, **fields):
    return Stack(Raster(values, **fields), "image", axes, None, nodata, Limits())


def written(stack, result, device=CPU):
    """Return the output if a task's answer were `result`, which is a number or an array like the planes."""

    def write(device):
        writer, planes = ImageWriter(stack, None), stack.read(list(stack.indices()), device)
        writer.write(planes, device.upload(np.broadcast_to(np.float32(result), planes.values.shape).copy()))
        return writer.raster.values

    return device.run(write, 0)[0]


def test_planes_are_batch_channels_and_space_whatever_the_axes(random):
    values = random.random((5, 3, 2, 6, 4))
    stack = stack_of(values, "YSNXT")
    planes = stack.read(list(stack.indices()))
    assert np.array_equal(planes.values, values.transpose(2, 4, 1, 0, 3).reshape(8, 3, 5, 6))
    assert [series.shape for series in stack.series] == [(4,), (4,)]
    assert np.array_equal(written(stack, planes.values), values.astype(np.float32))


def test_every_kind_of_hole_becomes_one_mask(device):
    values, alpha, known = np.full((4, 5, 3), 7.0), np.ones((4, 5)), np.ones((4, 5), bool)
    values[0, 0, 1], values[1, 1, 2], alpha[2, 2], known[3, 3] = np.nan, -1, 0, False
    values[2, 2] = values[3, 3] = 1e6
    stack = stack_of(values, nodata=-1, alpha=alpha, known=known)

    def read(device):
        planes, difference = stack.read([()], device), DifferenceWriter(stack)
        difference.write(planes, planes.values - 2)
        return device.download(planes.known), device.download(planes.values), difference.raster.values

    found_known, filled, difference = device.run(read, 0)[0]
    assert np.array_equal(~found_known[0], np.eye(4, 5))
    assert (filled == 7).all()
    assert np.array_equal(difference[..., 0], 2 - 2 * np.eye(4, 5))
    expected = np.where(np.eye(4, 5)[..., None], values, 3)
    assert np.array_equal(written(stack, 3, device), expected, equal_nan=True)


def test_hot_and_dead_pixels_move_neither_the_weight_nor_the_tolerance(grey):
    clean = 5000 + 4 * grey.astype(np.uint16)
    faulty = clean.copy()
    faulty[::40, ::50], faulty[7, 7] = 60_000, 0
    expected, found = pdvision.rof(clean), pdvision.rof(faulty)
    assert expected.report.weight == pytest.approx(0.1 * np.ptp(clean) / 65535)
    assert found.report.weight == pytest.approx(expected.report.weight, rel=0.1)
    assert found.report.error_bound <= 1e-3 * np.ptp(clean) / 65535
    assert np.array_equal(pdvision.rof(clean, weight=expected.report.weight).image, expected.image)


def test_frames_in_time_share_a_weight_and_channels_and_items_have_their_own(grey):
    stack = np.stack([grey, grey / 10])
    alone = pdvision.rof(stack[1]).image
    for axes in ("NYX", "CYX"):
        assert np.array_equal(pdvision.rof(stack, axes=axes).image[1], alone)
    three = pdvision.rof(np.stack([grey / 1, grey / 2, grey / 9]), axes="NYX")
    assert three.report.weight == pytest.approx(0.1 * np.ptp(grey) / 2)
    shared = pdvision.rof(stack[1], weight=0.1 * np.ptp(grey), tolerance=1e-3).image
    assert psnr(pdvision.rof(stack, axes="TYX").image[1], shared, 25) > 55


@pytest.mark.parametrize("mean", [0.02, 0.4, 0.5, 3.3])
def test_rounding_keeps_the_mean_in_space_and_in_time(mean, device, random):
    counts = random.poisson(mean, (40, 64, 96)).astype(np.uint8)
    counts[:, :, 64:] += 200  # A bright cell beside the ground.
    result = written(stack_of(counts, "TYX"), np.where(np.arange(96) < 64, mean, 200 + mean), device)
    ground = result[..., :64]
    assert set(np.unique(ground)) == {int(mean), int(mean) + 1}
    assert ground.mean((1, 2)) == pytest.approx(mean, rel=0.05)
    assert np.abs(ground.mean(0) - mean).max() < 0.06
    assert (result[..., 64:] == np.rint(200 + mean)).all()


def test_a_clean_ground_is_not_speckled():
    drawing = np.pad(np.full((30, 30), 255, np.uint8), 33)
    result = pdvision.rof(drawing).image
    assert len(np.unique(result[drawing == 0])) == 1


def test_tv_l1_removes_salt_without_leaving_specks(random):
    salted = np.uint8(255 * (random.random((96, 96)) < 0.1))
    for stop in ({}, {"max_iterations": 20}):
        exact = 255 * pdvision.tv_l1(salted, dtype="float32", **stop).image
        assert np.abs(pdvision.tv_l1(salted, **stop).image - exact).max() <= 0.501


def test_a_filled_hole_keeps_the_light_around_it(random):
    counts, hole = random.poisson(0.3, (64, 64)).astype(np.uint16), np.pad(np.ones((20, 20), bool), 22)
    exact = 65535 * pdvision.inpaint(counts, hole, dtype="float32").image[hole].clip(0)
    assert pdvision.inpaint(counts, hole).image[hole].mean() == pytest.approx(exact.mean(), rel=0.05)


@pytest.mark.parametrize(
    ("nodata", "result", "expected"), [(0, -3, 1), (255, 300, 254), (90, 89.8, 89), (90, 90.2, 91)]
)
def test_no_known_pixel_becomes_nodata(nodata, result, expected):
    assert (written(stack_of(np.full((2, 2), 50, np.uint8), nodata=nodata), result) == expected).all()


def test_a_masked_array_is_filled_or_refused():
    values = np.ma.masked_array(np.tile(np.arange(8, dtype=np.int16), (6, 1)), np.eye(6, 8))
    assert np.array_equal(pdvision.inpaint(values, regulariser="tgv").image, values.data)
    assert refusal(pdvision.wrof, values.data, values).field == "edge_weights"


def test_rgb_may_have_its_channels_first(colour):
    first = np.moveaxis(colour[:40, :40], 2, 0)
    assert "axes=SYX" in refusal(pdvision.denoise, first).detail
    assert np.array_equal(
        np.moveaxis(pdvision.denoise(first, axes="SYX").image, 0, 2), pdvision.denoise(colour[:40, :40]).image
    )
