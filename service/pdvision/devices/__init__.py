"""The CPU, or a GPU with its memory, its stream and its kernels. Solvers and the runtime share them."""

from pdvision.devices.cpu import CPU, Device
from pdvision.devices.cuda import DeviceArray, Gpu, blocks_for, open_gpu

__all__ = ["CPU", "Device", "DeviceArray", "Gpu", "blocks_for", "open_gpu"]
