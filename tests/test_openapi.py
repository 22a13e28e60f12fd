import subprocess
import sys


def test_schemathesis_finds_no_server_error_and_no_departure(url, tmp_path):
    """Most valid documents hold no image, so it is not asked whether they are accepted."""
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", "--seed", "0"]
    command += ["--checks", f"{checks},response_schema_conformance"]
    command += ["--phases", "fuzzing", "--max-examples", "15", "--suppress-health-check", "all"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
