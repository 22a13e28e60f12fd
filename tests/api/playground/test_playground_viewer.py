"""The screen shows files as the tasks read them, and the pen draws only where it points."""

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from user_actions import (
    choose,
    done,
    downloaded,
    drag,
    on_a_phone,
    on_screen,
    press,
    result,
    screenshot,
    settled,
    shown,
    slide,
    touch,
    type_in,
)

import pdvision
from support import opened, saved, tiff

pytest_plugins = ["browser_fixtures"]


def open_unchanged(page, name, content):
    """Smoothing by 0 gives the input back, so both sides of the wipe must be alike."""
    choose(page, "image", name, content)
    settled(page)
    type_in(page, "weight", 0)
    done(page)
    before = shown(page, "#before")
    assert np.array_equal(shown(page, "#after"), before)
    return before


def test_photos_are_upright_and_have_their_colours_on_both_sides(page, colour):
    exif = Image.Exif()
    exif[274] = 6
    foggy = 170 + colour // 6
    page.goto("/#smooth/rof")
    turned = saved(np.rot90(foggy), "WEBP", exif=exif, lossless=True)
    assert np.array_equal(open_unchanged(page, "phone.webp", turned)[..., :3], foggy)
    expect(page.locator("#display")).to_be_empty()
    printed = saved(Image.fromarray(colour).convert("CMYK"), "JPEG")
    assert np.array_equal(open_unchanged(page, "print.jpg", printed)[..., :3], pdvision.rof(printed, weight=0).image)


@on_a_phone
def test_a_stack_has_named_sliders_and_says_how_it_is_stretched(page, random):
    stack = random.integers(100, 200, size=(2, 5, 4, 20, 30), dtype=np.uint16)
    stack[:, :, 0] *= 40
    page.goto("/#smooth/rof")
    open_unchanged(page, "cells.tif", tiff(stack, imagej=True, metadata={"axes": "TZCYX"}))
    slide(page, T=1, Z=4, C=3)
    for canvas in ("#before", "#after"):
        assert np.array_equal(shown(page, canvas)[..., 0], np.rint(255 * ((stack[1, 4, 3] - 100) / 99)))
    expect(page.locator("#display")).to_contain_text("black to white is 100 to 199")

    bands = np.moveaxis(stack[0, 0], 0, -1)
    open_unchanged(page, "bands.tif", tiff(bands, photometric="minisblack", planarconfig="contig"))
    slide(page, C=2)
    assert np.corrcoef(shown(page, "#after")[..., 0].ravel(), bands[..., 2].ravel())[0, 1] > 0.999


def test_the_wipe_shows_both_sides_and_follows_zoom_and_touch(page, random):
    page.goto("/#smooth/rof")
    type_in(page, "weight", 0.5)
    choose(page, "image", "noise.png", saved(random.integers(256, size=(200, 300), dtype=np.uint8)))
    done(page)
    halves = np.array_split(screenshot(page, "#scene")[20:90], 2, 1)
    before, after = (np.abs(np.diff(half[:, 15:-15])).mean() for half in halves)
    assert before > 4 * after

    x, y = map(round, on_screen(page, 100, 100))
    fitted = page.locator("#scene").bounding_box()
    page.mouse.move(x, y)
    page.mouse.wheel(0, -600)
    page.wait_for_function("width => document.getElementById('scene').offsetWidth > 3 * width", arg=fitted["width"])
    assert on_screen(page, 100, 100) == pytest.approx((x, y), abs=6)
    touch(page, [(x, y)], [(x - 20, y + 10)], [(x - 40, y + 20)])
    assert on_screen(page, 100, 100) == pytest.approx((x - 40, y + 20), abs=6)
    page.locator("#viewport").press("1")
    assert page.locator("#scene").bounding_box()["width"] == 300
    touch(page, *([(x - reach, y), (x + reach, y)] for reach in (20, 30, 40)))
    expect(page.locator("#zoom")).to_have_text("200%")
    handle = page.locator("#divider").bounding_box()
    touch(page, *([(handle["x"] + 36 + step, y + step)] for step in (0, 20, 50)))
    assert page.locator("#divider").bounding_box()["x"] == pytest.approx(handle["x"] + 64, abs=8)


@on_a_phone
def test_what_is_painted_is_filled_and_stays_in_sight_and_the_margin_takes_no_paint(page, colour):
    photo = colour[:, :60]
    page.goto("/#inpaint")
    choose(page, "image", "tall.png", saved(photo))
    assert "Paint over" in settled(page)
    drag(page, "Paint", (-2, 20), (-12, 80))
    x, y = on_screen(page, 30, 50)
    touch(page, *([(x - reach, y), (x + reach, y)] for reach in (20, 22, 24)))
    assert not shown(page, "#marks").any()
    press(page, "Fit")

    for size, row in (("5", 25), ("24", 75)):
        page.get_by_role("slider", name="Brush").fill(size)
        drag(page, "Paint", (20, row), (40, row))
    filled = result(page)
    page.click("#answer summary")
    mask = opened(downloaded(page, "#inputs a:last-child"))[..., 0]
    assert (mask[50:, 30] > 0).sum() > 3 * (mask[:50, 30] > 0).sum() > 0
    assert np.array_equal(filled, pdvision.inpaint(photo, mask).image)
    outline = shown(page, "#marks")[50:, 30, 3]
    assert outline[25] == 0
    assert min(outline[:25].max(), outline[25:].max()) > 128
    assert page.runs.count("inpaint") <= 2


def test_a_dab_changes_the_plane_on_show_unless_all_are_chosen(page, random):
    stack = random.integers(256, size=(2, 2, 20, 30), dtype=np.uint8)
    page.goto("/#inpaint")
    choose(page, "image", "cells.tif", tiff(stack, imagej=True, metadata={"axes": "TCYX"}))
    settled(page)
    slide(page, T=1, C=0)
    drag(page, "Paint", (8, 10), (9, 10))
    assert np.argwhere((result(page, kind="npy") != stack).any((2, 3))).tolist() == [[1, 0]]
    slide(page, T=0)
    assert not shown(page, "#marks").any()
    page.get_by_role("checkbox", name="Paint on all planes").check()
    drag(page, "Paint", (22, 10), (23, 10))
    changed = result(page) != stack
    assert changed[..., 15:].any((2, 3)).all()
    assert changed[..., :15].any((2, 3)).sum() == 1


def test_a_files_own_holes_are_filled_while_nothing_is_painted(page, colour):
    alpha = np.pad(np.zeros((6, 6), np.uint8), [(12, 12), (17, 17)], constant_values=255)
    content = saved(np.dstack([colour[:30, :40], alpha]))
    expected = pdvision.inpaint(content).image
    page.goto("/#inpaint")
    choose(page, "image", "erased.png", content)
    assert np.array_equal(result(page), expected)
    drag(page, "Paint", (5, 5))
    page.get_by_role("slider", name="Brush").fill("80")
    drag(page, "Erase", (5, 5))
    assert np.array_equal(result(page), expected)


def test_what_is_cut_away_shows_as_a_checkerboard_on_white_too(page):
    photo = np.full((60, 90, 3), 255, np.uint8)
    photo[20:40, 30:60] = (200, 30, 30)
    page.goto("/#cut")
    choose(page, "image", "product.png", saved(photo))
    settled(page)
    drag(page, "Box", (20, 10), (70, 70))  # It ends below the image.
    assert result(page)[[2, 30], [2, 45], 3].tolist() == [0, 255]
    assert screenshot(page, "#scene")[10:42, 10:42].std() > 20
