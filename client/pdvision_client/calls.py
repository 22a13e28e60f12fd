"""A call of a task as the fields of a form, and the request that sends one call or several."""

import io
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pdvision_client import errors

Source = ArrayLike | bytes | str | os.PathLike[str]
Request = dict[str, Any]  # the arguments of httpx's `request`


@dataclass(frozen=True)
class Call:
    """One call of a task, with its inputs read."""

    task: str
    options: dict[str, str]
    files: dict[str, bytes]
    outputs: list[str]

    @property
    def size(self) -> int:
        """The bytes of its files."""
        return sum(map(len, self.files.values()))

    def fits_batch_of(self, other: "Call") -> bool:
        """Return whether one form can hold both, which has one set of options and the same inputs for each item."""
        return bool(self.files) and self.options == other.options and self.files.keys() == other.files.keys()


def read_call(task: str, inputs: list[str], outputs: list[str], arguments: Mapping[str, Any]) -> Call:
    """Return the call that a task's method was given.

    `arguments` are the method's own, of which `inputs` name the files. `outputs` are the default ones.
    """
    options = {name: value for name, value in arguments.items() if name not in ("self", "unknown")}
    options |= arguments["unknown"]  # The server refuses them by name.
    sources = {name: options.pop(name) for name in inputs}
    names = _output_names(options.get("output") or outputs)
    options |= {"output": ",".join(names), "format": "npy"}
    texts = {name: _as_text(value) for name, value in options.items() if value is not None}
    files = {name: _as_file(source, name) for name, source in sources.items() if source is not None}
    return Call(task, texts, files, names)


def _form(options: Mapping[str, str], files: Iterable[tuple[str, bytes]]) -> list[Any]:
    """Return the parts of a form, as httpx takes them."""
    parts: list[Any] = [(name, (None, text)) for name, text in options.items()]
    return parts + [(name, (name, content)) for name, content in files]


def task_request(call: Call) -> Request:
    """Return the request for one call. A single output comes back as a file, which needs no base64."""
    headers = {"Accept": "application/json"} if len(call.outputs) > 1 else {}
    form = _form(call.options, call.files.items())
    return {"method": "POST", "url": f"v1/{call.task}", "files": form, "headers": headers}


def batch_request(calls: Sequence[Call]) -> Request:
    """Return the request for calls that fit one batch. An input that they all share is sent once."""
    first = calls[0]
    leader, *others = first.files  # The server counts the items by the input that is repeated.
    shared = [name for name in others if all(call.files[name] == first.files[name] for call in calls)]
    files = [(name, first.files[name]) for name in shared]
    files += [(name, call.files[name]) for call in calls for name in (leader, *others) if name not in shared]
    return {"method": "POST", "url": f"v1/{first.task}/batch", "files": _form(first.options, files), "headers": {}}


def _output_names(wanted: str | Sequence[str]) -> list[str]:
    names = wanted.split(",") if isinstance(wanted, str) else wanted
    return list(dict.fromkeys(name.strip() for name in names))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=lambda other: np.asarray(other).tolist())


def _as_json(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _as_array(source: Any) -> NDArray[Any]:
    if isinstance(source, list | tuple):
        return np.asarray(source, float)
    if hasattr(source, "requires_grad"):  # A torch tensor, on any device. NumPy has no bfloat16.
        return (source.float() if str(source.dtype) == "torch.bfloat16" else source).numpy(force=True)
    if np.ma.is_masked(source):
        if source.dtype.kind != "f":
            raise ValueError("it has masked integers. Fill them with a marker, and give that as nodata")
        return source.filled(np.nan)
    return np.asarray(source)


def _as_file(source: Any, field: str) -> bytes:
    if isinstance(source, bytes | bytearray):
        return bytes(source)
    if isinstance(source, Mapping):  # A calibration.
        return json.dumps(dict(source), default=_as_json).encode()
    stream = io.BytesIO()
    try:
        if isinstance(source, str | os.PathLike):
            return Path(source).read_bytes()
        if getattr(source, "mode", None) == "P":  # Only a file keeps a Pillow image's palette.
            source.save(stream, "PNG")
        else:
            np.save(stream, _as_array(source), allow_pickle=False)
    except OSError as error:
        raise errors.InputError(f"It cannot be read: {error}", "unreadable_file", field) from error
    except (ValueError, TypeError, RuntimeError) as error:
        raise errors.InputError(f"It is no array of numbers: {error}", "invalid_array", field) from error
    return stream.getvalue()
