"""A graph from features to named arrays: a learned CRF's potentials, or an estimator's findings."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from pdvision.arrays import BLOCK_SIDE
from pdvision.devices import CPU, Device, DeviceArray, Gpu
from pdvision.progress import Progress, silent
from pdvision.runtime.card import FeatureCard
from pdvision.runtime.gpu_sessions import Graph, sessions_on
from pdvision.runtime.padding import FREE, PaddedGraph, padded, padded_side
from pdvision.runtime.sessions import open_session, opened_once, run_session
from pdvision.runtime.tiles import tiles

Outputs = dict[str, NDArray[np.float32]]
_TILE_SIDE = 768
_MAP_AXES = 3  # An output of (channels, height, width) is a map. The others do not depend on the features.
# Measured, for each pixel of a tile.
_MATCHER_BYTES = 220
_FINISHER_BYTES = 450
_INT8_BYTES = 250  # Of either stereo network.
_CRF_BYTES = 400
_CRF_BYTES_PER_LABEL = 12
_FINISHER_MARGIN = 64


class Graphs(NamedTuple):
    """A network as ONNX graphs. Where there is one in 8-bit integers, the CPU runs that."""

    floats: bytes
    int8: bytes | None = None


class FeatureModel:
    """A model of that kind with its card and, for a stereo matcher, its finishing network."""

    alignment = 4  # The stereo matcher halves its input twice.

    def __init__(self, name: str, card: FeatureCard, graphs: Graphs, finish: Graphs | None = None) -> None:
        self.name = name
        self.card = card
        self.needs = card.needs
        # A matcher describes one view, where other stereo models read the costs of two.
        self.is_matcher = self.needs.reads == "views" and bool(card.channels)
        self.finisher = FinishModel(name, card, finish) if finish else None
        self.tile_side = _TILE_SIDE
        self._bytes_per_pixel = _CRF_BYTES + _CRF_BYTES_PER_LABEL * card.labels if card.labels else _MATCHER_BYTES
        self._graph = graphs.floats
        self._has_int8 = graphs.int8 is not None
        self._cpu_session = opened_once(lambda: open_session(graphs.int8 or graphs.floats))
        self._padded_graph = opened_once(self._open_padded)

    def in_floats(self) -> "FeatureModel":
        """Return the model that runs on the CPU what a GPU runs."""
        finish = Graphs(self.finisher._graph) if self.finisher else None
        return FeatureModel(self.name, self.card, Graphs(self._graph), finish)

    @cached_property
    def _convolves(self) -> bool:
        """Only then does cuDNN plan for each size, so that a GPU needs padded ones."""
        return any(node.op_type == "Conv" for node in onnx.load_from_string(self._graph).graph.node)

    def run(self, features: DeviceArray, device: Device = CPU, more: bool = False) -> Outputs:
        """Return the outputs on the host, for features on the host or on the device.

        If `more` runs follow, the memory is kept for them: fresh pages cost as much as half the network.
        """
        memory = 0 if more else self._pool_memory(features.shape)
        if not isinstance(device, Gpu):
            return run_session(self._cpu_session(), {"features": np.ascontiguousarray(features, np.float32)}, memory)
        features = device.upload(features).astype(np.float32, copy=False)
        if not self._convolves:
            return sessions_on(device).run(Graph.of(self._graph), {"features": features}, None, memory)
        height, width = features.shape[1:]
        outputs = self.run_padded(padded(features, "edge"), (height, width), device)
        return {
            name: device.download(values[:, :height, :width]) if values.ndim == _MAP_AXES else values
            for name, values in outputs.items()
        }

    def run_in_tiles(self, features: DeviceArray, device: Device = CPU, progress: Progress = silent) -> Outputs:
        """Return the same for (channels, height, width) features of any size."""
        space = features.shape[1:]
        if math.prod(space) <= self.tile_side**2:
            progress(0)
            return self.run(features, device)
        joined: Outputs = {}
        parts = tiles(space, self.tile_side, self.card.tile_margin, self.alignment)
        for tile in parts:
            progress(0)
            for name, values in self.run(features[:, *tile.window], device, more=tile is not parts[-1]).items():
                if values.ndim < _MAP_AXES:
                    joined[name] = values
                    continue
                if name not in joined:
                    joined[name] = np.empty((len(values), *space), np.float32)
                joined[name][:, *tile.core] = values[:, *tile.kept]
        return joined

    def _open_padded(self, gpu: Gpu) -> tuple[PaddedGraph, Outputs]:
        """Return the graph, and outputs of the CPU that give the constants and each map's channels."""
        channels = self.card.channels or 1
        model = onnx.load_from_string(self._graph)
        graph = PaddedGraph(model, {"features": (channels, FREE, FREE)}, gpu, least_side=self.alignment)
        return graph, self.run(np.ones((channels, self.alignment, self.alignment)))

    def padded_space(self, space: tuple[int, ...]) -> tuple[int, ...]:
        """Return the size at which a GPU computes features of that size."""
        return tuple(map(padded_side, space))

    def run_on_gpu(self, features: DeviceArray, gpu: Gpu) -> dict[str, Any]:
        """Return the maps padded and on the GPU, the padded "features" among them, and the constants on the host."""
        padded_features = padded(gpu.upload(features).astype(np.float32, copy=False))
        return self.run_padded(padded_features, features.shape[1:], gpu) | {"features": padded_features}

    def run_padded(self, features: DeviceArray, space: tuple[int, ...], gpu: Gpu) -> dict[str, Any]:
        """Return the outputs as `run_on_gpu` does, for features that take `space` of their `padded_space`."""
        graph, examples = self._padded_graph(gpu)
        maps = {name: (len(values), FREE, FREE) for name, values in examples.items() if values.ndim == _MAP_AXES}
        return examples | graph.run({"features": features}, space, maps, self.gpu_memory((len(features), *space)))

    def memory(self, shape: tuple[int, ...]) -> int:
        """Return about the most bytes that features of that shape and their largest tile take on the CPU."""
        return 8 * math.prod(shape) + self._bytes_per_pixel * min(math.prod(shape[1:]), self.tile_side**2)

    def _pool_memory(self, shape: tuple[int, ...]) -> int:
        """Return about how much of that onnxruntime's pool holds."""
        return _INT8_BYTES * math.prod(shape[1:]) if self._has_int8 else self.memory(shape)

    def gpu_memory(self, shape: tuple[int, ...]) -> int:
        """Return the same for one run on a GPU, whose masks copy each tensor."""
        return 2 * self._bytes_per_pixel * math.prod(self.padded_space(shape[1:]))

    def probe(self, device: Device = CPU, large: bool = False) -> NDArray[np.float32]:
        """Return all outputs for a fixed input, in one row."""
        channels = self.card.channels or 5
        side = 256 if large else self.alignment
        shapes = {"points": (side, channels), "blocks": (side, channels, BLOCK_SIDE, BLOCK_SIDE)}
        features = np.random.default_rng(0).random(shapes.get(self.needs.reads, (channels, side, side)))
        rows = [values.ravel() for values in self.run(features, device).values()]
        if self.finisher:
            rows.append(self.finisher.probe(device, large))
        return np.concatenate(rows)


class FinishModel(FeatureModel):
    """From the cues of a matched pair to its disparity, and the chances that it is right."""

    alignment = 32

    def __init__(self, name: str, card: FeatureCard, graphs: Graphs) -> None:
        channels = onnx.load_from_string(graphs.floats).graph.input[0].type.tensor_type.shape.dim[0].dim_value
        super().__init__(name, card.model_copy(update={"channels": channels, "tile_margin": _FINISHER_MARGIN}), graphs)
        self._bytes_per_pixel = _FINISHER_BYTES
