"""Denoising quality and speed. Noise is seeded and not clipped; results are clipped to [0, 1].

grey    BSD68, with sigma given and without it
colour  the photos that the recipe set aside before training; give the training folder
speed   beside the bm3d package, on three BSD68 photos
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage.metrics import structural_similarity

import pdvision
from common import ROOT, parser, photos, print_table, psnr, read_photo, record_scores, timed
from pdvision_training.datasets.folder import split
from pdvision_training.recipe import read_recipe

Scores = dict[str, float]
PUBLISHED = {15: (31.66, 31.08), 25: (29.21, 28.57), 50: (26.28, 25.62)}


def with_noise(clean: NDArray[Any], sigma: int, seed: int) -> NDArray[Any]:
    return clean + sigma / 255 * np.random.default_rng([sigma, seed]).standard_normal(clean.shape, np.float32)


def denoised(noisy: NDArray[Any], **options: Any) -> NDArray[Any]:
    return pdvision.denoise(noisy, **options).image.clip(0, 1)


def print_clean(scores: list[float]) -> None:
    """An untouched photo counts as 60 dB, which is about what rounding to 8 bits leaves."""
    untouched, mean = f"{sum(score > 100 for score in scores)} of {len(scores)}", np.minimum(scores, 60).mean()
    print(f"Clean photos: {untouched} untouched, a mean of {mean:.1f} dB, and {min(*scores, 60):.1f} at worst.")


def grey(folder: Path) -> Scores:
    images, rows, scores = photos(folder), [], {}
    for sigma, published in PUBLISHED.items():
        measured = []
        for seed, clean in enumerate(images):
            noisy = with_noise(clean, sigma, seed)
            result = denoised(noisy, sigma=sigma / 255)
            similarity = structural_similarity(
                result, clean, data_range=1, gaussian_weights=True, use_sample_covariance=False
            )
            measured.append([psnr(result, clean), similarity, psnr(denoised(noisy), clean)])
        given, similarity, estimated = np.mean(measured, 0)
        rows.append([sigma, f"{given:.2f}", f"{similarity:.4f}", f"{estimated:.2f}", *published])
        scores[f"bsd68_psnr_sigma_{sigma}"] = given
    print_table(["σ, of 255", "PSNR", "SSIM", "PSNR, without `sigma`", "The paper", "BM3D, published"], rows)
    print_clean([psnr(denoised(clean), clean) for clean in images])
    return scores


def colour(folder: Path) -> Scores:
    recipe = read_recipe(ROOT / "training/recipes/denoise-colour.toml")
    measured, changes = [], []
    for seed, path in enumerate(split(folder, recipe.data).set_aside):
        clean = read_photo(path, "RGB")
        noisy = with_noise(clean, 25, seed)
        measured.append([psnr(denoised(noisy, sigma=25 / 255, model=name), clean) for name in (None, "denoise-grey")])
        changes.append(psnr(denoised(clean), clean))
    together, apart = np.mean(measured, 0)
    print(f"σ = 25 on {len(measured)} photos: {together:.2f} dB; the grey model on each channel, {apart:.2f}.")
    print_clean(changes)
    return {"set_aside_psnr_sigma_25": together}


def speed(folder: Path) -> Scores:
    from bm3d import bm3d

    measured = []
    for seed, clean in enumerate(photos(folder, 3)):
        noisy = with_noise(clean, 25, seed)
        runs = timed(denoised, noisy, sigma=25 / 255), timed(bm3d, noisy, 25 / 255, repeats=1)
        measured.append([[seconds, psnr(result.clip(0, 1), clean)] for seconds, result in runs])
    means = zip(("pdvision", "bm3d"), np.mean(measured, 0), strict=True)
    print_table(
        ["σ = 25", "Seconds", "PSNR"], ([name, f"{seconds:.2f}", f"{score:.2f}"] for name, (seconds, score) in means)
    )
    return {}


def main() -> None:
    parts = {part.__name__: part for part in (grey, colour, speed)}
    options = parser(__doc__)
    options.add_argument("part", choices=parts)
    options.add_argument("folder", type=Path)
    options.add_argument("--record", action="store_true", help="write the scores into the model's card")
    arguments = options.parse_args()
    scores = parts[arguments.part](arguments.folder)
    if arguments.record:
        record_scores(f"denoise-{arguments.part}", scores)


if __name__ == "__main__":
    main()
