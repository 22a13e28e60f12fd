"""`pdvision serve`: its flags, their variables, and the server."""

import argparse
import logging
import os
from contextlib import suppress

import cv2
from pydantic import ValidationError

from pdvision.api.settings import Settings
from pdvision.devices import Gpu
from pdvision.errors import SetupError
from pdvision.pipeline.faults import explain
from pdvision.pipeline.startup import choose_device
from pdvision.runtime.store import ModelStore
from pdvision.threads import THREADS

_log = logging.getLogger("pdvision")


def flag(name: str) -> str:
    """Return the flag of a setting or an option."""
    return "--" + name.replace("_", "-")


def variable(name: str) -> str | None:
    """Return the environment's value for a setting. An empty one counts as unset, since Compose passes those on."""
    return os.environ.get(f"PDVISION_{name.upper()}") or None


def add_flags(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each of the server's settings."""
    parser.epilog = "Each flag has a variable, such as PDVISION_MAX_QUEUE for --max-queue. The flag wins."
    for name, field in Settings.model_fields.items():
        default = f" Default: {field.default}." if field.default and not field.default_factory else ""
        text = f"{field.description}{default}".replace("%", "%%")
        parser.add_argument(flag(name), default=variable(name), metavar="VALUE", help=text)


def _settings(arguments: argparse.Namespace) -> Settings:
    given = {name: getattr(arguments, name) for name in Settings.model_fields}
    try:
        return Settings.model_validate({name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        name, fault = explain(error, Settings)
        raise SetupError(f"{flag(name)} or PDVISION_{name.upper()}: {fault}") from None


def run_server(arguments: argparse.Namespace) -> int:
    """Serve until a signal stops it, and return the exit status."""
    # FastAPI takes long to import, and the other commands do without it.
    from pdvision.api.app import create_app
    from pdvision.api.connections import http_server
    from pdvision.api.freed_memory import share_one_heap
    from pdvision.api.observability import start_logging

    share_one_heap()
    settings = _settings(arguments)
    start_logging(settings.log_format)
    device = choose_device(arguments.device)
    if isinstance(device, Gpu) and settings.gpu_memory:
        device.limit_memory(settings.gpu_memory)
    store = ModelStore(arguments.models)
    _log.info("Device: %s. Models: %s. API keys: %d.", device.name, ", ".join(store.models), len(settings.api_keys))
    cv2.setNumThreads(THREADS)
    _log.info("Threads: %d. Workers: %d. Memory: %s MB.", THREADS, settings.workers, f"{settings.memory / 1e6:,.0f}")
    with suppress(KeyboardInterrupt):
        http_server(create_app(store, settings, device), settings).run()
    return 0
