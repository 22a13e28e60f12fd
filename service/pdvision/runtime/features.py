"""A graph from features to named arrays: a learned CRF's potentials, or an estimator's findings."""

import functools
import math
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from pdvision.arrays import BLOCK_SIDE
from pdvision.devices import CPU, Device, DeviceArray, Gpu
from pdvision.progress import Progress, silent
from pdvision.runtime.card import FeatureCard
from pdvision.runtime.padding import PaddedGraph, padded_side
from pdvision.runtime.sessions import open_session, run_session
from pdvision.runtime.tiles import tiles


class FeatureModel:
    alignment = 4  # The stereo matcher halves its input twice.

    def __init__(self, name: str, card: FeatureCard, graph: bytes, finish: bytes | None = None) -> None:
        self.name, self.card, self.needs, self._graph = name, card, card.needs, graph
        # It describes one view, where other stereo models read the costs of two.
        self.is_matcher = self.needs.reads == "views" and bool(card.channels)
        self.tile_side = 768
        self._bytes_per_pixel = 400 + 12 * card.labels if card.labels else 220
        self._session = functools.cache(lambda device: open_session(graph, device))
        self._padded = functools.cache(self._open_padded)
        self.finisher = FinishModel(name, card, finish) if finish else None

    def run(self, features: NDArray[Any], device: Device = CPU, more: bool = False) -> dict[str, NDArray[np.float32]]:
        """If `more` runs follow, the memory is kept for them: fresh pages cost as much as half the network."""
        feeds = {"features": np.ascontiguousarray(features, np.float32)}
        return run_session(self._session(device), feeds, 0 if more else self.memory(features.shape))

    def run_in_tiles(
        self, features: NDArray[Any], device: Device = CPU, progress: Progress = silent
    ) -> dict[str, NDArray[np.float32]]:
        """For (channels, height, width). The outputs that are maps, which have three axes, are joined."""
        joined: dict[str, NDArray[np.float32]] = {}
        parts = tiles(features.shape[1:], self.tile_side, self.card.tile_margin, self.alignment)
        if math.prod(features.shape[1:]) <= self.tile_side**2:
            progress(0)
            return self.run(features, device)
        for tile in parts:
            progress(0)
            for name, values in self.run(features[:, *tile.window], device, tile is not parts[-1]).items():
                if values.ndim < 3:
                    joined[name] = values
                    continue
                if name not in joined:
                    joined[name] = np.empty((len(values), *features.shape[1:]), np.float32)
                joined[name][:, *tile.core] = values[:, *tile.kept]
        return joined

    def _open_padded(self, gpu: Gpu) -> tuple[PaddedGraph, dict[str, NDArray[np.float32]]]:
        channels = self.card.channels or 1
        model, side = onnx.load_from_string(self._graph), self.alignment
        graph = PaddedGraph(model, {"features": (channels, 0, 0)}, gpu, least_side=side)
        return graph, self.run(np.ones((channels, side, side)))

    def run_on_gpu(self, features: NDArray[Any], gpu: Gpu) -> dict[str, DeviceArray | NDArray[np.float32]]:
        """The maps stay on the GPU, padded, and the features with them. The other outputs must be constants."""
        space = features.shape[1:]
        padded = np.zeros((len(features), *self.padded_space(space)), np.float32)
        padded[:, : space[0], : space[1]] = features
        uploaded = gpu.upload(padded)
        return self.run_padded(uploaded, space, gpu) | {"features": uploaded}

    def padded_space(self, space: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(map(padded_side, space))

    def run_padded(self, features: DeviceArray, space: tuple[int, ...], gpu: Gpu) -> dict[str, Any]:
        """Of features that are on the GPU already, and take `space` of their `padded_space`."""
        graph, small = self._padded(gpu)
        maps = {name: (len(values), 0, 0) for name, values in small.items() if values.ndim == 3}
        return small | graph.run({"features": features}, space, maps, self.gpu_memory((features.shape[0], *space)))

    def memory(self, shape: tuple[int, ...]) -> int:
        """About the most bytes that the features and the largest tile take."""
        return 8 * math.prod(shape) + self._bytes_per_pixel * min(math.prod(shape[1:]), self.tile_side**2)

    def gpu_memory(self, shape: tuple[int, ...]) -> int:
        """The same for `run_on_gpu`, whose masks copy each tensor."""
        return 2 * self._bytes_per_pixel * math.prod(map(padded_side, shape[1:]))

    def probe(self, device: Device = CPU, large: bool = False) -> NDArray[np.float32]:
        """All that it says of a fixed input."""
        channels, side = self.card.channels or 5, 256 if large else self.alignment
        shapes = {"points": (side, channels), "blocks": (side, channels, BLOCK_SIDE, BLOCK_SIDE)}
        features = np.random.default_rng(0).random(shapes.get(self.needs.reads, (channels, side, side)))
        said = [part.ravel() for part in self.run(features, device).values()]
        return np.concatenate(said + ([self.finisher.probe(device, large)] if self.finisher else []))


class FinishModel(FeatureModel):
    """From the cues of a matched pair to its disparity, and the chances that it is right."""

    alignment = 32

    def __init__(self, name: str, card: FeatureCard, graph: bytes) -> None:
        channels = onnx.load_from_string(graph).graph.input[0].type.tensor_type.shape.dim[0].dim_value
        super().__init__(name, card.model_copy(update={"channels": channels, "tile_margin": 64}), graph)
        self._bytes_per_pixel = 450
