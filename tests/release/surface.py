"""The public surface, as a set of lines: names, signatures, flags, routes, fields and metrics.

Run as a program, it prints them. `c0f99dc.txt` holds those of that release, and `c5c2f01.txt` those that it added.
"""

import argparse
import contextlib
import dataclasses
import importlib
import inspect
import io
import re
import typing

from fastapi.testclient import TestClient

from pdvision.api.app import create_app
from pdvision.api.settings import Settings
from pdvision.cli import _parser
from pdvision.runtime.store import ModelStore
from pdvision.tasks import TASKS

MODULES = ["pdvision", "pdvision.decomposition", "pdvision_training.crf", "pdvision_client"]


def _parameters(name, function):
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD and typing.get_args(parameter.annotation):
            (keywords,) = typing.get_args(parameter.annotation)
            yield from (f"{name} takes {keyword}=None" for keyword in keywords.__annotations__)
            continue
        plain = isinstance(parameter.default, str | int | float | None)
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}" if plain else "=..."
        yield from {f"{name} takes {parameter.name}{default}", f"{name} takes {parameter.name}"}  # It may gain one.
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {parameter.name} at {index}"


def _members(name, kind):
    yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[1:] if issubclass(base, Exception))
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
    for member, value in inspect.getmembers(kind):
        ours = getattr(value, "__module__", "") or ""
        if (member == "__init__" or not member.startswith("_")) and inspect.isfunction(value) and "pdvision" in ours:
            yield f"{name}.{member}"
            yield from _parameters(f"{name}.{member}", value)


def _python():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, name = getattr(module, name), f"{module.__name__}.{name}"
            yield name
            if inspect.isclass(value):
                yield from _members(name, value)
            elif inspect.isfunction(value):
                yield from _parameters(name, value)


def _commands():
    (commands,) = (action for action in _parser()._actions if isinstance(action, argparse._SubParsersAction))
    for command, parser in commands.choices.items():
        for action in parser._actions:
            for flag in action.option_strings:
                yield f"pdvision {command} {flag}"
                yield from (f"pdvision {command} {flag} {choice}" for choice in action.choices or ())
    for command, package in (("train", "training"), ("export", "export")):
        with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
            importlib.import_module(f"pdvision_{package}.cli").main(["--help"])
        yield from (f"pdvision-{command} {flag}" for flag in re.findall(r"(?<= )--?[a-z][\w-]*", printed.getvalue()))


def _choices(schema):
    return [choice for part in [schema, *schema.get("anyOf", [])] for choice in part.get("enum", [])]


def _resolved(schema, document):
    return document["components"]["schemas"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _http():
    store = ModelStore()
    app = create_app(store, Settings())
    document = app.openapi()
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (route := f"{method.upper()} {path}")
            for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
                for field, schema in _resolved(body["schema"], document).get("properties", {}).items():
                    yield f"{route} {media_type} {field}"
                    yield from (f"{route} {field}={choice}" for choice in _choices(schema))
    for task in TASKS.values():
        yield from (f"{task.name} output {index and 'other'} {name}" for index, name in enumerate(task.outputs))
    yield from (f"model {name} for {model.card.task}" for name, model in store.models.items())
    yield from (f"card {field}" for model in store.models.values() for field in model.card.model_dump())
    yield from (f"metric {name}" for name in re.findall(r"TYPE (pdvision\w+)", TestClient(app).get("/metrics").text))


def surface():
    return {*_python(), *_commands(), *_http()}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
