"""The kinds of option, and the groups of options that tasks share."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import CoreSchema, core_schema

from pdvision.errors import InputError
from pdvision.pipeline.faults import explain
from pdvision.pipeline.planes import AXIS_LETTERS, Scale


class Default(float):
    """A default that the task may adapt to its input. The same number, given by the caller, stands as it is."""

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.float_schema()


def is_blank(value: Any) -> bool:
    """Return whether a value asks for the option's default."""
    return value is None or isinstance(value, Default) or (isinstance(value, str) and not value.strip())


def in_image_values(option: float, scale: Scale, unit: float) -> float:
    """Return a weight or a contrast in an image's own values.

    A default is a share of the image's range. A number from the caller is in the API's units, where `unit` counts as 1.
    """
    return option * (scale.span if isinstance(option, Default) else unit)


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value.item() if isinstance(value, np.generic) else value


def _comma_separated(value: Any) -> Any:
    return [part.strip() for part in value.strip("[]() ").split(",")] if isinstance(value, str) else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, int | float | np.number) else value


def _axis_letters(value: str) -> str:
    axes = value.strip().upper()
    if not set("YX") <= set(axes) <= set(AXIS_LETTERS) or len(set(axes)) < len(axes):
        raise ValueError("it must have Y and X, and may have N, T, Z, C and S, each once")
    return axes


NUMBER = BeforeValidator(_no_boolean)
COMMAS = BeforeValidator(_comma_separated)
ONE_OR_MORE = BeforeValidator(_as_list)
NonNegative = Annotated[float, Field(ge=0), NUMBER]
Positive = Annotated[float, Field(gt=0), NUMBER]
Count = Annotated[int, Field(ge=1, le=10**9), NUMBER]
Spacing = Annotated[tuple[Positive, ...], Field(min_length=2, max_length=3), COMMAS]
SPACING = "The distance between pixels along each axis, such as 3,1,1."


class Options(BaseModel):
    """A checked, frozen group of options. A class's last base gives the first options in its help."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Return the options, or raise `InputError`. None or a blank stands for an option's default."""
        try:
            return cls.model_validate({name: value for name, value in given.items() if not is_blank(value)})
        except ValidationError as error:
            name, detail = explain(error, cls)
            raise InputError("invalid_option", detail, name) from None


class TaskOptions(Options):
    """What every task takes."""

    batch: bool = Field(False, description="The first axis of each array input counts separate problems.")


class ModelOptions(TaskOptions):
    model: str | None = Field(None, description="The name of the model to run.")


class ImageOptions(TaskOptions):
    """What a task takes that answers a stack with a stack."""

    dtype: Literal["float32"] | None = Field(
        None, description="Return unrounded values, 8 and 16 bits scaled to [0, 1]."
    )
    axes: Annotated[str, AfterValidator(_axis_letters)] | None = Field(
        None,
        description="The image's axes, such as TYX. N is unrelated images, T time, Z depth, C a microscope's "
        "channels, and S colours such as RGB.",
    )
    nodata: Annotated[float, Field(allow_inf_nan=True), NUMBER] | None = Field(
        None,
        description="The value that marks missing pixels, beside NaN. They take no part, and come back as they were.",
    )


def check_method(method: str, model: str | None) -> None:
    """Refuse a model where the method runs none."""
    if method == "solver" and model:
        raise InputError("conflicting_options", "method=solver runs no model. Leave one of the two out.", "model")


class MethodOptions(ModelOptions):
    method: Literal["auto", "solver", "network"] = Field(
        "auto", description="The solver proves its answer, and auto takes it. The network proves nothing."
    )

    def asks_for_network(self) -> bool:
        """Return whether the request names the network as its method, or names a model."""
        check_method(self.method, self.model)
        return self.method == "network" or self.model is not None


class _StopOptions(Options):
    tolerance: NonNegative | None = Field(None, description="The accuracy to prove; 0 runs to max_iterations.")
    max_iterations: Count | None = Field(None, description="The most iterations that the solver may take.")


class LearnedOptions(_StopOptions, ModelOptions):
    """What a task takes whose energy comes from a model."""


class SolverOptions(_StopOptions, MethodOptions):
    volume: bool = Field(False, description="Read an array as (depth, height, width).")
    spacing: Spacing | None = Field(None, description=SPACING)
