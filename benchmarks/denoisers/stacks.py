"""`denoise` on stacks with white noise of σ = 25, with no `sigma`: with its neighbours, and with `neighbours=0`.

clips   the folders of frames in DATA/video, in grey and in colour; also draws docs/plots/stack.png
volume  DATA/volumes/mni152.tif, beside the bm4d package, which is told the true σ
memory  the peak of `pdvision denoise` on a time-lapse of 2 GB, from file to file (Linux). To save an hour, only its
        first and last twelve frames hold a noisy scene. The others are blank, and are read and written all the same

Scores are over all frames, the first and last too.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from matplotlib.figure import Figure
from numpy.typing import NDArray

import pdvision
from common import noisy_sample, parser, print_table, psnr, read_photo, save_plot, timed
from pdvision.formats import image_files

SIGMA = 25 / 255
TIME_LAPSE = (1000, 1024, 1024)
HEADER = ["Stack", "Alone, dB", "With neighbours, dB", "Gain", "Alone, s", "With neighbours, s"]


def with_noise(clean: NDArray[Any]) -> NDArray[Any]:
    return clean + SIGMA * np.random.default_rng(0).standard_normal(clean.shape, np.float32)


def compared(name: str, clean: NDArray[Any], axes: str) -> tuple[list[str], list[NDArray[Any]]]:
    """Return a row of the table, and the noisy stack with its two results."""
    noisy = with_noise(clean)
    pdvision.denoise(noisy[0])  # Opens the models.
    runs = [timed(pdvision.denoise, noisy, axes=axes, repeats=1, **more) for more in ({"neighbours": 0}, {})]
    results = [result.image.clip(0, 1) for _, result in runs]
    alone, together = (psnr(result, clean) for result in results)
    times = (f"{seconds:.1f}" for seconds, _ in runs)
    return [name, f"{alone:.2f}", f"{together:.2f}", f"{together - alone:+.2f}", *times], [noisy, *results]


def draw(stacks: list[list[NDArray[Any]]]) -> None:
    figure = Figure(figsize=(10.5, 2.8 * len(stacks)), layout="constrained")
    for row, versions in zip(figure.subplots(len(stacks), 3, squeeze=False), stacks, strict=True):
        for panel, stack, title in zip(row, versions, ("Noisy", "Alone", "With neighbours"), strict=True):
            panel.imshow(stack[len(stack) // 2, 60:240, 60:300], cmap="gray", vmin=0, vmax=1)
            panel.set_title(title)
            panel.axis("off")
    save_plot(figure, "stack")


def clips(folder: Path) -> None:
    rows, grey_stacks = [], []
    for clip in sorted((folder / "video").iterdir()):
        for mode, kind, axes in (("L", "grey", "TYX"), ("RGB", "colour", "TYXS")):
            clean = np.stack([read_photo(path, mode) for path in image_files(clip)])
            row, stacks = compared(f"{clip.name}, {kind}", clean, axes)
            rows.append(row)
            if kind == "grey":
                grey_stacks.append(stacks)
    print_table(HEADER, rows)
    draw(grey_stacks)


def volume(folder: Path) -> None:
    from bm4d import bm4d

    clean = tifffile.imread(folder / "volumes/mni152.tif") / np.float32(255)
    row, (noisy, *_) = compared("The brain", clean, "ZYX")
    print_table(HEADER, [row])
    seconds, result = timed(bm4d, noisy, SIGMA, repeats=1)
    print(f"bm4d reaches {psnr(result.clip(0, 1), clean):.2f} dB in {seconds:.0f} s.")


def memory(folder: Path) -> None:
    count, *space = TIME_LAPSE
    scene = noisy_sample("L", (space[1], space[0])).astype(np.uint16)
    random = np.random.default_rng(0)

    def frame(number: int) -> NDArray[np.uint16]:
        is_lit = min(number, count - 1 - number) < 12
        return random.poisson(np.roll(scene, number, 1) / 8).astype(np.uint16) if is_lit else 0 * scene

    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "in.tif")
        frames = map(frame, range(count))
        tifffile.imwrite(source, frames, shape=TIME_LAPSE, dtype="uint16", imagej=True, metadata={"axes": "TYX"})
        command = [sys.executable, "-m", "pdvision", "denoise", source, "-o", Path(scratch, "out.tif")]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        size = source.stat().st_size
    peak = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    print(f"A time-lapse of {size / 1e9:.2f} GB takes {peak / 1e9:.2f} GB at most, {peak / size:.2f} times its size.")


def main() -> None:
    parts = {part.__name__: part for part in (clips, volume, memory)}
    options = parser(__doc__)
    options.add_argument("part", choices=parts)
    options.add_argument("folder", type=Path, metavar="DATA")
    arguments = options.parse_args()
    parts[arguments.part](arguments.folder)


if __name__ == "__main__":
    main()
