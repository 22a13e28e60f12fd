"""The JSON object of an inference request, checked."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pdvision.api.bodies import LONGEST_ECHOED_NAME
from pdvision.errors import InputError

_MOST_AXES = 32
Name = Annotated[str, Field(max_length=LONGEST_ECHOED_NAME)]
Size = Annotated[int, Field(ge=0)]


class _Message(BaseModel):
    """Other members are ignored, since clients add their own: KServe's sends the model's name."""

    model_config = ConfigDict(strict=True)


class InputParameters(_Message):
    binary_data_size: Size | None = None


class InputTensor(_Message):
    name: Name
    shape: list[Size] = Field(max_length=_MOST_AXES)
    datatype: Name
    parameters: InputParameters | None = None
    data: list[Any] | None = None

    @property
    def binary_size(self) -> int | None:
        """The bytes that the tensor takes after the JSON object, or None if it is inside that."""
        return self.parameters.binary_data_size if self.parameters else None


class OutputParameters(_Message):
    # Any other, such as a region of shared memory, asks for an answer that the server would not give.
    model_config = ConfigDict(extra="forbid")

    binary_data: bool | None = None


class RequestedOutput(_Message):
    name: Name
    parameters: OutputParameters | None = None


class RequestParameters(_Message):
    """The protocol's own parameters. All others are the task's options."""

    model_config = ConfigDict(extra="allow")

    binary_data_output: bool = False
    priority: int | None = None  # Triton's hints to its scheduler, which change no result.
    timeout: int | None = None


class InferenceRequest(_Message):
    id: str | None = None
    parameters: RequestParameters | None = None
    inputs: list[InputTensor]
    outputs: list[RequestedOutput] | None = None

    @classmethod
    def parse(cls, fields: dict[str, Any]) -> "InferenceRequest":
        """Return the request, or raise an `InputError` that names the member at fault."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            fault = error.errors()[0]
            member = ".".join(str(part)[:LONGEST_ECHOED_NAME] for part in fault["loc"])
            detail = "The server does not support it." if fault["type"] == "extra_forbidden" else f"{fault['msg']}."
            raise InputError("malformed_request", detail, member) from None

    @property
    def options(self) -> dict[str, Any]:
        """The parameters that are not the protocol's own."""
        return dict(self.parameters.model_extra or {}) if self.parameters else {}

    def wants_binary(self, name: str) -> bool:
        """Return whether an output is to follow the JSON object as bytes. Its own parameter wins over the request's."""
        for output in self.outputs or []:
            if output.name == name and output.parameters and output.parameters.binary_data is not None:
                return output.parameters.binary_data
        return self.parameters is not None and self.parameters.binary_data_output
