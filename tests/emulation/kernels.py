"""Compiles CUDA source for the CPU with g++ and `cuda.h`, and launches its kernels."""

import ctypes
import functools
import hashlib
import os
import random
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np

from emulation import streams
from emulation.arrays import Array

_HEADER = Path(__file__).with_name("cuda.h")
_BUILT = Path(sys.prefix, "emulated-kernels")
_FLAGS = ["-std=c++17", "-O1", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-fno-gnu-unique"]
if "libasan" in os.environ.get("LD_PRELOAD", ""):
    # It checks arrays and shared memory. Its checks of the stack cannot follow the fibres.
    _FLAGS += ["-fsanitize=address", "--param=asan-stack=0"]
_MOST_THREADS = 1024
_MOST_BLOCKS_DOWN = 65_535

_one_launch = threading.Lock()
schedule = random.Random(0)  # Gives each launch the order of its blocks and warps.


def sanitizer_environment():
    """Return the variables under which a new process runs the kernels with AddressSanitizer."""
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")  # Without the second, it cannot pass C++'s exceptions on.
    ]
    return {"LD_PRELOAD": " ".join(libraries), "ASAN_OPTIONS": "detect_leaks=0:alloc_dealloc_mismatch=0"}


def _entry_points(name):
    return f"""
extern "C" void launch_{name}(Dim* sizes, void** values, int seed) {{ launch({name}, sizes, values, seed); }}
extern "C" const char* types_{name}() {{ static auto all = signature({name}); return all.c_str(); }}"""


def _with_garbage(shared_declaration):
    names = re.findall(r"(\w+)(?:\[[^]]*])*[,;]", shared_declaration[0])
    return f"{shared_declaration[0]} declared_shared({', '.join(names)});"


@functools.cache
def _library(code):
    code = re.sub(r"__shared__ [^;]*;", _with_garbage, code)
    names = re.findall(r"^KERNEL (?:__launch_bounds__\(.*?\) )?(\w+)", code, re.MULTILINE)
    code += "".join(map(_entry_points, names))
    digest = hashlib.sha256(f"{_FLAGS}{_HEADER.read_text()}{code}".encode()).hexdigest()
    path = _BUILT / f"{digest[:24]}.so"
    if not path.exists():
        _BUILT.mkdir(exist_ok=True)
        partial = path.with_suffix(f".{threading.get_native_id()}")
        command = ["g++", *_FLAGS, "-include", _HEADER, "-xc++", "-", "-o", partial]
        subprocess.run(command, input=code.encode(), check=True, env=os.environ | {"LD_PRELOAD": ""})
        partial.replace(path)
    return ctypes.CDLL(str(path))


def _as_parameter(value, wanted):
    """`wanted` is as `letter` of cuda.h writes it."""
    if not wanted.startswith("*"):
        assert isinstance(value, np.generic)
        assert value.dtype == wanted, (value.dtype, wanted)
        return np.array(value)
    if isinstance(value, np.uint64) and not value:
        return np.array(value)
    assert isinstance(value, Array)
    assert wanted == "*v" or value.dtype == wanted[1], (value.dtype, wanted)
    return np.array(value.data.ptr, np.uint64)


class RawModule:
    def __init__(self, code):
        self._code = code

    def get_function(self, name):
        streams.refuse_while_recording("Loading a module")
        library = _library(self._code)
        signature = getattr(library, f"types_{name}")
        signature.restype = ctypes.c_char_p
        return functools.partial(_launch, getattr(library, f"launch_{name}"), signature().decode().split())


def _launch(kernel, types, grid, block, arguments):
    values = [_as_parameter(value, wanted) for value, wanted in zip(arguments, types, strict=True)]
    sizes = np.array([(*grid, 1, 1)[:3], (*block, 1, 1)[:3]], np.int32)
    assert sizes.min() > 0
    assert sizes[0, 1:].max() <= _MOST_BLOCKS_DOWN
    assert sizes[1].prod() <= _MOST_THREADS

    def run():
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        with _one_launch:
            kernel(ctypes.c_void_p(sizes.ctypes.data), pointers, schedule.getrandbits(31))

    streams.current_stream().submit(run)
