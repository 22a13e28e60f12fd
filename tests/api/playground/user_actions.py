"""What a user does in the playground, and what they see."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from conftest import ROOT
from servers import eventually
from support import opened

SAMPLES = ROOT / "service/pdvision/api/playground/samples"
on_a_phone = pytest.mark.parametrize("page", [(320, 640)], ids=["phone"], indirect=True)
expect.set_options(timeout=120_000)


def needs_chromium(page):
    if page.context.browser.browser_type.name != "chromium":
        pytest.skip("only Chromium's driver can do this")


def field(page, name):
    return page.locator(f"form:visible [name={name}]")


def reachable(page, name):
    """The field, after opening More settings if it lies there."""
    control = field(page, name)
    control.wait_for(state="attached")
    if not control.is_visible():
        page.locator("form:visible summary").click()
    return control


def type_in(page, name, value):
    reachable(page, name).fill(str(value))


def choose(page, name, file_name, content):
    field(page, name).set_input_files({"name": file_name, "mimeType": "", "buffer": content})


def drop(page, files):
    """Drops these files, given by name, on the image."""
    page.locator("form:visible").wait_for()
    carrier = page.evaluate_handle(
        """files => { const carrier = new DataTransfer();
        for (const [name, text] of files)
            carrier.items.add(new File([Uint8Array.from(atob(text), letter => letter.charCodeAt(0))], name));
        return carrier; }""",
        [[name, base64.b64encode(content).decode()] for name, content in files.items()],
    )
    page.dispatch_event("#viewport", "drop", {"dataTransfer": carrier})


def chosen_name(page, name):
    return field(page, name).evaluate("input => input.files[0]?.name")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def take_sample(page):
    press(page, "Take the sample")


def settled(page):
    """Waits until nothing runs, and returns the status."""
    expect(page.locator("#cancel")).to_be_hidden()
    return page.locator("#status").text_content()


def done(page):
    assert settled(page) == "Done.", page.locator("#notices").text_content()


def downloaded(page, link="#download"):
    if folder := getattr(page.context.browser, "downloads", None):
        page.click(link)
        eventually(lambda: [file.suffix != ".part" and file.stat().st_size > 0 for file in folder.iterdir()] == [True])
        return next(folder.iterdir()).replace(folder.with_suffix(".last")).read_bytes()
    with page.expect_download() as download:
        page.click(link)
    page.download_name = download.value.suggested_filename
    return download.value.path().read_bytes()


def result(page, output=None, kind=None):
    """The download as an array, after choosing that output and format."""
    done(page)
    if output:
        page.select_option("#output", output)
        done(page)
    if kind:
        page.select_option("#format", kind)
    return opened(downloaded(page))


def shown(page, canvas):
    """A canvas's pixels, as RGBA."""
    address = page.locator(canvas).evaluate("canvas => canvas.toDataURL()")
    return opened(base64.b64decode(address.partition(",")[2]))


def screenshot(page, selector):
    return np.array(Image.open(io.BytesIO(page.locator(selector).screenshot(caret="initial"))).convert("L"), float)


def slide(page, **indices):
    """Moves the sliders of these axes, and waits for the plane."""
    for axis, index in indices.items():
        page.get_by_role("slider", name=axis, exact=True).evaluate(
            """(slider, index) => new Promise(resume => { addEventListener("planechange", resume, { once: true });
            slider.value = index; slider.dispatchEvent(new Event("input")); })""",
            index,
        )


def on_screen(page, x, y):
    """Where the middle of one of the image's pixels is."""
    page.locator("#viewport").scroll_into_view_if_needed()
    box = page.locator("#scene").bounding_box()
    scale = box["width"] / page.locator("#before").evaluate("canvas => canvas.width")
    return box["x"] + (x + 0.5) * scale, box["y"] + (y + 0.5) * scale


def drag(page, tool, first, *rest):
    page.get_by_role("radio", name=tool, exact=True).check()
    page.mouse.move(*on_screen(page, *first))
    page.mouse.down()
    for point in rest:
        page.mouse.move(*on_screen(page, *point))
    page.mouse.up()


def touch(page, *moments):
    """Each moment has every finger's place."""
    needs_chromium(page)
    session = page.context.new_cdp_session(page)
    for kind, fingers in zip(
        ["touchStart"] * 2 + ["touchMove"] * (len(moments) - 1) + ["touchEnd"],
        [moments[0][:1], *moments, []],
        strict=True,
    ):
        points = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(fingers)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
