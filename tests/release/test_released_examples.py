"""Every example in the released docs still runs."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pdvision.cli
import pdvision_export.cli
import pdvision_training.cli
from conftest import ROOT
from release import stored
from support import tiff

RELEASED = Path(__file__).with_name("c5c2f01-examples.md").read_text(encoding="utf-8")
TODAY = "".join(page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
COMMANDS = {
    "pdvision": pdvision.cli.main,
    "pdvision-train": pdvision_training.cli.main,
    "pdvision-export": pdvision_export.cli.main,
}
ONE_STEP = ["--minutes", "1e-9", "--threads", "1", "--cache", "cache"]
RIG = """
M1: [60, 0, 32, 0, 60, 24, 0, 0, 1]
M2: [60, 0, 32, 0, 60, 24, 0, 0, 1]
D1: [0, 0, 0, 0, 0]
D2: [0, 0, 0, 0, 0]
R: [1, 0, 0, 0, 1, 0, 0, 0, 1]
T: [-0.1, 0, 0]
"""


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", RELEASED, re.DOTALL)


@pytest.mark.parametrize("code", blocks("python"), ids=range(len(blocks("python"))))
def test_a_python_example_runs(code, request, monkeypatch):
    if f"```python\n{code}```" in TODAY:
        pytest.skip("today's docs have the same example, and their test runs it")
    monkeypatch.chdir(ROOT)
    if "127.0.0.1:8000" in code:
        code = code.replace("http://127.0.0.1:8000", request.getfixturevalue("url"))
    exec(code, {})


@pytest.fixture
def readers_files(in_scratch_folder):
    """The files that the examples take the reader to have."""
    Path("training").symlink_to(ROOT / "training")
    shutil.copytree(ROOT / "samples", "samples")
    stored.write_data()
    pictures = {"photo.jpg": stored.PHOTO, "mine/noisy/a.png": stored.PHOTO, "data/images/a.png": stored.PHOTO}
    pictures |= {"data/masks/a.png": stored.GREY > 0.5, "left/a.png": stored.PAIR[0], "right/a.png": stored.PAIR[1]}
    for name, values in pictures.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(values).save(name)
    Path("rig.yml").write_text(RIG)
    Path("model.uai").write_text("MARKOV 2 2 2 1 2 0 1 4 1 2 3 4")
    cells = np.uint16(1000 * stored.NOISY.clip(0)).reshape(2, 24, 72)
    Path("cells.tif").write_bytes(tiff(cells, imagej=True, metadata={"axes": "ZYX", "spacing": 2}))
    # As the page says: the shipped recipe, with the keys that name its data left out.
    recipe = (ROOT / "training/recipes/stereo.toml").read_text(encoding="utf-8")
    Path("my-rig.toml").write_text(re.sub(r"(?m)^(scenes|held_out|textures) = .*", "", recipe), encoding="utf-8")


@pytest.mark.parametrize("script", blocks("sh"), ids=range(len(blocks("sh"))))
def test_a_shell_example_runs(script, readers_files, request, monkeypatch):
    monkeypatch.setattr(pdvision.cli, "run_server", lambda arguments: 0)  # It would never return.
    for line in script.splitlines():
        program, *words = shlex.split(line, comments=True)
        if program == "curl":
            url = request.getfixturevalue("url")
            words = [word.replace("localhost:8000", url) for word in words]
            subprocess.run([program, "--fail", "--silent", "--noproxy", "*", *words], check=True)
        else:
            assert COMMANDS[Path(program).name](words + ONE_STEP if program == "pdvision-train" else words) == 0
        if "-o" in words:
            result = Path(words[words.index("-o") + 1])
            assert any(result.iterdir()) if result.is_dir() else result.stat().st_size
