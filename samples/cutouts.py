"""Makes the picture in docs/segmentation.md, from scikit-image's photos."""

import numpy as np
from PIL import Image, ImageDraw
from skimage import data

import pdvision
from make import HERE

HEIGHT, GAP = 200, 6
BOX = (50, 8, 290, 400)
STROKES = {
    1: [(30, 370, 30, 40, 130, 30), (470, 30, 570, 50, 560, 370, 450, 380)],
    2: [(200, 70, 290, 40, 380, 80, 290, 150, 280, 250, 130, 220, 180, 320, 330, 350, 440, 220)],
}


def on_grey(result: pdvision.Result) -> Image.Image:
    cutout = Image.fromarray(result.cutout)
    return Image.alpha_composite(Image.new("RGBA", cutout.size, "gainsboro"), cutout)


def main() -> None:
    portrait, coffee = data.astronaut(), data.coffee()
    boxed, stroked = Image.fromarray(portrait), Image.fromarray(coffee)
    x, y, width, height = BOX
    ImageDraw.Draw(boxed).rectangle((x, y, x + width, y + height), outline="lime", width=6)
    strokes = Image.new("L", stroked.size)
    for value, colour in ((1, "deepskyblue"), (2, "lime")):
        for line in STROKES[value]:
            ImageDraw.Draw(strokes).line(line, value, 6)
            ImageDraw.Draw(stroked).line(line, colour, 6)
    pictures = [
        boxed,
        on_grey(pdvision.segment(portrait, box=BOX, soft=True)),
        stroked,
        on_grey(pdvision.segment(coffee, np.array(strokes), soft=True)),
    ]
    pictures = [each.resize((HEIGHT * each.width // each.height, HEIGHT)) for each in pictures]
    lefts = np.cumsum([0, *(each.width + GAP for each in pictures)]).tolist()
    sheet = Image.new("RGB", (lefts[-1] - GAP, HEIGHT), "white")
    for left, picture in zip(lefts[:-1], pictures, strict=True):
        sheet.paste(picture, (left, 0))
    sheet.save(HERE.parent / "docs/plots/segmentation.jpg", quality=88)


if __name__ == "__main__":
    main()
