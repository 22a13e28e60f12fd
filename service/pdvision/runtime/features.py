"""A graph from features to named arrays: a learned CRF's potentials, or an estimator's findings."""

import functools
import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from pdvision.devices import CPU, Device, DeviceArray, Gpu
from pdvision.progress import Progress, silent
from pdvision.runtime.card import FeatureCard
from pdvision.runtime.padding import PaddedGraph, padded_side
from pdvision.runtime.sessions import open_session, run_session
from pdvision.runtime.tiles import tiles

_ALIGNMENT = 4  # The stereo network halves its input twice.
BLOCK_SIDE = 16  # Of the blocks that an estimator reads.


class FeatureModel:
    def __init__(self, name: str, card: FeatureCard, graph: bytes) -> None:
        self.name, self.card, self.needs, self._graph = name, card, card.needs, graph
        # It describes one view, where other stereo models read the costs of two.
        self.is_matcher = self.needs.reads == "views" and bool(card.channels)
        self.tile_side = 1536 if self.is_matcher else 768
        self._session = functools.cache(lambda device: open_session(graph, device))
        self._padded = functools.cache(self._open_padded)

    def run(self, features: NDArray[Any], device: Device = CPU) -> dict[str, NDArray[np.float32]]:
        feeds = {"features": np.ascontiguousarray(features, np.float32)}
        return run_session(self._session(device), feeds, self.memory(features.shape))

    def run_in_tiles(
        self, features: NDArray[Any], device: Device = CPU, progress: Progress = silent
    ) -> dict[str, NDArray[np.float32]]:
        """For (channels, height, width). The outputs that are maps, which have three axes, are joined."""
        joined: dict[str, NDArray[np.float32]] = {}
        parts = tiles(features.shape[1:], self.tile_side, self.card.tile_margin, _ALIGNMENT)
        if len(parts) == 1:
            progress(0)
            return self.run(features, device)
        for tile in parts:
            progress(0)
            for name, values in self.run(features[:, *tile.window], device).items():
                if values.ndim < 3:
                    joined[name] = values
                    continue
                if name not in joined:
                    joined[name] = np.empty((len(values), *features.shape[1:]), np.float32)
                joined[name][:, *tile.core] = values[:, *tile.kept]
        return joined

    def _open_padded(self, gpu: Gpu) -> tuple[PaddedGraph, dict[str, NDArray[np.float32]]]:
        channels = self.card.channels or 1
        graph = PaddedGraph(onnx.load_from_string(self._graph), {"features": (channels, 0, 0)}, gpu)
        return graph, self.run(np.zeros((channels, _ALIGNMENT, _ALIGNMENT)))

    def run_on_gpu(self, features: NDArray[Any], gpu: Gpu) -> dict[str, DeviceArray | NDArray[np.float32]]:
        """The maps stay on the GPU, padded. The other outputs must be constants, and come as the host's arrays."""
        graph, small = self._padded(gpu)
        space = features.shape[1:]
        padded = np.zeros((len(features), *map(padded_side, space)), np.float32)
        padded[:, : space[0], : space[1]] = features
        maps = {name: (len(values), 0, 0) for name, values in small.items() if values.ndim == 3}
        return small | graph.run({"features": gpu.upload(padded)}, space, maps, self.gpu_memory(features.shape))

    @property
    def _bytes_per_pixel(self) -> int:
        return 400 + 12 * self.card.labels if self.card.labels else 220

    def memory(self, shape: tuple[int, ...]) -> int:
        """About the most bytes that the features and the largest tile take."""
        return 8 * math.prod(shape) + self._bytes_per_pixel * math.prod(min(side, self.tile_side) for side in shape[1:])

    def gpu_memory(self, shape: tuple[int, ...]) -> int:
        """The same for `run_on_gpu`, whose masks copy each tensor."""
        return 2 * self._bytes_per_pixel * math.prod(map(padded_side, shape[1:]))

    def probe(self, device: Device = CPU, large: bool = False) -> NDArray[np.float32]:
        """All that it says of a fixed input."""
        channels, side = self.card.channels or 5, 256 if large else 4
        shapes = {"points": (side, channels), "blocks": (side, channels, BLOCK_SIDE, BLOCK_SIDE)}
        features = np.random.default_rng(0).random(shapes.get(self.needs.reads, (channels, side, side)))
        return np.concatenate([part.ravel() for part in self.run(features, device).values()])
