"""scripts/check-gpu reports on every part, whatever becomes of the others."""

import runpy
import sys

from conftest import ROOT

SCRIPT = runpy.run_path(str(ROOT / "scripts/check-gpu"))


def python(title, code):
    return SCRIPT["Part"](title, [sys.executable, "-c", code], 1)


def test_it_goes_on_past_a_part_that_fails_or_hangs(tmp_path):
    parts = [
        python("Fails", "print(*range(1000), sep='\\n'); raise KeyError('last words')"),
        python("Hangs", "import time; print('so far'); time.sleep(600)"),
        SCRIPT["Part"]("Missing", None, 1),
        python("Works", "import os; print('required:', os.environ['REQUIRE_GPU'])"),
    ]
    assert not SCRIPT["check"](parts, 6, tmp_path / "report.md", emulator=False)
    report = (tmp_path / "report.md").read_text()
    for row in ("| Fails | FAILED", "| Hangs | OUT OF TIME", "| Missing | skipped", "| Works | passed"):
        assert row in report
    for output in ("last words", "lines left out", "so far", "required: 1"):
        assert output in report
    assert SCRIPT["check"](parts[2:], 60, tmp_path / "report.md", emulator=False)
