"""How large an input may be."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from pdvision.errors import TooLargeError

_DECODED_BYTES = 12  # For each value. Decoding takes less, and every task more.
_PARSED_BYTES = 300  # For each number in a text.


@dataclass(frozen=True)
class Limits:
    max_bytes: int = 2**32
    max_list_values: int = 2**26
    max_pixels: int = 2**27
    max_voxels: int = 2**28
    max_values: int = 2**29
    max_costs: int = 2**28
    max_stereo_costs: int = 2**33
    max_points: int = 10_000
    max_labels: int = 2**16
    max_json_depth: int = 32
    max_batch_items: int = 1024
    # Told how many bytes the work is about to take. It may wait for them, or refuse.
    claim: Callable[[int], None] = lambda size: None

    def go_on(self) -> None:
        """Long decoding calls this between its parts, and stops if it raises."""
        self.claim(0)

    def check_labels(self, count: int, field: str) -> None:
        if count > self.max_labels:
            raise TooLargeError("too_large", f"It has {count:,} labels, and the limit is {self.max_labels:,}.", field)

    def check_bytes(self, count: int) -> None:
        if count > self.max_bytes:
            raise TooLargeError("too_large", f"It is past the limit of {self.max_bytes:,} bytes. Crop or compress it.")

    def check_stack(self, size: int) -> None:
        """Of the bytes that all frames take once decoded."""
        if size > self.max_bytes:
            detail = f"Decoded it takes {size:,} bytes, and the limit is {self.max_bytes:,}. Split it."
            raise TooLargeError("too_large", detail)
        self.claim(2 * size)

    def check_list(self, count: int) -> None:
        """Of the numbers in a text."""
        if count > self.max_list_values:
            raise TooLargeError("too_large", f"Text may hold {self.max_list_values:,} values. Send a .npy file.")
        self.claim(_PARSED_BYTES * count)

    def check_shape(self, space: tuple[int, ...], channels: int) -> None:
        """Called on a file's header, before any pixel is decoded."""
        count = math.prod(space)
        name, limit = ("voxels", self.max_voxels) if len(space) > 2 else ("pixels", self.max_pixels)
        if count <= limit:
            name, count, limit = "values", count * channels, self.max_values
        if count > limit:
            raise TooLargeError("too_large", f"It has {count:,} {name}, and the limit is {limit:,}. Crop or shrink it.")
        self.claim(_DECODED_BYTES * count)
