"""A request's body as a task's fields. An input becomes bytes or lists, and never a path."""

import asyncio
import base64
import json
import re
from collections.abc import AsyncGenerator, Callable, Iterable
from typing import Any

import numpy as np
from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from pdvision.api.connections import CHUNK_BYTES
from pdvision.api.problems import RefusalError
from pdvision.errors import InputError, TooLargeError
from pdvision.limits import Limits

Parts = list[tuple[str, str | bytes | None]]  # Of a form, in order: bytes for a file, and None for a blank field.
Chunks = AsyncGenerator[bytes, None]
JSON_COPIES = 3  # As bytes, as text, and parsed.
BODY_COPIES = 2  # As it arrives, and whole.
MOST_PARTS = 64
LONGEST_ECHOED_NAME = 64
LISTED_VALUE_BYTES = 80  # Of a number or a list, as Python's objects.
_NO_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,")


def media_types(header: str) -> list[str]:
    """Return the types in an Accept or a Content-Type header, without their parameters."""
    return [part.partition(";")[0].strip().lower() for part in header.split(",")]


def declared_length(request: Request, limits: Limits) -> int:
    """Return the body's length as the request announces it, or 0, and refuse one past the limit."""
    length = int(request.headers.get("content-length", 0))
    limits.check_bytes(length)
    return length


async def limited_chunks(
    request: Request, limits: Limits, hold: Callable[[int], None], timeout: float
) -> AsyncGenerator[bytes, None]:
    """Yield the body in pieces, for as long as it keeps arriving and stays within the limits."""
    clock = asyncio.get_running_loop().time
    pieces = request.stream()
    received = 0
    deadline = clock() + timeout
    while True:
        try:
            async with asyncio.timeout_at(deadline):
                piece = await anext(pieces, None)
        except TimeoutError:
            detail = f"Less than {CHUNK_BYTES // 1024} KiB of the body arrived in {timeout:g} s. Send it again."
            raise RefusalError(408, "body_stalled", detail, {"Connection": "close"}) from None
        if piece is None:
            return
        completes_a_chunk = received % CHUNK_BYTES + len(piece) >= CHUNK_BYTES
        if completes_a_chunk:
            deadline = clock() + timeout
        received += len(piece)
        limits.check_bytes(received)
        hold(BODY_COPIES * received)
        yield piece


def each_once(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Return the pairs as fields, and refuse a name that is repeated."""
    fields: dict[str, Any] = {}
    for name, value in pairs:
        if name in fields:
            raise InputError(
                "repeated_field", "It is given twice. Send one request for each.", name[:LONGEST_ECHOED_NAME]
            )
        fields[name] = value
    return fields


class _FormParser(MultiPartParser):
    """Notes whether the form ended. Starlette's parser silently drops the last part of one that was cut short."""

    ended = False

    def on_end(self) -> None:
        self.ended = True


async def _content(part: str | UploadFile) -> str | bytes | None:
    if isinstance(part, str):
        return part or None  # A browser sends its form's blank fields too.
    return await part.read()


async def read_parts(request: Request, chunks: Chunks, limits: Limits, most: int = MOST_PARTS) -> Parts:
    """Return the parts of a multipart form that has at most `most` files."""
    parser = _FormParser(request.headers, chunks, max_files=most, max_fields=most)
    parser.spool_max_size = limits.max_bytes  # Files are decoded from memory anyway.
    try:
        form = await parser.parse()
    except MultiPartException as error:
        if error.message.startswith("Too many"):
            raise TooLargeError("too_large", f"The form has more than {most:,} parts. Split it.") from None
        detail = "The multipart body is malformed, lacks its boundary, or has an input that is not sent as a file."
        raise InputError("malformed_request", detail) from None
    try:
        if not parser.ended:
            raise InputError("malformed_request", "The multipart body ends before its closing boundary. Send it whole.")
        return [(name, await _content(part)) for name, part in form.multi_items()]
    finally:
        await form.close()


async def read_form(request: Request, chunks: Chunks, limits: Limits) -> dict[str, Any]:
    """Return the fields of a multipart form: bytes for a file, and text otherwise."""
    return each_once(await read_parts(request, chunks, limits))


async def read_bytes(request: Request, chunks: Chunks, limits: Limits) -> bytes:
    """Return the whole body as it is."""
    return b"".join([chunk async for chunk in chunks])


def _check_json(body: bytes, limits: Limits) -> None:
    """Refuse JSON that is too large or too deep, from its punctuation alone."""
    values = sum(map(body.count, (b",", b"[", b"{")))
    if values > limits.max_list_values:
        raise TooLargeError(
            "too_large", f"Lists may hold {limits.max_list_values:,} values. Send a .npy file in base64."
        )
    limits.claim(JSON_COPIES * len(body) + LISTED_VALUE_BYTES * values)
    # No text that a request may hold has brackets that do not pair.
    brackets = np.frombuffer(body.translate(None, _NO_BRACKETS), np.uint8)
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    if steps.cumsum(dtype=np.int32).max(initial=0) > limits.max_json_depth:
        raise TooLargeError("too_large", f"JSON may be nested {limits.max_json_depth} deep. Flatten it.")


def parse_json(body: bytes, limits: Limits) -> dict[str, Any]:
    """Return the fields of a JSON body."""
    _check_json(body, limits)
    try:
        fields = json.loads(body, object_pairs_hook=each_once)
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
    """Return an input field with text decoded from base64, so that no text is ever taken for a path."""
    if not isinstance(value, str):
        return value
    if not value.strip():
        return None
    prefix = _DATA_URL.match(value)
    if prefix:
        value = value[prefix.end() :]
    try:
        return base64.b64decode("".join(value.split()), validate=True)
    except ValueError:
        detail = "It is not base64. Send the file itself (in curl, after an @): paths and URLs are never opened."
        raise InputError("invalid_base64", detail, field) from None
