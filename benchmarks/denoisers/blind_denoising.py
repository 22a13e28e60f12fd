"""`denoise` with no `sigma`, beside a Gaussian blur and OpenCV's non-local means, in dB.

Both peers get the best of their settings for each image, chosen against the truth. Results are rounded to 8 bits where
the input has them. The folder holds `real` (the CC crops) and `bsd68`. Simulated noise is seeded, on
twelve of the photos.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import pdvision
from common import parser, photos, print_table, psnr, read_photo, record_scores

Pairs = list[tuple[Any, Any]]


def in_bytes(values: Any) -> Any:
    return np.rint(255 * values.clip(0, 1)).astype(np.uint8)


def best_blur(noisy: Any, clean: Any) -> float:
    return max(
        psnr(cv2.GaussianBlur(noisy, (0, 0), width) / 255, clean) for width in (0.4, 0.6, 0.8, 1, 1.3, 1.7, 2.2, 3, 4)
    )


def best_non_local_means(noisy: Any, clean: Any) -> float:
    """Its strength doubles in two steps, from the noise's RMS down or up, for as long as that helps."""

    def score(step: int) -> float:
        strength = 255 * float(np.std(noisy / 255 - clean)) * 2 ** (step / 2)
        if noisy.ndim == 2:
            return psnr(cv2.fastNlMeansDenoising(noisy, None, strength) / 255, clean)
        return psnr(
            cv2.fastNlMeansDenoisingColored(noisy[..., ::-1].copy(), None, strength, strength)[..., ::-1] / 255, clean
        )

    best = score(0)
    for direction in (1, -1):
        step = direction
        while (found := score(step)) > best:
            best, step = found, step + direction
        if step != direction:
            break
    return best


def data_sets(folder: Path) -> Iterator[tuple[str, Pairs]]:
    scenes = sorted(folder.glob("real/*/noisy.png"))
    yield (
        "Real cameras, CC",
        [(in_bytes(read_photo(path, "RGB")), read_photo(path.with_name("mean.png"), "RGB")) for path in scenes],
    )
    clean, random = photos(folder / "bsd68", 12), np.random.default_rng(0)
    faint = [0.6 * cv2.GaussianBlur(photo, (0, 0), 1.5) ** 3 for photo in clean]
    yield "Photons behind a lens, 20 at full scale", [(in_bytes(random.poisson(20 * x) / 20), x) for x in faint]
    noisy = [in_bytes(x + random.normal(0, 0.05, x.shape)) for x in clean]
    saved = [cv2.imdecode(cv2.imencode(".jpg", y, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 0) for y in noisy]
    yield "σ = 13, saved as JPEG at 60", list(zip(saved, clean, strict=True))
    yield (
        "σ = 13, enlarged twice",
        [
            tuple(cv2.resize(x[:160, :160], None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC) for x in pair)
            for pair in zip(noisy, clean, strict=True)
        ],
    )


def main() -> None:
    options = parser(__doc__, "the denoising data")
    options.add_argument("--record", action="store_true", help="write the real cameras' score into the model's card")
    arguments, rows = options.parse_args(), []
    for name, pairs in data_sets(arguments.folder):
        scores = [
            [
                psnr(noisy / 255, clean),
                best_blur(noisy, clean),
                best_non_local_means(noisy, clean),
                psnr(pdvision.denoise(noisy).image / 255, clean),
            ]
            for noisy, clean in pairs
        ]
        *others, ours = np.mean(scores, 0)
        rows.append([name, *(f"{score:.2f}" for score in others), f"**{ours:.2f}**"])
        if arguments.record and len(rows) == 1:
            record_scores("denoise-blind-colour", {"real_noise_psnr": ours})
    print_table(["Noise", "Input", "Best blur", "Best non-local means", "pdvision"], rows)

    counts = [np.random.default_rng(0).poisson(flux, (256, 256)).astype(np.float32) for flux in (0.5, 5, 50)]
    changes = (f"{pdvision.denoise(image).image.mean() / image.mean() - 1:+.2%}" for image in counts)
    print(f"Flat Poisson noise at 0.5, 5 and 50 counts changes its mean by {', '.join(changes)}.")


if __name__ == "__main__":
    main()
