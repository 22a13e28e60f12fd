"""What is wrong with an option, as a sentence that says what it must be."""

from typing import Any

from pydantic import BaseModel, ValidationError


def _number(value: float) -> str:
    return f"{value:,.0f}" if value == int(value) else f"{value:g}"


def _bounds(schema: dict[str, Any]) -> str:
    least, above, most = (schema.get(key) for key in ("minimum", "exclusiveMinimum", "maximum"))
    most = schema["exclusiveMaximum"] - 1 if "exclusiveMaximum" in schema else most
    if least is not None:
        return f" of at least {_number(least)}" if most is None else f" from {_number(least)} to {_number(most)}"
    return "" if above is None else f" above {_number(above)}" + ("" if most is None else f", up to {_number(most)}")


def _wanted(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return ", or ".join(_wanted(kind) for kind in schema["anyOf"] if kind.get("type") != "null")
    if choices := schema.get("enum") or ("const" in schema and [schema["const"]]):
        *others, last = map(str, choices)
        return f"{', '.join(others)} or {last}" if others else last
    if schema["type"] == "array":
        parts = schema.get("prefixItems") or [schema["items"]]
        least, most = schema.get("minItems"), schema.get("maxItems")
        count = "" if not most else f"{most} " if least == most else f"{least} to {most} "
        return f"{count}values with commas between them, each {' or '.join(dict.fromkeys(map(_wanted, parts)))}"
    if "pattern" in schema and "title" in schema:
        return schema["title"]
    kinds = {"boolean": "true or false", "integer": "a whole number", "number": "a finite number", "string": "a word"}
    return kinds[schema["type"]] + _bounds(schema)


def told(error: ValidationError, model: type[BaseModel]) -> tuple[str, str]:
    """The field at fault, and the sentence."""
    fault = error.errors()[0]
    name = str(fault["loc"][0])
    if fault["type"] == "value_error":  # One of our own validators has said it.
        detail = str(fault["ctx"]["error"])
        return name, f"{detail[0].upper()}{detail[1:]}."
    if fault["type"].startswith("byte_size"):
        return name, "It must be a size, such as 8GB."
    wanted, given = _wanted(model.model_json_schema()["properties"][name]), fault["input"]
    decimal_comma = fault["type"] == "float_parsing" and "," in str(given)
    return name, f"It must be {wanted}{', with a point for decimals' * decimal_comma}."
