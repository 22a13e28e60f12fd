"""A result is not lost, not computed twice, and can be had again with the copied request."""

import os
import re
import subprocess
import sys

import numpy as np
from playwright.sync_api import expect
from user_actions import choose, done, downloaded, field, needs_chromium, press, result, settled, type_in

import pdvision
from conftest import ROOT
from servers import NO_MODELS, eventually, in_thread, metric
from support import opened, saved

pytest_plugins = ["browser_fixtures"]


def formats(page):
    done(page)
    return page.locator("#format option").all_text_contents()


def test_only_formats_that_hold_the_result_are_offered_and_none_computes_again(page, colour):
    page.goto("/#smooth/rof")
    choose(page, "image", "cat.heic", (ROOT / "samples/cat.heic").read_bytes())
    assert formats(page) == ["PNG", "JPEG", "WebP", "TIFF", "NumPy"]
    photo = np.dstack([colour, colour[..., 0] | 1])
    choose(page, "image", "holiday.png", saved(photo))
    assert "JPEG" not in formats(page)
    expected = pdvision.rof(saved(photo)).image
    for kind in ("npy", "tiff"):
        assert np.array_equal(result(page, kind=kind), expected)
    page.get_by_role("link", name="Smooth").click()
    page.get_by_role("link", name="Stereo").click()
    expect(page.locator("#scene")).to_be_hidden()
    page.get_by_role("link", name="Smooth").click()
    expect(page.locator("#after")).to_be_visible()
    assert np.array_equal(result(page), expected)
    assert page.runs == ["rof", "rof"]
    needs_chromium(page)
    assert page.download_name == "holiday-rof.tif"


def test_a_job_outlasts_a_lost_connection(page, grey):
    needs_chromium(page)
    page.goto("/#smooth/rof")
    page.route("**/v1/jobs/**", lambda route: route.abort("internetdisconnected"))
    choose(page, "image", "scan.png", saved(grey))
    expect(page.locator("#status")).to_contain_text("No connection")
    page.unroute("**/v1/jobs/**")
    assert np.array_equal(result(page), pdvision.rof(grey).image)
    assert page.runs == ["rof"]


def test_an_old_answer_cannot_be_taken_and_long_work_can_be_cancelled(page, url, random):
    page.goto("/#smooth/tgv")
    type_in(page, "weight", 0)
    choose(page, "image", "noise.png", saved(random.integers(256, size=(200, 200), dtype=np.uint8)))
    done(page)
    for name, value in {"tolerance": 0, "max_iterations": 10**7, "weight": 4}.items():
        type_in(page, name, value)
    eventually(lambda: page.wait_for_timeout(20) or metric(url, "running") == 1)
    for name in ("Download", "Copy as curl", "Copy as Python"):
        expect(page.get_by_role("button", name=name)).to_be_disabled()
    press(page, "Cancel")
    assert settled(page) == "Cancelled."
    eventually(lambda: metric(url, "running") == 0, 20)
    expect(page.locator("#download")).to_be_hidden()
    expect(page.get_by_role("button", name="Run again")).to_be_visible()


def test_a_key_is_judged_as_it_is_typed_and_the_copied_requests_save_the_download(page, grey, tmp_path):
    name = '<b>it\'s; a, "$(x)" at 12:30.png'
    (tmp_path / name).write_bytes(saved(grey))
    with in_thread(NO_MODELS, api_keys="sesame") as url:
        page.goto(f"{url}/#smooth/wrof")
        page.get_by_label("API key").fill("wrong")
        expect(page.locator("#key-state")).to_have_text("This key is wrong.")
        choose(page, "image", name, saved(grey))
        expect(page.locator("#notices")).to_contain_text("needs a valid API key")
        page.get_by_label("API key").fill("sesame")
        expect(page.locator("#status")).to_have_text("Done.")
        page.select_option("#format", "jpeg")
        expected = downloaded(page)
        assert opened(expected).shape == grey.shape
        expect(page.locator("#inputs")).to_contain_text(f"your {name}")

        needs_chromium(page)
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        for language, program in [("curl", "sh"), ("Python", sys.executable)]:
            press(page, f"Copy as {language}")
            page.wait_for_function("() => document.getElementById('status').textContent === 'Copied.'")
            code = page.evaluate("navigator.clipboard.readText()")
            assert re.search("^# .*set API_KEY", code, re.MULTILINE)
            assert "sesame" not in code
            environment = {"API_KEY": "sesame", "PATH": os.environ["PATH"]}
            subprocess.run([program, "-c", code], cwd=tmp_path, env=environment, check=True)
            assert (tmp_path / page.download_name).read_bytes() == expected
            (tmp_path / page.download_name).unlink()


def test_back_and_reload_keep_the_tab_and_the_task(page):
    page.goto("/")
    field(page, "task").select_option("tgv")
    page.get_by_role("link", name="Stereo").click()
    expect(page.locator("#stereo-form")).to_be_visible()
    page.go_back()
    page.reload()
    expect(field(page, "task")).to_have_value("tgv")
    expect(page.get_by_role("slider", name="Weight")).to_be_visible()
