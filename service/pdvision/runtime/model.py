"""A PD-CNN, ready to run on any device."""

import math
import threading
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from pdvision.devices import CPU, Device, Gpu
from pdvision.progress import Progress, silent
from pdvision.runtime.canvas import GpuCanvas, HostCanvas
from pdvision.runtime.card import Card
from pdvision.runtime.graph import unrolled
from pdvision.runtime.padding import PaddedGraph, padded_side
from pdvision.runtime.sessions import BLOCK, open_session, run_session
from pdvision.runtime.tiles import Tile, sides, tiles

_LIFTED_TILE_VOXELS = 3_500_000


class Model:
    def __init__(self, name: str, card: Card, stored: onnx.ModelProto, int8: bytes | None = None) -> None:
        """On a CPU, `int8` takes the place of `stored` at the card's own depth."""
        self.name, self.card, self.needs, self._stored, self._int8 = name, card, card.needs, stored, int8
        self._opened: dict[tuple[Device, int], Any] = {}
        self._opening = threading.Lock()
        # A TV model looks far, so its tiles are as large as memory allows.
        self.tile_side = 160 if self.card.axes == 3 else 1024 if self.card.levels else 3072

    def in_floats(self) -> "Model":
        """Without its integer graph, whose rounding would hide a comparison with torch or with CUDA."""
        return Model(self.name, self.card, self._stored)

    def _open(self, device: Device, levels: int) -> Any:
        """A session or, for images on a GPU, a `PaddedGraph`."""
        if device is CPU and self._int8 and levels == self.card.levels:
            graph = self._int8
        else:
            graph = unrolled(self._stored, levels).SerializeToString()
        tf32 = self.card.cuda_precision == "tf32"
        if isinstance(device, Gpu) and self.card.axes == 2:
            inputs: dict[str, tuple[int, ...]] = {
                "f": (1, self.card.colours, 0, 0),
                "lam": (1, 1, 1, 1) if self.needs.denoises else (1, 2, 0, 0),
            }
            return PaddedGraph(onnx.load_from_string(graph), inputs, device, tf32=tf32)
        thin = all(self.card.recipe["network"][width] < BLOCK for width in ("channels", "features"))
        return open_session(graph, device, thin=thin, tf32=tf32)

    def _change(self, feeds: dict[str, Any], space: tuple[int, ...], levels: int | None, device: Device) -> Any:
        key = device, levels or self.card.levels or self.needs.level_count(space)
        with self._opening:
            if key not in self._opened:
                self._opened[key] = self._open(*key)
        graph = self._opened[key]
        if isinstance(graph, PaddedGraph):
            return graph.run(feeds, space, {"change": feeds["f"].shape}, self.memory(feeds["f"].shape[2:]))["change"]
        return run_session(graph, feeds, self.memory(space))["change"]

    def tiles(self, space: tuple[int, ...]) -> list[Tile]:
        if not self.needs.lifted:
            return tiles(space, self.tile_side, self.card.tile_margin, self.card.tile_alignment)
        side = max(math.isqrt(_LIFTED_TILE_VOXELS // space[0]), 3 * self.card.tile_margin)
        flat = tiles(space[1:], side, self.card.tile_margin, self.card.tile_alignment)
        return [Tile(*((slice(0, space[0]), *spans) for spans in tile)) for tile in flat]  # Each needs all its labels.

    def apply(
        self,
        image: NDArray[Any],
        weights: tuple[float, ...],
        edge_weights: NDArray[Any] | None = None,
        *,
        levels: int | None = None,
        moments: tuple[float, float] | None = None,
        device: Device = CPU,
        progress: Progress = silent,
    ) -> NDArray[np.floating]:
        """The network's answer for a (*space, channels) image, a group of `card.colours` channels at a time.

        `weights` is one factor an axis or, for denoising, the noise level alone. The image is normalised by its own
        mean and standard deviation, unless `moments` gives them.
        """
        on_gpu = isinstance(device, Gpu) and self.card.axes == 2
        canvas = GpuCanvas(image, edge_weights, device) if on_gpu else HostCanvas(image, edge_weights)  # type: ignore[arg-type]
        parts = self.tiles(image.shape[:-1])
        groups = range(0, image.shape[-1], self.card.colours)
        for group_index, first in enumerate(groups):
            colours = slice(first, first + self.card.colours)
            mean, std = (0, 1) if self.needs.lifted else moments or canvas.moments(colours)
            if std == 0:
                continue
            factors = [self.needs.normalised(weight, std) for weight in weights]
            for index, tile in enumerate(parts):
                progress((group_index + index / len(parts)) / len(groups))
                lam = canvas.noise_level(*factors) if self.needs.denoises else canvas.edge_weights(tile, factors)
                feeds = {"f": canvas.normalised(tile, colours, mean, std), "lam": lam}
                canvas.add(tile, colours, self._change(feeds, sides(tile.window), levels, device), std)
        return canvas.result()

    def _widest_tile(self, space: tuple[int, ...]) -> list[int]:
        first = sides(self.tiles(space)[0].window)
        return [min(side, span + self.card.tile_margin) for side, span in zip(space, first, strict=True)]

    @property
    def _bytes_per_pixel(self) -> int:
        shape = self.card.recipe["network"]
        each = 60 + 16 * (shape["channels"] + shape["features"]) // shape["patch"] ** 2
        return max(each, 500) if self.card.axes == 2 else each  # Measured: in 2D, even the thinnest take that much.

    def memory(self, space: tuple[int, ...]) -> int:
        """About the most bytes that the largest tile takes."""
        return math.prod(self._widest_tile(space)) * self._bytes_per_pixel

    def gpu_memory(self, space: tuple[int, ...], channels: int = 1) -> int:
        """With the image, its edge weights and the result, in any type."""
        tile = self._widest_tile(space)
        padded = map(padded_side, tile) if self.card.axes == 2 else tile
        return math.prod(padded) * self._bytes_per_pixel + 16 * math.prod(space) * (channels + 1)

    def probe(self, device: Device = CPU, large: bool = False) -> NDArray[np.floating]:
        """Its answer to a fixed input."""
        side = 29 if not large else 256 if self.card.axes == 2 else 64
        waves = np.sin(np.indices([side] * self.card.axes + [self.card.colours]).sum(0) ** 1.5 / 20)
        return self.apply(waves, (0.3,) * self.needs.weight_channels(self.card.axes), device=device)
