"""From a request's fields to its response."""

import base64
import dataclasses
import json
from typing import Any

from fastapi import Response
from pydantic_core import to_json

from pdvision.api.bodies import input_source, parse_json
from pdvision.errors import InputError, TooLargeError
from pdvision.formats import MEDIA_TYPES, Format, Raster, encode
from pdvision.pipeline.delivery import Delivery, delivered_report
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Context, Task


def _in_json(result: Raster, kind: Format, quality: int) -> Any:
    return result.with_alpha().tolist() if kind == "list" else base64.b64encode(encode(result, kind, quality)).decode()


def respond(task: Task[Any], body: dict[str, Any] | bytes, as_json: bool, context: Context) -> tuple[Response, Report]:
    """Blocks: it decodes, computes and encodes."""
    fields = parse_json(body, context.limits) if isinstance(body, bytes) else body
    delivery = Delivery.parse({name: fields.pop(name, None) for name in Delivery.model_fields})
    names = delivery.names(task)
    if not as_json and (len(names) > 1 or delivery.format == "list"):
        detail = "Only a JSON response holds that. Send the header Accept: application/json."
        raise InputError("invalid_option", detail, "output" if len(names) > 1 else "format")
    fields |= {item.name: input_source(fields.get(item.name), item.name) for item in task.inputs}

    job = task.prepare(fields, dataclasses.replace(context, outputs=names))
    formats = {name: delivery.format_of(task, job, name) for name in names}
    listed = sum(job.expected[name].values.size for name in names if formats[name] == "list")
    if listed > context.limits.max_list_values:
        raise TooLargeError(
            "too_large", f"Lists may hold {context.limits.max_list_values:,} values. Ask for npy.", "format"
        )
    encoded = sum(job.expected[name].values.nbytes for name in names) * (6 if as_json else 3)
    context.limits.claim(job.memory + encoded + 80 * listed + (3 * len(body) if isinstance(body, bytes) else 0))
    answer = job.run()

    report = dataclasses.asdict(delivered_report(answer, formats))
    if as_json:
        outputs = {name: _in_json(answer.outputs[name], kind, delivery.jpeg_quality) for name, kind in formats.items()}
        content = to_json({"outputs": outputs, "report": report}, inf_nan_mode="null")
        return Response(content, media_type="application/json"), answer.report
    ((name, kind),) = formats.items()
    headers = {"X-Report": json.dumps(report)}
    content = encode(answer.outputs[name], kind, delivery.jpeg_quality)
    return Response(content, headers=headers, media_type=MEDIA_TYPES[kind]), answer.report
