"""The command that writes the benchmarks' page."""

import os
import re
import shutil
import subprocess
import sys

from conftest import ROOT


def test_output_replaces_its_own_block_and_a_failure_keeps_the_old_figures(tmp_path):
    for name in ("benchmarks/run.py", "benchmarks/common.py", "samples/cat.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "benchmarks/family").mkdir()
    (tmp_path / "benchmarks/family/show.py").write_text("import common, sys; print(open(sys.argv[1]).read())")
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/my figure").write_text(r"4.2 \1")
    page = tmp_path / "docs/benchmarks.md"
    failing = "Between.\n<!-- show.py missing -->\nkept\n<!-- end -->\nAfter.\n"
    page.write_text(f"Before.\n<!-- show.py 'my figure' -->\nstale\n<!-- end -->\n{failing}")

    command = [sys.executable, tmp_path / "benchmarks/run.py", tmp_path / "docs"]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"NUMBA_NUM_THREADS": "1"})
    assert run.returncode == 1
    assert run.stderr.endswith("show.py missing\n")
    assert page.read_text().startswith("Before.\n<!-- show.py 'my figure' -->\n`show.py 'my figure'`, on ")
    assert page.read_text().endswith(f", 1 thread:\n\n4.2 \\1\n\n<!-- end -->\n{failing}")


def test_the_pages_run_every_benchmark():
    pages = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").rglob("*.md"))
    named = set(re.findall(r"<!-- (\w+\.py)", pages))
    assert named == {path.name for path in (ROOT / "benchmarks").rglob("*.py")} - {"common.py", "run.py"}
