"""Runs docs/typescript.md as it stands: its commands, on the program that its code blocks make up."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pdvision
from conftest import ROOT, SAMPLE
from servers import NO_MODELS, in_thread
from support import program

PAGE = (ROOT / "docs/typescript.md").read_text(encoding="utf-8")
PACKAGES = Path(__file__).with_name("typescript")  # `npm ci` installs them.
# It compiles only if the compiler refuses each of these lines.
MISTAKES = """
async function mistakes() {
  // @ts-expect-error
  await client.POST("/v1/rof", { body: { weight: 0.2 } });
  // @ts-expect-error
  await client.POST("/v1/rof", { body: { image: cat, weight: "heavy" } });
  // @ts-expect-error
  await client.POST("/v1/stereo", { body: { left, output: ["image"] } });
  // @ts-expect-error
  await client.POST("/v1/rof/batch", { body: { items: [{ image: cat, norm: "round" }] } });
  // @ts-expect-error
  await client.POST("/v1/{task}", { params: { path: { task: "rof" } }, body: { image: cat } });
  // @ts-expect-error
  data?.report.energy.toFixed();
  // @ts-expect-error
  data?.outputs.disparity;
}
"""


def blocks(language):
    return re.findall(f"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_page_installs_the_packages_that_are_tested():
    named = {re.sub(r"@\d+$", "", word) for word in blocks("sh")[0].split()[2:]}
    manifest = json.loads((PACKAGES / "package.json").read_text())
    assert named == {*manifest["dependencies"], *manifest["devDependencies"]}


def test_a_generated_client_compiles_without_casts_and_calls_a_task_a_batch_and_a_job(tmp_path):
    path = f"{Path(program('node')).parent}{os.pathsep}{os.environ['PATH']}"
    if not (PACKAGES / "node_modules").exists():
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(f"Run npm ci in {PACKAGES}")
    code = "".join(blocks("ts"))
    assert not re.search(r"\b(as|any)\b|\w!", code.replace("setTimeout as sleep", ""))
    (tmp_path / "node_modules").symlink_to(PACKAGES / "node_modules")
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    variables = os.environ | {"PATH": path, "PDVISION_KEY": "secret", "npm_config_offline": "true"}

    with in_thread(NO_MODELS, api_keys="secret") as url:
        (tmp_path / "example.mts").write_text(code.replace("http://127.0.0.1:8000", url) + MISTAKES)
        for command in blocks("sh")[1].replace("http://127.0.0.1:8000", url).splitlines():
            run = subprocess.run(command.split(), cwd=tmp_path, env=variables, capture_output=True, text=True)
            assert run.returncode == 0, run.stdout + run.stderr

    assert run.stdout.splitlines() == re.findall(r"console\.log\(.*\); // (.*)", code)
    np.testing.assert_array_equal(Image.open(tmp_path / "smooth.png"), pdvision.rof(SAMPLE, weight=0.2).image)
