"""A learned CRF, whose graph turns features into potentials."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress, silent
from pdvision.runtime.card import CrfCard
from pdvision.runtime.devices import Device, open_session, run_session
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
        feeds = {"features": np.ascontiguousarray(features, np.float32)}
        outputs = run_session(self._session, feeds, self.device, self.memory(features.shape))
        return dict(zip(names, outputs, strict=True))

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

    def memory(self, shape: tuple[int, ...]) -> int:
        """About the most bytes that the features and the largest tile take."""
        each = 400 + 12 * self.card.labels if self.card.labels else 220
        return 8 * math.prod(shape) + each * math.prod(min(side, self.tile_side) for side in shape[1:])

    def probe(self, side: int = 4) -> NDArray[np.float32]:
        """All that it says of a fixed input."""
        channels = self.card.channels or 5
        shape = (side, channels) if self.card.task == "cluster" else (channels, side, side)
        return np.concatenate([part.ravel() for part in self.run(np.random.default_rng(0).random(shape)).values()])
