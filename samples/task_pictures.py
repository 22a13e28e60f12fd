"""Makes the pictures of docs/smoothing.md and docs/labelling.md."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

import pdvision
from make import HERE

PLOTS = HERE.parent / "docs/plots"
GAP, CAPTION = 6, 26  # pixels


def side_by_side(pictures: dict[str, NDArray[Any]]) -> Image.Image:
    """Return 8-bit pictures of one size in a row, each under its name."""
    height, width = next(iter(pictures.values())).shape[:2]
    sheet = Image.new("RGB", (len(pictures) * (width + GAP) - GAP, CAPTION + height), "white")
    for column, (name, picture) in enumerate(pictures.items()):
        left = column * (width + GAP)
        ImageDraw.Draw(sheet).text((left + width // 2, CAPTION // 2), name, "black", ImageFont.load_default(15), "mm")
        sheet.paste(Image.fromarray(picture), (left, CAPTION))
    return sheet


def smoothing() -> Image.Image:
    photo = np.array(Image.open(HERE / "cat.jpg"))[70:280, 130:310]
    return side_by_side(
        {
            "The photo": photo,
            "rof": pdvision.rof(photo).image,
            "wrof, as its own guide": pdvision.wrof(photo, guide=photo, contrast=0.03).image,
            "tv-l1, weight 2": pdvision.tv_l1(photo, weight=2).image,
            "tgv": pdvision.tgv(photo).image,
        }
    )


def labelling() -> Image.Image:
    rows, columns = np.indices((160, 220))
    shapes = 1 * (np.hypot(rows - 70, columns - 80) < 50) + 2 * ((abs(rows - 95) < 40) & (abs(columns - 140) < 55))
    levels = np.uint8([50, 100, 150, 200])
    noisy = levels[shapes] + np.random.default_rng(0).normal(0, 30, shapes.shape)
    costs = np.square((noisy - levels[:, None, None]) / 255)
    return side_by_side(
        {
            "Four grey levels, with noise": np.uint8(noisy.clip(0, 255)),
            "Each pixel's cheapest label": levels[costs.argmin(0)],
            "mrf": levels[pdvision.mrf(costs, weight=0.04).labels],
        }
    ).convert("L")


if __name__ == "__main__":
    smoothing().save(PLOTS / "smoothing.jpg", quality=88)
    labelling().save(PLOTS / "labelling.png")
