"""onnxruntime sessions on the device that was asked for, and no other."""

import functools
import importlib.util
import logging
import os
import re
import threading
from contextlib import nullcontext
from typing import Any, Literal

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from pdvision.errors import SetupError
from pdvision.threads import THREADS

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Read at import.
import onnxruntime

Device = Literal["cpu", "cuda"]
OPSET, IR_VERSION = 18, 10
BLOCK = 16  # The channels that onnxruntime's fast CPU layout pads to.

_CUDA = "CUDAExecutionProvider"
_CUDA_OPTIONS = {
    "cudnn_conv_algo_search": "HEURISTIC",  # The default benchmarks anew for every image size.
    "arena_extend_strategy": "kSameAsRequested",
    "use_tf32": "0",  # Ten bits of mantissa cannot hold 50 dB.
}
KEPT_BYTES = 128_000_000  # A run that takes more hands its memory back. Smaller ones keep it, which is faster.
_OUT_OF_MEMORY = re.compile("Failed to allocate memory|out of memory|ALLOC_FAILED|bad_alloc|Available memory of")
_gpu = threading.Lock()
_log = logging.getLogger("pdvision")

# One pool for all sessions: each would otherwise keep its own.
_POOL = onnxruntime.OrtMemoryInfo(
    "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
)
onnxruntime.create_and_register_allocator(_POOL, onnxruntime.OrtArenaCfg({}))


def open_session(graph: bytes, device: Device, *, thin: bool = False) -> Any:
    """A `thin` graph has fewer channels than `BLOCK`, and runs faster in the plain layout."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.log_severity_level = 4  # Errors arrive as exceptions.
    options.enable_mem_pattern = False  # It would keep a plan for every image size.
    options.add_session_config_entry("session.force_spinning_stop", "1")  # The solvers need the cores too.
    options.add_session_config_entry("session.use_env_allocators", "1")
    if thin:
        options.add_session_config_entry("optimization.disable_specified_optimizers", "NchwcTransformer")
    providers = [(_CUDA, _CUDA_OPTIONS)] if device == "cuda" else ["CPUExecutionProvider"]
    session = onnxruntime.InferenceSession(graph, options, providers=providers, enable_fallback=False)
    # With a library missing, onnxruntime takes the CPU whatever the flag says.
    if device == "cuda" and session.get_providers()[0] != _CUDA:
        raise SetupError("onnxruntime could not load its CUDA libraries")
    return session


def run_session(session: Any, feeds: dict[str, Any], device: Device, memory: int) -> list[Any]:
    """One run at a time has the GPU, so that running out of memory is that run's own fault."""
    options = onnxruntime.RunOptions()
    if memory > KEPT_BYTES:
        options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "gpu:0" if device == "cuda" else "cpu:0")
    try:
        with _gpu if device == "cuda" else nullcontext():
            return session.run(None, feeds, options)
    except Exception as error:  # onnxruntime's errors share no base class.
        if _OUT_OF_MEMORY.search(str(error)):
            raise MemoryError(f"The {device} device ran out of memory.") from None
        raise


@functools.cache
def cuda_fault() -> str | None:
    """Why CUDA does not work. onnxruntime lists it on machines without a GPU, so only a run can tell."""
    if _CUDA not in onnxruntime.get_available_providers():
        return "this onnxruntime has no CUDA provider"
    ones = np.ones((1, 1, 3, 3), np.float32)
    image, result = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    convolution = helper.make_node("Conv", ["x", "w"], ["y"])
    graph = helper.make_graph([convolution], "probe", [image], [result], [numpy_helper.from_array(ones, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    onnxruntime.set_default_logger_severity(4)
    try:
        if importlib.util.find_spec("nvidia"):  # The [cuda] extra. Without it, this call only prints complaints.
            onnxruntime.preload_dlls()
        answer = open_session(model.SerializeToString(), "cuda").run(None, {"x": ones})[0]
    except Exception as error:  # onnxruntime's errors share no base class.
        return str(error)
    return None if answer.item() == ones.size else "a test convolution gave a wrong result"


def choose_device(wanted: str) -> Device:
    if wanted not in ("auto", "cpu", "cuda"):
        raise SetupError("The device must be auto, cpu or cuda.")
    if wanted == "cpu":
        return "cpu"
    fault = cuda_fault()
    if fault and wanted == "cuda":
        raise SetupError(f"CUDA does not work: {fault}. `pdvision doctor` says how to mend it.")
    if fault:
        _log.info("CUDA does not work: %s.", fault)
    return "cpu" if fault else "cuda"
