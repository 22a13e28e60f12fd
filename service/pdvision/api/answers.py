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
from pdvision.tasks.delivery import Delivery
from pdvision.tasks.task import Context, Task


def _in_json(result: Raster, kind: Format) -> Any:
    return result.with_alpha().tolist() if kind == "list" else base64.b64encode(encode(result, kind)).decode()


def respond(task: Task[Any], body: dict[str, Any] | bytes, as_json: bool, context: Context) -> Response:
    """Blocks: it decodes, computes and encodes."""
    fields = parse_json(body, context.limits) if isinstance(body, bytes) else body
    delivery = Delivery.parse({name: fields.pop(name, None) for name in Delivery.model_fields})
    names = delivery.names(task)
    if not as_json and (len(names) > 1 or delivery.format == "list"):
        detail = "Only a JSON response holds that. Send the header Accept: application/json."
        raise InputError("invalid_option", detail, "output" if len(names) > 1 else "format")
    fields |= {item.name: input_source(fields.get(item.name), item.name) for item in task.inputs}

    job = task.prepare(fields, context)
    formats = {name: delivery.format_of(task, job, name) for name in names}
    if (
        sum(job.expected[name].values.size for name in names if formats[name] == "list")
        > context.limits.max_list_values
    ):
        raise TooLargeError(
            "too_large", f"Lists may hold {context.limits.max_list_values:,} values. Ask for npy.", "format"
        )
    answer = job.run()

    report = dataclasses.asdict(answer.report)
    if as_json:
        outputs = {name: _in_json(answer.outputs[name], kind) for name, kind in formats.items()}
        return Response(
            to_json({"outputs": outputs, "report": report}, inf_nan_mode="null"), media_type="application/json"
        )
    ((name, kind),) = formats.items()
    return Response(
        encode(answer.outputs[name], kind), headers={"X-Report": json.dumps(report)}, media_type=MEDIA_TYPES[kind]
    )
