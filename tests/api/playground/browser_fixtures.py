"""A headless browser on a real server. A test module loads it through `pytest_plugins`."""

import os
import re

import pytest
from playwright.sync_api import sync_playwright

from support import program

_DESKTOP = (1280, 860)
_SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6"  # Playwright adds `body {}`, and Firefox reports that our policy blocks it.
_OWN_HOST = re.compile(r"(blob:)?http://127\.0\.0\.1:|data:")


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


@pytest.fixture
def page(browser, url, request):
    """It fails on a script's error, a request to another host, or a page that scrolls sideways.

    `page.runs` lists the tasks that were started. `SCREENSHOTS=DIR` keeps a picture of how each test left the page.
    """
    width, height = getattr(request, "param", _DESKTOP)
    page = browser.new_page(base_url=url, viewport={"width": width, "height": height}, has_touch=True)
    page.set_default_timeout(120_000)
    page.runs = []
    faults = []

    def note(sent):
        if not _OWN_HOST.match(sent.url):
            faults.append(sent.url)
        if sent.method == "POST" and "/v1/" in sent.url:
            page.runs.append(sent.url.rpartition("/")[2])

    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", note)
    yield page
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{request.node.name}.png", full_page=True)
    assert "/docs" in page.url or page.evaluate("document.documentElement.scrollWidth") <= width
    page.close()
    assert [fault for fault in faults if _SCREENSHOT_STYLE not in str(fault)] == []
