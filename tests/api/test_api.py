import base64
import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from fastapi.testclient import TestClient

import pdvision
from conftest import when_ready
from pdvision.api.app import create_app
from pdvision.api.settings import Settings
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore
from pdvision.tasks import TASKS
from support import opened, saved

TINY = [[0, 1], [0, 1]]
PNG = saved(np.eye(30, dtype=np.uint8))


@pytest.mark.parametrize("method", ["solver", "network"])
def test_a_form_gets_the_file_that_python_computes(method, client, colour):
    answer = client.post("/v1/rof", files={"image": saved(colour)}, data={"weight": 0.2, "method": method, "model": ""})
    expected = pdvision.rof(colour, weight=0.2, method=method, device="cpu")
    report = json.loads(answer.headers["x-report"])
    assert answer.headers["content-type"] == "image/png"
    assert np.array_equal(opened(answer.content), expected.image)
    assert (report["method"], report["energy"]) == (method, expected.report.energy)


def test_json_lists_get_lists(client):
    answer = client.post("/v1/rof", json={"image": TINY, "weight": 0.25, "tolerance": 1e-6}).json()
    assert answer["outputs"]["image"] == [pytest.approx([0.25, 0.75], abs=1e-5)] * 2
    assert answer["report"]["converged"] is True


@pytest.mark.parametrize("prefix", ["", "data:image/png;base64,"])
def test_json_takes_files_in_base64(prefix, client, grey):
    image = prefix + base64.encodebytes(saved(grey)).decode()
    answer = client.post("/v1/tv-l1", json={"image": image}).json()
    assert np.array_equal(
        opened(base64.b64decode(answer["outputs"]["image"])), pdvision.tv_l1(grey, method="solver").image
    )


def test_a_form_may_ask_for_json(client):
    answer = client.post(
        "/v1/rof", files={"image": PNG}, data={"format": "list"}, headers={"Accept": "application/json"}
    )
    assert np.shape(answer.json()["outputs"]["image"]) == (30, 30)


@pytest.mark.parametrize(
    ("kind", "fields", "media_type"),
    [
        ("JPEG", {}, "image/png"),
        ("TIFF", {}, "image/tiff"),
        ("NPY", {}, "application/x-npy"),
        ("PNG", {"dtype": "float32"}, "image/tiff"),
        ("PNG", {"dtype": "float32", "format": "pfm"}, "image/x-portable-floatmap"),
    ],
)
def test_the_format_follows_the_input(kind, fields, media_type, client, grey):
    answer = client.post("/v1/rof", files={"image": ("photo.gif", saved(grey, kind))}, data=fields)
    assert answer.headers["content-type"] == media_type
    assert opened(answer.content).shape == grey.shape


def test_alpha_is_unchanged(client, colour, random):
    alpha = random.integers(1, 256, size=colour.shape[:2], dtype=np.uint8)
    result = opened(client.post("/v1/rof", files={"image": saved(np.dstack([colour, alpha]))}).content)
    assert np.array_equal(result, np.dstack([pdvision.rof(colour, method="solver").image, alpha]))


def test_a_tiff_stack_is_smoothed_as_a_volume(client, random):
    volume, stream = random.integers(4096, size=(5, 8, 9), dtype=np.uint16), io.BytesIO()
    tifffile.imwrite(stream, volume)
    answer = client.post("/v1/rof", files={"image": stream.getvalue()}, data={"weight": 0.01, "spacing": "3,1,1"})
    expected = pdvision.rof(volume, weight=0.01, spacing=(3, 1, 1), volume=True).image
    assert np.array_equal(tifffile.imread(io.BytesIO(answer.content)), expected)


def raw(content, kind="application/json"):
    return {"content": content, "headers": {"Content-Type": kind}}


@pytest.mark.parametrize(
    ("request_", "status", "code", "field"),
    [
        ({"files": {"image": PNG[:60]}}, 422, "unreadable_file", "image"),
        ({"files": {"image": b"SECRET"}}, 422, "unsupported_file", "image"),
        ({"files": {"image": b"P5 60000 60000 255 "}}, 413, "too_large", "image"),
        ({"files": {"image": PNG}, "data": {"weight": "SECRET"}}, 422, "invalid_option", "weight"),
        ({"files": {"image": PNG}, "data": {"weight": "nan"}}, 422, "invalid_option", "weight"),
        ({"files": {"image": PNG, "weight": b"\xff"}}, 422, "invalid_option", "weight"),
        ({"files": {"image": PNG}, "data": {"lambda": "1"}}, 422, "unknown_field", "lambda"),
        ({"files": {"image": PNG}, "data": {"format": "pfm"}}, 422, "format_cannot_hold_result", "format"),
        ({"files": {"image": PNG}, "data": {"format": "list"}}, 422, "invalid_option", "format"),
        ({"files": {"image": PNG}, "data": {"output": "SECRET"}}, 422, "invalid_option", "output"),
        ({"files": {"image": PNG}, "params": {"weight": 1}}, 422, "unknown_field", "weight"),
        ({"files": [("image", PNG), ("image", PNG)]}, 422, "repeated_field", "image"),
        ({"json": {"image": "http://localhost/SECRET.png"}}, 422, "invalid_base64", "image"),
        ({"json": {"image": "pyproject.toml"}}, 422, "invalid_base64", "image"),
        ({"json": {"image": {"a": 1}}}, 422, "unsupported_type", "image"),
        ({"json": {"image": 3}}, 422, "invalid_shape", "image"),
        ({"json": {"image": [["SECRET"]]}}, 422, "invalid_array", "image"),
        ({"json": {"image": [["inf", 1]]}}, 422, "not_finite", "image"),
        ({"json": {"image": TINY, "model": "../SECRET"}}, 422, "unknown_model", "model"),
        ({"json": {"image": TINY, "device": "cuda"}}, 422, "unknown_field", "device"),
        ({"json": {}}, 422, "missing_field", "image"),
        ({"json": [1]}, 422, "malformed_request", None),
        (raw(b'{"image": [[NaN]]}'), 422, "not_finite", "image"),
        (raw(b'{"image": [[1]], "\\ud800": 1}'), 422, "unknown_field", "\ud800"),
        (raw(b'{"image": SECRET'), 422, "malformed_request", None),
        (raw(b"[" * 100_000), 413, "too_large", None),
        (raw(PNG), 422, "malformed_request", None),
        (raw(b"SECRET", "multipart/form-data; boundary=x"), 422, "malformed_request", None),
        (raw(b"SECRET", "multipart/form-data"), 422, "malformed_request", None),
        (raw(PNG, "text/plain"), 415, "unsupported_media_type", None),
    ],
)
def test_errors_are_problems_and_the_next_request_succeeds(request_, status, code, field, client):
    answer = client.post("/v1/rof", **request_)
    assert (answer.status_code, answer.json()["code"], answer.json()["field"]) == (status, code, field)
    assert answer.headers["content-type"] == "application/problem+json"
    assert "SECRET" not in answer.text
    assert client.post("/v1/rof", json={"image": TINY}).status_code == 200


def test_wrong_routes_are_problems_too(client):
    assert client.post("/v1/blur").json()["code"] == "not_found"
    assert client.get("/v1/rof").json()["code"] == "method_not_allowed"


def test_it_is_healthy_but_not_ready_until_warm_and_then_keeps_its_limits(monkeypatch):
    warm = threading.Event()
    monkeypatch.setattr(Model, "probe", lambda *_: warm.wait())
    with TestClient(create_app(ModelStore(), Settings(max_bytes=1000))) as client:
        early = [client.get("/healthz"), client.get("/readyz"), client.post("/v1/rof", json={"image": TINY})]
        warm.set()
        assert [answer.status_code for answer in early] == [200, 503, 503]
        assert early[2].headers["retry-after"]
        for body in (b" " * 1001, iter([b" " * 600] * 2)):
            assert when_ready(client).post("/v1/rof", **raw(body)).status_code == 413


def test_concurrent_requests_get_their_own_answers(client, grey):
    def post(weight):
        return client.post("/v1/rof", files={"image": saved(grey)}, data={"weight": weight}).content

    weights = [0.05, 0.2, 0.8] * 3
    with ThreadPoolExecutor(9) as pool:
        assert list(pool.map(post, weights)) == [post(weight) for weight in weights]


def test_models_and_openapi(client):
    listing = client.get("/v1/models").json()
    assert {"rof", "wrof", "tv-l1", "denoise-grey", "denoise-colour"} <= {card["name"] for card in listing["models"]}
    paths = client.get("/openapi.json").json()["paths"]
    assert {f"/v1/{name}" for name in TASKS} <= set(paths)
