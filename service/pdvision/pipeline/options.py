"""The kinds of option, and how faults in them are told."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic_core import CoreSchema, core_schema

from pdvision.errors import InputError
from pdvision.pipeline.faults import told


class Default(float):
    """A signature's default, where it matters whether the caller has given that same number."""

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.float_schema()


def is_blank(value: Any) -> bool:
    return value is None or isinstance(value, Default) or (isinstance(value, str) and not value.strip())


def _no_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value.item() if isinstance(value, np.generic) else value


def _comma_separated(value: Any) -> Any:
    return [part.strip() for part in value.strip("[]() ").split(",")] if isinstance(value, str) else value


def _axis_letters(value: str) -> str:
    axes = value.strip().upper()
    if not set("YX") <= set(axes) <= set("TZCYXS") or len(set(axes)) < len(axes):
        raise ValueError("it must have Y and X, and may have T, Z and C, each once")
    return axes


NUMBER, COMMAS = BeforeValidator(_no_boolean), BeforeValidator(_comma_separated)
ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, int | float | np.number) else value)
NonNegative = Annotated[float, Field(ge=0), NUMBER]
Positive = Annotated[float, Field(gt=0), NUMBER]
Count = Annotated[int, Field(ge=1, le=10**9), NUMBER]
Spacing = Annotated[tuple[Positive, ...], Field(min_length=2, max_length=3), COMMAS]
SPACING = "The distance between pixels along each axis, such as 3,1,1."


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """None or a blank stands for an option's default."""
        try:
            return cls.model_validate({name: value for name, value in given.items() if not is_blank(value)})
        except ValidationError as error:
            name, detail = told(error, cls)
            raise InputError("invalid_option", detail, name) from None


class ModelOptions(Options):
    model: str | None = Field(None, description="The name of the model to run.")


class ImageOptions(Options):
    dtype: Literal["float32"] | None = Field(
        None, description="Return unrounded values, 8 and 16 bits scaled to [0, 1]."
    )
    axes: Annotated[str, AfterValidator(_axis_letters)] | None = Field(
        None, description="The image's axes, from TZCYX, such as TYX. Z is depth; T and C are separate images."
    )
    nodata: Annotated[float, Field(allow_inf_nan=True), NUMBER] | None = Field(
        None,
        description="The value that marks missing pixels, beside NaN. They take no part, and come back as they were.",
    )


def check_method(method: str, model: str | None) -> None:
    if method == "solver" and model:
        raise InputError("conflicting_options", "method=solver runs no model. Leave one of the two out.", "model")


class MethodOptions(ModelOptions):
    method: Literal["auto", "solver", "network"] = Field(
        "auto", description="The solver proves its answer, and auto takes it. The network proves nothing."
    )

    def asks_for_network(self) -> bool:
        """Naming a model asks for it too."""
        check_method(self.method, self.model)
        return self.method == "network" or self.model is not None


class _StopOptions(Options):
    tolerance: NonNegative | None = Field(None, description="The accuracy to prove; 0 runs to max_iterations.")
    max_iterations: Count | None = Field(None, description="The most iterations that the solver may take.")


class LearnedOptions(_StopOptions, ModelOptions):
    pass


class SolverOptions(_StopOptions, MethodOptions):
    volume: bool = Field(False, description="Read an array as (depth, height, width).")
    spacing: Spacing | None = Field(None, description=SPACING)
