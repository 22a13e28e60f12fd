"""`denoise` with no `sigma`, beside a Gaussian blur and OpenCV's non-local means, in dB.

Each peer gets the one setting that is best for the set, chosen against the truth on up to eight of its images. All
results have 8 bits. The folder holds `real` (the CC crops), `sidd-test`, `w2s-test` and `bsd68`. Simulated noise is
seeded, on twelve of the photos or on W2S's means.
"""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

import pdvision
from common import parser, photos, print_table, psnr, read_photo, record_scores

Picture = NDArray[np.uint8]
Pairs = list[tuple[Picture, NDArray[Any]]]  # The noisy picture, and the truth from 0 to 1.
BLUR_WIDTHS = (0.5, 0.6, 0.7, 0.8, 1, 1.2, 1.4, 1.7, 2, 2.4, 2.8, 3.4, 4)
STRENGTHS = (0.5, 0.7, 1, 1.4, 2)  # Of non-local means, as multiples of each image's true noise RMS.
RECORDED = {"Cameras, CC": "denoise-blind-colour", "Phones, SIDD": "noise-tone", "Widefield, W2S": "denoise-blind-grey"}


def in_bytes(values: NDArray[Any]) -> Picture:
    return np.rint(255 * values.clip(0, 1)).astype(np.uint8)


def blur(noisy: Picture, clean: NDArray[Any], width: float) -> NDArray[Any]:
    return cv2.GaussianBlur(noisy, (0, 0), width)


def non_local_means(noisy: Picture, clean: NDArray[Any], multiple: float) -> NDArray[Any]:
    strength = multiple * float(np.std(noisy - 255 * clean))
    if noisy.ndim == 2:
        return cv2.fastNlMeansDenoising(noisy, None, strength)
    return cv2.fastNlMeansDenoisingColored(noisy[..., ::-1].copy(), None, strength, strength)[..., ::-1]


def at_its_best(peer: Callable[..., NDArray[Any]], settings: Sequence[float], pairs: Pairs) -> float:
    """Return the peer's mean PSNR with the best of the settings."""

    def score(setting: float, pairs: Pairs) -> float:
        return float(np.mean([psnr(peer(noisy, clean, setting) / 255, clean) for noisy, clean in pairs]))

    some = pairs[:: -(-len(pairs) // 8)]
    return score(max(settings, key=lambda setting: score(setting, some)), pairs)


def real_pairs(folder: Path, mode: str) -> Pairs:
    pairs = []
    for scene in sorted(folder.iterdir()):
        noisy, mean = (read_photo(next(scene.glob(f"{name}.*")), mode) for name in ("noisy", "mean"))
        pairs.append((in_bytes(noisy), mean))
    return pairs


def data_sets(folder: Path) -> Iterator[tuple[str, Pairs]]:
    widefield = real_pairs(folder / "w2s-test", "L")
    yield "Cameras, CC", real_pairs(folder / "real", "RGB")
    yield "Phones, SIDD", real_pairs(folder / "sidd-test", "RGB")
    yield "Widefield, W2S", widefield

    random = np.random.default_rng(0)
    specimens = [cv2.resize(mean, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for _, mean in widefield]
    yield "Photons, 40 at full scale", [(in_bytes(random.poisson(40 * light) / 40), light) for light in specimens]
    grains = [cv2.GaussianBlur(random.poisson(15 * light) / 15 - light, (0, 0), 0.8) for light in specimens]
    spread = [(in_bytes(light + grain), light) for light, grain in zip(specimens, grains, strict=True)]
    yield "Photons, 15 at full scale, spread by 0.8 pixels", spread

    with_noise = [(in_bytes(x + random.normal(0, 0.05, x.shape)), x) for x in photos(folder / "bsd68", 12)]
    saved, enlarged = [], []
    for noisy, clean in with_noise:
        saved.append((cv2.imdecode(cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 0), clean))
        corners = noisy[:160, :160], clean[:160, :160]
        enlarged.append(tuple(cv2.resize(x, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC) for x in corners))
    yield "Grey photos, σ = 13, saved as JPEG at 60", saved
    yield "Grey photos, σ = 13, enlarged twice", enlarged


def main() -> None:
    options = parser(__doc__, "the denoising data")
    options.add_argument("--record", action="store_true", help="write the scores on real noise into the models' cards")
    arguments = options.parse_args()
    rows = []
    for name, pairs in data_sets(arguments.folder):
        before = np.mean([psnr(noisy / 255, clean) for noisy, clean in pairs])
        blurred = at_its_best(blur, BLUR_WIDTHS, pairs)
        averaged = at_its_best(non_local_means, STRENGTHS, pairs)
        ours = np.mean([psnr(pdvision.denoise(noisy).image / 255, clean) for noisy, clean in pairs])
        scores = (f"{score:.2f}" for score in (before, blurred, averaged, ours))
        rows.append([name, len(pairs), *scores, f"{ours - blurred:+.2f}"])
        if arguments.record and name in RECORDED:
            record_scores(RECORDED[name], {"real_noise_psnr": ours})
    print_table(["Noise", "Images", "Input", "Blur", "Non-local means", "pdvision", "Over the blur"], rows)


if __name__ == "__main__":
    main()
