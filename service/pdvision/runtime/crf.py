"""A learned CRF, whose graph turns features into potentials."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress, silent
from pdvision.runtime.card import CrfCard
from pdvision.runtime.devices import Device, open_session
from pdvision.runtime.tiles import tiles

_ALIGNMENT = 4  # The stereo network halves its input twice.


class CrfModel:
    def __init__(self, name: str, card: CrfCard, graph: bytes, device: Device) -> None:
        self.name, self.card, self.device, self._graph = name, card, device, graph
        self.tile_side = 1536 if card.task == "stereo" and card.channels else 768

    @cached_property
    def _session(self) -> Any:
        return open_session(self._graph, self.device)

    def run(self, features: NDArray[Any]) -> dict[str, NDArray[np.float32]]:
        names = [output.name for output in self._session.get_outputs()]
        return dict(
            zip(names, self._session.run(None, {"features": np.ascontiguousarray(features, np.float32)}), strict=True)
        )

    def run_in_tiles(self, features: NDArray[Any], progress: Progress = silent) -> dict[str, NDArray[np.float32]]:
        """For (channels, height, width). The outputs that are maps, which have three axes, are joined."""
        joined: dict[str, NDArray[np.float32]] = {}
        parts = tiles(features.shape[1:], self.tile_side, self.card.tile_margin, _ALIGNMENT)
        if len(parts) == 1:
            progress(0)
            return self.run(features)
        for tile in parts:
            progress(0)
            for name, values in self.run(features[:, *tile.window]).items():
                if values.ndim < 3:
                    joined[name] = values
                    continue
                if name not in joined:
                    joined[name] = np.empty((len(values), *features.shape[1:]), np.float32)
                joined[name][:, *tile.core] = values[:, *tile.kept]
        return joined

    def warm_up(self) -> None:
        channels = self.card.channels or 5
        self.run(np.zeros((4, channels) if self.card.task == "cluster" else (channels, 4, 4)))
