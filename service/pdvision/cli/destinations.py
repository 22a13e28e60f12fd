"""Where the command writes each output, and under which name."""

import itertools
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pdvision.errors import InputError
from pdvision.formats import Format
from pdvision.pipeline.delivery import Delivery

FORMATS: dict[str, Format] = {
    ".png": "png",
    ".tif": "tiff",
    ".tiff": "tiff",
    ".npy": "npy",
    ".pfm": "pfm",
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
    ".webp": "webp",
    ".ply": "ply",
}


@dataclass(frozen=True)
class Destination:
    """The file or the folder of one output. `suffix` tells its files from those of the other outputs there."""

    output: str
    path: Path
    is_folder: bool
    suffix: str
    delivery: Delivery

    @property
    def was_typed(self) -> bool:
        """Whether the user gave the file's very name, and so means to replace a file of that name."""
        return not self.is_folder and not self.suffix

    def file(self, stem: str, kind: Format) -> Path:
        """Return the file for the result of the input with this stem."""
        if self.is_folder:
            return self.path / f"{stem}{self.suffix}.{kind}"
        return self.path.with_stem(self.path.stem + self.suffix)


def _format_of_file(path: Path, asked: Format | None) -> Format:
    kind = FORMATS.get(path.suffix.lower())
    if kind is None:
        raise InputError("invalid_option", f"It must end in {', '.join(FORMATS)}, or in / for a folder.", "-o")
    if asked not in (None, kind):
        raise InputError("conflicting_options", "It differs from the extension of -o. Leave it out.", "--format")
    return kind


def _is_folder(out: str, several_inputs: bool) -> bool:
    path = Path(out)
    if path.is_dir():
        return True
    if not several_inputs and not out.endswith(("/", os.sep)):
        return False
    if path.exists() or path.suffix.lower() in FORMATS:
        raise InputError("invalid_option", "With several inputs it must be a folder.", "-o")
    return True


def destinations(
    outputs: tuple[str, ...], outs: list[str], several_inputs: bool, delivery: Delivery
) -> list[Destination]:
    """Pair the outputs with the values of -o, of which there is one for each or one for all."""
    if len(outputs) == 1:
        outs = outs[-1:]
    repeated = len({os.path.abspath(out) for out in outs}) < len(outs)
    if repeated or len(outs) not in (1, len(outputs)):
        raise InputError("conflicting_options", "Give it once, or another one for each --output.", "-o")
    found = []
    for output, out in zip(outputs, itertools.cycle(outs)):
        is_folder = _is_folder(out, several_inputs)
        kind = delivery.format if is_folder else _format_of_file(Path(out), delivery.format)
        suffix = f"-{output}" if len(outs) < len(outputs) else ""
        found.append(Destination(output, Path(out), is_folder, suffix, delivery.model_copy(update={"format": kind})))
    return found


def output_stems(files: list[Path]) -> list[str]:
    """Return each file's stem or, where two share one, its whole name."""
    sharing = Counter(file.stem.lower() for file in files)
    stems = [file.stem if sharing[file.stem.lower()] == 1 else file.name for file in files]
    for stem, count in Counter(stem.lower() for stem in stems).items():
        if count > 1:
            detail = f"Several inputs would be written as {stem}. Give each folder its own run."
            raise InputError("repeated_field", detail)
    return stems
