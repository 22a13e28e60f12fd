"""Many requests in one, and a file by itself as the body."""

import base64
import json
import threading

import numpy as np
import pytest

import pdvision
from pdvision.api import batches
from pdvision.api.batches import Batch, answer_batch
from pdvision.errors import TooLargeError
from pdvision.limits import Limits
from pdvision.pipeline.task import Context
from pdvision.solvers import tv
from pdvision.tasks import TASKS
from servers import NO_MODELS
from support import opened, saved

STEP = [[0, 1]]  # A weight w below 1/2 moves its two pixels to w and 1 - w.
PNG = saved(np.eye(8, dtype=np.uint8))


def images_of(answer):
    return [opened(base64.b64decode(item["outputs"]["image"])) for item in answer.json()["items"]]


def test_each_item_gets_its_own_answer_or_error_in_order(client):
    items = [{}, {"weight": 0.1}, {"weight": -1}, {"image": "SECRET!"}, 7, {"lambda": 1}, {"image": [[5, 6]]}]
    answer = client.post("/v1/rof/batch", json={"items": items, "image": STEP, "weight": 0.25, "tolerance": 1e-6})
    first, second, *errors, last = answer.json()["items"]
    results = [item["outputs"]["image"][0] for item in (first, second, last)]
    assert np.allclose(results, [[0.25, 0.75], [0.1, 0.9], [5.25, 5.75]], atol=1e-5)
    assert (first["report"]["weight"], second["report"]["weight"]) == (0.25, 0.1)
    assert [(item["error"]["status"], item["error"]["code"], item["error"]["field"]) for item in errors] == [
        (422, "invalid_option", "weight"),
        (422, "invalid_base64", "image"),
        (422, "malformed_request", None),
        (422, "unknown_field", "lambda"),
    ]
    assert "SECRET" not in answer.text


def test_a_form_repeats_its_inputs_and_each_gets_what_it_would_alone(client, grey, colour):
    pictures = [grey[:40, :50], colour[:30, :20], 257 * np.uint16(grey[:9, :70])] + [grey[:4, :4]] * 70
    answer = client.post("/v1/rof/batch", files=[("image", saved(picture)) for picture in pictures])
    for picture, result in zip(pictures, images_of(answer), strict=True):
        assert np.array_equal(result, pdvision.rof(picture).image)


def test_an_input_that_a_form_gives_once_serves_every_item(client, grey):
    pictures, guide = [grey[:20, :20], grey[20:40, :20]], grey[40:60, :20]
    files = [("image", saved(picture)) for picture in pictures] + [("guide", saved(guide))]
    for picture, result in zip(pictures, images_of(client.post("/v1/wrof/batch", files=files)), strict=True):
        assert np.array_equal(result, pdvision.wrof(picture, guide=guide).image)
    uneven = client.post("/v1/wrof/batch", files=[*files, files[0], files[-1]]).json()
    assert (uneven["code"], uneven["field"]) == ("shape_mismatch", "guide")


@pytest.mark.parametrize(
    ("request_", "status", "code", "field"),
    [
        ({"json": {"image": STEP}}, 422, "missing_field", "items"),
        ({"json": {"items": []}}, 422, "invalid_shape", "items"),
        ({"json": {"items": [{}] * 1025, "image": STEP}}, 413, "too_large", "items"),
        ({"json": {"items": [{"image": STEP}], "weight": -1}}, 422, "invalid_option", "weight"),
        ({"json": {"items": [{"image": STEP}], "output": "labels"}}, 422, "invalid_option", "output"),
        ({"json": {"items": [{"image": STEP}], "lambda": 1}}, 422, "unknown_field", "lambda"),
        ({"files": [("image", b"")] * 1200}, 413, "too_large", None),
        ({"files": {"image": PNG}, "data": {"weight": [1, 2]}}, 422, "repeated_field", "weight"),
        ({"files": {"weight": (None, "1")}}, 422, "missing_field", "image"),
        ({"content": PNG, "headers": {"Content-Type": "image/png"}}, 415, "unsupported_media_type", None),
    ],
)
def test_a_fault_of_the_whole_batch_is_one_problem(request_, status, code, field, client):
    answer = client.post("/v1/rof/batch", **request_)
    assert (answer.status_code, answer.json()["code"], answer.json()["field"]) == (status, code, field)


def test_an_unexpected_failure_is_one_items_alone(client, monkeypatch):
    solve, failures = tv.solve, [KeyError("SECRET")]

    def fail_once(*inputs, **options):
        for failure in failures[:1]:
            failures.remove(failure)
            raise failure
        return solve(*inputs, **options)

    monkeypatch.setattr(tv, "solve", fail_once)
    answer = client.post("/v1/rof/batch", json={"items": [{"image": STEP}] * 5})
    assert sorted(item.get("error", {}).get("status", 200) for item in answer.json()["items"]) == [200] * 4 + [500]
    assert "SECRET" not in answer.text


def claims_of(items, room, device):
    """Runs a batch of rof with `room` bytes, and gives its items and the claims that were granted."""
    claims = []

    def claim(size):
        if size > room:
            raise TooLargeError("too_large", "")
        claims.append((size, threading.get_ident()))

    context = Context(NO_MODELS, device, Limits(claim=claim))
    response, _ = answer_batch(TASKS["rof"], Batch({"weight": 0.1}, items), context)
    return json.loads(response.body)["items"], claims


def test_items_that_do_not_fit_side_by_side_run_in_turn(device, random):
    item = {"image": saved(random.integers(256, size=(60, 60), dtype=np.uint8))}
    huge = {"image": b"P5 9000 9000 255 "}
    [alone], claims = claims_of([item], 10**9, device)
    answers_bytes = 2 * 4 * len(json.dumps(alone))
    answers, claims = claims_of([item, item, huge, item, item], max(claims)[0] + 1.1 * answers_bytes, device)
    assert answers.pop(2)["error"]["status"] == 413
    assert [answer["outputs"] for answer in answers] == [alone["outputs"]] * 4


def test_large_items_run_in_turn_and_the_answers_so_far_are_counted(monkeypatch, random):
    monkeypatch.setattr(batches, "_SMALL_ITEM", 0)
    item = {"image": saved(random.random((50, 50)), "NPY")}
    [alone], one = claims_of([item], 10**9, pdvision.devices.CPU)
    _, six = claims_of([item] * 6, 10**9, pdvision.devices.CPU)
    assert {thread for size, thread in six if size >= max(one)[0]} == {threading.get_ident()}
    assert max(six)[0] - max(one)[0] == pytest.approx(2 * 5 * len(json.dumps(alone)), rel=0.01)


@pytest.mark.parametrize("kind", ["image/png", "IMAGE/JPEG; q=1", "application/octet-stream"])
def test_a_file_may_be_the_body_with_its_options_in_the_query(kind, client, grey):
    answer = client.post("/v1/rof?weight=0.2&model=&format=tiff", content=saved(grey), headers={"Content-Type": kind})
    assert np.array_equal(opened(answer.content), pdvision.rof(grey, weight=0.2).image)
    assert answer.headers["content-disposition"] == "attachment; filename=rof-image.tiff"


@pytest.mark.parametrize(
    ("query", "content", "code", "field"),
    [
        ("lambda=1", PNG, "unknown_field", "lambda"),
        ("weight=1&weight=2", PNG, "repeated_field", "weight"),
        ("image=AAAA", PNG, "repeated_field", "image"),
        ("guide=/etc/hostname", PNG, "invalid_base64", "guide"),
        ("", b"", "unreadable_file", "image"),
    ],
)
def test_a_raw_bodys_faults_are_named(query, content, code, field, client):
    answer = client.post(f"/v1/wrof?{query}", content=content, headers={"Content-Type": "image/png"}).json()
    assert (answer["code"], answer["field"]) == (code, field)


def test_the_option_batch_works_over_http(client):
    answer = client.post("/v1/rof", json={"image": [STEP, [[4, 5]]], "batch": True, "weight": 0.25, "tolerance": 1e-6})
    assert np.allclose(answer.json()["outputs"]["image"], [[[0.25, 0.75]], [[4.25, 4.75]]], atol=1e-5)
