import re

import pytest

from conftest import ROOT
from pdvision_training.recipe import read_recipe

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(code, id=f"{page.stem}-{index}")
    for page in PAGES
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(code, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(code, names)
    assert {"pdvision", "minimise", "Learner"} & set(names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("path", sorted((ROOT / "training/recipes").glob("*.toml")), ids=lambda path: path.stem)
def test_a_recipe_is_valid_and_all_its_keys_are_documented(path):
    manual = "".join(page.read_text(encoding="utf-8") for page in PAGES if "training" in page.stem)
    sections = [section for section in read_recipe(path).model_dump().values() if isinstance(section, dict)]
    assert [key for section in sections for key in section if not re.search(rf"[`.]{key}`", manual)] == []
