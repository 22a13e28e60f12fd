"""A PD-CNN, ready to run."""

import math
import threading
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from pdvision.arrays import drop_leaving_edges, moments
from pdvision.progress import Progress, silent
from pdvision.runtime.card import Card
from pdvision.runtime.devices import BLOCK, Device, open_session, run_session
from pdvision.runtime.graph import unrolled
from pdvision.runtime.levels import level_count
from pdvision.runtime.tiles import Tile, tiles

# Far beyond any trained range, and still far from overflowing float32.
_LARGEST_WEIGHT = 1e6
_LIFTED_TILE_VOXELS = 3_500_000


class Model:
    def __init__(
        self, name: str, card: Card, stored: onnx.ModelProto, device: Device, int8: bytes | None = None
    ) -> None:
        """`int8` takes the place of `stored` at the card's own depth."""
        self.name, self.card, self._stored, self.device, self._int8 = name, card, stored, device, int8
        self._sessions: dict[int, Any] = {}
        self._opening = threading.Lock()
        # A TV model looks far, so its tiles are as large as memory allows.
        self.tile_side = 160 if self.card.axes == 3 else 1024 if self.card.levels else 3072

    def in_floats(self) -> "Model":
        """Without its integer graph, whose rounding would hide a comparison with torch or with CUDA."""
        return Model(self.name, self.card, self._stored, self.device)

    def _session(self, levels: int) -> Any:
        with self._opening:
            if levels not in self._sessions:
                graph = self._int8 if levels == self.card.levels else None
                graph = graph or unrolled(self._stored, levels).SerializeToString()
                thin = all(self.card.recipe["network"][width] < BLOCK for width in ("channels", "features"))
                self._sessions[levels] = open_session(graph, self.device, thin=thin)
            return self._sessions[levels]

    def tiles(self, space: tuple[int, ...]) -> list[Tile]:
        if self.card.task != "mrf":
            return tiles(space, self.tile_side, self.card.tile_margin, self.card.tile_alignment)
        side = max(math.isqrt(_LIFTED_TILE_VOXELS // space[0]), 3 * self.card.tile_margin)
        flat = tiles(space[1:], side, self.card.tile_margin, self.card.tile_alignment)
        return [Tile(*((slice(0, space[0]), *spans) for spans in tile)) for tile in flat]  # Each needs all its labels.

    def normalised(self, weight: float, std: float) -> float:
        """A weight as the network sees it. TV-l1's does not scale with the image."""
        return weight if self.card.task == "tv-l1" else weight / std

    def _tile_weights(self, weights: list[float], edges: NDArray[Any] | None, tile: Tile) -> NDArray[np.float32]:
        lam = np.reshape(weights, [-1] + [1] * self.card.axes)
        if self.card.task != "denoise":
            shape = [span.stop - span.start for span in tile.window]
            lam = lam * (np.ones(shape, np.float32) if edges is None else edges[(slice(None), *tile.window)])
            drop_leaving_edges(lam)
        return np.minimum(lam, _LARGEST_WEIGHT).astype(np.float32)

    def apply(
        self,
        image: NDArray[Any],
        weights: tuple[float, ...],
        edge_weights: NDArray[Any] | None = None,
        *,
        levels: int | None = None,
        progress: Progress = silent,
    ) -> NDArray[np.floating]:
        """The network's answer for a (*space, channels) image, a group of `card.colours` channels at a time.

        `weights` is one factor an axis or, for denoising, the noise level alone.
        """
        result = image.astype(np.result_type(image.dtype, np.float32))
        parts = self.tiles(image.shape[:-1])
        groups = range(0, image.shape[-1], self.card.colours)
        for group_index, first in enumerate(groups):
            colours = slice(first, first + self.card.colours)
            mean, std = (0, 1) if self.card.task == "mrf" else moments(image[..., colours])
            if std == 0:
                continue
            for index, tile in enumerate(parts):
                progress((group_index + index / len(parts)) / len(groups))
                window = np.moveaxis(image[(*tile.window, colours)], -1, 0)
                f = np.ascontiguousarray((window - np.float64(mean)) / std, np.float32)
                lam = self._tile_weights([self.normalised(weight, std) for weight in weights], edge_weights, tile)
                session = self._session(levels or self.card.levels or level_count(f.shape[1:], self.card.task))
                feeds = {"f": f[None], "lam": lam[None]}
                change = run_session(session, feeds, self.device, self.memory(f.shape[1:]))[0][0]
                result[(*tile.core, colours)] += result.dtype.type(std) * np.moveaxis(change, 0, -1)[tile.kept]
        return result

    def memory(self, space: tuple[int, ...]) -> int:
        """About the most bytes that the largest tile takes."""
        shape = self.card.recipe["network"]
        widest = math.prod(
            min(side, span.stop - span.start + self.card.tile_margin)
            for side, span in zip(space, self.tiles(space)[0].window, strict=True)
        )
        each = 60 + 16 * (shape["channels"] + shape["features"]) // shape["patch"] ** 2
        # Measured: in 2D, even the thinnest networks take that much.
        return widest * (max(each, 500) if self.card.axes == 2 else each)

    def probe(self, side: int = 32) -> NDArray[np.floating]:
        """Its answer to a fixed input."""
        waves = np.sin(np.indices([side] * self.card.axes + [self.card.colours]).sum(0) ** 1.5 / 20)
        return self.apply(waves, (0.3,) * (1 if self.card.task == "denoise" else self.card.axes))
