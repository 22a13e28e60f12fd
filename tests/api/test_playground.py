"""The playground in headless Chromium, against a real server."""

import base64
import io
import os
import re
import subprocess

import httpx
import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import pdvision
from conftest import ROOT
from pdvision.tasks import TASKS
from servers import eventually, in_thread, metric
from support import opened, program, saved, tiff

SAMPLES = ROOT / "service/pdvision/api/playground/samples"
SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6"  # Playwright adds `body {}`, and Firefox reports that our policy blocks it.
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    """`BROWSER=firefox` takes that, whose driver offers no touches, clipboard or events for downloads."""
    with sync_playwright() as playwright:
        if os.environ.get("BROWSER") == "firefox":
            path, folder = program("firefox", "firefox-esr"), tmp_path_factory.mktemp("downloads")
            uncached = {"browser.sessionhistory.max_total_viewers": 0}  # The driver misses a page that Back restores.
            firefox = playwright.firefox.launch(
                channel="moz-firefox", executable_path=path, downloads_path=folder, firefox_user_prefs=uncached
            )
            firefox.downloads = folder
            yield firefox
        else:
            yield playwright.chromium.launch(executable_path=program("chromium", "chromium-browser", "google-chrome"))


@pytest.fixture(params=[(1280, 860), (360, 700)], ids=["desktop", "phone"])
def page(browser, url, request):
    """`SCREENSHOTS=DIR` keeps a picture of how each test left it."""
    size = dict(zip(("width", "height"), request.param, strict=True))
    page, faults = browser.new_page(base_url=url, viewport=size, has_touch=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "request", lambda sent: re.match(r"(blob:)?http://127\.0\.0\.1:|data:", sent.url) or faults.append(sent.url)
    )
    yield page
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{request.node.name}.png", full_page=True)
    assert "/docs" in page.url or page.evaluate("document.documentElement.scrollWidth") <= size["width"]
    page.close()
    assert [fault for fault in faults if SCREENSHOT_STYLE not in str(fault)] == []


def done(page):
    expect(page.locator("#status")).to_have_text("Done.")


def type_in(page, name, value):
    field = page.locator(f"form:visible [name={name}]")
    field.press("ControlOrMeta+a")
    field.press("Delete")
    field.press_sequentially(str(value))


def shown(page, canvas):
    """As RGBA."""
    address = page.locator(canvas).evaluate("canvas => canvas.toDataURL()")
    return opened(base64.b64decode(address.partition(",")[2]))


def touch(page, *moments):
    """Each moment has every finger's place."""
    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("only Chromium can be sent touches")
    session = page.context.new_cdp_session(page)
    for kind, fingers in zip(
        ["touchStart"] * 2 + ["touchMove"] * (len(moments) - 1) + ["touchEnd"],
        [moments[0][:1], *moments, []],
        strict=True,
    ):
        points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(fingers)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})


def sample(page):
    page.get_by_role("button", name="Take the sample").click()


def downloaded(page, link="#download"):
    if folder := getattr(page.context.browser, "downloads", None):
        page.click(link)
        eventually(lambda: [file.suffix != ".part" and file.stat().st_size > 0 for file in folder.iterdir()] == [True])
        return next(folder.iterdir()).replace(folder.with_suffix(".last")).read_bytes()
    with page.expect_download() as download:
        page.click(link)
    return download.value.path().read_bytes()


def result(page):
    done(page)
    return opened(downloaded(page))


def on_screen(page, x, y):
    """Where the middle of a pixel of a 600 x 400 sample is."""
    page.locator("#viewport").scroll_into_view_if_needed()
    box = page.locator("#scene").bounding_box()
    return box["x"] + (x + 0.5) * box["width"] / 600, box["y"] + (y + 0.5) * box["height"] / 400


def drag(page, tool, first, *rest):
    page.get_by_role("radio", name=tool, exact=True).check()
    page.mouse.move(*on_screen(page, *first))
    page.mouse.down()
    for point in rest:
        page.mouse.move(*on_screen(page, *point))
    page.mouse.up()


def choose(page, field, name, content):
    page.locator(f"form:visible [name={field}]").set_input_files({"name": name, "mimeType": "", "buffer": content})


def test_smoothing_follows_the_slider_and_the_wipe_shows_both(page):
    page.goto("/")
    sample(page)
    done(page)
    expect(page.locator("#report")).to_contain_text("removed noise")
    page.select_option("[name=task]", "rof")
    page.get_by_role("slider", name="Weight").fill("-0.7")
    assert np.array_equal(result(page), pdvision.rof(SAMPLES / "noisy-cat.png", weight=0.2, method="solver").image)
    expect(page.locator("#report")).to_contain_text(re.compile("The solver took .* on the CPU. Proven: .* within"))
    page.locator("#viewport").press("+")
    screen = np.array(
        Image.open(io.BytesIO(page.locator("#viewport").screenshot(caret="initial"))).convert("L"), float
    )[20:90, 20:-20]
    before, after = (np.abs(np.diff(half[:, 15:-15])).mean() for half in np.array_split(screen, 2, 1))
    assert before > 4 * after


def test_the_copied_requests_give_the_same_result(page, grey, tmp_path, monkeypatch):
    name = '<b>it\'s; a, "$(x)".png'
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(saved(grey))
    page.goto("/")
    page.select_option("[name=task]", "wrof")
    choose(page, "image", name, saved(grey))
    expected, names = result(page), {}
    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("only Chromium lets a test read the clipboard")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.locator("#status")).to_have_text("Copied.")
    subprocess.run(page.evaluate("navigator.clipboard.readText()"), shell=True, check=True)
    exec(page.locator("#python").text_content(), names)
    assert np.array_equal(opened((tmp_path / "wrof-image.png").read_bytes()), expected)
    assert np.array_equal(names["result"].image, expected)
    expect(page.locator("#inputs a")).to_have_text(name)


def test_an_old_answer_cannot_be_taken_and_long_work_can_be_cancelled(page, url, random):
    page.goto("/#smooth/tgv")
    choose(page, "image", "small.png", saved(random.integers(256, size=(9, 9), dtype=np.uint8)))
    done(page)
    choose(page, "image", "large.png", saved(random.integers(256, size=(1200, 1200), dtype=np.uint8)))
    type_in(page, "weight", 4)
    expect(page.locator("#progress")).to_have_attribute("value", re.compile(r"0\.\d+"))
    for name in ("Download", "Copy as curl", "Copy as Python"):
        expect(page.get_by_role("button", name=name)).to_be_disabled()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#status")).to_have_text("Cancelled.")
    eventually(lambda: metric(url, "running") == 0, 20)
    expect(page.locator("#download")).to_be_hidden()


def test_errors_stand_on_the_image_and_name_their_field(page, grey):
    page.goto("/#smooth/rof")
    choose(page, "image", "notes.png", b"no picture")
    expect(page.locator("#notices")).to_contain_text(re.compile("^Image: .*PNG"))
    choose(page, "image", "scan.tif", tiff(grey.astype(np.float32)))
    done(page)
    page.select_option("#smooth-form [name=method]", "network")
    page.select_option("[name=norm]", "isotropic")
    expect(page.locator("#notices")).to_contain_text("Norm: The network was not trained")
    expect(page.locator("#notices li")).to_be_in_viewport(ratio=1)
    expect(page.locator("#download")).to_be_hidden()


def test_zoom_and_pan_by_wheel_keys_and_pinch_and_the_divider_by_touch(page):
    page.goto("/#smooth/rof")
    choose(page, "image", "coffee.jpg", (SAMPLES / "coffee.jpg").read_bytes())
    done(page)
    x, y = map(round, on_screen(page, 200, 200))
    fitted = page.locator("#scene").bounding_box()
    page.mouse.move(x, y)
    page.mouse.wheel(0, -600)
    page.wait_for_function("width => document.getElementById('scene').offsetWidth > 3 * width", arg=fitted["width"])
    assert on_screen(page, 200, 200) == pytest.approx((x, y), abs=6)
    touch(page, [(x, y)], [(x - 20, y + 10)], [(x - 40, y + 20)])
    assert on_screen(page, 200, 200) == pytest.approx((x - 40, y + 20), abs=6)
    page.locator("#viewport").press("1")
    assert page.locator("#scene").bounding_box()["width"] == 600
    touch(page, *([(x - reach, y), (x + reach, y)] for reach in (20, 30, 40)))
    expect(page.locator("#zoom")).to_have_text("200%")
    handle = page.locator("#divider").bounding_box()
    touch(page, *([(handle["x"] + 36 + step, y + step)] for step in (0, 20, 50)))
    assert page.locator("#divider").bounding_box()["x"] == pytest.approx(handle["x"] + 64, abs=8)


def test_faint_data_is_windowed_and_gets_weights_that_suit_it(page, grey):
    faint = grey.astype(np.uint16) * 12
    faint[5, 5] = 65535
    page.goto("/#smooth/rof")
    choose(page, "image", "twelve-bits.png", saved(faint))
    done(page)
    for canvas in ("#before", "#after"):
        assert 30 < shown(page, canvas)[..., 0].std() < 80
    assert float(page.locator("form:visible [name=weight]").input_value()) < 0.005
    type_in(page, "weight", 0.00123)
    assert np.array_equal(result(page), pdvision.rof(faint, weight=0.00123).image)
    page.select_option("#format", "as .npy")
    assert downloaded(page) == saved(pdvision.rof(faint, weight=0.00123).image, "NPY")
    page.route("**/v1/rof", lambda route: None, times=1)  # The download hangs.
    page.click("#download")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#download")).to_be_enabled()
    choose(page, "image", "next.png", saved(faint - faint // 8))
    done(page)
    expect(page.locator("form:visible [name=weight]")).to_have_value("0.00123")


def test_a_stack_has_a_slider_for_each_further_axis(page, random):
    stack = random.integers(256, size=(2, 5, 20, 30), dtype=np.uint8)
    page.goto("/#smooth/tgv")
    type_in(page, "weight", 0)
    choose(page, "image", "cells.tif", tiff(stack, imagej=True, metadata={"axes": "TZYX"}))
    done(page)
    for slider, index in zip(page.locator("#slices input").all(), "04", strict=True):
        slider.fill(index)
    for canvas in ("#before", "#after"):
        assert np.array_equal(shown(page, canvas)[..., 0], stack[0, 4])


def test_a_turned_webp_is_upright_on_both_sides(page, colour):
    exif = Image.Exif()
    exif[274] = 6
    page.goto("/#smooth/rof")
    type_in(page, "weight", 0)
    choose(page, "image", "phone.webp", saved(np.rot90(colour), "WEBP", exif=exif, lossless=True))
    done(page)
    for canvas in ("#before", "#after"):
        assert np.array_equal(shown(page, canvas)[..., :3], colour)


def test_back_and_reload_keep_the_tab_and_the_task(page):
    page.goto("/")
    page.select_option("[name=task]", "tgv")
    page.get_by_role("link", name="Stereo").click()
    page.get_by_role("link", name="API reference").click()
    page.wait_for_url("**/docs")
    page.go_back()
    expect(page.locator("#stereo-form")).to_be_visible()
    page.go_back()
    page.reload()
    expect(page.locator("form:visible [name=task]")).to_have_value("tgv")
    expect(page.get_by_role("slider", name="Weight")).to_be_visible()


def test_deblurring_takes_a_width_or_a_psf(page, grey):
    page.goto("/#deblur")
    choose(page, "image", "soft.png", saved(grey[:40, :60]))
    assert np.array_equal(result(page), pdvision.deblur(grey[:40, :60], blur=1.6).image)
    expect(page.locator("form:visible [name=weight]")).to_have_attribute("placeholder", re.compile("automatic: 0"))
    choose(page, "psf", "psf.png", saved(np.eye(3, dtype=np.uint8)))
    assert np.array_equal(result(page), pdvision.deblur(grey[:40, :60], np.eye(3)).image)


def test_what_is_painted_is_filled_with_a_brush_of_any_size(page):
    page.goto("/#inpaint")
    sample(page)
    expect(page.locator("#status")).to_contain_text("Paint over")
    for size, row in (("4", 100), ("16", 300)):
        page.get_by_role("slider", name="Brush").fill(size)
        drag(page, "Paint", (250, row), (350, row))
    filled = result(page)
    page.click("summary")
    mask = opened(downloaded(page, "#inputs a:last-child"))[..., 0]
    assert (mask[200:, 300] > 0).sum() > 3 * (mask[:200, 300] > 0).sum() > 0
    assert np.array_equal(filled, pdvision.inpaint(SAMPLES / "coffee.jpg", mask).image)


def test_two_objects_keep_their_numbers_and_a_pinch_draws_nothing(page):
    page.goto("/#cut")
    sample(page)
    expect(page.locator("#status")).to_contain_text("Draw on the object")
    expect(page.locator("#after")).to_be_hidden()
    x, y = on_screen(page, 300, 200)
    touch(page, *([(x - reach, y), (x + reach, y)] for reach in (20, 30, 40)))
    assert not shown(page, "#marks").any()
    page.get_by_role("button", name="Fit").click()
    page.select_option("[name=output]", "labels")
    drag(page, "Object", (250, 130), (330, 150))
    drag(page, "Object 2", (150, 280), (250, 350))
    drag(page, "Background", (30, 380), (30, 30), (130, 30))
    assert result(page)[[140, 315, 100], [290, 200, 30]].tolist() == [1, 2, 0]


def test_the_cut_out_follows_strokes_a_box_and_undo(page):
    page.goto("/#cut")
    sample(page)
    expect(page.locator("#status")).to_contain_text("Draw on the object")
    drag(page, "Object", (200, 110), (290, 150), (380, 110), (300, 250), (150, 280), (300, 360), (450, 200))
    drag(page, "Background", (30, 380), (30, 30), (130, 30))
    drag(page, "Background", (470, 30), (570, 30), (570, 380))
    strokes_only = result(page)
    assert (strokes_only[120, 290, 3], strokes_only[200, 540, 3]) == (255, 0)
    drag(page, "Box", (70, 10), (410, 390))
    box = page.get_by_placeholder("x, y").input_value().split(",")
    assert list(map(int, box)) == pytest.approx([70, 10, 341, 381], abs=2)
    assert result(page)[260, 440, 3] == 0 < strokes_only[260, 440, 3]
    page.keyboard.press("Control+z")
    assert np.array_equal(result(page), strokes_only)


def test_stereo_shows_the_value_under_the_pointer_and_its_warnings(page):
    page.goto("/#stereo")
    type_in(page, "max_disparity", 63)
    files = [{"name": name, "bytes": list((SAMPLES / name).read_bytes())} for name in ("right.jpg", "left.jpg")]
    carrier = page.evaluate_handle(
        """files => { const carrier = new DataTransfer();
        for (const { name, bytes } of files) carrier.items.add(new File([new Uint8Array(bytes)], name));
        return carrier; }""",
        files,
    )
    page.dispatch_event("#viewport", "drop", {"dataTransfer": carrier})
    disparity = result(page)
    # The lawn lies 1 below cameras 0.2 apart, and its horizon is row 168.
    assert disparity[380, 300] == pytest.approx(0.2 * (380 - 168), abs=0.7)
    page.mouse.move(*on_screen(page, 300, 380))
    x, y = map(int, re.findall(r"\d+", page.locator("#reading").text_content())[:2])
    assert (x, y) == pytest.approx((300, 380), abs=2)
    expect(page.locator("#reading")).to_contain_text(f"disparity {disparity[y, x]:.2f} px, confidence")
    expect(page.locator("#legend-high")).to_contain_text(re.compile("Near: 4[4-8] px"))
    page.select_option("[name=show]", "confidence")
    expect(page.locator("#legend-high")).to_have_text("Sure: 1")
    page.select_option("[name=show]", "disparity")
    for warnings in (1, 0):
        page.get_by_role("button", name="Swap").click()
        done(page)
        expect(page.locator("#notices li", has_text="swapped")).to_have_count(warnings)


@pytest.mark.parametrize("calibrated", [False, True])
def test_stereo_gives_depth_and_a_cloud_and_tells_namesakes_apart(calibrated, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page.goto("/#stereo")
    page.select_option("[name=quality]", "fast")
    if calibrated:
        choose(
            page,
            "calibration",
            "calib.txt",
            b"cam0=[520 0 300; 0 520 168; 0 0 1]\ncam1=[520 0 300; 0 520 168; 0 0 1]\nbaseline=0.2",
        )
    else:
        type_in(page, "focal_length", 520)
        type_in(page, "baseline", 0.2)
    for side in ("left", "right"):
        choose(page, side, "0001.jpg", (SAMPLES / f"{side}.jpg").read_bytes())
    done(page)
    page.mouse.move(*on_screen(page, 300, 380))
    expect(page.locator("#reading")).to_contain_text(re.compile(r"depth 2\.[45]"))  # 520 / (380 − 168)
    page.select_option("#format", "the point cloud, as .ply")
    assert downloaded(page).startswith(b"ply")
    page.select_option("#format", "the depth × 1000, as a 16-bit .png")
    depth = opened(downloaded(page))
    assert int(depth[380, 300]) == pytest.approx(2453, rel=0.02)
    page.click("summary")
    for number, name in enumerate(page.locator("#inputs a").all_text_contents()):
        (tmp_path / name).write_bytes(downloaded(page, f"#inputs a >> nth={number}"))
    subprocess.run(page.locator("#curl").text_content(), shell=True, check=True)
    assert np.array_equal(opened((tmp_path / "stereo-depth.png").read_bytes()), depth)
    if calibrated:
        expect(page.locator("[name=baseline]")).to_be_disabled()
        page.get_by_role("button", name="Remove the calibration").click()
        expect(page.locator("[name=baseline]")).to_be_enabled()
        sample(page)
        expect(page.locator("[name=baseline]")).to_have_value("0.2")
        choose(page, "left", "mine.jpg", (SAMPLES / "left.jpg").read_bytes())
        expect(page.locator("[name=baseline]")).to_have_value("")


def test_a_key_is_judged_as_it_is_typed_and_the_keyboard_draws(page):
    with in_thread(api_keys="sesame") as url:
        page.goto(f"{url}/#cut")
        page.get_by_label("API key").fill("wrong")
        expect(page.locator("#key-state")).to_have_text("This key is wrong.")
        page.get_by_label("API key").fill("sesame")
        page.get_by_role("button", name="Take the sample").click(delay=400)
        expect(page.locator("#key-state")).to_have_text("The key is accepted.")
        page.get_by_role("radio", name="Box").press(" ")
        expect(page.locator("#scene")).to_be_visible()
        for key in ["ArrowLeft"] * 9 + ["ArrowUp"] * 12 + [" "] + ["ArrowRight"] * 17 + ["ArrowDown"] * 19 + [" "]:
            page.locator("#viewport").press(key)
        assert result(page)[120, 290, 3] == 255
        assert "sesame" not in page.locator("details").text_content()


@pytest.mark.parametrize("page", [(1280, 860)], indirect=True)
def test_in_the_reference_each_task_works_with_only_its_files(page, url, grey):
    image, costs, diagonal = saved(grey[:40, :60]), saved(np.ones((2, 4, 4)), "NPY"), np.eye(40, 60, dtype=np.uint8)
    files = {name: {"image": image} for name in TASKS} | {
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
        block.locator(".opblock-summary-control").click()
    assert "default-src 'self'" in httpx.get(url).headers["content-security-policy"]
