"""`pdvision serve`: its flags, their variables, and the server."""

import argparse
import logging
import os

from pydantic import ValidationError

from pdvision.api.settings import Settings
from pdvision.errors import SetupError
from pdvision.runtime.store import ModelStore
from pdvision.taskkit.startup import choose_device


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable(name: str) -> str | None:
    """An empty one counts as unset, since Compose passes those on."""
    return os.environ.get(f"PDVISION_{name.upper()}") or None


def add_flags(parser: argparse.ArgumentParser) -> None:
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
        name, fault = str(error.errors()[0]["loc"][0]), error.errors()[0]["msg"]
        raise SetupError(f"{flag(name)} or PDVISION_{name.upper()}: {fault}.") from None


def run_server(arguments: argparse.Namespace) -> int:
    import uvicorn

    from pdvision.api.app import create_app
    from pdvision.api.observability import start_logging

    settings, log = _settings(arguments), logging.getLogger("pdvision")
    start_logging(settings.log_format)
    device, store = choose_device(arguments.device), ModelStore(arguments.models)
    log.info("Device: %s. Models: %s. API keys: %d.", device.name, ", ".join(store.models), len(settings.api_keys))
    app = create_app(store, settings, device)
    uvicorn.run(app, host=settings.host, port=settings.port, log_config=None, access_log=False)
    return 0
