"""The command line: `pdvision serve`, and a subcommand for each task."""

import argparse
import logging
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

from pdvision.cli.files import describe, run_on_files
from pdvision.errors import InputError, SetupError
from pdvision.runtime.store import ModelStore
from pdvision.tasks import TASKS
from pdvision.tasks.delivery import Delivery
from pdvision.tasks.task import Context, Task


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _port(text: str) -> int:
    if not 0 <= int(text) < 65536:
        raise ValueError
    return int(text)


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
        parser.add_argument(_flag(item.name), type=Path, metavar="FILE", help=item.description)
    parser.add_argument("-o", "--out", required=True, help="a .png, .tiff, .npy or .pfm file, or a folder")
    parser.add_argument("--output", choices=task.outputs, help=f"What to write. Default: {task.outputs[0]}.")
    parser.add_argument("--format", choices=["png", "tiff", "npy", "pfm"], help="of the files written to a folder")
    for name, field in task.options.model_fields.items():
        if field.annotation is bool:
            parser.add_argument(_flag(name), action="store_true", help=field.description)
            continue
        choices = [choice for choice in get_args(field.annotation) if isinstance(choice, str)]
        default = "" if field.default is None else f" Default: {field.default}."
        parser.add_argument(_flag(name), metavar="|".join(choices) or None, help=f"{field.description}{default}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="pdvision", description="Low-level vision with proven bounds.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=version("pdvision"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    serve = commands.add_parser("serve", help="Run the REST service.", allow_abbrev=False)
    serve.add_argument("--host", default="127.0.0.1", help="Default: 127.0.0.1, which only this machine reaches.")
    serve.add_argument("--port", type=_port, default=8000, help="Default: 8000.")
    for task in TASKS.values():
        _add_task(commands.add_parser(task.name, help=task.summary, description=task.summary, allow_abbrev=False), task)
    for command in commands.choices.values():
        command.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto", help="Where networks run.")
        command.add_argument("--models", type=Path, metavar="DIR", help="A folder of your own models.")
    return parser


def _serve(arguments: argparse.Namespace) -> int:
    import uvicorn

    from pdvision.api.app import create_app

    logging.basicConfig(format="%(levelname)s:     %(message)s")
    log = logging.getLogger("pdvision")
    log.setLevel(logging.INFO)
    store = ModelStore(arguments.device, arguments.models)
    log.info("Device: %s. Models: %s.", store.device, ", ".join(store.models))
    uvicorn.run(create_app(Context(store)), host=arguments.host, port=arguments.port)
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        if arguments.command == "serve":
            return _serve(arguments)
        task = TASKS[arguments.command]
        names = [item.name for item in task.inputs[1:]] + list(task.options.model_fields)
        fields = {name: getattr(arguments, name) for name in names}
        store = ModelStore(arguments.device, arguments.models)
        return run_on_files(
            task,
            arguments.files,
            fields,
            arguments.out,
            Delivery.parse({name: getattr(arguments, name) for name in Delivery.model_fields}),
            store,
        )
    except (InputError, SetupError, OSError) as error:
        print(f"pdvision: {describe(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
