"""From the body of an inference request to its response."""

import dataclasses
import io
import json
from typing import Any

import numpy as np
from fastapi import Response
from pydantic_core import to_json

from pdvision.api.bodies import JSON_COPIES, LISTED_VALUE_BYTES, parse_json
from pdvision.api.inference.messages import InferenceRequest
from pdvision.api.inference.tensors import Tensor, as_binary, as_list, describe, read_tensor
from pdvision.errors import InputError, TooLargeError
from pdvision.formats import Format, Raster, encode
from pdvision.formats.npy import HEADER_LOCK
from pdvision.limits import Limits
from pdvision.pipeline.delivery import Delivery, delivered_report
from pdvision.pipeline.report import Report
from pdvision.pipeline.task import Context, PreparedJob, Task

JSON_LENGTH_HEADER = "Inference-Header-Content-Length"
MODEL_VERSION = "1"  # A task has no versions, but many callers name this one by habit.
_OUTPUT_COPIES = 6  # Of an output's bytes: as a file, as a tensor, perhaps in base64, and in the body.
_LONGEST_LENGTH = 19  # digits


def _json_length(header: str | None, body: bytes) -> int:
    """Return how many of the body's bytes are its JSON object."""
    if header is None:
        return len(body)
    if not header.isdecimal() or len(header) > _LONGEST_LENGTH or not 0 < int(header) <= len(body):
        detail = "It must be the length in bytes of the JSON object with which the body starts."
        raise InputError("malformed_request", detail, JSON_LENGTH_HEADER)
    return int(header)


def _read_inputs(task: Task[Any], request: InferenceRequest, binary: memoryview) -> dict[str, Tensor]:
    """Return the input tensors by name. The binary ones follow each other in `binary`, in the request's order."""
    declared = sum(tensor.binary_size or 0 for tensor in request.inputs)
    if declared != len(binary):
        detail = f"{len(binary):,} bytes follow the JSON object, which is not the sum of the inputs' binary_data_size."
        raise InputError("malformed_request", detail)
    known = [item.name for item in task.inputs]
    inputs: dict[str, Tensor] = {}
    for tensor in request.inputs:
        if tensor.name not in known:
            detail = f"The inputs of {task.name} are: {', '.join(known)}. Options go in the request's parameters."
            raise InputError("unknown_field", detail, tensor.name)
        if tensor.name in inputs:
            raise InputError("repeated_field", "It is given twice. Send one request for each.", tensor.name)
        own = None
        if tensor.binary_size is not None:
            own = binary[: tensor.binary_size]
            binary = binary[tensor.binary_size :]
        try:
            inputs[tensor.name] = read_tensor(tensor, own)
        except InputError as error:
            raise error.about(tensor.name) from None
    return inputs


def _read_options(task: Task[Any], request: InferenceRequest) -> tuple[dict[str, Any], Delivery]:
    """Return the task's options, and which outputs the caller wants in what format."""
    options = request.options
    for item in task.inputs:
        if item.name in options:  # The task would take a string for a path.
            raise InputError("unknown_field", "It is an input. Send it as a tensor, not as a parameter.", item.name)
    wishes = {name: options.pop(name, None) for name in Delivery.model_fields}
    if request.outputs:
        wishes["output"] = [output.name for output in request.outputs]
    delivery = Delivery.parse(wishes)
    if delivery.format == "list":
        raise InputError("invalid_option", "Leave it out to get tensors, or name a file format.", "format")
    return options, delivery


def _encoding_memory(job: PreparedJob, names: list[str], listed: list[str], limits: Limits) -> int:
    """Return the bytes that encoding the outputs takes, and refuse JSON lists past the limit."""
    values = sum(job.expected[name].values.size for name in listed)
    if values > limits.max_list_values:
        detail = f"Lists may hold {limits.max_list_values:,} values. Set the parameter binary_data_output to true."
        raise TooLargeError("too_large", detail)
    return _OUTPUT_COPIES * sum(job.expected[name].values.nbytes for name in names) + LISTED_VALUE_BYTES * values


def _as_tensor(result: Raster, delivery: Delivery) -> Tensor:
    if delivery.format:
        return encode(result, delivery.format, delivery.jpeg_quality)
    data = encode(result, "npy")  # Its alpha and its holes are then as in a .npy file.
    with HEADER_LOCK:
        return np.load(io.BytesIO(data))


def _as_parameters(report: Report) -> dict[str, Any]:
    """Return the report as parameters, which can be neither null nor lists."""
    fields = {name: value for name, value in dataclasses.asdict(report).items() if value is not None}
    return {name: value if np.isscalar(value) else json.dumps(value) for name, value in fields.items()}


def _response(task: Task[Any], request: InferenceRequest, tensors: dict[str, Tensor], report: Report) -> Response:
    outputs = []
    binaries = []
    for name, tensor in tensors.items():
        output = {"name": name, **describe(tensor)}
        if request.wants_binary(name):
            binaries.append(as_binary(tensor))
            output["parameters"] = {"binary_data_size": len(binaries[-1])}
        else:
            output["data"] = as_list(tensor)
        outputs.append(output)
    message = {"model_name": task.name, "model_version": MODEL_VERSION, "id": request.id or ""}
    # JSON has no NaN, and the protocol's data no null. The clients' NumPy reads "NaN" and "Infinity".
    text = to_json(message | {"parameters": _as_parameters(report), "outputs": outputs}, inf_nan_mode="strings")
    if not binaries:
        return Response(text, media_type="application/json")
    headers = {JSON_LENGTH_HEADER: str(len(text))}
    return Response(b"".join([text, *binaries]), headers=headers, media_type="application/octet-stream")


def infer(task: Task[Any], length_header: str | None, body: bytes, context: Context) -> tuple[Response, Report]:
    """Decode a request, compute, and encode the answer. It blocks, so it runs off the event loop."""
    limits = context.limits
    json_length = _json_length(length_header, body)
    request = InferenceRequest.parse(parse_json(body[:json_length], limits))
    options, delivery = _read_options(task, request)
    inputs = _read_inputs(task, request, memoryview(body)[json_length:])
    for tensor in request.inputs:
        tensor.data = None  # The lists take ten times their arrays' memory.

    wanted = delivery.names(task) if delivery.output else None  # By default the protocol returns all that are made.
    job = task.prepare(options | inputs, dataclasses.replace(context, outputs=wanted))
    names = list(wanted or (name for name in task.outputs if name in job.expected))
    encoding = delivery.model_copy(update={"format": delivery.format or "npy"})
    formats: dict[str, Format] = {name: encoding.format_of(task, job, name) for name in names}
    listed = [name for name in names if not delivery.format and not request.wants_binary(name)]
    limits.claim(len(body) + JSON_COPIES * json_length + job.memory + _encoding_memory(job, names, listed, limits))

    answer = job.run()
    tensors = {name: _as_tensor(answer.outputs[name], delivery) for name in names}
    return _response(task, request, tensors, delivered_report(answer, formats)), answer.report
