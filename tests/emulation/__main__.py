"""Runs a script or a module with the emulator as its GPU: python -m emulation (SCRIPT | -m MODULE) [ARGUMENTS]"""

import runpy
import sys
from pathlib import Path

from emulation import EmulatedGpu
from pdvision.pipeline import startup

startup.open_gpu = EmulatedGpu
startup.load_cuda_libraries = lambda: None
if sys.argv[1] == "-m":
    del sys.argv[:2]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
else:
    del sys.argv[0]
    sys.path.insert(0, str(Path(sys.argv[0]).parent))
    runpy.run_path(sys.argv[0], run_name="__main__")
