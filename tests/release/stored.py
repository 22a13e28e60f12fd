"""A small recipe of each kind, and a request that its model answers.

Run as a program with a zip file's name and some kinds, it stores each recipe with its checkpoint, its model folder and
that answer. `c0f99dc.zip` is what it wrote at that release. `c5c2f01.zip` holds the `LATER_KINDS` without answers, and
for each optimiser the weights that this release reached by resuming to step 12.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import pdvision
from pdvision_export.cli import main as export
from pdvision_training.cli import main as train

PHOTO = np.array(Image.open(Path(__file__).parents[2] / "samples/cat.jpg").reduce(6))[:48, :72]
GREY = PHOTO.mean(2) / 255
NOISY = GREY + 0.1 * np.random.default_rng(0).standard_normal(GREY.shape)
POINTS = np.random.default_rng(0).normal(np.arange(30)[:, None] % 3, 0.1, (30, 3))
PAIR = PHOTO[:, :64], PHOTO[:, 4:68]

_TINY = "iterations = [1], features = 4, encoder_layers = 0"
_TV = f"network = {{channels = 4, {_TINY}}}\ndata = {{crops = [16], crops_per_image = 1, weights_per_crop = 1}}"
_DENOISER = f"network = {{levels = 2, patch = 2, channels = 8, update_features = true, {_TINY}}}\nloss = {{l2 = 1}}"
_FEW = "samples = 2, validation = 1, crop = 16"


def _network(function, *inputs, **options):
    return lambda **model: getattr(pdvision, function)(*inputs, **options, **model)


# Each name has its task, the rest of its recipe, its data folder, and its request.
KINDS = {
    "rof": ("rof", _TV, "photos", _network("rof", GREY, weight=0.1)),
    "wrof": (
        "wrof",
        _TV.replace("channels", 'form = "paper", channels'),
        "photos",
        _network("wrof", GREY, GREY, weight=1),
    ),
    "tv-l1": ("tv-l1", _TV, "photos", _network("tv_l1", GREY)),
    "denoise": ("denoise", _DENOISER + "\ndata = {crops = [16]}", "photos", _network("denoise", NOISY)),
    "pairs": ("denoise", _DENOISER + "\ndata = {crops = [16], pairs = true}", "pairs", _network("denoise", NOISY)),
    "lifted": (
        "mrf",
        f"network = {{axes = 3, channels = 3, {_TINY}}}\ndata = {{crops = [8], batch = 1}}",
        "scenes",
        _network("mrf", np.abs(GREY - np.linspace(0, 1, 5)[:, None, None]), pairwise="linear", weight=0.1),
    ),
    "labeller": (
        "crf",
        f'network = {{channels = 4, windows = true}}\ndata = {{synthetic = "blobs", {_FEW}}}',
        None,
        _network("crf", features=np.stack([GREY, 1 - GREY] * 2)[:, :12, :12]),
    ),
    "grey-levels": (
        "crf",
        f'network = {{form = "grey-levels", channels = 1, labels = 8}}\ndata = {{synthetic = "shapes", {_FEW}}}',
        None,
        _network("crf", GREY),
    ),
    "matcher": (
        "stereo",
        f'network = {{form = "matcher", labels = 16, width = 8}}\ndata = {{{_FEW}}}',
        "scenes",
        _network("stereo", *PAIR, max_disparity=7),
    ),
    "potts": (
        "stereo",
        f'network = {{form = "stereo-potts", labels = 8}}\ndata = {{{_FEW}}}',
        "scenes",
        _network("stereo", *PAIR, max_disparity=7),
    ),
    "feature-weights": (
        "cluster",
        'network = {form = "feature-weights"}',
        "points",
        _network("cluster", POINTS),
    ),
    "one-weight": (
        "cluster",
        f'network = {{form = "one-weight"}}\ndata = {{synthetic = "clusters", {_FEW}}}',
        None,
        _network("cluster", POINTS),
    ),
}

_MIX = "mix = {white = 1, camera = 1, clean = 1}"
_CONVOLVING = f'network = {{channels = 4, layers = 1, width = 4}}\ndata = {{synthetic = "blobs", {_FEW}}}'
OPTIMISERS = ("soap", "adam", "sgd")
LATER_KINDS = {
    "blind": (
        "denoise",
        _DENOISER.replace("l2", "psnr") + f"\ndata = {{crops = [32], {_MIX}}}",
        "photos",
        _network("denoise", NOISY),
    ),
    "noise-level": (  # It takes the place of the shipped estimator.
        "noise-level",
        f"network = {{width = 4}}\ndata = {{samples = 8, crop = 32, batch = 4, {_MIX}}}",
        "photos",
        lambda model, **options: pdvision.denoise(NOISY, **options),
    ),
    "finish": (
        "stereo",
        'network = {form = "matcher", labels = 16, width = 8, finish = 8}\n'
        "data = {samples = 2, validation = 1, crop = 32, drawn = 0.5}\nlearning = {hinge = 0}",
        "scenes",
        _network("stereo", *PAIR, max_disparity=7),
    ),
    **dict.fromkeys(OPTIMISERS, ("crf", _CONVOLVING, None, KINDS["labeller"][3])),
}
_ALL_KINDS = KINDS | LATER_KINDS
# Plain gradient descent has no state, which keeps the larger checkpoints small.
_OPTIMISER_OF = {"noise-level": "sgd", "finish": "sgd", "adam": "adam", "sgd": "sgd"}


def write_data():
    """Into the current folder."""
    files = {"photos/a.npy": GREY, "pairs/noisy/a.npy": NOISY, "pairs/clean/a.npy": GREY}
    files |= {"points/points/a.npy": POINTS, "points/labels/a.npy": np.arange(30) % 3}
    files |= {"scenes/a/left.png": PAIR[0], "scenes/a/right.png": PAIR[1]}
    files["scenes/a/disp.png"] = np.full((48, 64), 4 * 256, np.uint16)
    for name, values in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        np.save(name, values) if name.endswith("npy") else Image.fromarray(values).save(name)


def training_arguments(name):
    data = ["--data", _ALL_KINDS[name][2]] if _ALL_KINDS[name][2] else []
    return [f"stored/{name}.toml", "--checkpoint", f"stored/{name}.pt", "--cache", "cache", "--threads", "1", *data]


def answer(name, models):
    result = _ALL_KINDS[name][3](model=name, models=models, device="cpu")
    return next(values for output, values in vars(result).items() if output in ("image", "labels", "disparity"))


def _store(archive, names):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_data()
        Path("stored").mkdir()
        for name in names:
            task, recipe, data, _ = _ALL_KINDS[name]
            schedule = f'training = {{steps = 3, optimiser = "{_OPTIMISER_OF.get(name, "soap")}"}}'
            Path(f"stored/{name}.toml").write_text(f'format = 1\ntask = "{task}"\n{recipe}\n{schedule}\n')
            assert train(training_arguments(name)) == 0
            Path(f"stored/{name}.png").unlink()
            int8 = ["--int8", data] if name == "denoise" else []
            assert export([f"stored/{name}.pt", "-o", f"stored/models/{name}", *int8]) == 0
            np.save(f"stored/{name}.npy", answer(name, f"stored/models/{name}"))
        shutil.make_archive(str(archive.with_suffix("")), "zip", "stored")


if __name__ == "__main__":
    _store(Path(sys.argv[1]).absolute(), sys.argv[2:])
