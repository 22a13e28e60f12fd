"""Opens onnxruntime's sessions on the device that was asked for, and no other, and runs those on the CPU."""

import functools
import importlib.util
import os
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
from onnx import TensorProto, helper

from pdvision.devices import CPU, Device
from pdvision.devices.memory import is_out_of_memory
from pdvision.errors import SetupError
from pdvision.threads import THREADS

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read at import.
import onnxruntime

T = TypeVar("T")
OPSET = 18
IR_VERSION = 10
BLOCK = 16  # The channels that onnxruntime's fast CPU layout pads to.
KEPT_BYTES = 128_000_000  # A run that takes more hands its memory back. Smaller ones keep it, which is faster.
CUDA = "CUDAExecutionProvider"
_FATAL_ONLY = 4  # Of onnxruntime's log. Errors arrive as exceptions.
_GROW_AS_REQUESTED = 1


def opened_once(open_for: Callable[..., T]) -> Callable[..., T]:
    """Cache a slow function. Threads with the same arguments wait for one call, and others do not wait."""
    cached = functools.cache(open_for)
    locks: dict[tuple[Hashable, ...], threading.Lock] = {}

    def get(*key: Hashable) -> T:
        with locks.setdefault(key, threading.Lock()):
            return cached(*key)

    return get


@opened_once
def _share_arena(provider: str) -> None:
    """Give all sessions one pool of memory: each would otherwise keep its own."""
    place = "Cuda" if provider == CUDA else "Cpu"
    growth = {"arena_extend_strategy": _GROW_AS_REQUESTED} if provider == CUDA else {}
    kind = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo(place, kind, 0, onnxruntime.OrtMemType.DEFAULT)
    onnxruntime.create_and_register_allocator_v2(provider, memory, {}, onnxruntime.OrtArenaCfg(growth))


def load_cuda_libraries() -> None:
    """Let onnxruntime find CUDA and cuDNN in the packages of the [cuda] extra."""
    if CUDA not in onnxruntime.get_available_providers():
        raise SetupError("this onnxruntime has no CUDA provider")
    onnxruntime.set_default_logger_severity(_FATAL_ONLY)
    if importlib.util.find_spec("nvidia"):  # Without the extra, this call only prints complaints.
        onnxruntime.preload_dlls()


@contextmanager
def _memory_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's errors share no base class.
        if is_out_of_memory(error):
            raise MemoryError("onnxruntime ran out of memory.") from None
        raise


def open_session(
    graph: bytes, device: Device = CPU, *, thin: bool = False, tf32: bool = False, threads: int = THREADS
) -> Any:
    """Return a session for the graph. A `thin` one has fewer channels than `BLOCK`, and keeps the plain layout."""
    provider, settings = device.onnx_provider
    _share_arena(provider)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if provider == CUDA else threads
    options.log_severity_level = _FATAL_ONLY
    options.enable_mem_pattern = False  # It would keep a plan for every image size.
    options.add_session_config_entry("session.force_spinning_stop", "1")  # The solvers need the cores too.
    options.add_session_config_entry("session.use_env_allocators", "1")
    if thin:
        options.add_session_config_entry("optimization.disable_specified_optimizers", "NchwcTransformer")
    if provider == CUDA:
        # In the shared pool, a session's weights would keep a large block from being freed.
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
        if tf32:
            settings = settings | {"use_tf32": "1"}
    with _memory_errors():
        session = onnxruntime.InferenceSession(graph, options, providers=[(provider, settings)], enable_fallback=False)
    # With a library missing, onnxruntime takes the CPU whatever the flag says.
    if session.get_providers()[0] != provider:
        raise SetupError("onnxruntime could not load its CUDA libraries")
    return session


def run_options(arena_to_shrink: str | None) -> Any:
    """Return the options of a run that ends by freeing the unused part of "cpu:0" or "gpu:0", or of neither."""
    options = onnxruntime.RunOptions()
    if arena_to_shrink:
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", arena_to_shrink)
    return options


def run_session(session: Any, feeds: Mapping[str, Any], memory: int) -> dict[str, Any]:
    """Return the outputs of a session on the CPU, whose run takes about `memory` bytes."""
    with _memory_errors():
        outputs = session.run(None, feeds, run_options("cpu:0" if memory > KEPT_BYTES else None))
    return {output.name: values for output, values in zip(session.get_outputs(), outputs, strict=True)}


def trivial_graph() -> bytes:
    """Return a graph of one number `x`. onnxruntime frees its pool only at the end of a run, so that takes one."""
    given, result = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in ("x", "y"))
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "trivial", [given], [result])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    return model.SerializeToString()


@opened_once
def _trivial_session() -> Any:
    return open_session(trivial_graph())


def shrink_arena() -> None:
    """Free the unused part of onnxruntime's pool on the CPU."""
    run_session(_trivial_session(), {"x": np.zeros(1, np.float32)}, KEPT_BYTES + 1)
