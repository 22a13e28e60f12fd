"""Makes the picture in docs/playground.md. It needs Chromium, and a server whose URL is the argument."""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

TARGET = Path(__file__).parent.parent / "docs/plots/playground.jpg"


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 960, "height": 620})
        page.goto(sys.argv[1])
        page.get_by_role("button", name="Take the sample").click()
        expect(page.locator("#status")).to_have_text("Done.", timeout=60_000)
        page.screenshot(path=TARGET, quality=75, clip={"x": 0, "y": 0, "width": 960, "height": 582})


if __name__ == "__main__":
    main()
