"""The errors that a caller can cause. Their texts name the cause and the fix, and never echo the input."""

from typing import Self


class InputError(ValueError):
    """`code` is stable; `field` is the input or option at fault, if there is one."""

    def __init__(self, code: str, detail: str, field: str | None = None) -> None:
        super().__init__(code, detail, field)
        self.code, self.detail, self.field = code, detail, field

    def about(self, field: str) -> Self:
        return type(self)(self.code, self.detail, field)

    def __str__(self) -> str:
        return f"{self.field}: {self.detail}" if self.field else self.detail


class TooLargeError(InputError):
    """The input is past a size limit."""


class SetupError(RuntimeError):
    """A device or a models folder cannot be used."""
