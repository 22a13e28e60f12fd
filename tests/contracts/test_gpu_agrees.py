"""A GPU gives the CPU's answer, with one upload an input and one download an output."""

import math

import numpy as np
import pytest
from cases import ALL, IMAGE_TO_IMAGE, SPACE, photo, request, task_of

from emulation import EmulatedGpu
from pdvision.devices import CPU
from pdvision.pipeline.task import Context
from pdvision.runtime.store import ModelStore

ON_THE_CPU = {"mrf", "segment", "cluster"}
# Where the host does a part of the work, what crosses the bus is not the inputs and outputs themselves.
UPLOADS = {
    "inpaint": 4,  # the pixels near the holes, their first filling, and two maps of where they lie
    "inpaint by the solver": 4,
    "graph-cut": 3,  # the difference of the two costs, and each axis's weights
}
DOWNLOADS = {
    "graph-cut": 1,  # the starting flow
    "crf": 2,  # the costs and the edge weights
    "stereo": 3,  # disparity, confidence and occlusion, from which the host derives the rest
}
FEW_VALUES = math.prod(SPACE) // 8  # Such as sums, step sizes and the sample from which noise is judged.


@pytest.fixture(scope="module")
def store():
    """With no 8-bit networks, whose rounding on the CPU would hide a fault."""
    store = ModelStore()
    store.models = {name: model.in_floats() for name, model in store.models.items()}
    return store


def run(case, fields, store, device):
    if case == "inpaint by the solver":
        fields = fields | {"max_iterations": 40}  # The emulator is slow.
    if case == "tgv":
        fields = fields | {"tolerance": 0.01}  # The two devices take other steps, so only their proven answers agree.
    return task_of(case).prepare(fields, Context(store, device)).run()


def assert_close(found, expected):
    """Two solvers stop at different iterates, and a label may flip where two cost the same."""
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    found, expected = found.astype(float), expected.astype(float)
    scale = np.ptp(expected[np.isfinite(expected)])
    assert np.isclose(found, expected, rtol=0, atol=0.02 * scale, equal_nan=True).mean() >= 0.99


@pytest.mark.parametrize("case", ALL)
def test_cuda_agrees_with_the_cpu_and_crosses_the_bus_once(case, cuda, store):
    fields = request(case)
    EmulatedGpu.transfers.clear()
    on_gpu = run(case, fields, store, cuda)
    large = [transfer for transfer in EmulatedGpu.transfers if math.prod(transfer.shape) > FEW_VALUES]
    assert on_gpu.report.device == ("cpu" if case in ON_THE_CPU else "cuda")
    for name, expected in run(case, fields, store, CPU).outputs.items():
        assert_close(on_gpu.outputs[name].values, expected.values)

    directions = [transfer.direction for transfer in large]  # A real GPU's are not counted.
    inputs = sum(item.name in fields for item in task_of(case).inputs)
    assert directions.count("up") <= UPLOADS.get(case, inputs), large
    assert directions.count("down") <= DOWNLOADS.get(case, len(on_gpu.outputs)), large


@pytest.mark.parametrize("case", IMAGE_TO_IMAGE)
def test_cuda_agrees_on_a_batch_with_missing_pixels(case, cuda, store):
    fields = request(case)
    for name in fields.keys() & {"image", "guide"}:
        fields[name] = np.stack([photo(seed)[:20, :24] / 255 for seed in range(2)])
        fields[name][0, 5:8, 5:9] = np.nan
    if "mask" in fields:
        fields["mask"] = np.stack([fields["mask"][:20, :24]] * 2)
    on_gpu, on_cpu = (run(case, fields | {"batch": True}, store, device) for device in (cuda, CPU))
    assert on_gpu.report.device == "cuda"
    assert_close(on_gpu.outputs["image"].values, on_cpu.outputs["image"].values)
