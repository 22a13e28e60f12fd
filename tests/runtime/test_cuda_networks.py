"""Networks on a GPU: padded sizes, batches, and the sessions that they share."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pdvision
from emulation import EmulatedGpu
from pdvision.devices import CPU, device_of
from pdvision.runtime import gpu_sessions, padding
from pdvision.runtime.gpu_sessions import HANDLE_BYTES, GpuSessions, Graph, sessions_on
from pdvision.runtime.sessions import trivial_graph
from pdvision.runtime.store import ModelStore
from servers import STORE, eventually
from support import psnr

ON_FEATURES = [name for name, model in STORE.models.items() if model.needs.reads == "features"]


@pytest.fixture
def opened(monkeypatch):
    """A weak reference to each session that is opened on the GPU."""
    sessions = []
    open_session = gpu_sessions.open_session

    def note(*arguments, **options):
        session = open_session(*arguments, **options)
        sessions.append(weakref.ref(session))
        return session

    monkeypatch.setattr(gpu_sessions, "open_session", note)
    return sessions


def noted_batches(gpu, count, monkeypatch):
    """Return a list that gets the size of each run. The first run lasts until `count` images have queued."""
    batches = []
    run = padding.PaddedGraph.run

    def slow_at_first(self, feeds, *arguments):
        if not batches:
            eventually(lambda: gpu.batcher.queued() == count)
        batches.append(len(feeds["f"]))
        return run(self, feeds, *arguments)

    monkeypatch.setattr(padding.PaddedGraph, "run", slow_at_first)
    return batches


def negated(sessions, gpu, key, serialised=trivial_graph):
    feeds = {"x": gpu.upload(np.ones(1, np.float32))}
    return sessions.run(Graph(key, 0, serialised), feeds, None, 0)["y"].item()


@pytest.mark.parametrize("name", ["rof", "wrof", "denoise-grey", "denoise-colour"])
def test_padding_on_cuda_leaves_a_networks_answer(name, cuda, colour, random):
    model = STORE.models[name].in_floats()
    for height, width in [(37, 61), (128, 3)]:
        image = np.tile(colour, (2, 1, 1))[:height, :width]
        weights = (25.0,) * model.needs.weight_channels(2)
        edges = random.random((2, height, width)) if name == "wrof" else None
        ours, theirs = (model.apply(image, weights, edges, levels=3, device=device) for device in (cuda, CPU))
        assert psnr(ours, theirs, 255) > (90 if isinstance(cuda, EmulatedGpu) else 60) > psnr(image, theirs, 255)


@pytest.mark.parametrize("name", ["stereo-potts", *ON_FEATURES])
def test_a_graph_of_features_on_cuda_gives_the_cpus_maps_at_every_size_from_one_session(name, cuda, opened, random):
    model = ModelStore().models[name]
    for space in [(9, 21), (30, 1), (128, 17)]:
        features = random.random((model.card.channels or 7, *space))
        found = model.run(cuda.upload(features), cuda)
        for output, expected in model.run(features).items():
            assert found[output].shape == expected.shape
            assert np.abs(found[output] - expected).max() <= 1e-3 * np.abs(expected).max()
    assert len(opened) <= 1


def test_tiles_of_new_sizes_share_one_cuda_session(cuda, colour, opened):
    model = ModelStore().models["denoise-grey"].in_floats()
    model.tile_side = 70
    model.card.tile_margin = 16
    for image in (colour[:90, :100, :2], colour[:20, :31, :1], colour[:65, :9, :1]):
        assert psnr(model.apply(image, (20.0,), device=cuda), model.apply(image, (20.0,)), 255) > 60
    assert len(opened) == 1
    assert len({padding.padded_side(side) for side in range(1, 3073)}) == 9


@pytest.mark.parametrize("name", ["denoise-grey", "wrof"])
def test_an_item_of_a_batch_gets_its_solo_answer_and_stays_on_its_device(name, device, colour, random):
    model = STORE.models[name].in_floats()
    images = np.stack([colour[top : top + 20, :30, :2] * (1.0 + top) for top in range(5)])
    images[2] = 7
    weights = [(10.0 * (1 + item) ** 2,) * model.needs.weight_channels(2) for item in range(5)]
    edges = random.random((2, 20, 30)) if name == "wrof" else None
    together = model.apply_batch(device.upload(np.moveaxis(images, -1, 1)), weights, edges, device=device)
    assert device_of(together).name == device.name
    for found, image, weight in zip(device.download(together), images, weights, strict=True):
        alone = model.apply(image, weight, edges)
        assert np.abs(np.moveaxis(found, 0, -1) - alone).max() <= 0.02 * np.abs(alone - image).max()


def test_jobs_that_wait_for_a_network_on_cuda_run_as_one_batch(cuda, grey, monkeypatch):
    model = STORE.models["denoise-grey"].in_floats()
    images = [grey[top : top + 24, :24, None] for top in range(0, 60, 10)]
    batches = noted_batches(cuda, len(images), monkeypatch)
    with ThreadPoolExecutor(len(images)) as pool:
        results = list(pool.map(lambda image: model.apply(image, (20.0,), device=cuda), images))
    assert batches == [1, 4, 1]
    for found, image in zip(results, images, strict=True):
        assert psnr(found, model.apply(image, (20.0,)), 255) > 60


def test_the_images_of_one_request_join_into_batches_on_cuda(cuda, grey, monkeypatch):
    images = np.stack([grey[top : top + 24, :24] for top in range(0, 50, 10)])
    batches = noted_batches(cuda, len(images), monkeypatch)
    together = pdvision.denoise(images, batch=True, sigma=0.05, dtype="float32").image
    assert batches == [1, 4]
    assert together[3] == pytest.approx(pdvision.denoise(images[3], sigma=0.05, dtype="float32").image, abs=1e-3)


def test_cuda_sessions_past_the_budget_close_the_one_used_longest_ago(cuda, opened, monkeypatch):
    monkeypatch.setattr(cuda.budget, "for_sessions", 2 * HANDLE_BYTES)
    sessions = GpuSessions(cuda)
    for key in "abac":
        assert negated(sessions, cuda, key) == -1
    assert [session() is not None for session in opened] == [True, False, True]


def test_opening_a_cuda_session_holds_up_only_those_who_need_it(cuda, opened):
    sessions = GpuSessions(cuda)
    opening, may_finish = threading.Event(), threading.Event()

    def slow_graph():
        opening.set()
        assert may_finish.wait(60)
        return trivial_graph()

    with ThreadPoolExecutor(2) as pool:
        slow = [pool.submit(negated, sessions, cuda, "slow", slow_graph) for _ in range(2)]
        assert opening.wait(60)
        assert negated(sessions, cuda, "other") == -1
        assert not any(future.done() for future in slow)
        may_finish.set()
    assert [future.result() for future in slow] == [-1, -1]
    assert len(opened) == 2


def test_running_out_of_cuda_memory_closes_the_sessions_and_shrinks_their_pool(cuda, opened, monkeypatch):
    def exhausted(device):
        if device is cuda:
            raise MemoryError

    negated(sessions_on(cuda), cuda, object())
    shrunk = []
    run_options = gpu_sessions.run_options
    monkeypatch.setattr(gpu_sessions, "run_options", lambda arena: shrunk.append(arena) or run_options(arena))
    cuda.run(exhausted, 0)
    assert opened[0]() is None
    assert any(shrunk)
