"""The CPU, or a GPU with its memory, its stream and its kernels. Solvers and the runtime share them."""

from pdvision.devices.cpu import CPU, Device, DeviceArray, device_of, namespace_of
from pdvision.devices.cuda import Gpu, blocks_for, open_gpu

__all__ = ["CPU", "Device", "DeviceArray", "Gpu", "blocks_for", "device_of", "namespace_of", "open_gpu"]
