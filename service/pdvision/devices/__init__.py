"""The CPU, or a GPU with its memory, its stream and its kernels. Solvers and the runtime share them."""

from pdvision.devices.cpu import CPU, Device, DeviceArray, device_of, namespace_of
from pdvision.devices.cuda import Gpu, Speedup, open_gpu
from pdvision.devices.kernels import blocks_for

__all__ = ["CPU", "Device", "DeviceArray", "Gpu", "Speedup", "blocks_for", "device_of", "namespace_of", "open_gpu"]
