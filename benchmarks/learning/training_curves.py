"""What the shipped TV and denoising networks took to train, from their checkpoints. Draws their validation curves."""

from matplotlib.figure import Figure

from common import ROOT, parser, print_table, save_plot
from pdvision_training.checkpoint import Checkpoint

MODELS = ("rof", "wrof", "tv-l1", "denoise-grey", "denoise-colour", "denoise-blind-grey", "denoise-blind-colour")


def main() -> None:
    parser(__doc__).parse_args()
    figure = Figure(figsize=(16, 2.6), layout="constrained")
    rows = []
    for name, axis in zip(MODELS, figure.subplots(1, len(MODELS)), strict=True):
        state = Checkpoint.load(ROOT / f"training/checkpoints/{name}.pt")
        thousands = [evaluation.step / 1000 for evaluation in state.history]
        axis.plot(thousands, [evaluation.score for evaluation in state.history], ".-")
        axis.set(title=name, xlabel="Thousand steps")
        parameters = sum(tensor.numel() for tensor in state.weights.values())
        rows.append([f"`{name}`", f"{parameters:,}", f"{state.step:,}", f"{state.minutes:.0f}", state.hardware])
    figure.axes[0].set(ylabel="Validation PSNR, dB")
    save_plot(figure, "training")
    print_table(["Model", "Parameters", "Steps", "Minutes", "Trained on"], rows)
    print("![Validation PSNR against training steps](../plots/training.png)")


if __name__ == "__main__":
    main()
