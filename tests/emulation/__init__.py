"""A stand-in for the parts of CuPy that the product uses, so that its kernels and stages run without a GPU.

It is strict. Host arrays are refused where device arrays belong, arguments must have the kernel's types, new memory
holds garbage, denormal numbers are flushed, and blocks and warps run in a shuffled order. It cannot show speed, or a
race between two blocks that run at once.
"""

from types import SimpleNamespace

from emulation import streams
from emulation.arrays import Namespace, transfers
from emulation.kernels import RawModule
from pdvision.devices import Gpu

MEMORY = 2**33

pool = SimpleNamespace(free_bytes=lambda: 0, free_all_blocks=lambda: None, set_limit=lambda size: None)
cupy = Namespace(
    RawModule=RawModule,
    get_default_memory_pool=lambda: pool,
    cuda=SimpleNamespace(
        Stream=streams.Stream,
        Event=streams.Event,
        alloc_pinned_memory=streams.Pinned,
        runtime=SimpleNamespace(memGetInfo=lambda: (MEMORY, MEMORY)),
    ),
)


class EmulatedGpu(Gpu):
    """A GPU on that stand-in. onnxruntime's CPU provider takes the arrays that are bound to it."""

    onnx_provider = "CPUExecutionProvider", {}
    ndimage = Namespace("ndimage.")
    fft = Namespace("fft.")
    special = Namespace("special.")
    transfers = transfers

    def __init__(self):
        super().__init__(cupy)
