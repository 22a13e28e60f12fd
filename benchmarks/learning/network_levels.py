"""The shipped ROF network on 4 megapixels, at each depth: PSNR in dB against the exact solution.

The image is the folder's first photo, enlarged five times.
"""

import numpy as np
from PIL import Image

import pdvision
from common import parser, photos, print_table, psnr
from pdvision.runtime.store import ModelStore


def main() -> None:
    photo = Image.fromarray(photos(parser(__doc__, "BSD68").parse_args().folder, 1)[0])
    f = np.asarray(photo.resize((5 * photo.width, 5 * photo.height)))[..., None]
    model = ModelStore().find("rof", "rof")
    trained = model.needs.level_count(model.card.recipe["data"]["crops"])
    served = model.needs.level_count(f.shape[:2])
    rows = []
    depths = range(trained - 1, served + 1)
    for weight in (0.75, 3.0):
        exact = pdvision.rof(f, weight=weight, method="solver").image
        answers = (model.apply(f, (weight, weight), levels=depth).clip(f.min(), f.max()) for depth in depths)
        rows.append([f"Weight {weight}", *(f"{psnr(answer, exact):.2f}" for answer in answers)])
    notes = {trained: ", the most in training", served: ", as served"}
    print_table(["Levels", *(f"{depth}{notes.get(depth, '')}" for depth in depths)], rows)


if __name__ == "__main__":
    main()
