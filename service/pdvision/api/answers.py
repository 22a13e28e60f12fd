"""From a request's fields to its encoded outputs, as a file or as JSON."""

import base64
import dataclasses
import json
from collections.abc import Collection, Mapping
from typing import Any

from fastapi import Response
from pydantic_core import to_json

from pdvision.api.bodies import LISTED_VALUE_BYTES, input_source
from pdvision.errors import InputError, TooLargeError
from pdvision.formats import MEDIA_TYPES, Format, Raster, encode
from pdvision.limits import Limits
from pdvision.pipeline.delivery import Delivery, delivered_report
from pdvision.pipeline.report import Answer, Report
from pdvision.pipeline.task import Context, PreparedJob, Task

# Of an output's bytes, while it is encoded and sent. Base64 and JSON make further copies.
_FILE_COPIES = 3
_BASE64_COPIES = 6
_SHOWN_BY_BROWSERS = ("png", "jpeg", "webp")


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


def _solve(
    task: Task[Any], given: Mapping[str, Any], as_json: bool, context: Context
) -> tuple[Answer, dict[str, Format], int]:
    """Return the task's answer, the format of each output that is wanted, and the quality for lossy formats."""
    fields = dict(given)
    delivery = Delivery.parse({name: fields.pop(name, None) for name in Delivery.model_fields})
    names = delivery.names(task)
    if not as_json:
        _require_one_file(names, delivery)
    fields |= {item.name: input_source(fields.get(item.name), item.name) for item in task.inputs}

    job = task.prepare(fields, dataclasses.replace(context, outputs=names))
    formats = {name: delivery.format_of(task, job, name) for name in names}
    context.limits.claim(job.memory + _encoding_memory(job, formats, as_json, context.limits))
    return job.run(), formats, delivery.jpeg_quality


def answer_in_json(task: Task[Any], fields: Mapping[str, Any], context: Context) -> tuple[bytes, Report]:
    """Run the task, and return its outputs and its report as one JSON object."""
    answer, formats, quality = _solve(task, fields, True, context)
    outputs = {name: _in_json(answer.outputs[name], kind, quality) for name, kind in formats.items()}
    report = dataclasses.asdict(delivered_report(answer, formats))
    return to_json({"outputs": outputs, "report": report}, inf_nan_mode="null"), answer.report


def answer_as_file(task: Task[Any], fields: Mapping[str, Any], context: Context) -> tuple[Response, Report]:
    """Run the task, and return its one output as a file, with the report in a header."""
    answer, formats, quality = _solve(task, fields, False, context)
    [(name, kind)] = formats.items()
    headers = {"X-Report": json.dumps(dataclasses.asdict(delivered_report(answer, formats)))}
    if kind not in _SHOWN_BY_BROWSERS:
        headers["Content-Disposition"] = f"attachment; filename={task.name}-{name}.{kind}"
    content = encode(answer.outputs[name], kind, quality)
    return Response(content, headers=headers, media_type=MEDIA_TYPES[kind]), answer.report
