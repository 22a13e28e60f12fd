"""One stage runs on either device, and the emulator's arrays are as strict as CuPy's."""

import numpy as np
import pytest

from emulation import EmulatedGpu
from pdvision.devices import device_of, namespace_of


def test_a_stage_gives_one_result_on_each_device(device, random):
    def stage(image):
        xp = namespace_of(image)
        scaled = (image.astype(np.float32) - xp.median(image)) / image.std()
        scaled[scaled > 1] = 1
        scaled[0, 0] += 2
        return xp.clip(np.float32(2) * device_of(image).ndimage.uniform_filter(scaled, 3), -0.5, None)

    image = random.integers(256, size=(9, 11)).astype(">u2")
    assert device.download(stage(device.upload(image))) == pytest.approx(stage(image), abs=1e-6)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda xp, values: np.asarray(values),
        lambda xp, values: values + np.ones(3),
        lambda xp, values: np.ones(3) * values,
        lambda xp, values: xp.where(values > 0, np.ones(3), 0),
        lambda xp, values: xp.divide(values, 2, out=values, where=values > 0),
        lambda xp, values: values.max(initial=0),
        lambda xp, values: xp.nanquantile(values, 0.5),
        lambda xp, values: range(xp.count_nonzero(values)),
    ],
)
def test_cuda_arrays_refuse_what_only_numpy_can_do(mistake, cuda):
    mistake(np, np.arange(3.0))
    with pytest.raises((TypeError, AttributeError)):
        mistake(cuda.xp, cuda.upload(np.arange(3.0)))


def test_the_emulator_notes_each_transfer():
    gpu = EmulatedGpu()
    gpu.transfers.clear()
    values = gpu.upload(gpu.upload(np.ones((4, 5), np.uint8)))
    assert float(values.sum()) == 20
    gpu.download(gpu.download(values * 2.0))
    assert [transfer[:2] for transfer in gpu.transfers] == [("up", (4, 5)), ("down", ()), ("down", (4, 5))]
