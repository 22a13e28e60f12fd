"""The OpenAPI documents tell the truth. tests/client/test_typescript.py generates a client from one."""

import base64
import json
import re
import subprocess
import sys

import httpx
import jsonschema
import pytest

from pdvision.tasks import TASKS
from servers import NO_MODELS, eventually, in_thread
from support import saved

FULL, FOR_CLIENTS = "/docs/openapi.json", "/openapi.json"
# All batch routes share their code, so one stands for the others.
OTHER_BATCHES = "--exclude-path-regex /v1/(?!rof).*/batch"
FUZZINGS = {
    "valid requests": f"{FULL} --mode positive {OTHER_BATCHES}",
    # schemathesis 4.32 crashes while it makes invalid forms for the tasks whose files are all optional.
    "invalid requests": f"{FULL} --mode negative {OTHER_BATCHES} --exclude-path /v1/mrf --exclude-path /v1/graph-cut",
}


@pytest.fixture(scope="module")
def http():
    """A server of its own, since the fuzzing leaves jobs behind."""
    with in_thread(NO_MODELS) as url, httpx.Client(base_url=url, timeout=120) as client:
        yield client


@pytest.mark.parametrize("arguments", FUZZINGS.values(), ids=FUZZINGS)
def test_schemathesis_finds_no_server_error_and_no_departure(arguments, http, tmp_path):
    """Most valid documents hold no image, so it is not asked whether they are accepted."""
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance"
    url = str(http.base_url).rstrip("/")
    command = [sys.executable, "-m", "schemathesis.cli", "run", *(url + arguments).split(), "--url", url]
    command += ["--checks", f"{checks},response_schema_conformance", "--seed", "0"]
    command += ["--phases", "fuzzing", "--max-examples", "15", "--suppress-health-check", "all"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr


def test_real_requests_and_answers_fit_the_document_for_clients(http, grey):
    document = http.get(FOR_CLIENTS).json()

    def validate(value, body):
        (content,) = body["content"].values()
        jsonschema.validate(value, content["schema"] | {"components": document["components"]})

    def call(method, template, body=None, headers=None, **parameters):
        operation = document["paths"][template][method]
        if body:
            validate(body, operation["requestBody"])
        answer = http.request(method, template.format(**parameters), json=body, headers=headers)
        validate(answer.json(), operation["responses"][str(answer.status_code)])
        return answer.json()

    png, holed = base64.b64encode(saved(grey[:20, :30])).decode(), {"image": [[0, None], [1, 1]]}
    stereo = {"left": png, "right": png, "method": "solver", "max_disparity": 3, "output": ["disparity", "occluded"]}
    batch = {"items": [{"image": png}, holed, {}], "weight": 0.2}
    assert call("post", "/v1/rof", holed)["outputs"]["image"][0][1] is None
    assert len(call("post", "/v1/stereo", stereo | {"format": "list"})["outputs"]) == 2
    assert call("post", "/v1/graph-cut", {"costs": [[[0, "inf"]], [[1, 0]]]})["outputs"] == {"labels": [[0, 1]]}
    assert call("post", "/v1/rof", {"image": "AAAA"})["code"] == "unsupported_file"
    assert [list(item) for item in call("post", "/v1/rof/batch", batch)["items"]][1:] == [
        ["outputs", "report"],
        ["error"],
    ]
    assert call("get", "/v1/models")["device"] == "cpu"
    for template, body, member in (("/v1/{task}", holed, "outputs"), ("/v1/{task}/batch", batch, "items")):
        job = call("post", template, body, {"Prefer": "respond-async"}, task="rof")["id"]
        eventually(lambda job=job: call("get", "/v1/jobs/{job}", job=job)["status"] == "done")
        assert member in call("get", "/v1/jobs/{job}/result", job=job)
        assert call("get", "/v1/jobs")["jobs"][0]["id"] == job


def test_each_operation_for_clients_has_one_type_of_success(http):
    for path, methods in http.get(FOR_CLIENTS).json()["paths"].items():
        for operation in methods.values():
            (success,) = (answer for status, answer in operation["responses"].items() if status.startswith("2"))
            assert len(success.get("content", {})) <= 1, path


@pytest.mark.parametrize("path", [FULL, FOR_CLIENTS])
def test_a_document_names_its_types_and_the_key(path, http):
    document = http.get(path).json()
    schemas = document["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(document))) == set(schemas)
    assert {"Report", "Problem", "Job", "TvL1Request", "TvL1Answer", "TvL1BatchAnswer"} <= set(schemas)
    assert document["components"]["securitySchemes"]["apiKey"]["scheme"] == "bearer"
    assert all({"apiKey": []} in document["paths"][f"/v1/{name}"]["post"]["security"] for name in TASKS)
    # A generated client would send a declared default, and the weight would no longer follow the image's range.
    weight = schemas["RofRequest"]["properties"]["weight"]
    assert "default" not in weight
    assert weight["description"].endswith("Default: 0.1.")
