"""How many pixels a picture has to a unit of length."""

from typing import Any, NamedTuple

NO_UNIT, INCH, CENTIMETRE = 1, 2, 3  # As TIFF and EXIF number them.
_TO_DPI = {INCH: 1.0, CENTIMETRE: 2.54}
_METRES_AN_INCH = 0.0254
_LARGEST = 2**31  # What the files' 32-bit fields hold.


class Resolution(NamedTuple):
    """Pixels to a `unit`, across and down."""

    across: float
    down: float
    unit: int = INCH

    @classmethod
    def checked(cls, across: Any, down: Any, unit: Any) -> "Resolution | None":
        """Return the resolution that a file states, or None if its numbers make no sense."""
        try:
            sides = float(across), float(down)
        except (TypeError, ValueError, ZeroDivisionError):
            return None
        if not all(1 / _LARGEST < side < _LARGEST for side in sides):
            return None
        return cls(*sides, int(unit) if unit in (INCH, CENTIMETRE) else NO_UNIT)

    @classmethod
    def of_pixels_a_metre(cls, across: int, down: int) -> "Resolution | None":
        """Convert PNG's and BMP's whole numbers, in which 300 dpi is stored as 299.9994."""
        return cls.checked(_as_dpi(across), _as_dpi(down), INCH)

    def transposed(self) -> "Resolution":
        """Return the resolution of the picture with its rows and columns exchanged."""
        return Resolution(self.down, self.across, self.unit)

    def dpi(self) -> tuple[float, float] | None:
        """Return the dots per inch, across and down, if there is a unit."""
        if self.unit == NO_UNIT:
            return None
        return self.across * _TO_DPI[self.unit], self.down * _TO_DPI[self.unit]

    def pixels_a_metre(self) -> tuple[int, ...] | None:
        """Return the numbers for a PNG, if it can hold them."""
        counts = tuple(round(dots / _METRES_AN_INCH) for dots in self.dpi() or ())
        return counts if counts and all(0 < count < _LARGEST for count in counts) else None


def _as_dpi(pixels_a_metre: int) -> float:
    exact = pixels_a_metre * _METRES_AN_INCH
    whole = round(exact)
    return whole if round(whole / _METRES_AN_INCH) == pixels_a_metre else exact
