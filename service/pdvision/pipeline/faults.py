"""What is wrong with an option, as a sentence that says what it must be."""

from typing import Any

from pydantic import BaseModel, ValidationError

Schema = dict[str, Any]  # JSON Schema
_KINDS = {"boolean": "true or false", "integer": "a whole number", "number": "a finite number", "string": "a word"}


def explain(error: ValidationError, model: type[BaseModel]) -> tuple[str, str]:
    """Return the name of the first option at fault, and a sentence on what it must be."""
    fault = error.errors()[0]
    name = str(fault["loc"][0])
    if fault["type"] == "value_error":  # One of our own validators has worded it.
        detail = str(fault["ctx"]["error"])
        return name, f"{detail[0].upper()}{detail[1:]}."
    if fault["type"].startswith("byte_size"):
        return name, "It must be a size, such as 8GB."
    wanted = _describe(model.model_json_schema()["properties"][name])
    if fault["type"] == "float_parsing" and "," in str(fault["input"]):
        wanted += ", with a point for decimals"
    return name, f"It must be {wanted}."


def _describe(schema: Schema) -> str:
    if "anyOf" in schema:
        return ", or ".join(_describe(kind) for kind in schema["anyOf"] if kind.get("type") != "null")
    if "const" in schema:
        return str(schema["const"])
    if "enum" in schema:
        *others, last = map(str, schema["enum"])
        return f"{', '.join(others)} or {last}" if others else last
    if schema["type"] == "array":
        return _describe_list(schema)
    if "pattern" in schema and "title" in schema:
        return schema["title"]
    return _KINDS[schema["type"]] + _describe_bounds(schema)


def _describe_list(schema: Schema) -> str:
    items = schema.get("prefixItems") or [schema["items"]]
    each = " or ".join(dict.fromkeys(map(_describe, items)))
    text = f"values with commas between them, each {each}"
    least, most = schema.get("minItems"), schema.get("maxItems")
    if not most:
        return text
    return f"{most} {text}" if least == most else f"{least} to {most} {text}"


def _describe_bounds(schema: Schema) -> str:
    most = schema["exclusiveMaximum"] - 1 if "exclusiveMaximum" in schema else schema.get("maximum")
    if "minimum" in schema:
        least = _number(schema["minimum"])
        return f" of at least {least}" if most is None else f" from {least} to {_number(most)}"
    if "exclusiveMinimum" in schema:
        above = _number(schema["exclusiveMinimum"])
        return f" above {above}" if most is None else f" above {above}, up to {_number(most)}"
    return ""


def _number(value: float) -> str:
    return f"{value:,.0f}" if value == int(value) else f"{value:g}"
