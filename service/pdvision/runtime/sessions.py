"""onnxruntime sessions on the device that was asked for, and no other."""

import functools
import importlib.util
import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from pdvision.devices import CPU, Device, DeviceArray, Gpu
from pdvision.errors import SetupError
from pdvision.threads import THREADS

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read at import.
import onnxruntime

OPSET, IR_VERSION = 18, 10
BLOCK = 16  # The channels that onnxruntime's fast CPU layout pads to.
KEPT_BYTES = 128_000_000  # A run that takes more hands its memory back. Smaller ones keep it, which is faster.
_KEPT_GPU_BYTES = 1_000_000_000

_CUDA = "CUDAExecutionProvider"
_OUT_OF_MEMORY = re.compile(
    "Failed to allocate memory|out of memory|ALLOC(ATION)?_FAILED|allocation failed|bad_alloc|Available memory of"
)
_one_gpu_run = threading.Lock()  # Sessions share a stream, and cuDNN's handle with it.


@functools.cache
def _share_arena(provider: str) -> None:
    """One pool for all sessions: each would otherwise keep its own."""
    cuda = provider == _CUDA
    kind = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR
    memory = onnxruntime.OrtMemoryInfo("Cuda" if cuda else "Cpu", kind, 0, onnxruntime.OrtMemType.DEFAULT)
    growth = {"arena_extend_strategy": 1} if cuda else {}  # By as much as was asked for.
    onnxruntime.create_and_register_allocator_v2(provider, memory, {}, onnxruntime.OrtArenaCfg(growth))


def load_cuda_libraries() -> None:
    if _CUDA not in onnxruntime.get_available_providers():
        raise SetupError("this onnxruntime has no CUDA provider")
    onnxruntime.set_default_logger_severity(4)
    if importlib.util.find_spec("nvidia"):  # The [cuda] extra. Without it, this call only prints complaints.
        onnxruntime.preload_dlls()


def open_session(graph: bytes, device: Device = CPU, *, thin: bool = False, tf32: bool = False) -> Any:
    """A `thin` graph has fewer channels than `BLOCK`, and runs faster in the plain layout."""
    options = onnxruntime.SessionOptions()
    provider, settings = device.onnx_provider
    _share_arena(provider)
    options.intra_op_num_threads = 1 if provider == _CUDA else THREADS
    options.log_severity_level = 4  # Errors arrive as exceptions.
    options.enable_mem_pattern = False  # It would keep a plan for every image size.
    options.add_session_config_entry("session.force_spinning_stop", "1")  # The solvers need the cores too.
    options.add_session_config_entry("session.use_env_allocators", "1")
    if thin:
        options.add_session_config_entry("optimization.disable_specified_optimizers", "NchwcTransformer")
    if provider == _CUDA:  # In the shared pool, a session's weights would keep a large block from being freed.
        options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    if tf32 and provider == _CUDA:
        settings = settings | {"use_tf32": "1"}
    with _memory_errors():
        session = onnxruntime.InferenceSession(graph, options, providers=[(provider, settings)], enable_fallback=False)
    # With a library missing, onnxruntime takes the CPU whatever the flag says.
    if session.get_providers()[0] != provider:
        raise SetupError("onnxruntime could not load its CUDA libraries")
    return session


@contextmanager
def _memory_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's errors share no base class.
        if _OUT_OF_MEMORY.search(str(error)):
            raise MemoryError("onnxruntime ran out of memory.") from None
        raise


def _run_options(session: Any, memory: int) -> tuple[Any, str]:
    options, cuda = onnxruntime.RunOptions(), session.get_providers()[0] == _CUDA
    if memory > (_KEPT_GPU_BYTES if cuda else KEPT_BYTES):
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "gpu:0" if cuda else "cpu:0")
    return options, "cuda" if cuda else "cpu"


def run_session(session: Any, feeds: Mapping[str, Any], memory: int) -> dict[str, Any]:
    """From and to the host's arrays."""
    options, place = _run_options(session, memory)
    with _memory_errors(), _one_gpu_run if place == "cuda" else nullcontext():
        outputs = session.run(None, feeds, options)
    return {output.name: values for output, values in zip(session.get_outputs(), outputs, strict=True)}


@functools.cache
def _trivial_session() -> Any:
    given, result = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [1]) for name in ("x", "y"))
    graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "trivial", [given], [result])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    return open_session(model.SerializeToString())


def shrink_arena() -> None:
    """Frees the unused part of the CPU's pool, which onnxruntime does only at the end of a run."""
    run_session(_trivial_session(), {"x": np.zeros(1, np.float32)}, KEPT_BYTES + 1)


def run_bound(
    session: Any, gpu: Gpu, feeds: Mapping[str, DeviceArray], shapes: Mapping[str, tuple[int, ...]], memory: int
) -> dict[str, DeviceArray]:
    """From and to the GPU's arrays. `shapes` are those of the outputs wanted."""
    options, place = _run_options(session, memory)
    binding, outputs = session.io_binding(), {name: gpu.empty(shape) for name, shape in shapes.items()}
    for bind, arrays in ((binding.bind_input, feeds), (binding.bind_output, outputs)):
        for name, values in arrays.items():
            bind(name, place, 0, np.dtype(values.dtype).type, values.shape, values.data.ptr)
    with _memory_errors(), _one_gpu_run:
        session.run_with_iobinding(binding, options)
    return outputs
