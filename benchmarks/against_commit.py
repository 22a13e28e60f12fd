"""The tasks beside an earlier commit's, each run by its own code through the public functions.

The input is one 481 x 321 sample. The two take turns, in fresh processes, and each keeps its shortest time.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from common import ROOT, noisy_sample, parser, print_table

MEASURE = """
import json, sys, timeit
import numpy as np
import pdvision

grey, colour = np.load(sys.argv[1]).values()
costs = np.square(grey / 255 - np.linspace(0.2, 0.7, 4)[:, None, None])
calls = {
    "rof": lambda: pdvision.rof(grey, weight=0.4, method="network"),
    "wrof": lambda: pdvision.wrof(grey, guide=grey, weight=0.4, method="network"),
    "tv-l1": lambda: pdvision.tv_l1(grey, method="network"),
    "denoise-grey": lambda: pdvision.denoise(grey, sigma=0.03),
    "denoise-colour": lambda: pdvision.denoise(colour, sigma=0.03),
    "denoise, grey, no sigma": lambda: pdvision.denoise(grey),
    "denoise, colour, no sigma": lambda: pdvision.denoise(colour),
    "rof, solver": lambda: pdvision.rof(grey, weight=0.4),
    "graph-cut": lambda: pdvision.graph_cut(costs[::3], weight=0.05),
    "mrf": lambda: pdvision.mrf(costs, weight=0.01),
    "stereo": lambda: pdvision.stereo(colour, np.roll(colour, -9, 1), max_disparity=63),
}
print(json.dumps({name: min(timeit.repeat(call, number=1, repeat=4)) for name, call in calls.items()}))
"""


def main() -> None:
    options = parser(__doc__)
    options.add_argument("commit")
    commit = options.parse_args().commit
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit, "service"])
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        inputs = Path(scratch, "inputs.npz")
        np.savez(inputs, *(noisy_sample(mode, (481, 321)) for mode in ("L", "RGB")))

        def measured(tree: Path) -> dict[str, float]:
            environment = os.environ | {"PYTHONPATH": str(tree / "service")}
            printed = subprocess.check_output([sys.executable, "-c", MEASURE, inputs], env=environment)
            return json.loads(printed.splitlines()[-1])

        turns = [[measured(tree) for tree in (Path(scratch), ROOT)] for _ in range(3)]
    rows = []
    for name in turns[0][0]:
        earlier, now = 1000 * np.min([[times[name] for times in turn] for turn in turns], 0)
        rows.append([f"`{name}`", f"{now:.0f}", f"{earlier:.0f}", f"{earlier / now:.2f}"])
    print_table(["Call", "ms", f"At {commit}, ms", "Times as fast"], rows)


if __name__ == "__main__":
    main()
