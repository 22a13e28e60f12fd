"""A multipart or JSON body as a task's fields. An input becomes bytes or lists, and never a path."""

import asyncio
import base64
import json
import re
from collections.abc import AsyncGenerator, Callable, Iterable
from typing import Any

import numpy as np
from fastapi import Request
from starlette.formparsers import MultiPartException, MultiPartParser

from pdvision.api.connections import STRIDE
from pdvision.api.problems import RefusalError
from pdvision.errors import InputError, TooLargeError
from pdvision.limits import Limits

Body = dict[str, Any] | bytes
BODY_COPIES = 2  # As it arrives, and whole.
_MOST_PARTS = 64
_PARSED_BYTES = 80  # Of a number or a list.
_NO_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,")


def media_types(header: str) -> list[str]:
    return [part.partition(";")[0].strip().lower() for part in header.split(",")]


def declared_length(request: Request, limits: Limits) -> int:
    limits.check_bytes(length := int(request.headers.get("content-length", 0)))
    return length


async def _limited(
    request: Request, limits: Limits, hold: Callable[[int], None], patience: float
) -> AsyncGenerator[bytes, None]:
    received, chunks, clock = 0, request.stream(), asyncio.get_running_loop().time
    strides, deadline = 0, clock() + patience
    while True:
        if received // STRIDE > strides:
            strides, deadline = received // STRIDE, clock() + patience
        try:
            async with asyncio.timeout_at(deadline):
                chunk = await anext(chunks, None)
        except TimeoutError:
            detail = f"Less than {STRIDE // 1024} KiB of the body arrived in {patience:g} s. Send it again."
            raise RefusalError(408, "body_stalled", detail, {"Connection": "close"}) from None
        if chunk is None:
            return
        received += len(chunk)
        limits.check_bytes(received)
        hold(BODY_COPIES * received)
        yield chunk


def _each_once(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise InputError("repeated_field", "It is given twice. Send one request for each.", name[:64])
        fields[name] = value
    return fields


class _FormParser(MultiPartParser):
    """Starlette's drops the last part of a form that was cut short, and says nothing."""

    ended = False

    def on_end(self) -> None:
        self.ended = True


async def _read_form(request: Request, chunks: AsyncGenerator[bytes, None], limits: Limits) -> dict[str, Any]:
    parser = _FormParser(request.headers, chunks, max_files=_MOST_PARTS, max_fields=_MOST_PARTS)
    parser.spool_max_size = limits.max_bytes  # Files are decoded from memory anyway.
    try:
        form = await parser.parse()
    except MultiPartException:
        detail = "The multipart body is malformed, lacks its boundary, or has an input that is not sent as a file."
        raise InputError("malformed_request", detail) from None
    try:
        if not parser.ended:
            raise InputError("malformed_request", "The multipart body ends before its closing boundary. Send it whole.")
        # A browser sends its form's blank fields too.
        return _each_once(
            [
                (name, value or None if isinstance(value, str) else await value.read())
                for name, value in form.multi_items()
            ]
        )
    finally:
        await form.close()


async def read_body(request: Request, limits: Limits, hold: Callable[[int], None], patience: float) -> Body:
    """A form's fields, or JSON for `parse_json` to read off the event loop. `hold` is told the memory that it takes."""
    if request.query_params:
        raise InputError(
            "unknown_field", "Options go in the body, not in the URL.", next(iter(request.query_params))[:64]
        )
    kind = media_types(request.headers.get("content-type", ""))[0]
    if kind == "multipart/form-data":
        return await _read_form(request, _limited(request, limits, hold, patience), limits)
    if kind == "application/json":
        return b"".join([chunk async for chunk in _limited(request, limits, hold, patience)])
    raise RefusalError(415, "unsupported_media_type", "Send multipart/form-data or application/json.")


def _check_json(body: bytes, limits: Limits) -> None:
    values = sum(map(body.count, (b",", b"[", b"{")))
    if values > limits.max_list_values:
        raise TooLargeError(
            "too_large", f"Lists may hold {limits.max_list_values:,} values. Send a .npy file in base64."
        )
    limits.claim(3 * len(body) + _PARSED_BYTES * values)
    # No text that a request may hold has brackets that do not pair.
    brackets = np.frombuffer(body.translate(None, _NO_BRACKETS), np.uint8)
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    if steps.cumsum(dtype=np.int32).max(initial=0) > limits.max_json_depth:
        raise TooLargeError("too_large", f"JSON may be nested {limits.max_json_depth} deep. Flatten it.")


def parse_json(body: bytes, limits: Limits) -> dict[str, Any]:
    _check_json(body, limits)
    try:
        fields = json.loads(body, object_pairs_hook=_each_once)
    except json.JSONDecodeError as error:
        raise InputError(
            "malformed_request", f"The JSON is malformed at line {error.lineno}, column {error.colno}."
        ) from None
    except InputError:
        raise
    except (ValueError, RecursionError):
        raise InputError("malformed_request", "The JSON is not UTF-8, or holds an endless number.") from None
    if not isinstance(fields, dict):
        raise InputError("malformed_request", "The JSON must be an object of fields.")
    return fields


def input_source(value: Any, field: str) -> Any:
    if not isinstance(value, str):
        return value
    if not value.strip():
        return None
    prefix = _DATA_URL.match(value)
    try:
        return base64.b64decode("".join(value[prefix.end() if prefix else 0 :].split()), validate=True)
    except ValueError:
        detail = "It is not base64. Send the file itself (in curl, after an @): paths and URLs are never opened."
        raise InputError("invalid_base64", detail, field) from None
