"""The time of both passes through the layer `rof`, and what the example in docs/layers.md gains.

The times are CPU time, for one BSD68 photo of 481 x 321 pixels in float32, with noise of σ = 0.1 at the first weight.
"""

import re
import time
from typing import Any

import torch

from common import ROOT, parser, photos, print_table
from pdvision_training.layers import rof

NOISE_AND_WEIGHT = ((0.1, 0.06), (0, 0.1), (0, 1))


def milliseconds(image: torch.Tensor, weight: float) -> list[str]:
    """Time the forward and the backward pass, with gradients for all three arguments."""
    inputs = [image.clone(), torch.tensor(float(weight)), torch.ones(2, *image.shape[2:])]
    started = time.process_time()
    loss = rof(*(tensor.requires_grad_() for tensor in inputs)).square().sum()
    solved = time.process_time()
    loss.backward()
    return [f"{1000 * seconds:.0f}" for seconds in (solved - started, time.process_time() - solved)]


def main() -> None:
    (photo,) = photos(parser(__doc__, "BSD68").parse_args().folder, 1)
    clean = torch.tensor(photo)[None, None]
    milliseconds(clean[..., :64, :64], 1)  # It compiles the solver.
    torch.manual_seed(0)
    rows = [
        [weight, *milliseconds(clean + noise * torch.randn_like(clean), weight)] for noise, weight in NOISE_AND_WEIGHT
    ]
    print_table(["Weight", "Forward, ms", "Backward, ms"], rows)

    page = (ROOT / "docs/layers.md").read_text(encoding="utf-8")
    example: dict[str, Any] = {}
    started = time.process_time()
    exec(re.findall(r"```python\n(.*?)^assert", page, re.DOTALL | re.MULTILINE)[0], example)
    learned = example["psnr"](example["denoise"](example["noisy"]))
    print(
        f"The manual's example takes {time.process_time() - started:.0f} s. On crops of its two test photos, "
        f"the learned weights give {learned:.2f} dB, and the best constant weight {example['constant']:.2f} dB."
    )


if __name__ == "__main__":
    main()
