import ast
import doctest
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from PIL import Image

import pdvision
from conftest import ROOT
from pdvision.pipeline.task import Context
from pdvision.runtime.store import ModelStore
from pdvision.tasks import TASKS
from pdvision_client import Client
from pdvision_training.recipe import read_recipe

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{index}")
    for page in PAGES
    for index, code in enumerate(python_blocks(page))
    if page.stem != "architecture"  # Its task has a test of its own.
]
# Those that need no file of the reader's.
COMMANDS = [
    line
    for page in PAGES
    if page.stem not in ("jobs", "deployment")  # Their commands build on each other, and tests/api runs them.
    for line in page.read_text(encoding="utf-8").splitlines()
    if re.match(r"curl |(\.venv/bin/)?pdvision .*samples/", line)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_gives_what_it_says(code, url, monkeypatch):
    """Each line that prints ends in a comment with its output. An example that prints nothing must assert."""
    monkeypatch.chdir(ROOT)
    printed = []
    exec(
        code.replace("127.0.0.1:8000", url.removeprefix("http://")),
        {"print": lambda *values: printed.append(" ".join(map(str, values)))},
    )
    assert printed == re.findall(r"print\(.*\)  # (.*)", code)
    assert printed or "assert " in code


def test_the_architectures_example_is_a_working_task(device):
    (code,), names = python_blocks(ROOT / "docs/architecture.md"), {}
    exec(code, names)
    task = names["SOFTEN"]
    arguments, expression = task.example
    result = pdvision.Result(task.prepare({"image": ast.literal_eval(arguments)}, Context(ModelStore(), device)).run())
    assert (str(eval(expression, {"result": result})), result.report.device) == (task.prints, device.name)


def test_the_typed_signatures_are_in_step_with_the_tasks():
    assert subprocess.run([sys.executable, ROOT / "scripts/write-signatures", "--check"]).returncode == 0


@pytest.mark.parametrize("name", [name.replace("-", "_") for name in TASKS])
def test_a_docstrings_example_holds(name, url):
    with Client(url) as client:
        for function in (getattr(pdvision, name), getattr(client, name)):
            names = {"np": np, "pdvision": pdvision, "client": client}
            example = doctest.DocTestParser().get_doctest(function.__doc__, names, name, None, None)
            assert doctest.DocTestRunner().run(example) == (0, 2)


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
    elif "-o out.tif" in command:
        assert np.ptp(tifffile.imread(tmp_path / "out.tif")) > 0
    elif command.endswith("/"):
        written = [tmp_path / json.loads(line)["output"] for line in printed.splitlines()]
        assert {Image.open(path).format for path in written} == {"JPEG"}
    else:
        assert json.loads(printed)["outputs"]


def anchors(page):
    """Return the names that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


@pytest.mark.parametrize("path", sorted((ROOT / "training/recipes").glob("*.toml")), ids=lambda path: path.stem)
def test_a_recipe_is_valid_and_all_its_keys_are_documented(path):
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES if "training" in page.stem)
    sections = [section for section in read_recipe(path).model_dump().values() if isinstance(section, dict)]
    assert [key for section in sections for key in section if not re.search(rf"[`.]{key}`", manual)] == []


@pytest.mark.parametrize("script", sorted((ROOT / "benchmarks").rglob("*.py")), ids=lambda path: path.stem)
def test_a_benchmark_imports_only_what_the_project_has(script):
    """The scripts themselves need peers and data sets."""
    for node in ast.walk(ast.parse(script.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pdvision"):
            module = __import__(node.module, fromlist=[alias.name for alias in node.names])
            assert [alias.name for alias in node.names if not hasattr(module, alias.name)] == []
