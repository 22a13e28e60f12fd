"""Compiled kernels are kept while their source stays, and are not needed to start."""

import os
import shutil
import subprocess
import sys

import pytest

from conftest import ROOT

FILES = {
    "helper.py": "from pdvision.solvers.jit import inlined\n@inlined\ndef number():\n    return 1\n",
    "user.py": "from pdvision.solvers.helper import number\nfrom pdvision.solvers.jit import kernel\n"
    "@kernel\ndef answer():\n    return number()\n",
}
PROGRAM = "from pdvision.solvers.user import answer; print(answer(), len(answer.stats.cache_hits))"


@pytest.fixture
def solvers(tmp_path):
    """A package of two small modules around the real `jit.py`."""
    (folder := tmp_path / "pdvision/solvers").mkdir(parents=True)
    (folder.parent / "__init__.py").touch()
    shutil.copy(ROOT / "service/pdvision/solvers/jit.py", folder)
    for name, text in FILES.items():
        (folder / name).write_text(text)
    return folder


def printed(solvers, **variables):
    settings = os.environ | {"NUMBA_CACHE_DIR": "", "PYTHONDONTWRITEBYTECODE": "1"} | variables
    return subprocess.check_output(
        [sys.executable, "-c", PROGRAM], cwd=solvers.parents[1], env=settings, text=True
    ).split()


def test_a_change_to_inlined_code_compiles_its_users_again(solvers):
    assert [printed(solvers), printed(solvers)] == [["1", "0"], ["1", "1"]]
    (solvers / "helper.py").write_text(FILES["helper.py"].replace("1", "2"))
    assert printed(solvers) == ["2", "0"]


def test_kernels_run_where_no_folder_is_writable(solvers):
    (solvers / "__pycache__").touch()  # A file in a folder's place stops root too.
    home = str(solvers / "__pycache__/home")
    assert printed(solvers, HOME=home, XDG_CACHE_HOME=home) == ["1", "0"]
