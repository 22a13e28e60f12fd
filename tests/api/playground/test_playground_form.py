"""The form: it has every field, its settings stay with their file, and dropped files find their fields."""

import io
import re

import numpy as np
import pytest
import tifffile
from playwright.sync_api import expect
from user_actions import (
    choose,
    chosen_name,
    done,
    downloaded,
    drop,
    field,
    press,
    result,
    settled,
    shown,
    slide,
    type_in,
)

import pdvision
from pdvision.tasks import TASKS
from support import saved, tiff

pytest_plugins = ["browser_fixtures"]


def test_each_task_has_a_field_for_all_that_it_takes(page):
    smoothing = {f"smooth/{task}": task for task in ("denoise", "rof", "wrof", "tv-l1", "tgv")}
    tabs = smoothing | {"deblur": "deblur", "inpaint": "inpaint", "cut": "segment", "stereo": "stereo"}
    for address, name in tabs.items():
        page.goto(f"/#{address}")
        task = TASKS[name]
        expected = {item.name for item in task.inputs} | set(task.options.model_fields)
        names = page.locator("form:visible .field [name]")
        expect(names).to_have_count(len(expected))
        assert set(names.evaluate_all("fields => fields.map(field => field.name)")) == expected


def test_what_was_set_for_one_file_does_not_reach_the_next(page, random):
    stack = random.integers(256, size=(2, 3, 20, 30), dtype=np.uint8)
    page.goto("/#smooth/rof")
    type_in(page, "axes", "ZCYX")
    type_in(page, "weight", 0.3)
    choose(page, "image", "plain.tif", tiff(stack, photometric="minisblack"))
    assert np.array_equal(result(page, kind="npy"), pdvision.rof(stack, axes="ZCYX", weight=0.3).image)

    choose(
        page, "image", "declared.ome.tif", tiff(stack, ome=True, metadata={"axes": "CZYX"}, photometric="minisblack")
    )
    done(page)
    assert np.array_equal(tifffile.imread(io.BytesIO(downloaded(page))), pdvision.rof(stack, axes="CZYX").image)
    expect(page.locator("form:visible .cleared")).to_contain_text("“Weight: 0.3” and “Axes: ZCYX”")
    press(page, "Restore")
    expect(field(page, "axes")).to_have_value("ZCYX")


def test_the_servers_advice_is_followed_with_one_click(page, grey):
    heights = grey[:30, :40].astype(np.float32)
    heights[5:9, 5:9] = -np.inf
    page.goto("/#smooth/rof")
    choose(page, "image", "heights.tif", tiff(heights))
    assert settled(page) == "No result."
    press(page, "No-data value: -inf")
    assert np.array_equal(result(page), pdvision.rof(heights, nodata=-np.inf).image)

    bands = np.stack([grey[:30, :40] // band for band in range(1, 7)], -1)
    for name, content in [("bands.npy", saved(bands, "NPY")), ("bands.tif", tiff(bands, photometric="minisblack"))]:
        choose(page, "image", name, content)
        press(page, "Axes: YXC")
        assert np.array_equal(result(page, kind="npy"), pdvision.rof(bands, axes="YXC").image)
        expect(page.locator("#slices")).to_contain_text("C: 1 of 6")
        expect(page.locator("form:visible summary")).to_contain_text("Axes: YXC")


def test_errors_stand_on_the_image_and_lead_to_their_field(page, grey):
    page.goto("/#smooth/rof")
    choose(page, "image", "notes.png", b"no picture")
    expect(page.locator("#notices")).to_contain_text(re.compile("^Image: .*PNG"))
    choose(page, "image", "scan.png", saved(grey[:30, :40]))
    type_in(page, "max_iterations", 0)
    page.locator("form:visible summary").click()
    expect(page.locator("#notices li")).to_be_in_viewport(ratio=1)
    press(page, "Max iterations")
    expect(field(page, "max_iterations")).to_be_focused()
    expect(page.locator("#download")).to_be_hidden()


def test_a_decimal_comma_is_a_point_unless_it_may_part_thousands(page, grey):
    page.goto("/#smooth/rof")
    type_in(page, "weight", "0,054")
    choose(page, "image", "scan.png", saved(grey[:30, :40]))
    assert np.array_equal(result(page), pdvision.rof(grey[:30, :40], weight=0.054).image)
    type_in(page, "weight", "1,200")
    expect(page.locator("#notices")).to_contain_text(re.compile("^Weight: .*a point for decimals"))


def test_a_slider_starts_at_the_automatic_value(page, grey, random):
    noisy = (12 * grey[:48, :64].astype(float) + random.normal(500, 100, (48, 64))).astype(np.uint16)
    page.goto("/")
    choose(page, "image", "twelve-bits.png", saved(noisy))
    done(page)
    automatic = float(field(page, "sigma").get_attribute("placeholder").removeprefix("automatic: "))
    assert automatic == pytest.approx(pdvision.denoise(noisy).report.sigma, rel=0.05)
    assert field(page, "sigma").bounding_box()["width"] > 200
    slider = page.get_by_role("slider", name="Noise σ")
    expect(slider).to_have_value("0")
    slider.fill("0.3")
    typed = float(field(page, "sigma").input_value())
    assert typed == pytest.approx(2 * automatic, rel=0.1)
    assert np.array_equal(result(page), pdvision.denoise(noisy, sigma=typed).image)


def test_a_psf_and_a_mask_that_are_dropped_with_their_photo_go_to_their_fields(page, grey):
    photo, mask = grey[:40, :60], np.pad(np.full((4, 4), 255, np.uint8), [(18, 18), (28, 28)])
    page.goto("/#deblur")
    drop(page, {"a.png": saved(np.eye(3, dtype=np.uint8)), "b.png": saved(photo), "b.xmp": b"<x/>"})
    assert np.array_equal(result(page), pdvision.deblur(photo, np.eye(3)).image)
    expect(page.locator("#notices")).to_contain_text("Not used: b.xmp")
    expect(field(page, "blur")).to_be_disabled()
    press(page, "Remove the point spread function")
    expect(field(page, "blur")).to_be_enabled()

    page.get_by_role("link", name="Inpaint").click()
    page.locator("#inpaint-form").wait_for()
    drop(page, {"a.png": saved(mask), "b.png": saved(photo)})
    assert np.array_equal(result(page), pdvision.inpaint(photo, mask).image)
    assert chosen_name(page, "mask") == "a.png"


def test_dropped_frames_are_denoised_with_their_neighbours_and_play(page, grey, random):
    frames = (grey[:48, :64] + random.normal(0, 15, (3, 48, 64))).clip(0, 255).astype(np.uint8)
    page.goto("/")
    drop(page, {f"frame{number}.png": saved(frames[index]) for index, number in [(2, 10), (0, 8), (1, 9)]})
    denoised = result(page, kind="npy")
    assert np.array_equal(denoised, pdvision.denoise(frames, axes="TYX").image)
    press(page, "Play")
    for number in (3, 1):
        page.wait_for_function(f"() => document.getElementById('slices').textContent.includes('T: {number} of 3')")
    press(page, "Pause")
    slide(page, T=1)
    assert np.array_equal(shown(page, "#after")[..., 0], denoised[1])
