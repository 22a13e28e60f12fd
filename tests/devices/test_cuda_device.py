"""A GPU's memory, health and speed-ups."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import emulation
import pdvision
from emulation import EmulatedGpu, streams
from pdvision.devices import CPU, Speedup, pinned, self_test
from pdvision.devices.batching import Batcher
from pdvision.pipeline import startup
from pdvision.runtime import networks
from servers import eventually

ILLEGAL_ADDRESS = "cudaErrorIllegalAddress: an illegal memory access was encountered"


def failing_on_cuda(message):
    def work(device):
        if device is not CPU:
            raise RuntimeError(message)
        return "done"

    return work


@pytest.mark.parametrize(
    "message",
    [
        "cudaErrorMemoryAllocation: out of memory",
        "CUDA_ERROR_OUT_OF_MEMORY: out of memory",
        "NVRTC_ERROR_OUT_OF_MEMORY (1)",
        "CUFFT_ALLOC_FAILED",
        "std::bad_alloc: cudaErrorMemoryAllocation",
        "BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer of size 1024",
        "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "CUBLAS failure 1: CUBLAS_STATUS_NOT_INITIALIZED ; expr=cublasCreate(&cublas_handle_);",
    ],
)
def test_each_way_of_running_out_of_cuda_memory_frees_the_caches_and_takes_the_cpu(message, cuda, monkeypatch):
    released = []
    monkeypatch.setattr(cuda, "cache_releasers", [lambda: released.append(True)])
    assert cuda.run(failing_on_cuda(message), 0) == ("done", CPU)
    assert released
    assert cuda.run(lambda _: None, 0)[1] is cuda


def test_another_error_on_a_working_cuda_device_is_not_hidden(cuda):
    with pytest.raises(RuntimeError, match="invalid argument"):
        cuda.run(failing_on_cuda("cudaErrorInvalidValue: invalid argument"), 0)
    assert cuda.check_health() is None


def test_work_goes_to_the_cpu_once_the_gpu_has_died(monkeypatch, grey):
    def dead(*_):
        raise RuntimeError(ILLEGAL_ADDRESS)

    gpu = EmulatedGpu()
    monkeypatch.setattr(startup, "trusted_gpu", lambda: gpu)
    monkeypatch.setattr(emulation.cupy, "empty", dead)
    monkeypatch.setattr(emulation.cupy.cuda.runtime, "memGetInfo", dead)
    for _ in range(2):
        report = pdvision.rof(grey[:20, :20]).report
        assert (report.device, report.converged) == ("cpu", True)
        assert "GPU has failed" in report.warnings[-1]
    assert gpu.check_health() == ILLEGAL_ADDRESS


def test_cuda_work_waits_for_memory_that_other_work_holds(cuda):
    order, waits, release = [], threading.Event(), threading.Event()
    with ThreadPoolExecutor(2) as pool:
        pool.submit(cuda.run, lambda _: order.append(1) or release.wait(60), cuda.budget.for_jobs)
        eventually(lambda: order)
        pool.submit(cuda.run, order.append, 1, lambda _: waits.set())
        assert waits.wait(60)
        assert order == [1]
        release.set()
    assert order == [1, cuda]


def test_a_memory_limit_covers_jobs_sessions_and_pools():
    gpu = EmulatedGpu()
    assert gpu.run(lambda _: None, 2 * 10**9)[1] is gpu
    gpu.limit_memory(2 * 10**9)
    assert gpu.run(lambda _: None, 2 * 10**9)[1] is CPU
    assert 10**9 < gpu.budget.for_jobs + gpu.budget.for_sessions + 2 * gpu.budget.kept_by_a_pool < 2 * 10**9
    for size in (10**6, 10**12):
        with pytest.raises(pdvision.SetupError, match="--gpu-memory"):
            gpu.limit_memory(size)


@pytest.mark.parametrize("dtype", ["uint8", ">u2", "float64", "bool"])
@pytest.mark.parametrize("shape", [(1024,), (33, 100), (5, 7, 90)])
def test_large_arrays_reach_cuda_and_return_through_pinned_buffers(dtype, shape, cuda, random, monkeypatch):
    monkeypatch.setattr(pinned, "PIECE_BYTES", 1024)
    values = random.integers(3, size=shape).astype(dtype).T
    on_gpu = cuda.upload(values)
    assert np.array_equal(on_gpu.get(), values)
    assert np.array_equal(cuda.download(on_gpu.T), values.T)


def test_a_cuda_graph_is_recorded_once_and_never_while_a_session_opens(cuda):
    values = cuda.zeros((10,), np.int32)
    calls = []

    def launches():
        calls.append(True)
        cuda.kernels(self_test.KERNELS).for_each("multiply_add", values.size, 1, 1, values)

    replay = cuda.replayed(launches)
    with cuda.synchronising():
        for _ in range(3):
            replay()
    assert len(calls) == 3
    for _ in range(5):
        replay()
    assert len(calls) == 4
    assert cuda.download(values).tolist() == [8] * 10


def test_a_batch_that_fails_tells_each_of_its_threads_and_the_next_one_runs():
    batcher = Batcher()

    def run_batch(items):
        if len(items) == 2:
            raise MemoryError
        eventually(lambda: items == ["later"] or batcher.queued() == 3)
        return items

    with ThreadPoolExecutor(3) as pool:
        futures = [pool.submit(batcher.run, "key", item, run_batch, (1, 2)) for item in range(3)]
    assert sorted(isinstance(future.exception(), MemoryError) for future in futures) == [False, True, True]
    assert batcher.run("key", "later", run_batch, (1, 2)) == "later"


def test_speedups_that_fail_the_self_test_are_switched_off_and_logged(monkeypatch, caplog):
    def unsupported(_):
        raise RuntimeError("cudaErrorStreamCaptureUnsupported")

    run = networks.GpuImageNetwork._run
    monkeypatch.setattr(streams.Event, "synchronize", lambda _: None)
    monkeypatch.setattr(streams.Stream, "begin_capture", unsupported)
    monkeypatch.setattr(networks.GpuImageNetwork, "_run", lambda *arguments: run(*arguments)[::-1])
    monkeypatch.setattr(startup, "tv_fault", lambda _: None)  # It takes long, and uses none of them.
    gpu = EmulatedGpu()
    with caplog.at_level(logging.WARNING):
        assert startup.self_test(gpu) is None
    assert not gpu.speedups
    assert all(f"without {speedup}" in caplog.text for speedup in Speedup)
