"""The time and peak memory of `pdvision rof` on a 2 GB ImageJ hyperstack, from file to file (Linux)."""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile

from common import noisy_sample, parser, timed

SHAPE = (60, 16, 2, 512, 512)


def main() -> None:
    parser(__doc__).parse_args()
    plane = noisy_sample("L", SHAPE[-2:]) / np.float32(255)
    with tempfile.TemporaryDirectory() as scratch:
        source, result = Path(scratch, "in.tif"), Path(scratch, "out.tif")
        planes = (np.roll(plane, shift // 2, 1) for shift in range(np.prod(SHAPE[:3])))
        tifffile.imwrite(source, planes, shape=SHAPE, dtype="float32", imagej=True, metadata={"axes": "TZCYX"})
        command = [sys.executable, "-m", "pdvision", "rof", source, "--weight", "0.01", "-o", result]
        seconds, _ = timed(subprocess.run, command, check=True, stdout=subprocess.DEVNULL, repeats=1)
        with tifffile.TiffFile(result) as written:
            assert (written.series[0].axes, written.series[0].shape) == ("TZCYX", SHAPE)
    peak = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    shape = " × ".join(map(str, SHAPE))
    print(f"{shape} float32 values at weight 0.01: {seconds:.0f} s, and {peak / 1e9:.2f} GB at most.")


if __name__ == "__main__":
    main()
