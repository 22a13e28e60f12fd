"""The playground in headless Chromium, against a real server."""

import io
import os
import re
import subprocess

import httpx
import numpy as np
import pytest
import tifffile
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import pdvision
from conftest import ROOT
from servers import in_thread
from support import opened, program, saved

SAMPLES = ROOT / "service/pdvision/api/playground/samples"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser, url, request):
    """`SCREENSHOTS=DIR` keeps a picture of how each test left it."""
    page, faults = browser.new_page(base_url=url, viewport={"width": 1280, "height": 860}), []
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda sent: re.match(r"(blob:)?http://127\.0\.0\.1:|data:", sent.url) or faults.append(sent.url)
    )
    yield page
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{request.node.name}.png", full_page=True)
    page.close()
    assert faults == []


def done(page):
    expect(page.locator("#status")).to_have_text("Done.")


def sample(page):
    page.get_by_role("button", name="Take the sample").click()


def downloaded(page, link="#download"):
    with page.expect_download() as download:
        page.click(link)
    return download.value.path().read_bytes()


def result(page):
    done(page)
    return opened(downloaded(page))


def on_screen(page, x, y):
    """Where the middle of a pixel of a 600 x 400 sample is."""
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
    page.get_by_role("slider", name="Zoom").fill("3")
    shown = np.array(Image.open(io.BytesIO(page.locator("#viewport").screenshot())).convert("L"), float)[20:-20, 20:-20]
    before, after = (np.abs(np.diff(half)).mean() for half in np.array_split(shown, 2, 1))
    assert before > 4 * after


def test_the_copied_requests_give_the_same_result(page, grey, tmp_path, monkeypatch):
    name = '<b>it\'s; a, "$(x)".png'
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(saved(grey))
    page.goto("/")
    page.select_option("[name=task]", "wrof")
    choose(page, "image", name, saved(grey))
    expected, names = result(page), {}
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.locator("#status")).to_have_text("Copied.")
    subprocess.run(page.evaluate("navigator.clipboard.readText()"), shell=True, check=True)
    exec(page.locator("#python").text_content(), names)
    assert np.array_equal(opened((tmp_path / "wrof-image.png").read_bytes()), expected)
    assert np.array_equal(names["result"].image, expected)
    expect(page.locator("#inputs a")).to_have_text(name)


def test_a_slow_old_answer_never_replaces_a_newer_one(page, grey):
    held = []
    page.goto("/")
    page.select_option("[name=task]", "rof")
    page.route("**/v1/rof", lambda route: held.append(route))
    with page.expect_request("**/v1/rof"):
        choose(page, "image", "grey.png", saved(grey))
    expect(page.locator("#progress")).to_be_visible()
    with page.expect_event("requestfailed"):
        page.select_option("[name=task]", "tv-l1")
    assert np.array_equal(result(page), pdvision.tv_l1(grey, method="solver").image)
    held[0].abort()


def test_errors_stand_beside_their_field_and_a_tiff_is_shown(page, grey):
    page.goto("/")
    choose(page, "image", "notes.png", b"no picture")
    expect(page.locator(".field:has([name=image]) [role=alert]")).to_contain_text("PNG")
    stream = io.BytesIO()
    tifffile.imwrite(stream, grey.astype(np.float32))
    choose(page, "image", "scan.tif", stream.getvalue())
    done(page)
    assert page.locator("#after").evaluate("canvas => [canvas.height, canvas.width]") == list(grey.shape)
    page.select_option("[name=task]", "rof")
    page.select_option("#smooth-form [name=method]", "network")
    page.select_option("[name=norm]", "isotropic")
    expect(page.locator(".field:has([name=norm]) [role=alert]")).to_contain_text("not trained")
    expect(page.locator("#download")).to_be_hidden()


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
    expect(page.get_by_placeholder("x, y")).to_have_value("70,10,341,381")
    assert result(page)[260, 440, 3] == 0 < strokes_only[260, 440, 3]
    page.keyboard.press("Control+z")
    assert np.array_equal(result(page), strokes_only)


def test_stereo_shows_the_value_under_the_pointer_and_its_warnings(page):
    page.goto("/#stereo")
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
    expect(page.locator("#reading")).to_contain_text(f"(300, 380): disparity {disparity[380, 300]:.2f} px")
    expect(page.locator("#legend-high")).to_contain_text(re.compile("Near: 4[4-8] px"))
    page.select_option("[name=show]", "confidence")
    expect(page.locator("#legend-high")).to_have_text("Sure: 1")
    page.select_option("[name=show]", "disparity")
    for warnings in (1, 0):
        page.get_by_role("button", name="Swap").click()
        done(page)
        expect(page.locator("#warnings li", has_text="swapped")).to_have_count(warnings)


def test_by_keyboard_at_phone_width_with_a_key(page):
    page.set_viewport_size({"width": 360, "height": 700})
    with in_thread(api_keys="sesame") as url:
        page.goto(f"{url}/#cut")
        page.get_by_label("API key").fill("wrong")
        page.get_by_role("button", name="Take the sample").press("Enter")
        page.get_by_role("radio", name="Box").press(" ")
        expect(page.locator("#scene")).to_be_visible()
        for key in ["ArrowLeft"] * 9 + ["ArrowUp"] * 12 + [" "] + ["ArrowRight"] * 17 + ["ArrowDown"] * 19 + [" "]:
            page.locator("#viewport").press(key)
        expect(page.locator("#key-field [role=alert]")).to_contain_text("valid key")
        page.get_by_label("API key").fill("sesame")
        page.keyboard.press("Enter")
        assert result(page)[120, 290, 3] == 255
        assert "sesame" not in page.locator("details").text_content()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_reference_needs_no_other_host(page, url):
    page.goto("/docs")
    expect(page.get_by_text("/v1/stereo")).to_be_visible()
    assert "default-src 'self'" in httpx.get(url).headers["content-security-policy"]
