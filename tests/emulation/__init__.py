"""A stand-in for the parts of CuPy that the product uses, so that its kernels and host code run without a GPU.

It is strict: host arrays are refused where device arrays belong, arguments must have the kernel's types, new memory is
not zero, and all work must be on the device's stream. It cannot show races or speed.
"""

import contextvars
import ctypes
import functools
import hashlib
import re
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from emulation.arrays import Array, Namespace, transfers
from pdvision.devices import Gpu

_HEADER = Path(__file__).with_name("cuda.h")
_BUILT = Path(sys.prefix, "emulated-kernels")
_on_stream, _one_launch = contextvars.ContextVar("on_stream", default=0), threading.Lock()


class _Stream:
    ptr = 0

    def __enter__(self):
        _on_stream.set(_on_stream.get() + 1)

    def __exit__(self, *_):
        _on_stream.set(_on_stream.get() - 1)


@functools.cache
def _library(code):
    names = re.findall(r"^KERNEL (?:__launch_bounds__\(.*?\) )?(\w+)", code, re.MULTILINE)
    for name in names:
        code += f'\nextern "C" void launch_{name}(Dim* sizes, void** values) {{ launch({name}, sizes, values); }}'
        code += (
            f'\nextern "C" const char* types_{name}() {{ static auto all = signature({name}); return all.c_str(); }}'
        )
    path = _BUILT / f"{hashlib.sha256(code.encode() + _HEADER.read_bytes()).hexdigest()[:24]}.so"
    if not path.exists():
        flags = ["-std=c++17", "-O1", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-fno-gnu-unique"]
        _BUILT.mkdir(exist_ok=True)
        partial = path.with_suffix(f".{threading.get_native_id()}")
        subprocess.run(
            ["g++", *flags, "-include", _HEADER, "-xc++", "-", "-o", partial], input=code.encode(), check=True
        )
        partial.replace(path)
    return ctypes.CDLL(str(path))


def _as_parameter(value, wanted):
    if not wanted.startswith("*"):
        assert isinstance(value, np.generic)
        assert value.dtype == wanted, (value.dtype, wanted)
        return np.array(value)
    if isinstance(value, np.uint64) and not value:
        return np.array(value)
    assert isinstance(value, Array)
    assert value.flags.c_contiguous
    assert wanted == "*v" or value.dtype == wanted[1], (value.dtype, wanted)
    return np.array(value.data.ptr, np.uint64)


class _RawModule:
    def __init__(self, code):
        self._code = code

    def get_function(self, name):
        library = _library(self._code)
        types = getattr(library, f"types_{name}")
        types.restype = ctypes.c_char_p

        def launch(grid, block, arguments):
            assert _on_stream.get()
            values = [_as_parameter(*pair) for pair in zip(arguments, types().decode().split(), strict=True)]
            sizes = np.array([(*grid, 1, 1)[:3], (*block, 1, 1)[:3]], np.int32)
            assert sizes.min() > 0
            assert sizes[0, 1:].max() < 2**16
            pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            with _one_launch:
                getattr(library, f"launch_{name}")(ctypes.c_void_p(sizes.ctypes.data), pointers)

        return launch


cupy = Namespace(
    RawModule=_RawModule,
    get_default_memory_pool=lambda: SimpleNamespace(free_bytes=lambda: 0, free_all_blocks=lambda: None),
    cuda=SimpleNamespace(Stream=_Stream, runtime=SimpleNamespace(memGetInfo=lambda: (2**33, 2**33))),
)


class EmulatedGpu(Gpu):
    """onnxruntime's CPU provider takes the bound arrays."""

    onnx_provider = "CPUExecutionProvider", {}

    ndimage, fft = Namespace("ndimage."), Namespace("fft.")
    transfers = transfers

    def __init__(self):
        super().__init__(cupy)
