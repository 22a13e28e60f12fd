import itertools
import json

import numpy as np
import pytest
import torch
from PIL import Image

import pdvision
from conftest import ROOT
from pdvision.cli import main
from pdvision.devices import CPU
from pdvision.progress import silent
from pdvision.solvers.stereo import Finished, Pair, PairCheck, standardised_pair
from pdvision.solvers.stereo.costs import FAINTNESS, Matching, cost_volume
from pdvision.solvers.stereo.refining import refined
from pdvision.solvers.stereo.sweeps import LARGEST_PENALTY, LEVELS, sweep
from pdvision_training.crf.correlation import products
from pdvision_training.crf.messages import min_marginals
from servers import STORE
from support import opened, refusal, saved

LEFT, RIGHT = (np.array(Image.open(ROOT / f"samples/{name}.jpg")) for name in ("left", "right"))
COFFEE = Image.open(ROOT / "service/pdvision/api/playground/samples/coffee.jpg")
BOX = np.s_[20:60, 60:100]


def layers(far, near):
    """A square of fur before grass, 80 x 140, and the left view's disparity."""

    def seen(picture, top, start):
        box = (start, top, start + 140, top + 80)
        return np.array(Image.fromarray(picture).resize((140, 80), Image.BICUBIC, box))

    left, right, truth = seen(LEFT, 320, 300), seen(LEFT, 320, 300 + far), np.full((80, 140), float(far))
    left[BOX] = right[20:60, 60 - near : 100 - near] = LEFT[150:190, 270:310]
    truth[BOX] = near
    return left, right, truth


def wrong(result, truth, by=1.5):
    return np.mean(np.abs(result.disparity - truth) > by)


@pytest.mark.parametrize("quality", ["best", "fast"])
@pytest.mark.parametrize("shift", [8.3, 8.7, 9.25])
def test_disparities_do_not_cling_to_whole_pixels(shift, quality):
    left, right, _ = layers(shift, 20)
    found = pdvision.stereo(left, 0.7 * right + 20, max_disparity=31, quality=quality).disparity
    assert np.median(np.abs(found[64:, 20:] - shift)) < (0.1 if quality == "best" else 0.25)


def random_matching(random, height, width, first, labels, direction=1):
    own, other = random.normal(size=(2, 3, height, width)).astype(np.float32)
    return Matching(own, other, height, width, first, labels, 2.0, 0.25, direction)


@pytest.mark.parametrize(("first", "labels", "direction"), [(0, 5, 1), (-4, 70, 1), (3, 17, -1), (-9, 3, -1)])
def test_costs_are_cosines(first, labels, direction, random):
    matching = random_matching(random, 2, 11, first, labels, direction)
    own, other = (maps / np.sqrt(np.square(maps).sum(0) + FAINTNESS) for maps in matching[:2])
    for label, costs in enumerate(cost_volume(matching)):
        for x in range(11):
            match = x - direction * (first + label)
            cosine = (own[:, :, x] * other[:, :, match]).sum(0) if 0 <= match < 11 else 0.25
            assert costs[:, x] == pytest.approx(2 * (1 - cosine), abs=2 * 4 / 2**14)  # Cosines have 14 bits.


def enumerated(costs, weights, step, jump):
    """The min-marginals of a chain's (length, labels) costs, less their least."""
    result = np.full(costs.shape, np.inf)
    for labels in itertools.product(range(costs.shape[1]), repeat=len(costs)):
        apart, chosen = np.abs(np.diff(labels)), (range(len(costs)), labels)
        energy = costs[chosen].sum() + weights[:-1] @ (step * (apart == 1) + jump * (apart > 1))
        result[chosen] = np.minimum(result[chosen], energy)
    return result - result.min()


def test_the_sweeps_agree_with_brute_force(random):
    matching, weights = random_matching(random, 3, 4, -2, 6), random.random((2, 3, 4), np.float32)
    penalties, costs = np.float32([[0.4, 1.5], [0.3, 1]]), cost_volume(matching).transpose(1, 2, 0)
    rows = np.array([enumerated(costs[y], weights[1, y], *penalties[1]) for y in range(3)])
    beliefs = np.stack([enumerated(rows[:, x], weights[0, :, x], *penalties[0]) for x in range(4)], 1)
    labels, _, _, margin = sweep(matching, weights, penalties)
    assert np.take_along_axis(beliefs, labels.astype(int)[..., None], 2).max() < 0.03
    rivals = np.where(np.abs(np.arange(6) - labels[..., None]) > 2, beliefs, np.inf).min(2)
    assert margin == pytest.approx(rivals, abs=0.05)


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("factor", [1, 30, 1e6])
def test_sixteen_bits_hold_the_sweeps_of_many_labels_at_any_weight(factor, direction, random):
    """Against dynamic programming in float64, on the same whole levels."""
    matching = random_matching(random, 9, 150, -3, 70, direction)
    weights, penalties = random.random((2, 9, 150), np.float32), np.float32([[0.5, 8], [0.25, 4]]) * factor
    levels = LEVELS / matching.scale
    costs = torch.tensor(np.floor(levels * cost_volume(matching).transpose(1, 2, 0).astype(float) + 0.5))
    apart = (torch.arange(70)[:, None] - torch.arange(70)).abs()

    def along_second_axis(costs, weights, step, jump):
        prices = [np.minimum(np.floor(levels * each * weights + 0.5), LARGEST_PENALTY) for each in (step, jump)]
        step, jump = (torch.tensor(price)[..., None, None] for price in prices)
        pairwise = (apart == 1) * step + (apart > 1) * jump
        before, after = torch.zeros_like(costs), torch.zeros_like(costs)
        for place in range(1, costs.shape[1]):
            before[:, place] = ((costs + before)[:, place - 1, None] + pairwise[:, place - 1]).amin(2)
            after[:, -place - 1] = ((costs + after)[:, -place, None] + pairwise[:, -place - 1]).amin(2)
        marginals = costs + before + after
        return marginals - marginals.amin(2, keepdim=True)

    rows = along_second_axis(costs, weights[1], *penalties[1])
    beliefs = along_second_axis(rows.transpose(0, 1), weights[0].T, *penalties[0]).transpose(0, 1)
    assert np.mean(sweep(matching, weights, penalties).labels == beliefs.argmin(2).numpy()) > 0.99


def test_the_networks_in_integers_find_what_the_floats_do():
    model = STORE.find_features("stereo", "stereo")
    pair = Pair(standardised_pair(LEFT[100:260], RIGHT[100:260]), 1, range(64), 1, None, None, CPU, silent)
    in_integers, in_floats = (pair.sweep_once(matcher) for matcher in (model, model.in_floats()))
    differences = np.abs(in_integers.disparity - in_floats.disparity)
    assert 0 < np.median(differences) < 0.1
    assert np.mean(differences[in_floats.confidence > 0.9] > 1) < 0.01


def test_strips_hardly_change_the_sweeps(random, monkeypatch):
    matching, weights = random_matching(random, 500, 9, -2, 6), random.random((2, 500, 9), np.float32)
    whole = sweep(matching, weights, penalties := np.float32([[0.4, 3], [0.3, 1]]))
    monkeypatch.setattr("pdvision.solvers.stereo.sweeps.STRIP_BYTES", 1)
    assert np.allclose(sweep(matching, weights, penalties), whole, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"quality": "fast"}, {"method": "solver"}])
@pytest.mark.parametrize("level", [0, 128, 255])
def test_a_blank_area_gets_no_confidence(level, options):
    scene = LEFT[240:400, 100:400].copy()
    scene[30:130, 80:240] = level
    confidence = pdvision.stereo(scene[:, :290], scene[:, 10:], max_disparity=31, **options).confidence
    assert np.median(confidence[55:105, 115:205]) < 0.5 < 0.8 < np.median(confidence[:, 250:])


@pytest.mark.parametrize("stored", [np.float32, lambda view: saved(view, "JPEG", quality=85)], ids=["floats", "jpeg"])
def test_a_black_border_gets_no_confidence_no_depth_and_no_warning(stored):
    y, x = np.indices((160, 280))
    is_picture = (np.abs(y - 80) < 50 + (x - 140) ** 2 / 900) & (np.abs(x - 140) < 115 + (y - 80) ** 2 / 400)
    views = (stored(view[240:, 150:430] * is_picture[..., None]) for view in (LEFT, RIGHT))
    result = pdvision.stereo(*views, min_disparity=20, max_disparity=63, focal_length=520, baseline=0.2)
    assert np.mean(result.confidence[~is_picture] > 0) < 0.002
    assert np.isfinite(result.depth[~is_picture]).mean() < 0.002
    assert np.isfinite(result.depth[50:110, 50:230]).all()
    assert np.median(result.confidence[50:110, 100:230]) > 0.8
    assert result.report.warnings == []


def test_without_depth_min_confidence_masks_the_disparity():
    left, right, _ = layers(4, 14)
    whole = pdvision.stereo(left, right, max_disparity="auto")
    least = float(np.percentile(whole.confidence, 20))
    masked = pdvision.stereo(left, right, max_disparity="auto", min_confidence=least)
    is_sure = whole.confidence >= least
    assert np.array_equal(masked.disparity, np.where(is_sure, whole.disparity, np.nan), equal_nan=True)
    assert np.array_equal(masked.preview, whole.preview * is_sure[..., None])


def test_the_trainer_s_products_and_their_gradients(random):
    own, other = (torch.tensor(random.random((1, 2, width, 16)), requires_grad=True) for width in (3, 8))
    expected = torch.stack([(own * other[:, :, 4 - label : 7 - label]).sum(3) for label in range(5)], 3)
    assert torch.allclose(products(own, other, 5), expected)
    assert torch.autograd.gradcheck(lambda *parts: products(*parts, 5), (own, other))


def test_the_trainer_s_messages_are_exact_and_so_are_their_gradients(random):
    costs, weights = (torch.tensor(random.random(shape), requires_grad=True) for shape in ((1, 4, 5), (1, 4)))
    step, jump = (torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in (0.2, 0.7))
    found = min_marginals(costs, weights, step, jump)[0].detach().numpy()
    expected = enumerated(costs[0].detach().numpy(), weights[0].detach().numpy(), 0.2, 0.7)
    assert found - found.min(1, keepdims=True) == pytest.approx(expected)
    assert torch.autograd.gradcheck(lambda *parts: min_marginals(*parts).log_softmax(2), (costs, weights, step, jump))


@pytest.mark.parametrize(
    ("options", "method", "most"),
    [
        ({}, "crf", 0.02),
        ({"quality": "fast"}, "crf", 0.05),
        ({"model": "stereo-potts"}, "crf", 0.04),
        ({"method": "crf", "max_iterations": 10}, "crf", 0.02),
        ({"method": "solver"}, "solver", 0.04),
        ({"method": "network"}, "network", 0.06),
        ({"method": "network", "tolerance": 0.1}, "network", 0.04),
    ],
)
@pytest.mark.parametrize(("far", "near"), [(4, 14), (-7, 3)])
def test_each_method_finds_two_layers_over_the_full_width(options, method, most, far, near):
    left, right, truth = layers(far, near)
    result = pdvision.stereo(left, right, min_disparity=far - 4, max_disparity=near + 9, **options)
    assert wrong(result, truth) < most
    assert (result.report.method, result.disparity.dtype) == (method, np.float32)
    # The square hides the columns from 50 to 60. The manual says how far from its place an edge may be found.
    slack, found = 6 if options.get("quality") == "fast" else 3, result.occluded[25:55, 30:90].mean(0)
    assert 3 <= found.sum() <= 13
    assert found[20 - slack : 30 + slack].sum() > 0.9 * found.sum()
    assert result.occluded[:, 110:130].mean() < 0.02
    assert (
        0
        <= result.confidence.min()
        <= result.confidence[25:55, 52:60].mean()
        < result.confidence[:, 110:130].mean()
        <= 1
    )
    if options.keys() & {"model", "max_iterations", "tolerance"} or method == "solver":
        assert result.report.lower_bound <= result.report.energy


def test_a_wall_seen_at_a_grazing_angle_is_found():
    """The right view holds it at half the width, so the disparity grows by half a pixel a pixel."""
    left = np.array(Image.open(ROOT / "samples/cat.jpg"))[60:200, 100:400]
    right = np.pad(Image.fromarray(left).reduce((2, 1)), ((0, 0), (0, 150), (0, 0)), "edge")
    result = pdvision.stereo(left, right, max_disparity=159)
    assert wrong(result, np.arange(300) / 2 + 0.25, by=2) < 0.3  # The first sweeps alone get half of it wrong.


@pytest.mark.parametrize("method", ["crf", "solver", "network"])
def test_disparity_is_finer_than_a_pixel(method):
    left, right, _ = layers(6.5, 14)
    assert np.median(pdvision.stereo(left, right, max_disparity=23, method=method).disparity[:, 110:]) == pytest.approx(
        6.5, abs=0.35
    )


@pytest.mark.parametrize(
    "changed",
    [
        lambda left, right: (left.astype(np.uint16) * 16, right.astype(np.uint16) * 16),
        lambda left, right: (left * 1e-9, right * 1e9 + 1e12),
        lambda left, right: (left, np.uint8(120 * (right / 255) ** 0.7 + 20)),
        lambda left, right: (left, np.array(Image.fromarray(right).convert("L"))),
        lambda left, right: (saved(np.dstack([left, left[..., :1] | 255])), saved(right, "JPEG", quality=95)),
    ],
    ids=["12 bits", "floats", "exposure", "one grey", "files"],
)
def test_type_and_exposure_hardly_matter(changed):
    left, right, truth = layers(4, 14)
    assert wrong(pdvision.stereo(*changed(left, right), max_disparity=23), truth) < 0.025


@pytest.mark.parametrize("method", ["crf", "solver", "network"])
@pytest.mark.parametrize("quality", ["best", "fast"])
@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (7, 1), (33, 35)])
def test_tiny_and_blank_views(shape, quality, method):
    result = pdvision.stereo(np.zeros(shape), np.zeros(shape), method=method, quality=quality, weight=0)
    assert result.disparity.shape == result.preview.shape[:2] == shape
    assert np.isfinite(result.disparity + result.confidence).all()


def test_depth():
    result = pdvision.stereo(*layers(4, 14)[:2], max_disparity=23, focal_length=500, baseline=0.1, disparity_offset=-9)
    assert result.depth[40, 80] == pytest.approx(50 / 5, rel=0.08)
    assert np.isnan(result.depth[:, 110:]).all()


@pytest.mark.parametrize("quality", ["best", "fast"])
@pytest.mark.parametrize(
    ("left", "right", "options", "word"),
    [
        (LEFT, RIGHT, {}, None),
        (RIGHT, LEFT, {"min_disparity": -63, "max_disparity": 0}, None),
        (RIGHT, LEFT, {}, "swapped"),
        (LEFT[3:], RIGHT[:-3], {}, "px lower"),
        (LEFT[:-20], RIGHT[20:], {}, "20 px higher"),
        (LEFT, RIGHT, {"max_disparity": 20}, "beyond the range"),
        (LEFT, np.array(COFFEE), {}, "rectif"),
        (LEFT, LEFT, {}, "identical"),
        (LEFT, opened(saved(LEFT, "JPEG")), {}, "identical"),
    ],
)
def test_warnings(left, right, options, word, quality):
    warnings = pdvision.stereo(left, right, quality=quality, **options).report.warnings
    assert word in warnings[0] if word else warnings == []


@pytest.mark.parametrize("options", [{}, {"max_disparity": "auto", "quality": "fast"}])
def test_a_swapped_pair_is_named_although_most_of_it_lies_at_the_horizon(options):
    left, right = LEFT[240:, :300], np.vstack([LEFT[240:340, :300], LEFT[340:, 12:312]])
    assert "swapped" in pdvision.stereo(right, left, **options).report.warnings[0]
    assert pdvision.stereo(left, right, **options).report.warnings == []


def test_the_finished_map_shows_a_swap_where_patches_show_nothing():
    blank = np.zeros((2, 1, 64, 64), np.float32) + np.float32([0, 1]).reshape(2, 1, 1, 1)
    check = PairCheck(range(-20, 20), guessed=True)

    def warnings(disparity, confidence):
        finished = Finished(np.full((64, 64), disparity), np.full((64, 64), confidence), np.zeros((64, 64), bool))
        return check.warnings(*blank, finished, None)

    assert "swapped" in warnings(-9, 0.9)[0]
    assert warnings(9, 0.9) == warnings(-9, 0.1) == []


def test_a_noisy_swapped_pair_is_named(random):
    left, right = (view[:160, :300] + random.normal(0, 22, (160, 300, 1)) for view in (RIGHT, LEFT))
    assert "swapped" in pdvision.stereo(left, right, max_disparity=15).report.warnings[0]


@pytest.mark.parametrize(
    ("options", "code", "field"),
    [
        ({"right": RIGHT[1:]}, "shape_mismatch", "right"),
        ({"min_disparity": 5, "max_disparity": 4}, "invalid_option", "max_disparity"),
        ({"min_disparity": 600, "max_disparity": 700}, "invalid_option", "min_disparity"),
        ({"baseline": 1}, "missing_field", "focal_length"),
        ({"model": "rof"}, "unknown_model", "model"),
    ],
)
def test_refusals(options, code, field):
    error = refusal(pdvision.stereo, **{"left": LEFT, "right": RIGHT} | options)
    assert (error.code, error.field) == (code, field)


def test_too_large_a_volume_is_told_what_would_fit():
    view = np.zeros((2000, 3000), np.uint8)
    error = refusal(pdvision.stereo, view, view, max_disparity=1999)
    assert error.code == "too_large"
    assert "1,175 disparities" in error.detail


def test_a_disparity_png_is_16_bits_times_256(client, tmp_path, capsys):
    left, right, _ = layers(4, 14)
    files, expected = {"left": saved(left), "right": saved(right)}, pdvision.stereo(left, right, device="cpu")
    picture = opened(client.post("/v1/stereo", files=files, data={"format": "png"}).content)
    assert picture == pytest.approx(256 * expected.disparity, abs=0.51)
    assert client.post("/v1/stereo", files=files, data={"format": "png", "min_disparity": -1}).status_code == 422
    assert "baseline" in client.post("/v1/stereo", files=files, data={"output": "depth"}).json()["detail"]
    for name, content in files.items():
        (tmp_path / f"{name}.png").write_bytes(content)
    views = [str(tmp_path / f"{name}.png") for name in files]
    for arguments in (views, [views[0], "--right", views[1]]):
        assert main(["stereo", *arguments, "--device", "cpu", "-o", str(tmp_path / "out.png")]) == 0
        assert np.array_equal(opened((tmp_path / "out.png").read_bytes()), picture)
        assert json.loads(capsys.readouterr().out)["method"] == "crf"


def test_the_network_labels_linear_costs_nearly_as_well_as_the_solver(grey, random):
    noisy = grey[:64, :64] / 255 + random.normal(0, 0.1, (64, 64))
    costs = np.abs(noisy - np.linspace(0, 1, 16)[:, None, None])
    exact, found = (pdvision.mrf(costs, weight=0.04, pairwise="linear", method=way) for way in ("solver", "network"))
    unsmoothed = pdvision.mrf(costs, weight=0, pairwise="linear").labels
    distances = [np.abs(labels - exact.labels.astype(int)).mean() for labels in (found.labels, unsmoothed)]
    assert distances[0] < distances[1] / 2
    assert exact.report.energy <= found.report.energy < 1.25 * exact.report.energy
    assert refusal(pdvision.mrf, costs, method="network").code == "not_trained"


def test_refining_moves_a_misplaced_edge_and_a_shifted_surface():
    truth = np.where(np.arange(60) < 30, 3, 12).astype(np.float32) * np.ones((20, 1), np.float32)
    costs = np.minimum(np.abs(np.arange(20, dtype=np.float32)[:, None, None] - truth), 1)
    coarse = np.where(np.arange(60) < 33, 3, 14).astype(np.float32) * np.ones((20, 1), np.float32)
    assert np.array_equal(refined(coarse, costs, np.full((2, 20, 60), 0.3, np.float32)), truth)
