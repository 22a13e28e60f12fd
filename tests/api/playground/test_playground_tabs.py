"""What is particular to Deblur, Cut out and Stereo, and the API reference."""

import re
import subprocess

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect
from scipy.ndimage import gaussian_filter
from user_actions import (
    SAMPLES,
    choose,
    chosen_name,
    done,
    downloaded,
    drag,
    drop,
    field,
    on_a_phone,
    on_screen,
    press,
    result,
    settled,
    shown,
    take_sample,
    type_in,
)

import pdvision
from pdvision.tasks import TASKS
from support import opened, saved, tiff

pytest_plugins = ["browser_fixtures"]
# The sample pair at half its size. Its lawn lies 1 below cameras 0.2 apart, and its horizon is row 84.
CALIBRATION = b"cam0=[260 0 150; 0 260 84; 0 0 1]\ncam1=[260 0 150; 0 260 84; 0 0 1]\nbaseline=200"
ON_THE_LAWN = (150, 190)
ITS_DEPTH = 260 / (190 - 84)


def view(side):
    return saved(Image.open(SAMPLES / f"{side}.jpg").reduce(2))


def reading(page):
    done(page)
    page.mouse.move(*on_screen(page, *ON_THE_LAWN))
    return page.locator("#reading").text_content()


def test_deblur_needs_no_setting_and_shows_the_kernel_that_it_found(page):
    soft = gaussian_filter(np.array(Image.open(SAMPLES / "coffee.jpg").convert("L"))[200:360, 230:430], 1.5)
    page.goto("/#deblur")
    choose(page, "image", "soft.png", saved(soft))
    expected = pdvision.deblur(soft)
    assert np.array_equal(result(page), expected.image)
    expect(field(page, "blur")).to_have_attribute("placeholder", re.compile(r"automatic: [12]"))
    assert shown(page, "#kernel canvas")[..., 0] == pytest.approx(255 * expected.psf / expected.psf.max(), abs=1)
    assert np.array_equal(result(page, "psf", "npy"), expected.psf)
    assert page.runs == ["deblur"]


def test_a_thin_stack_takes_a_blur_for_each_axis_and_the_files_spacing(page, grey):
    stack = np.stack([grey[:16, :20]] * 3)
    content = tiff(stack, imagej=True, resolution=(10, 10), metadata={"axes": "ZYX", "spacing": 0.3, "unit": "um"})
    page.goto("/#deblur")
    type_in(page, "blur", "0,1,1")
    type_in(page, "spacing", "file")
    choose(page, "image", "thin.tif", content)
    assert np.array_equal(result(page, kind="npy"), pdvision.deblur(content, blur=(0, 1, 1), spacing="file").image)


def test_a_boxed_object_and_a_stroked_one_keep_their_numbers_and_undo_takes_a_stroke_back(page, random):
    photo = random.integers(90, 130, size=(80, 160, 3), dtype=np.uint8)
    photo[25:55, 25:55] = (230, 40, 40)
    photo[25:55, 105:135] = (240, 220, 40)
    page.goto("/#cut")
    choose(page, "image", "flowers.png", saved(photo))
    assert "Draw on the object" in settled(page)
    drag(page, "Box", (15, 15), (65, 65))
    assert list(map(int, field(page, "box").input_value().split(","))) == pytest.approx([15, 15, 51, 51], abs=1)
    drag(page, "Object 2", (112, 40), (128, 40))
    assert result(page, "labels")[[30, 30, 5], [40, 120, 80]].tolist() == [1, 2, 0]
    page.keyboard.press("Control+z")
    assert result(page)[[30, 30, 5], [40, 120, 80]].tolist() == [1, 0, 0]


def test_the_keyboard_draws(page, colour):
    page.goto("/#cut")
    choose(page, "image", "cat.png", saved(colour[:80, :120]))
    settled(page)
    page.get_by_role("radio", name="Box").press(" ")
    page.locator("#viewport").focus()
    for key in [" ", "ArrowRight", "ArrowRight", "ArrowUp", " "]:
        page.keyboard.press(key)
    assert list(map(int, field(page, "box").input_value().split(","))) == pytest.approx([60, 37, 7, 4], abs=1)


@on_a_phone
def test_a_rigs_files_are_dropped_with_its_views_and_the_reading_stays_in_sight(page):
    page.goto("/#stereo")
    drop(page, {"calib.txt": CALIBRATION, "a_right.png": view("right"), "b_left.png": view("left")})
    depth, unit = re.search(r"depth ([\d.]+) (\w+)", reading(page)).groups()
    assert (float(depth), unit) == (pytest.approx(1000 * ITS_DEPTH, rel=0.03), "mm")
    field(page, "quality").scroll_into_view_if_needed()
    is_on_top = """text => { const { x, y, height } = text.getBoundingClientRect();
        return document.elementFromPoint(x + 5, y + height - 5) === text; }"""
    assert page.locator("#reading").evaluate(is_on_top)
    expect(field(page, "baseline")).to_be_disabled()
    page.select_option("#output", "points")
    done(page)
    assert downloaded(page).startswith(b"ply")
    assert page.runs == ["stereo"]


def test_the_samples_rig_does_not_reach_the_users_pair(page, tmp_path):
    page.goto("/#stereo")
    take_sample(page)
    expect(field(page, "baseline")).to_have_value("0.2")
    type_in(page, "focal_length", 700)
    choose(page, "left", "0001.png", view("left"))
    assert "right view" in settled(page)
    assert (field(page, "focal_length").input_value(), field(page, "baseline").input_value()) == ("", "")
    assert chosen_name(page, "right") is None

    type_in(page, "focal_length", 260)
    choose(page, "right", "0001.png", view("right"))
    expect(page.locator("#notices")).to_contain_text("Focal length and baseline go together")
    type_in(page, "baseline", "0,2")
    assert float(re.search(r"depth ([\d.]+) m", reading(page))[1]) == pytest.approx(ITS_DEPTH, rel=0.03)
    expect(page.locator("#legend-high")).to_have_text(re.compile("Near: 2[2-4] px"))
    depth = result(page, "depth", "png")
    assert int(depth[ON_THE_LAWN[::-1]]) == pytest.approx(1000 * ITS_DEPTH, rel=0.03)

    page.click("#answer summary")  # The views share a name, so the request has others for them.
    for number, name in enumerate(page.locator("#inputs a").all_text_contents()):
        (tmp_path / name).write_bytes(downloaded(page, f"#inputs a >> nth={number}"))
    subprocess.run(page.locator("#curl").text_content(), shell=True, cwd=tmp_path, check=True)
    assert np.array_equal(opened((tmp_path / "0001-depth.png").read_bytes()), depth)
    press(page, "Swap")
    expect(page.locator("#notices")).to_contain_text("swapped")


def test_in_the_reference_each_task_works_with_only_its_files(page, url, grey):
    image, costs, diagonal = saved(grey[:40, :60]), saved(np.ones((2, 4, 4)), "NPY"), np.eye(40, 60, dtype=np.uint8)
    files = {name: {"image": image} for name in TASKS} | {
        "rof": {"image": tiff(grey[:40, :60])},
        "wrof": {"image": image, "guide": image},
        "deblur": {"image": image, "psf": saved(diagonal[:3, :3])},
        "inpaint": {"image": image, "mask": saved(diagonal)},
        "segment": {"image": image, "scribbles": saved(diagonal + 2 * np.roll(diagonal, 15, 1))},
        "graph-cut": {"costs": costs},
        "mrf": {"costs": costs},
        "stereo": {"left": saved(grey[:, :-5]), "right": saved(grey[:, 5:])},
        "cluster": {"points": b"0,0\n0,1\n9,9"},
    }
    page.goto("/docs")
    for task, given in files.items():
        block = page.locator(f"#operations-tasks-{task}")
        block.locator(".opblock-summary-control").click()
        block.get_by_role("button", name="Try it out").click()
        for name, content in given.items():
            chosen = {"name": name, "mimeType": "", "buffer": content}
            block.locator(f"tr[data-property-name={name}] [type=file]").set_input_files(chosen)
        with page.expect_response(f"**/v1/{task}") as answer:
            block.get_by_role("button", name="Execute").click()
        assert answer.value.status == 200, (task, answer.value.text())
        if task == "rof":  # A browser cannot show its TIFF.
            expect(block.get_by_role("link", name="Download file")).to_be_visible()
        block.locator(".opblock-summary-control").click()
    assert "default-src 'self'" in httpx.get(url).headers["content-security-policy"]
