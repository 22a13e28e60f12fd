"""The Open Inference Protocol, through Triton's own client, and by hand where that cannot send the request."""

import base64
import json

import httpx
import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

import pdvision
from conftest import SAMPLE
from pdvision.tasks import TASKS
from servers import NO_MODELS, in_thread, metric
from support import opened, saved

CALIBRATION = b"cam0=[90 0 40; 0 90 24; 0 0 1]\ncam1=[90 0 40; 0 90 24; 0 0 1]\nbaseline=2"
STEP = {"name": "image", "datatype": "FP32", "shape": [2, 2], "data": [0, 1, 0, 1]}


def connect(url):
    return triton.InferenceServerClient(url.removeprefix("http://"))


@pytest.fixture
def remote(url):
    with connect(url) as client:
        yield client


def tensor(name, value, binary=True):
    array = np.array([value], object) if isinstance(value, bytes) else value
    made = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return made.set_data_from_numpy(array, binary)


def post(client, inputs=(STEP,), binary=None, **members):
    text = json.dumps({"inputs": inputs, **members}).encode()
    headers = {} if binary is None else {"Inference-Header-Content-Length": str(len(text))}
    return client.post("/v2/models/rof/infer", content=text + (binary or b""), headers=headers)


def test_rof_denoise_and_stereo_give_what_the_library_does(remote, colour):
    left = colour[:48, :80]
    calls = {
        "rof": ({"image": left}, {"weight": 0.2, "spacing": "2,1"}),
        "denoise": ({"image": np.float32(left / 255)}, {"sigma": 0.05}),
        "stereo": ({"left": left, "right": colour[:48, 3:83], "calibration": CALIBRATION}, {"max_disparity": 7}),
    }
    for task, (inputs, options) in calls.items():
        expected = getattr(pdvision, task)(**inputs, **options, device="cpu")
        found = remote.infer(task, [tensor(*pair) for pair in inputs.items()], parameters=options, request_id=task)
        response = found.get_response()
        assert [output["name"] for output in response["outputs"]] == list(TASKS[task].outputs)
        for name in TASKS[task].outputs:
            np.testing.assert_array_equal(found.as_numpy(name), getattr(expected, name), strict=True)
        assert (response["model_name"], response["id"]) == (task, task)
        report = response["parameters"]
        assert all(isinstance(value, str | int | float) for value in report.values())
        assert report.get("energy") == expected.report.energy
        assert json.loads(report["warnings"]) == expected.report.warnings


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "i1", "i2", "i4", "i8", "f2", "f4", "f8"])
def test_values_survive_the_way_there_and_back(dtype, binary, remote):
    values = np.arange(12).reshape(3, 4).astype(dtype)
    if values.dtype.kind == "f":
        values[1, 2] = np.nan
    outputs = [triton.InferRequestedOutput("image", binary)]
    found = remote.infer("rof", [tensor("image", values, binary)], outputs=outputs, parameters={"weight": 0})
    np.testing.assert_array_equal(found.as_numpy("image"), values)
    assert found.as_numpy("image").dtype == pdvision.rof(values, weight=0).image.dtype
    assert ("data" in found.get_output("image")) != binary


def test_a_file_goes_in_and_comes_back_as_bytes(remote, client, grey):
    expected = pdvision.rof(grey).image
    found = remote.infer("rof", [tensor("image", saved(grey))], parameters={"format": "png"}, model_version="1")
    np.testing.assert_array_equal(opened(found.as_numpy("image")[0]), expected)

    in_json = {"name": "image", "datatype": "BYTES", "shape": [1], "data": [base64.b64encode(saved(grey)).decode()]}
    (output,) = post(client, [in_json], parameters={"format": "png"}).json()["outputs"]
    np.testing.assert_array_equal(opened(base64.b64decode(output["data"][0])), expected)


def test_a_batch_and_channels_first(remote, colour):
    pair = np.stack([colour[:20, :30], colour[20:40, :30]])
    expected = np.stack([pdvision.rof(image).image for image in pair])
    found = remote.infer("rof", [tensor("image", pair)], parameters={"batch": True})
    np.testing.assert_array_equal(found.as_numpy("image"), expected)
    found = remote.infer("rof", [tensor("image", pair.transpose(0, 3, 1, 2))], parameters={"axes": "NSYX"})
    np.testing.assert_array_equal(found.as_numpy("image"), expected.transpose(0, 3, 1, 2))


def test_outputs_come_in_their_order_each_in_its_own_way(client, grey):
    image = {"name": "image", "datatype": "UINT8", "shape": [8, 9], "data": grey[:8, :9].tolist()}
    outputs = [{"name": "noise"}, {"name": "image", "parameters": {"binary_data": False}}]
    request = {"inputs": [image], "outputs": outputs, "parameters": {"binary_data_output": True, "sigma": 0.1}}
    answer = client.post("/v2/models/denoise/infer", json=request)
    length = int(answer.headers["inference-header-content-length"])
    noise, listed = json.loads(answer.content[:length])["outputs"]
    expected = pdvision.denoise(grey[:8, :9], sigma=0.1)
    assert noise == {"name": "noise", "datatype": "FP32", "shape": [8, 9], "parameters": {"binary_data_size": 288}}
    assert answer.content[length:] == expected.noise.astype("<f4").tobytes()
    assert listed["data"] == expected.image.ravel().tolist()


def test_health_and_metadata(remote):
    assert remote.is_server_live()
    assert remote.is_server_ready()
    assert "binary_tensor_data" in remote.get_server_metadata()["extensions"]
    assert not remote.is_model_ready("sharpen")
    assert not remote.is_model_ready("rof", "2")
    for name, task in TASKS.items():
        assert remote.is_model_ready(name)
        metadata = remote.get_model_metadata(name, "1")
        assert [item["name"] for item in metadata["inputs"]] == [item.name for item in task.inputs]
        assert tuple(item["name"] for item in metadata["outputs"]) == task.outputs
    stereo = {
        item["name"]: (item["data_type"], item["optional"]) for item in remote.get_model_config("stereo")["input"]
    }
    assert (stereo["left"], stereo["calibration"]) == (("TYPE_FP32", False), ("TYPE_STRING", True))


def as_binary(size, **changes):
    return [STEP | {"data": None, "parameters": {"binary_data_size": size}} | changes]


REFUSED = {
    "a path as a parameter": ({"inputs": [], "parameters": {"image": str(SAMPLE)}}, "unknown_field"),
    "a path as bytes": ({"inputs": [STEP | {"datatype": "BYTES", "shape": [1], "data": ["a.png"]}]}, "invalid_base64"),
    "an option as a tensor": ({"inputs": [STEP, STEP | {"name": "weight"}]}, "unknown_field"),
    "an unknown option": ({"parameters": {"wieght": 1}}, "unknown_field"),
    "no input": ({"inputs": []}, "missing_field"),
    "an input twice": ({"inputs": [STEP, STEP]}, "repeated_field"),
    "no data": ({"inputs": [STEP | {"data": None}]}, "malformed_request"),
    "a variable axis": ({"inputs": [STEP | {"shape": [-1, 2]}]}, "malformed_request"),
    "too few values": ({"inputs": [STEP | {"shape": [10**9, 10**9]}]}, "shape_mismatch"),
    "rows for columns": ({"inputs": [STEP | {"shape": [1, 2], "data": [[0], [1]]}]}, "shape_mismatch"),
    "no values": ({"inputs": [STEP | {"shape": [0, 2**70], "data": []}]}, "invalid_shape"),
    "ragged rows": ({"inputs": [STEP | {"data": [[0, 1], [0]]}]}, "invalid_array"),
    "a fraction in integers": ({"inputs": [STEP | {"datatype": "UINT8", "data": [0, 0.5, 0, 1]}]}, "invalid_array"),
    "past an integer's range": ({"inputs": [STEP | {"datatype": "UINT8", "data": [0, 256, 0, 1]}]}, "invalid_array"),
    "past a float's range": ({"inputs": [STEP | {"data": [0, 1e39, 0, 1]}]}, "invalid_array"),
    "an unknown datatype": ({"inputs": [STEP | {"datatype": "BF16"}]}, "unsupported_type"),
    "bytes cut short": ({"inputs": as_binary(16), "binary": bytes(12)}, "malformed_request"),
    "bytes left over": ({"inputs": as_binary(16), "binary": bytes(20)}, "malformed_request"),
    "bytes of another type": ({"inputs": as_binary(32), "binary": bytes(32)}, "shape_mismatch"),
    "a file without its length": (
        {"inputs": as_binary(9, datatype="BYTES", shape=[1]), "binary": b"P5 1 1 1 "},
        "malformed_request",
    ),
    "two files": ({"inputs": as_binary(8, datatype="BYTES", shape=[2]), "binary": bytes(8)}, "invalid_shape"),
    "an unknown output": ({"outputs": [{"name": "depth"}]}, "invalid_option"),
    "top classes": ({"outputs": [{"name": "image", "parameters": {"classification": 3}}]}, "malformed_request"),
    "floats in a JPEG": ({"parameters": {"format": "jpeg"}}, "format_cannot_hold_result"),
}


@pytest.mark.parametrize(("members", "code"), REFUSED.values(), ids=REFUSED)
def test_a_bad_request_gets_the_protocols_error(members, code, client):
    answer = post(client, **members)
    assert (answer.status_code, answer.json()["code"]) == (422, code)
    assert answer.headers["content-type"] == "application/json"  # KServe's client reads no other.
    assert answer.json()["error"].endswith(".")


@pytest.mark.parametrize("length", ["0", "-1", "x", "999", "9" * 5000])
def test_a_wrong_header_length_is_named(length, client):
    headers = {"Inference-Header-Content-Length": length}
    answer = client.post("/v2/models/rof/infer", json={"inputs": [STEP]}, headers=headers)
    assert answer.json()["field"] == "Inference-Header-Content-Length"


def test_the_client_shows_why_it_was_refused(remote, monkeypatch):
    inputs = [tensor("image", np.eye(2))]
    with pytest.raises(InferenceServerException, match=r"^\[422\] weight: It must be"):
        remote.infer("rof", inputs, parameters={"weight": -1})
    with pytest.raises(InferenceServerException, match=r"^\[404\] The models are: rof"):
        remote.infer("sharpen", inputs)
    with pytest.raises(InferenceServerException, match=r"^\[415\] Send the request without compression"):
        remote.infer("rof", inputs, request_compression_algorithm="gzip")
    monkeypatch.setattr("pdvision.api.inference.infer._response", None)
    with pytest.raises(InferenceServerException, match=r"^\[500\] The server failed"):
        remote.infer("rof", inputs)


def test_keys_limits_and_metrics_apply():
    key = {"Authorization": "Bearer secret"}
    settings = {"api_keys": "secret", "max_bytes": 10_000, "max_pixels": 1000, "max_list_values": 100}
    with in_thread(NO_MODELS, **settings) as url, connect(url) as remote:

        def run(side, dtype=np.uint8, **arguments):
            return remote.infer("rof", [tensor("image", np.eye(side, dtype=dtype))], **arguments)

        assert remote.is_server_ready()
        with pytest.raises(InferenceServerException, match=r"^\[401\]"):
            run(20)
        for path in ("", "/models/rof", "/models/rof/config", "/models/rof/versions/1/ready"):
            refusal = httpx.get(f"{url}/v2{path}")
            assert (refusal.status_code, refusal.headers["www-authenticate"]) == (401, "Bearer")
        assert run(20, headers=key).as_numpy("image").shape == (20, 20)
        assert metric(url, "request_seconds_count") == 1
        with pytest.raises(InferenceServerException, match=r"^\[413\] image: It has 1,600 pixels"):
            run(40, headers=key)
        with pytest.raises(InferenceServerException, match=r"^\[413\] Lists may hold 100 values"):
            run(20, headers=key, outputs=[triton.InferRequestedOutput("image", binary_data=False)])
        with pytest.raises(InferenceServerException, match=r"^\[413\] It is past the limit of 10,000 bytes"):
            run(40, np.float64, headers=key)
