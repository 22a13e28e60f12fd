"""A PD-CNN, ready to run on any device."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import onnx
from numpy.typing import NDArray

from pdvision.arrays import batch_moments
from pdvision.devices import CPU, Device, DeviceArray, Gpu, device_of
from pdvision.progress import Progress, silent
from pdvision.runtime import normalising
from pdvision.runtime.card import Card
from pdvision.runtime.graph import unrolled
from pdvision.runtime.networks import (
    CpuNetwork,
    GpuImageNetwork,
    GpuVolumeNetwork,
    Network,
    cpu_batch_size,
    gpu_batch_size,
)
from pdvision.runtime.padding import padded_side
from pdvision.runtime.sessions import opened_once
from pdvision.runtime.tiles import Tile, sides, tiles
from pdvision.threads import THREADS, free_threads, on_this_thread, run_parts

_VOLUME_TILE_SIDE = 160
_FIXED_DEPTH_TILE_SIDE = 1024
_FREE_DEPTH_TILE_SIDE = 3072  # Such a model looks far, so its tiles are as large as memory allows.
_MOST_TILES_AT_ONCE = 4  # More would take too much memory, so more threads share each tile.
_LIFTED_TILE_VOXELS = 3_500_000
_LEAST_BYTES_PER_2D_PIXEL = 220  # Measured: even the thinnest networks take that much.
_GPU_COPIES = 2  # The masks at the image's border copy each tensor, and cuDNN needs workspaces.
_BYTES_PER_GPU_VALUE = 16  # An array in any type, and the result or a temporary.


def _tile_side(card: Card) -> int:
    if card.axes == 3:
        return _VOLUME_TILE_SIDE
    return _FIXED_DEPTH_TILE_SIDE if card.levels else _FREE_DEPTH_TILE_SIDE


def _side_by_side(work: Callable[[Tile], None], some_tiles: list[Tile]) -> None:
    """Give each tile a thread. A lone tile may use them all."""

    def on_one_thread(number: int) -> None:
        with on_this_thread():
            work(some_tiles[number])

    if len(some_tiles) == 1:
        work(some_tiles[0])
    else:
        run_parts(on_one_thread, len(some_tiles))


class Model:
    """A PD-CNN with its card. On a CPU, the graph `int8` takes the place of `stored` at the card's own depth."""

    def __init__(self, name: str, card: Card, stored: onnx.ModelProto, int8: bytes | None = None) -> None:
        self.name = name
        self.card = card
        self.needs = card.needs
        self.tile_side = _tile_side(card)
        self._stored = stored
        self._int8 = int8
        self._network = opened_once(self._open)

    def in_floats(self) -> "Model":
        """Return the model without its integer graph, whose rounding would hide a comparison with torch or CUDA."""
        return Model(self.name, self.card, self._stored)

    def _open(self, device: Device, levels: int) -> Network:
        if isinstance(device, Gpu):
            kind = GpuImageNetwork if self.card.axes == 2 else GpuVolumeNetwork
            return kind(unrolled(self._stored, levels), self.card, device)
        int8 = self._int8 if levels == self.card.levels else None
        return CpuNetwork(lambda: unrolled(self._stored, levels).SerializeToString(), int8, self.card)

    def tiles(self, space: tuple[int, ...]) -> list[Tile]:
        """Return the tiles in which an input of that size is computed."""
        if not self.needs.lifted:
            return tiles(space, self.tile_side, self.card.tile_margin, self.card.tile_alignment)
        labels = slice(0, space[0])  # Each tile needs them all.
        side = max(math.isqrt(_LIFTED_TILE_VOXELS // space[0]), 3 * self.card.tile_margin)
        flat = tiles(space[1:], side, self.card.tile_margin, self.card.tile_alignment)
        return [Tile((labels, *tile.window), (labels, *tile.kept), (labels, *tile.core)) for tile in flat]

    def apply(
        self,
        image: DeviceArray,
        weights: tuple[float, ...],
        edge_weights: DeviceArray | None = None,
        *,
        levels: int | None = None,
        moments: tuple[float, float] | None = None,
        device: Device = CPU,
        progress: Progress = silent,
    ) -> DeviceArray:
        """Return the network's answer for one (*space, channels) image, where the image lay. See `apply_batch`."""
        xp = device.xp
        planes = xp.moveaxis(device.upload(image), -1, 0)[None]
        given = None if moments is None else [moments]
        result = self.apply_batch(
            planes, [weights], edge_weights, levels=levels, moments=given, device=device, progress=progress
        )
        result = xp.moveaxis(result[0], 0, -1)
        return result if device_of(image) is not CPU else device.download(result)

    def apply_batch(
        self,
        planes: DeviceArray,
        weights: Sequence[tuple[float, ...]],
        edge_weights: DeviceArray | None = None,
        *,
        levels: int | None = None,
        moments: Sequence[tuple[float, float]] | None = None,
        device: Device = CPU,
        progress: Progress = silent,
    ) -> DeviceArray:
        """Return the network's answer for (batch, channels, *space) planes, on the host or the device as they were.

        Each item has its `weights`: one factor an axis or, for denoising, the noise level alone. All share the
        `edge_weights`, (axes, *space). The channels go through the network in groups of `card.colours`. Each group is
        normalised by its own mean and standard deviation, unless `moments` gives them for each item.
        """
        batch, channels, *space = planes.shape
        groups_per_item = channels // self.card.colours
        groups = device.upload(planes).reshape(-1, self.card.colours, *space)
        edges = None if edge_weights is None else device.upload(edge_weights)
        group_weights = np.repeat(np.array(weights, float), groups_per_item, axis=0)
        if self.needs.lifted:
            moments = [(0, 1)] * batch
        given_moments = None if moments is None else np.repeat(np.array(moments, float), groups_per_item, axis=0)

        result = groups.astype(np.result_type(planes.dtype, np.float32))
        parts = self.tiles(tuple(space))
        for run in self._runs(len(groups), batch, sides(parts[0].window), levels, device):
            means, deviations = (batch_moments(groups[run]) if given_moments is None else given_moments[run]).T
            if not deviations.any():
                continue
            add_change = functools.partial(
                self._add_change, groups[run], result[run], means, deviations, group_weights[run], edges, levels, device
            )
            at_once = self._tiles_at_once(len(parts), free_threads()) if device is CPU else 1
            for first in range(0, len(parts), at_once):
                progress((run.start + len(means) * first / len(parts)) / len(groups))
                is_last = run.stop == len(groups) and first + at_once >= len(parts)
                _side_by_side(functools.partial(add_change, keep_memory=not is_last), parts[first : first + at_once])
        result = result.reshape(planes.shape)
        return result if device_of(planes) is not CPU else device.download(result)

    def _network_for(self, space: tuple[int, ...], levels: int | None, device: Device) -> Network:
        return self._network(device, levels or self.card.levels or self.needs.level_count(space))

    def _runs(
        self, count: int, most: int, space: tuple[int, ...], levels: int | None, device: Device
    ) -> Iterator[slice]:
        """Cut `count` planes into those that run together, which are never more than `most`."""
        network = self._network_for(space, levels, device)
        start = 0
        while start < count:
            stop = start + network.batch_size(space, min(count - start, most))
            yield slice(start, stop)
            start = stop

    def _tiles_at_once(self, tile_count: int, threads: int) -> int:
        """Return how many tiles the CPU computes at once. A tile for each thread is faster than sharing each tile."""
        has_small_tiles = self.card.axes == 2 and self.card.levels
        return threads if has_small_tiles and threads <= min(tile_count, _MOST_TILES_AT_ONCE) else 1

    def _add_change(
        self,
        planes: DeviceArray,
        result: DeviceArray,
        means: NDArray[np.float64],
        deviations: NDArray[np.float64],
        weights: NDArray[np.float64],
        edges: DeviceArray | None,
        levels: int | None,
        device: Device,
        tile: Tile,
        keep_memory: bool,
    ) -> None:
        """Add the network's change of one tile to the result. Fresh memory for each tile would be slow."""
        window = planes[:, :, *tile.window]
        divisors = np.where(deviations > 0, deviations, 1)
        factors = self.needs.normalised(weights, divisors[:, None])
        if self.needs.denoises:
            lam = normalising.noise_levels(factors, window)
        else:
            lam = normalising.edge_weights(factors, None if edges is None else edges[:, *tile.window], window)
        network = self._network_for(sides(tile.window), levels, device)
        memory = 0 if keep_memory else len(window) * self.memory(sides(tile.window))
        change = network.change(normalising.normalised(window, means, divisors), lam, memory)
        scale = normalising.per_item(deviations.astype(result.dtype), change)
        result[:, :, *tile.core] += scale * change[:, :, *tile.kept]

    def _widest_tile(self, space: tuple[int, ...]) -> tuple[int, ...]:
        first = sides(self.tiles(space)[0].window)
        return tuple(min(side, span + self.card.tile_margin) for side, span in zip(space, first, strict=True))

    @property
    def _bytes_per_pixel(self) -> int:
        """Fitted to measurements: some 15 planes of the image's size, and four copies of the hidden ones."""
        shape = self.card.recipe["network"]
        each = 60 + 16 * (shape["channels"] + shape["features"]) // shape["patch"] ** 2
        return max(each, _LEAST_BYTES_PER_2D_PIXEL) if self.card.axes == 2 else each

    def memory(self, space: tuple[int, ...], batch: int = 1) -> int:
        """Return about the most bytes that a run takes on the CPU, for a batch of that size."""
        tile = self._widest_tile(space)
        at_once = cpu_batch_size(tile, batch) * self._tiles_at_once(len(self.tiles(space)), THREADS)
        return at_once * math.prod(tile) * self._bytes_per_pixel

    def gpu_memory(self, space: tuple[int, ...], channels: int = 1, batch: int = 1) -> int:
        """Return the same for a GPU, with the planes, their edge weights and the result, in any type."""
        tile = self._widest_tile(space)
        pixels = math.prod(map(padded_side, tile) if self.card.axes == 2 else tile)
        arrays = _BYTES_PER_GPU_VALUE * math.prod(space) * (batch * channels + 1)
        return _GPU_COPIES * gpu_batch_size(tile, batch) * pixels * self._bytes_per_pixel + arrays

    def probe(self, device: Device = CPU, large: bool = False) -> NDArray[np.floating]:
        """Return the network's answer to a fixed input."""
        large_side = 256 if self.card.axes == 2 else 64
        shape = [large_side if large else 29] * self.card.axes + [self.card.colours]
        waves = np.sin(np.indices(shape).sum(0) ** 1.5 / 20)
        return self.apply(waves, (0.3,) * self.needs.weight_channels(self.card.axes), device=device)
