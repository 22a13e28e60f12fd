"""Writes a result that the page already has in another format, without computing it again."""

from pdvision.api.previews.results import ResultOptions, in_order_of, read_result
from pdvision.errors import InputError
from pdvision.formats import encode, losses
from pdvision.limits import Limits
from pdvision.pipeline.delivery import Delivery

_COPIES = 5  # Of the values: decoded, scaled or transposed, encoded, and sent.


class ConversionOptions(ResultOptions, Delivery):
    """Which output the file is, and the format that is wanted."""


def convert(data: bytes, options: ConversionOptions, limits: Limits) -> tuple[bytes, list[str]]:
    """Return the file that the task would have given in that format, and warnings of what the format loses."""
    kind = options.format
    if kind is None or kind == "list":
        raise InputError("invalid_option", "It must be the format of a file.", "format")
    result = read_result(data, options, limits)
    limits.claim(_COPIES * result.values.nbytes)
    if kind == "npy":
        result = in_order_of(result, options.axes)
    return encode(result, kind, options.jpeg_quality), losses(result, kind)
