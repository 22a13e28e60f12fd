"""What the benchmarks share. Each prints Markdown, which `run.py` puts into `docs/benchmarks.md`."""

import argparse
import json
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pdvision.files import write_atomically
from pdvision.formats import image_files
from pdvision.runtime.store import SHIPPED

ROOT = Path(__file__).parent.parent
PAPER_WEIGHTS = (0.093, 0.19, 0.38, 0.75, 1.5, 3.0)
# Up to a weight of 1/4 TV-l1 returns its input, which would flatter a mean.
TV_WEIGHTS = {"rof": PAPER_WEIGHTS, "wrof": PAPER_WEIGHTS, "tv-l1": PAPER_WEIGHTS[2:]}
SAMPLE = Image.open(ROOT / "samples/cat.jpg").copy()  # Loaded now: threads would race to.


def parser(description: str | None, folder: str | None = None) -> argparse.ArgumentParser:
    """Return a parser whose help is the script's method. `folder` describes its data, if it takes any."""
    result = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if folder:
        result.add_argument("folder", type=Path, help=folder)
    return result


def read_photo(path: Path, mode: str = "L") -> NDArray[np.float32]:
    """Read a photo with values from 0 to 1."""
    return np.asarray(Image.open(path).convert(mode), np.float32) / 255


def photos(folder: Path, count: int | None = None) -> list[NDArray[np.float32]]:
    """Read a folder's photos in grey. `count` of them are taken evenly from the sorted list."""
    files = image_files(folder)
    chosen = np.linspace(0, len(files), count or len(files), endpoint=False).astype(int)
    return [read_photo(files[index]) for index in chosen]


def noisy_sample(mode: str, size: tuple[int, int]) -> NDArray[np.uint8]:
    """Return the sample photo at this (width, height), with noise of 8 grey levels."""
    values = np.asarray(SAMPLE.convert(mode).resize(size))
    noise = 8 * np.random.default_rng(0).standard_normal(values.shape, np.float32)
    return np.clip(values + noise, 0, 255).astype(np.uint8)


def memory(pid: int | str = "self", kind: str = "VmHWM") -> int:
    """Return a process's peak in bytes or, with VmRSS, what it holds now. Linux only."""
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().partition(f"{kind}:")[2].split()[0])


def psnr(a: NDArray[Any], b: NDArray[Any]) -> float:
    """Return the PSNR in dB, for a peak of 1."""
    return float(-10 * np.log10(max(np.mean(np.subtract(a, b, dtype=float) ** 2), 1e-12)))


def timed(work: Callable[..., Any], *inputs: Any, repeats: int = 3, **options: Any) -> tuple[float, Any]:
    """Run `work` several times, and return the shortest time in seconds and the result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = work(*inputs, **options)
        times.append(time.perf_counter() - started)
    return min(times), result


def geometric_mean(values: Any, axis: int | None = None) -> Any:
    return np.exp(np.mean(np.log(values), axis))


def best_in_bold(figures: Iterable[float], form: str, best: Callable[..., float] = min) -> list[str]:
    """Format figures that compete with each other, and make bold each one that reads as the best does."""
    values = list(figures)
    winner = format(best(values), form)
    cells = [format(value, form) for value in values]
    return [f"**{cell}**" if cell == winner else cell for cell in cells]


def print_table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is known."""
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def save_plot(figure: Any, name: str) -> None:
    """Write a figure into docs/plots."""
    with write_atomically(ROOT / f"docs/plots/{name}.png") as file:
        figure.savefig(file, format="png", dpi=80)


def record_scores(model: str, scores: dict[str, float]) -> None:
    """Add scores to a shipped model's card. Exporting the model again drops them."""
    path = SHIPPED / model / "card.json"
    card = json.loads(path.read_text(encoding="utf-8"))
    card["scores"] |= {name: round(float(score), 2) for name, score in scores.items()}
    path.write_text(json.dumps(card, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")
