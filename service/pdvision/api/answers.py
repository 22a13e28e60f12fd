"""From a request's fields to its response."""

import base64
import dataclasses
import json
from collections.abc import Collection
from typing import Any

from fastapi import Response
from pydantic_core import to_json

from pdvision.api.bodies import JSON_COPIES, LISTED_VALUE_BYTES, Body, input_source, parse_json
from pdvision.errors import InputError, TooLargeError
from pdvision.formats import MEDIA_TYPES, Format, Raster, encode
from pdvision.limits import Limits
from pdvision.pipeline.delivery import Delivery, delivered_report
from pdvision.pipeline.report import Answer, Report
from pdvision.pipeline.task import Context, PreparedJob, Task

# Of an output's bytes, while it is encoded and sent. Base64 and JSON make further copies.
_FILE_COPIES = 3
_BASE64_COPIES = 6


def _require_one_file(names: Collection[str], delivery: Delivery) -> None:
    detail = "Only a JSON response holds that. Send the header Accept: application/json."
    if len(names) > 1:
        raise InputError("invalid_option", detail, "output")
    if delivery.format == "list":
        raise InputError("invalid_option", detail, "format")


def _encoding_memory(job: PreparedJob, formats: dict[str, Format], as_json: bool, limits: Limits) -> int:
    """Return the bytes that encoding the outputs takes, and refuse lists past the limit."""
    listed = sum(job.expected[name].values.size for name, kind in formats.items() if kind == "list")
    if listed > limits.max_list_values:
        raise TooLargeError("too_large", f"Lists may hold {limits.max_list_values:,} values. Ask for npy.", "format")
    copies = _BASE64_COPIES if as_json else _FILE_COPIES
    return copies * sum(job.expected[name].values.nbytes for name in formats) + LISTED_VALUE_BYTES * listed


def _in_json(result: Raster, kind: Format, quality: int) -> Any:
    if kind == "list":
        return result.with_alpha().tolist()
    return base64.b64encode(encode(result, kind, quality)).decode()


def _response(answer: Answer, formats: dict[str, Format], quality: int, as_json: bool) -> Response:
    report = dataclasses.asdict(delivered_report(answer, formats))
    if as_json:
        outputs = {name: _in_json(answer.outputs[name], kind, quality) for name, kind in formats.items()}
        content = to_json({"outputs": outputs, "report": report}, inf_nan_mode="null")
        return Response(content, media_type="application/json")
    [(name, kind)] = formats.items()
    content = encode(answer.outputs[name], kind, quality)
    return Response(content, headers={"X-Report": json.dumps(report)}, media_type=MEDIA_TYPES[kind])


def respond(task: Task[Any], body: Body, as_json: bool, context: Context) -> tuple[Response, Report]:
    """Decode a request, compute, and encode the answer. It blocks, so it runs off the event loop."""
    if isinstance(body, bytes):
        fields = parse_json(body, context.limits)
        parsed_memory = JSON_COPIES * len(body)
    else:
        fields = body
        parsed_memory = 0
    delivery = Delivery.parse({name: fields.pop(name, None) for name in Delivery.model_fields})
    names = delivery.names(task)
    if not as_json:
        _require_one_file(names, delivery)
    fields |= {item.name: input_source(fields.get(item.name), item.name) for item in task.inputs}

    job = task.prepare(fields, dataclasses.replace(context, outputs=names))
    formats = {name: delivery.format_of(task, job, name) for name in names}
    context.limits.claim(parsed_memory + job.memory + _encoding_memory(job, formats, as_json, context.limits))
    answer = job.run()
    return _response(answer, formats, delivery.jpeg_quality, as_json), answer.report
