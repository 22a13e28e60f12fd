"""What a request asks of the denoisers, and what they report back."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pdvision.devices import Device
from pdvision.runtime.model import Model
from pdvision.runtime.store import ModelStore


class Finding(NamedTuple):
    """What a denoiser did to some frames. `noise_level` is in the image's own values, and 0 if it found no noise."""

    models: tuple[str, ...]
    noise_level: float
    frames: int


@dataclass(frozen=True)
class Request:
    """`sigma` is in the image's own values, of which `unit` is white. Denoisers add to the last two fields."""

    store: ModelStore
    device: Device
    model: str | None
    sigma: float | None
    strength: float
    neighbours: int
    unit: float
    is_tagged_as_mosaic: bool
    findings: list[Finding] = field(default_factory=list)
    warnings: set[str] = field(default_factory=set)

    def white_model(self, colours: int) -> Model:
        """Return the model for white noise, or the one that the request names."""
        return self.store.find("denoise", self.model or f"denoise-{_kind(colours)}")

    def blind_model(self, colours: int) -> Model:
        """Return the model for any other noise."""
        return self.store.find("denoise", f"denoise-blind-{_kind(colours)}")

    def has_own_model(self, colours: int) -> bool:
        """Return whether the user named a model, or put one in a shipped one's place. It runs whatever the noise."""
        return self.model is not None or self.store.is_replaced(f"denoise-{_kind(colours)}")


def _kind(colours: int) -> str:
    return "colour" if colours == 3 else "grey"
