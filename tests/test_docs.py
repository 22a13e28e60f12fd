import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from conftest import ROOT
from pdvision_training.recipe import read_recipe

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{index}")
    for page in PAGES
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
]
# Those that need no file of the reader's.
COMMANDS = [
    line
    for page in PAGES
    for line in page.read_text(encoding="utf-8").splitlines()
    if re.match(r"curl |(\.venv/bin/)?pdvision .*samples/", line)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(code, url, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(code.replace("http://127.0.0.1:8000", url), names)
    assert {"pdvision", "minimise", "Learner", "Client", "AsyncClient"} & set(names)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_gives_a_result(command, url, tmp_path):
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    path = f"{sys.prefix}/bin{os.pathsep}{os.environ['PATH']}"
    printed = subprocess.check_output(
        command.replace("localhost:8000", url), shell=True, cwd=tmp_path, env=os.environ | {"PATH": path}
    )
    if "-o out.png" in command:
        assert np.ptp(Image.open(tmp_path / "out.png")) > 50
    else:
        assert json.loads(printed)["outputs"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", sorted((ROOT / "training/recipes").glob("*.toml")), ids=lambda path: path.stem)
def test_a_recipe_is_valid_and_all_its_keys_are_documented(path):
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES if "training" in page.stem)
    sections = [section for section in read_recipe(path).model_dump().values() if isinstance(section, dict)]
    assert [key for section in sections for key in section if not re.search(rf"[`.]{key}`", manual)] == []
