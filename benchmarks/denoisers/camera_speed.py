"""The time of `denoise` with no settings on a camera's photo of 1536 × 1536, which is nine of the CC crops.

OpenCV's colour non-local means runs with its default windows, on as many threads. The two take three turns each.
"""

import cv2
import numpy as np

import pdvision
from common import parser, timed
from pdvision.threads import THREADS


def main() -> None:
    folder = parser(__doc__, "the CC crops").parse_args().folder
    cv2.setNumThreads(THREADS)
    crops = [cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in sorted(folder.glob("*/noisy.png"))]
    photo = np.vstack([np.hstack(crops[first : first + 3]) for first in (0, 3, 6)])
    denoisers = pdvision.denoise, cv2.fastNlMeansDenoisingColored
    ours, peer = np.min([[timed(denoiser, photo, repeats=1)[0] for denoiser in denoisers] for _ in range(3)], 0)
    print(f"pdvision takes {ours:.2f} s, and non-local means {peer:.2f} s: a ratio of {ours / peer:.2f}.")


if __name__ == "__main__":
    main()
