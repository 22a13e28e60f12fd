import subprocess
import sys

import pytest


# schemathesis 4.32 crashes while it makes invalid forms for the tasks whose files are all optional.
@pytest.mark.parametrize("mode", ["positive", "negative --exclude-path /v1/mrf --exclude-path /v1/graph-cut"])
def test_schemathesis_finds_no_server_error_and_no_departure(mode, url, tmp_path):
    """Most valid documents hold no image, so it is not asked whether they are accepted."""
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", "--seed", "0"]
    command += ["--mode", *mode.split(), "--checks", f"{checks},response_schema_conformance"]
    command += ["--phases", "fuzzing", "--max-examples", "15", "--suppress-health-check", "all"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
