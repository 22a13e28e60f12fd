"""The command line: `pdvision serve`, `pdvision doctor`, and a subcommand for each task."""

import argparse
import re
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from pdvision.cli.destinations import FORMATS
from pdvision.cli.doctor import examine
from pdvision.cli.files import describe, run_on_files
from pdvision.cli.serve import add_flags, flag, run_server, variable
from pdvision.errors import InputError, SetupError
from pdvision.formats import MEDIA_TYPES
from pdvision.pipeline.delivery import Delivery
from pdvision.pipeline.startup import choose_device
from pdvision.pipeline.task import Context, Task
from pdvision.runtime.store import ModelStore
from pdvision.tasks import TASKS


def _add_task(parser: argparse.ArgumentParser, task: Task[Any]) -> None:
    main_input, *others = task.inputs
    parser.add_argument(
        "files",
        nargs="+" if main_input.required else "*",
        type=Path,
        metavar=main_input.name.upper(),
        help="files, or folders of them",
    )
    for item in others:
        action = "append" if item.second else "store"
        parser.add_argument(flag(item.name), type=Path, action=action, metavar="FILE", help=item.description)
    parser.add_argument("-o", "--out", required=True, action="append", help=f"a folder, or a file: {' '.join(FORMATS)}")
    parser.add_argument(
        "--overwrite", action="store_true", help="Also replace files whose names -o does not spell, as in a folder."
    )
    parser.add_argument(
        "--output",
        choices=task.outputs,
        action="append",
        help=f"What to write; it may be repeated. Default: {task.outputs[0]}.",
    )
    parser.add_argument("--format", choices=list(MEDIA_TYPES), help="of the files written to a folder")
    parser.add_argument("--jpeg-quality", help="For jpeg and webp. Default: 95.")
    for name, field in task.options.model_fields.items():
        if field.annotation is bool:
            parser.add_argument(flag(name), action="store_true", help=field.description)
            continue
        choices = [choice for choice in get_args(field.annotation) if isinstance(choice, str)]
        default = "" if field.default is None else f" Default: {field.default}."
        parser.add_argument(flag(name), metavar="|".join(choices) or None, help=f"{field.description}{default}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pdvision", description="Low-level vision with proven bounds.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=version("pdvision"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    add_flags(commands.add_parser("serve", help="Run the REST service.", allow_abbrev=False))
    commands.add_parser("doctor", help="Say what works on this host, and how to mend the rest.", allow_abbrev=False)
    for task in TASKS.values():
        _add_task(commands.add_parser(task.name, help=task.summary, description=task.summary, allow_abbrev=False), task)
    for command in commands.choices.values():
        command.add_argument(
            "--device",
            choices=["auto", "cpu", "cuda"],
            default=variable("device") or "auto",
            help="Where the work runs.",
        )
        command.add_argument(
            "--models", type=Path, default=variable("models"), metavar="DIR", help="A folder of your own models."
        )
    return parser


def _with_negatives_joined(words: Sequence[str]) -> list[str]:
    """Join a negative value to its flag with =, since argparse would take -3.4e38 and -5,0 for flags."""
    joined: list[str] = []
    for word in words:
        if joined and re.fullmatch(r"--[\w-]+", joined[-1]) and re.fullmatch(r"-(inf|[\d.][-+\d.,eE]*)", word):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _take_second_input(task: Task[Any], files: list[Path], fields: dict[str, Any]) -> None:
    """Move the second of two files to the input that may follow the first, such as stereo's right view."""
    if len(task.inputs) < 2 or len(files) != 2:
        return
    second = task.inputs[1]
    if not second.follows or fields[second.name]:
        return
    if fields[second.follows] in (None, task.options.model_fields[second.follows].default):
        fields[second.name] = files.pop()


def _spread_repeated_inputs(task: Task[Any], fields: dict[str, Any]) -> None:
    """Give the second file of a repeated flag, such as --calibration, to the input that takes it."""
    for item in task.inputs:
        if not item.second or not fields[item.name]:
            continue
        first, *others = fields[item.name]
        if fields[item.second]:
            others.append(fields[item.second])
        if len(others) > 1:
            raise InputError("repeated_field", "It takes one file or two.", flag(item.name))
        fields[item.name] = first
        fields[item.second] = others[0] if others else None


def _run_task(task: Task[Any], arguments: argparse.Namespace) -> int:
    names = [item.name for item in task.inputs[1:]] + list(task.options.model_fields)
    fields = {name: getattr(arguments, name) for name in names}
    _take_second_input(task, arguments.files, fields)
    _spread_repeated_inputs(task, fields)
    context = Context(ModelStore(arguments.models), choose_device(arguments.device))
    delivery = Delivery.parse({name: getattr(arguments, name) for name in Delivery.model_fields})
    return run_on_files(task, arguments.files, fields, arguments.out, delivery, context, arguments.overwrite)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the `pdvision` command, and return its exit status."""
    arguments = _parser().parse_args(_with_negatives_joined(sys.argv[1:] if argv is None else argv))
    try:
        if arguments.command == "serve":
            return run_server(arguments)
        if arguments.command == "doctor":
            return examine(arguments.device, arguments.models)
        return _run_task(TASKS[arguments.command], arguments)
    except (InputError, SetupError, OSError) as error:
        print(f"pdvision: {describe(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
