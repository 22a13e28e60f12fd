"""Writes scikit-learn's 8 x 8 digits, with 64 columns of noise added, as a training half and a test half."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    random = np.random.default_rng(0)
    pixels, digits = load_digits(return_X_y=True)
    points = np.hstack([pixels, random.uniform(-8, 24, pixels.shape)])
    for name, half in zip(("training", "test"), np.array_split(random.permutation(len(points)), 2), strict=True):
        for kind, values in (("points", points), ("labels", digits)):
            (folder / name / kind).mkdir(parents=True, exist_ok=True)
            np.save(folder / name / kind / "digits.npy", values[half])


if __name__ == "__main__":
    main()
