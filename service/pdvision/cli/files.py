"""Runs a task on files. One bad file does not stop the rest, and no file is replaced unasked."""

import dataclasses
import functools
import json
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pdvision.cli.destinations import Destination, destinations, output_stems
from pdvision.cli.partners import Partners, left_and_right
from pdvision.errors import InputError
from pdvision.files import write_atomically
from pdvision.formats import image_files, write
from pdvision.pipeline.delivery import Delivery, delivered_report
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Context, PreparedJob, Task

_STAND_INS = ("graph", "probabilities", "features")  # Inputs that a task takes in place of its first.
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGQUIT") if hasattr(signal, name)]
_BAR_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}"


def describe(error: Exception) -> str:
    """Return an error's message, with the file's name first if the system gave one."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)


def _identity(path: Path) -> tuple[int, int] | None:
    """Return what is the same for every link to a file, or None if there is no file."""
    if not path.exists():
        return None
    status = path.stat()
    return status.st_dev, status.st_ino


def _listed(paths: list[Path], table: bool) -> list[Path]:
    files = []
    for path in paths:
        files += image_files(path, table=table) if path.is_dir() else [path]
    if not files:
        raise InputError("missing_field", "Name a file, or a folder with image files in it.")
    return list(dict.fromkeys(files))


class _Requests:
    """The files that the command works on, each with the fields of its request."""

    def __init__(self, task: Task[Any], paths: list[Path], fields: Mapping[str, Any]) -> None:
        self._fields = dict(fields)
        self._main = task.inputs[0].name
        self._graph = next((item.name for item in task.inputs if item.kind == "uai"), None)
        stand_ins = [name for name in _STAND_INS if fields.get(name)]
        if stand_ins and not paths:
            self._main = stand_ins[0]
            paths = [self._fields.pop(self._main)]
        self.files = _listed(paths, table=task.inputs[0].kind == "table")
        self.several = len(paths) > 1 or paths[0].is_dir()

        named = {name: path for name, path in self._fields.items() if isinstance(path, Path)}
        self.partners = {name: Partners(image_files(path), name) for name, path in named.items() if path.is_dir()}
        if "right" in self.partners and paths[0].is_dir() and paths[0].samefile(named["right"]):
            self.files, self.partners["right"] = left_and_right(self.files)
        paired = [path for partners in self.partners.values() for path in partners.files]
        self._identities = {_identity(path) for path in [*self.files, *paired, *named.values()]} - {None}

    def fields_for(self, file: Path) -> dict[str, Any]:
        """Return the inputs and the options of this file's request."""
        name = self._graph if self._graph and file.suffix.lower() == ".uai" else self._main
        paired = {field: partners.of(file) for field, partners in self.partners.items()}
        return {**self._fields, **paired, name: file}

    def is_input(self, path: Path) -> bool:
        """Say whether any of the requests reads this file, under whatever name."""
        return _identity(path) in self._identities


@dataclasses.dataclass(frozen=True)
class _Writer:
    """Runs a job, and writes its outputs where the command line says."""

    task: Task[Any]
    requests: _Requests
    places: list[Destination]
    overwrite: bool

    def run(self, job: PreparedJob, stem: str) -> tuple[list[Path], Report]:
        """Open the files before the work, so that none is wasted on a place that cannot be written."""
        formats = {place.output: place.delivery.format_of(self.task, job, place.output) for place in self.places}
        files = [place.file(stem, formats[place.output]) for place in self.places]
        if any(map(self.requests.is_input, files)):
            raise InputError("invalid_option", "The result would overwrite an input. Write it elsewhere.", "-o")
        with _explaining_existing_files(), ExitStack() as opened:
            streams = [
                opened.enter_context(write_atomically(file, overwrite=self.overwrite or place.was_typed))
                for place, file in zip(self.places, files, strict=True)
            ]
            answer = job.run()
            for place, stream in zip(self.places, streams, strict=True):
                write(stream, answer.outputs[place.output], formats[place.output], place.delivery.jpeg_quality)
        return files, delivered_report(answer, formats)


@contextmanager
def _explaining_existing_files() -> Iterator[None]:
    try:
        yield
    except FileExistsError as error:
        detail = f"{error.filename} exists, and was kept. Write elsewhere, or replace it with --overwrite."
        raise InputError("invalid_option", detail, "-o") from None


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """End by an exception, so that a file being written is removed. What `nohup` ignores stays ignored."""
    numbers = [number for number in _ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _show_progress(bar: "tqdm[Any]", files_done: int, share: float) -> None:
    bar.update(max(files_done + share - bar.n, 0))


def _print_results(file: Path, written: list[Path], report: Report) -> None:
    for warning in report.warnings:
        tqdm.write(f"pdvision: {file}: warning: {warning}", sys.stderr)
    for path in written:
        tqdm.write(json.dumps({"input": str(file), "output": str(path), **dataclasses.asdict(report)}))


def _warn_of_unused_partners(requests: _Requests) -> None:
    for name, partners in requests.partners.items():
        if partners.unused:
            first, *others = sorted(partners.unused)
            more = f" and {len(others)} more" if others else ""
            print(f"pdvision: warning: {name}: no partner for {first}{more}", file=sys.stderr)


def run_on_files(
    task: Task[Any],
    paths: list[Path],
    fields: Mapping[str, Any],
    outs: list[str],
    delivery: Delivery,
    context: Context,
    overwrite: bool = False,
) -> int:
    """Run the task on each file, print a line of JSON for each result, and return the exit status."""
    task.options.parse({name: fields[name] for name in task.options.model_fields})  # A bad option is told only once.
    requests = _Requests(task, paths, fields)
    outputs = delivery.names(task)
    writer = _Writer(task, requests, destinations(outputs, outs, requests.several, delivery), overwrite)
    stems = output_stems(requests.files)

    status = 0
    with tqdm(total=len(stems), disable=None, leave=False, bar_format=_BAR_FORMAT) as bar, _unwinding_on_signals():
        for index, (file, stem) in enumerate(zip(requests.files, stems, strict=True)):
            progress = functools.partial(_show_progress, bar, index)
            try:
                own_context = dataclasses.replace(context, progress=progress, outputs=outputs)
                written, report = writer.run(task.prepare(requests.fields_for(file), own_context), stem)
            except InputError as error:
                status = 1
                tqdm.write(f"pdvision: {file}: {error}", sys.stderr)
            except OSError as error:
                status = 1
                tqdm.write(f"pdvision: {describe(error)}", sys.stderr)
            else:
                _print_results(file, written, report)
            progress(1)
    _warn_of_unused_partners(requests)
    return status
