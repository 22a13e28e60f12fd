"""Runs a task on files. One bad file does not stop the rest, and no input is overwritten."""

import dataclasses
import itertools
import json
import os
import signal
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pdvision.cli.partners import Partners, left_and_right
from pdvision.errors import InputError
from pdvision.files import write_atomically
from pdvision.formats import Format, image_files, write
from pdvision.pipeline.delivery import Delivery, delivered_report
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Context, PreparedJob, Task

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


def describe(error: Exception) -> str:
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)


def _listed(paths: list[Path], table: bool) -> list[Path]:
    files = [file for path in paths for file in (image_files(path, table=table) if path.is_dir() else [path])]
    if not files:
        raise InputError("missing_field", "Name a file, or a folder with image files in it.")
    return list(dict.fromkeys(files))


def _output_stems(files: list[Path]) -> list[str]:
    """Each file's stem or, where two share one, its whole name."""
    sharing = Counter(file.stem.lower() for file in files)
    stems = [file.stem if sharing[file.stem.lower()] == 1 else file.name for file in files]
    ((stem, count),) = Counter(stem.lower() for stem in stems).most_common(1)
    if count > 1:
        raise InputError("repeated_field", f"Several inputs would be written as {stem}. Give each folder its own run.")
    return stems


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every link to a file."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else None


def _format_of_file(out: Path, asked: Format | None) -> Format:
    kind = FORMATS.get(out.suffix.lower())
    if kind is None:
        raise InputError("invalid_option", f"It must end in {', '.join(FORMATS)}, or in / for a folder.", "-o")
    if asked not in (None, kind):
        raise InputError("conflicting_options", "It differs from the extension of -o. Leave it out.", "--format")
    return kind


@dataclasses.dataclass(frozen=True)
class _Destination:
    """Of one output: a file, or a folder. `suffix` tells it from the other outputs there."""

    output: str
    path: Path
    is_folder: bool
    suffix: str
    delivery: Delivery

    def file(self, stem: str, kind: Format) -> Path:
        if self.is_folder:
            return self.path / f"{stem}{self.suffix}.{kind}"
        return self.path.with_stem(self.path.stem + self.suffix)


def _destinations(names: tuple[str, ...], outs: list[str], several: bool, delivery: Delivery) -> list[_Destination]:
    outs = outs[-1:] if len(names) == 1 else outs
    if len(outs) not in (1, len(names)) or len(set(map(os.path.abspath, outs))) < len(outs):
        raise InputError("conflicting_options", "Give it once, or another one for each --output.", "-o")
    found = []
    for name, out in zip(names, itertools.cycle(outs)):
        target = Path(out)
        to_folder = several or target.is_dir() or out.endswith(("/", os.sep))
        if to_folder and not target.is_dir() and (target.exists() or target.suffix.lower() in FORMATS):
            raise InputError("invalid_option", "With several inputs it must be a folder.", "-o")
        kind = delivery.format if to_folder else _format_of_file(target, delivery.format)
        suffix = f"-{name}" if len(outs) < len(names) else ""
        found.append(_Destination(name, target, to_folder, suffix, delivery.model_copy(update={"format": kind})))
    return found


def _write_results(
    task: Task[Any], job: PreparedJob, stem: str, destinations: list[_Destination], inputs: set[Any]
) -> tuple[list[Path], Report]:
    """The files are opened before the work, so that none is wasted on a place that cannot be written."""
    kinds = [place.delivery.format_of(task, job, place.output) for place in destinations]
    files = [place.file(stem, kind) for place, kind in zip(destinations, kinds, strict=True)]
    if inputs.intersection(map(_identity, files)):
        raise InputError("invalid_option", "The result would overwrite an input. Write it elsewhere.", "-o")
    with ExitStack() as opened:
        streams = [opened.enter_context(write_atomically(file)) for file in files]
        answer = job.run()
        for stream, place, kind in zip(streams, destinations, kinds, strict=True):
            write(stream, answer.outputs[place.output], kind, place.delivery.jpeg_quality)
    return files, delivered_report(
        answer, {place.output: kind for place, kind in zip(destinations, kinds, strict=True)}
    )


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """So that a file being written is removed."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def run_on_files(
    task: Task[Any], paths: list[Path], fields: Mapping[str, Any], outs: list[str], delivery: Delivery, context: Context
) -> int:
    """Prints a line of JSON for each result, and returns the exit status."""
    task.options.parse({name: fields[name] for name in task.options.model_fields})
    graph = next((item.name for item in task.inputs if item.kind == "uai"), None)
    graphs = {path for path in paths if graph and path.suffix.lower() == ".uai"}
    main = task.inputs[0].name
    if not paths and (stand_ins := [name for name in ("graph", "probabilities", "features") if fields.get(name)]):
        main, paths, fields = stand_ins[0], [fields[stand_ins[0]]], {**fields, stand_ins[0]: None}
    files, names, failures = _listed(paths, task.inputs[0].kind == "table"), delivery.names(task), 0
    destinations = _destinations(names, outs, len(paths) > 1 or paths[0].is_dir(), delivery)
    partners = {
        name: Partners(image_files(path), name)
        for name, path in fields.items()
        if isinstance(path, Path) and path.is_dir()
    }
    if "right" in partners and paths[0].is_dir() and paths[0].samefile(fields["right"]):
        files, partners["right"] = left_and_right(files)
    others = [path for found in partners.values() for path in found.files]
    inputs = {_identity(path) for path in [*files, *others, *fields.values()] if isinstance(path, Path)} - {None}

    bar = tqdm(total=len(files), disable=None, leave=False, bar_format="{l_bar}{bar}| {elapsed}<{remaining}")
    with bar, _unwinding_on_sigterm():
        for index, (file, stem) in enumerate(zip(files, _output_stems(files), strict=True)):

            def show(done: float, index: int = index) -> None:
                bar.update(max(index + done - bar.n, 0))

            try:
                paired = {name: found.of(file) for name, found in partners.items()}
                given = {**fields, **paired, graph if graph and file in graphs else main: file}
                own = dataclasses.replace(context, progress=show, outputs=names)
                written, report = _write_results(task, task.prepare(given, own), stem, destinations, inputs)
            except (InputError, OSError) as error:
                failures += 1
                bar.write(
                    f"pdvision: {describe(error) if isinstance(error, OSError) else f'{file}: {error}'}", sys.stderr
                )
            else:
                for warning in report.warnings:
                    bar.write(f"pdvision: {file}: warning: {warning}", sys.stderr)
                for path in written:
                    bar.write(json.dumps({"input": str(file), "output": str(path), **dataclasses.asdict(report)}))
            show(1)
    for name, found in partners.items():
        if found.unused:
            first, *more = sorted(found.unused)
            print(
                f"pdvision: warning: {name}: no partner for {first}{f' and {len(more)} more' * bool(more)}",
                file=sys.stderr,
            )
    return 1 if failures else 0
