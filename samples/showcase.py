"""Makes the README's picture with the shipped models. The sky is brightened alike on both sides."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

import pdvision
from make import HERE, PLAYGROUND

SIZE, GAP, CAPTION = (300, 200), 6, 26


def main() -> None:
    sky, blurred = (
        data.hubble_deep_field()[330:480, 380:605],
        np.array(Image.open(PLAYGROUND / "blurred-cat.png"))[:200, :300],
    )
    coffee, left, right = (np.array(Image.open(PLAYGROUND / f"{name}.jpg")) for name in ("coffee", "left", "right"))
    strokes, marked = Image.new("L", coffee.shape[1::-1]), Image.fromarray(coffee)
    lines = {
        1: [(30, 370, 30, 40, 130, 30), (470, 30, 570, 50, 560, 370, 450, 380)],
        2: [(200, 70, 290, 40, 380, 80, 290, 150, 280, 250, 130, 220, 180, 320, 330, 350, 440, 220)],
    }
    for label, colour in ((1, "deepskyblue"), (2, "lime")):
        for line in lines[label]:
            ImageDraw.Draw(strokes).line(line, label, 6)
            ImageDraw.Draw(marked).line(line, colour, 6)
    cutout = Image.fromarray(pdvision.segment(coffee, scribbles=np.array(strokes)).cutout)
    columns = {
        "denoise (a telescope's own noise)": [
            np.uint8(255 * (each / 255) ** 0.5) for each in (sky, pdvision.denoise(sky).image)
        ],
        "deblur": (blurred, pdvision.deblur(blurred).image),
        "segment": (marked, Image.alpha_composite(Image.new("RGBA", cutout.size, "gainsboro"), cutout)),
        "stereo": (left, pdvision.stereo(left, right, min_disparity=8, max_disparity=63).preview),
    }
    sheet = Image.new("RGB", (len(columns) * (SIZE[0] + GAP) - GAP, CAPTION + 2 * SIZE[1] + GAP), "white")
    for column, (name, pictures) in enumerate(columns.items()):
        x = column * (SIZE[0] + GAP)
        ImageDraw.Draw(sheet).text((x + SIZE[0] // 2, CAPTION // 2), name, "black", ImageFont.load_default(17), "mm")
        for row, picture in enumerate(pictures):
            sheet.paste(Image.fromarray(np.asarray(picture)).resize(SIZE), (x, CAPTION + row * (SIZE[1] + GAP)))
    sheet.save(HERE.parent / "docs/plots/showcase.jpg", quality=90)


if __name__ == "__main__":
    main()
