"""Whether CuPy's array functions, pinned copies and CUDA graphs give the right answers on this GPU."""

from pathlib import Path

import numpy as np

from pdvision.devices import pinned
from pdvision.devices.cpu import CPU, Device, DeviceArray
from pdvision.devices.cuda import Gpu

KERNELS = Path(__file__).with_name("self_test.cu")


def _stages(image: DeviceArray, device: Device) -> list[DeviceArray]:
    """One function of each kind that CuPy compiles or loads by itself."""
    xp = device.xp
    scaled = (image.astype(np.float32) - xp.mean(image)) / xp.std(image)
    return [
        xp.sort(scaled.ravel()),
        xp.cumsum(scaled, axis=1),
        scaled[xp.arange(0, len(image), 2)] @ scaled.T,
        device.special.xlogy(scaled, 1 + scaled**2),
        device.ndimage.uniform_filter(scaled, 3),
        device.fft.irfftn(device.fft.rfftn(scaled) ** 2, scaled.shape),
    ]


def array_functions_agree(gpu: Gpu) -> bool:
    """Return whether CuPy computes what NumPy does."""
    image = np.random.default_rng(0).integers(256, size=(12, 16), dtype=np.uint8)
    pairs = zip(_stages(gpu.upload(image), gpu), _stages(image, CPU), strict=True)
    return all(np.allclose(gpu.download(found), expected, atol=1e-3) for found, expected in pairs)


def pinned_copies_agree(gpu: Gpu) -> bool:
    """Return whether an array that fills each pinned buffer more than once arrives whole, in both directions."""
    values = np.arange(pinned.PIECE_BYTES + 5, dtype=np.int32)
    on_gpu = gpu.upload(values)
    return np.array_equal(on_gpu.get(), values) and np.array_equal(gpu.download(on_gpu), values)


def graphs_agree(gpu: Gpu) -> bool:
    """Return whether a replayed graph runs its kernels once a call, in order, and in order with the work around it."""
    kernels = gpu.kernels(KERNELS)
    values = gpu.zeros((1000,), np.int32)

    def launches() -> None:
        kernels.for_each("multiply_add", values.size, 2, 1, values)
        kernels.for_each("multiply_add", values.size, 3, 0, values)

    replay = gpu.replayed(launches)
    expected = 0
    for _ in range(4):
        replay()
        values += 1
        expected = 3 * (2 * expected + 1) + 1
    return bool((gpu.download(values) == expected).all())
