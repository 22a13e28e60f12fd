"""Runs a task on files. One bad file does not stop the rest, and no input is overwritten."""

import dataclasses
import json
import os
import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pdvision.errors import InputError
from pdvision.files import write_atomically
from pdvision.formats import Format, encode, image_files
from pdvision.runtime.store import ModelStore
from pdvision.tasks.delivery import Delivery
from pdvision.tasks.task import Context, Task

_FORMATS: dict[str, Format] = {".png": "png", ".tif": "tiff", ".tiff": "tiff", ".npy": "npy", ".pfm": "pfm"}


def describe(error: Exception) -> str:
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)


def _listed(paths: list[Path]) -> list[Path]:
    files = [file for path in paths for file in (image_files(path) if path.is_dir() else [path])]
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
    kind = _FORMATS.get(out.suffix.lower())
    if kind is None:
        raise InputError("invalid_option", f"It must end in {', '.join(_FORMATS)}, or in / for a folder.", "-o")
    if asked not in (None, kind):
        raise InputError("conflicting_options", "It differs from the extension of -o. Leave it out.", "--format")
    return kind


def run_on_files(
    task: Task[Any], paths: list[Path], fields: Mapping[str, Any], out: str, delivery: Delivery, store: ModelStore
) -> int:
    """Prints a line of JSON for each result, and returns the exit status."""
    task.options.parse({name: fields[name] for name in task.options.model_fields})
    graph = next((item.name for item in task.inputs if item.kind == "uai"), None)
    graphs = {path for path in paths if graph and path.suffix.lower() == ".uai"}
    main = task.inputs[0].name
    if not paths and (stand_ins := [item.name for item in task.inputs[1:] if fields[item.name]]):
        main, paths = stand_ins[-1], [fields[stand_ins[-1]]]
    files, target = _listed(paths), Path(out)
    to_folder = len(paths) > 1 or paths[0].is_dir() or target.is_dir() or out.endswith(("/", os.sep))
    if to_folder and not target.is_dir() and (target.exists() or target.suffix.lower() in _FORMATS):
        raise InputError("invalid_option", "With several inputs it must be a folder.", "-o")
    if not to_folder:
        delivery = Delivery(output=delivery.output, format=_format_of_file(target, delivery.format))
    inputs = {_identity(path) for path in [*files, *fields.values()] if isinstance(path, Path)} - {None}
    name, failures = delivery.names(task)[0], 0

    with tqdm(total=len(files), disable=None, leave=False, bar_format="{l_bar}{bar}| {elapsed}<{remaining}") as bar:
        for index, (file, stem) in enumerate(zip(files, _output_stems(files), strict=True)):

            def show(done: float, index: int = index) -> None:
                bar.update(max(index + done - bar.n, 0))

            try:
                field = graph if graph and file in graphs else main
                job = task.prepare({**fields, field: file}, Context(store, progress=show))
                written_as = delivery.format_of(task, job, name)
                destination = target / f"{stem}.{written_as}" if to_folder else target
                if _identity(destination) in inputs:
                    raise InputError("invalid_option", "The result would overwrite an input. Write it elsewhere.", "-o")
                with write_atomically(destination) as stream:
                    answer = job.run()
                    stream.write(encode(answer.outputs[name], written_as))
            except (InputError, OSError) as error:
                failures += 1
                bar.write(
                    f"pdvision: {describe(error) if isinstance(error, OSError) else f'{file}: {error}'}", sys.stderr
                )
            else:
                for warning in answer.report.warnings:
                    bar.write(f"pdvision: {file}: warning: {warning}", sys.stderr)
                bar.write(
                    json.dumps({"input": str(file), "output": str(destination), **dataclasses.asdict(answer.report)})
                )
            show(1)
    return 1 if failures else 0
