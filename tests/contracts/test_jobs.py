"""What every job and model promises: a memory estimate from above, tiles without seams, and a way to stop."""

import ctypes
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from conftest import ROOT
from contracts.cases import prepared
from pdvision.runtime import model as runtime
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore
from pdvision.solvers.mrf.level_sets.lifted import lifted, zero_level
from pdvision.tasks import TASKS
from servers import STORE
from support import psnr

LEFT, RIGHT = (np.array(Image.open(ROOT / f"samples/{name}.jpg")) for name in ("left", "right"))
_UNCLAIMED = 8_000_000  # Bytes that come and go with any job, and that the server sets aside at its start.


def requests(height, width):
    random = np.random.default_rng(0)
    left, right = (np.tile(view, (3, 3, 1))[:height, :width] for view in (LEFT, RIGHT))
    noisy = np.uint8((left + random.normal(0, 9, left.shape)).clip(0, 255))
    grey, pair = noisy[..., 1], {"left": left[: height // 2], "right": right[: height // 2], "max_disparity": 15}

    def costs(labels):
        return np.square(
            grey[: height // 2] / np.float32(255) - np.linspace(0.2, 0.7, labels, dtype="f")[:, None, None]
        )

    few = {"max_iterations": 30}
    return {name: {"image": noisy} for name in TASKS} | {
        "rof": {"image": noisy, "weight": 0.02},
        "rof in float64": {"image": grey / 255, "tolerance": 1e-9, "weight": 1e-3, **few},
        "rof with holes": {"image": np.where(grey > 150, np.nan, grey.astype("f")), "weight": 5},
        "rof stack": {"image": noisy.transpose(2, 0, 1), "axes": "TYX", "weight": 0.02},
        "rof batch": {"image": grey.reshape(-1, height // 3, width // 4), "batch": True},
        "rof network": {"image": grey, "method": "network"},
        "wrof": {"image": noisy, "guide": grey, "weight": 0.02, "norm": "isotropic"},
        "tv-l1": {"image": grey, **few},
        "denoise": {"image": noisy},
        "tgv": {"image": grey, **few},
        "deblur": {"image": grey[: height // 2], "blur": 1},
        "deblur by the solver": {"image": noisy[: height // 2], "blur": 1, "noise": "poisson", **few},
        "inpaint": {"image": noisy[: height // 4], "mask": grey[: height // 4] > 150},
        "inpaint by patches": {
            "image": noisy,
            "mask": np.pad(np.ones((height // 2, width // 2)), [[height // 4], [width // 4]]),
        },
        "inpaint by the solver": {"image": grey, "mask": grey > 150, "regulariser": "tgv", **few},
        "graph-cut": {"costs": costs(2), "weight": 0.05},
        "segment": {"image": left, "box": (width // 4, height // 4, width // 2, height // 2)},
        "mrf": {"costs": costs(5), "weight": 0.01, **few},
        "mrf linear": {"costs": costs(4), "weight": 0.01, "pairwise": "linear"},
        "mrf regions": {
            "costs": costs(3),
            "regions": grey[: height // 2] // 64,
            "region_weight": 1,
            "max_iterations": 2,
        },
        "stereo": pair,
        "stereo solver": pair | {"method": "solver", "max_iterations": 3},
        "crf": {"features": random.random((10, height // 4, width // 4)), "model": "pn-potts", "max_iterations": 3},
        "cluster": {"points": random.normal(size=(2 * width, 2)), "max_iterations": 5},
    }


SMALL, LARGE = requests(48, 64), requests(600, 800)


def resident(kind):
    return 1024 * int(Path("/proc/self/status").read_text().partition(f"{kind}:")[2].split()[0])


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("name", LARGE)
def test_a_jobs_memory_estimate_is_an_upper_bound(name):
    prepared(name, SMALL[name]).run()
    if "network" in name:
        prepared(name, LARGE[name] | {"image": LARGE[name]["image"][:2]}).run()  # Opens the session of that depth.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before, job = resident("VmRSS"), prepared(name, LARGE[name])
    job.run()
    assert resident("VmHWM") - before <= job.memory + _UNCLAIMED


ENDLESS = {"tolerance": 0, "max_iterations": 10**9}


@pytest.mark.parametrize("name", SMALL)
def test_a_job_stops_when_progress_raises(name):
    """Those that iterate are stopped well into their work, and the others at their first chance."""
    iterates = name in ("rof", "wrof", "tv-l1", "rof stack", "rof in float64", "rof with holes", "cluster")
    calls = []

    def cancel(done):
        assert 0 <= done <= 1
        calls.append(done)
        if len(calls) > 3 * iterates:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        prepared(name, SMALL[name] | (ENDLESS if iterates else {}), progress=cancel).run()


@pytest.mark.parametrize(
    "name", [name for name, model in STORE.models.items() if model.card.tile_margin or "potts" in name]
)
def test_tiles_give_the_whole_images_answer(name, monkeypatch, random):
    model = ModelStore().models[name].in_floats()
    margin = model.card.tile_margin
    picture = np.tile(LEFT, (1, 3, 1))[100:132, : 4 * margin + 40] / 255
    if not isinstance(model, Model):
        features = random.random((model.card.channels or 9, *picture.shape[:2]))
        whole, model.tile_side = model.run(features), 2 * margin + 20
        for output, values in model.run_in_tiles(features).items():
            assert values == pytest.approx(whole[output], rel=1e-4, abs=1e-4)
        return
    inputs = (
        picture[..., : model.card.colours] + 0.1 * random.standard_normal((*picture.shape[:2], 1)),
        (0.1,) * model.needs.weight_channels(2),
    )
    if model.needs.lifted:
        costs = np.abs(picture[..., 1] - np.linspace(0, 1, 8)[:, None, None])
        image, weights = lifted(costs, np.full((2, *costs.shape[1:]), 0.1))
        inputs = image[..., None], (1, 1, 1), weights
    whole, model.tile_side = model.apply(*inputs), 2 * margin + 64
    monkeypatch.setattr(runtime, "_LIFTED_TILE_VOXELS", 9 * 48**2)
    assert len(model.tiles(inputs[0].shape[:-1])) > 1
    tiled = model.apply(*inputs)
    if model.needs.lifted:
        assert (
            np.mean(np.abs(zero_level(tiled[..., 0].astype("f")) - zero_level(whole[..., 0].astype("f"))) < 0.5) > 0.99
        )
    else:
        assert np.abs(tiled - whole).max() < 1 / 255
        assert psnr(tiled, whole) > 60


@pytest.mark.parametrize("name", ["denoise-colour", "denoise-blind-colour", "denoise-grey"])
def test_tiles_add_no_error_to_that_of_8_bit_networks(name, random):
    """The least change of its input moves such a network's rounding, so tiles and whole differ by that much."""
    model = ModelStore().models[name]
    margin = model.card.tile_margin
    picture = np.tile(LEFT, (1, 3, 1))[100:164, : 4 * margin, : model.card.colours] / 255
    noisy = picture + 0.1 * random.standard_normal(picture.shape)
    exact = model.in_floats().apply(noisy, (0.1,))
    whole = model.apply(noisy, (0.1,))
    model.tile_side = 3 * margin
    border = model.tiles(noisy.shape[:2])[1].core[1].start
    seam = np.s_[:, border - 4 : border + 4]
    assert psnr(model.apply(noisy, (0.1,))[seam], exact[seam]) > psnr(whole[seam], exact[seam]) - 0.5
