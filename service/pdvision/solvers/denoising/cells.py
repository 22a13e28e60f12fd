"""A plane's means over a grid of cells, and the way back from such a grid to the pixels."""

from collections.abc import Callable

from pdvision.devices import DeviceArray, device_of, namespace_of


def _edges(length: int, side: int) -> list[int]:
    """Return where the cells begin, and where the last ends. That one takes what is left over too."""
    return [*range(0, max(length - side, 0) + 1, side), length]


def _strips(plane: DeviceArray, side: int) -> list[tuple[slice, int]]:
    """Return runs of rows, each with the height of the cells that it is made of."""
    height = len(plane)
    last_start = _edges(height, side)[-2]
    step = side * max(device_of(plane).block_values // (side * plane[0].size), 1)
    whole_cells = [(slice(top, min(top + step, last_start)), side) for top in range(0, last_start, step)]
    return [*whole_cells, (slice(last_start, height), height - last_start)]


def _column_means(rows: DeviceArray, side: int) -> DeviceArray:
    xp = namespace_of(rows)
    height, width, channels = rows.shape
    last_start = _edges(width, side)[-2]
    whole_cells = rows[:, :last_start].reshape(height, last_start // side, side, channels).mean(2)
    return xp.concatenate([whole_cells, rows[:, last_start:].mean(1, keepdims=True)], 1)


def cell_means(plane: DeviceArray, side: int, measure: Callable[[slice], list[DeviceArray]]) -> DeviceArray:
    """Return (rows, columns, maps): the means, over cells of `side` pixels, of maps that are as large as the plane.

    `measure` returns the maps for a run of the plane's rows, so that none is ever held whole.
    """
    xp = namespace_of(plane)
    strips = []
    for rows, cell_height in _strips(plane, side):
        row_means = [values.reshape(-1, cell_height, *values.shape[1:]).mean(1) for values in measure(rows)]
        strips.append(_column_means(xp.concatenate(row_means, 2), side))
    return xp.concatenate(strips)


def _interpolation(like: DeviceArray, length: int, side: int) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
    """Return for each pixel along an axis the cells whose centres lie before and after it, and the second's share."""
    xp = namespace_of(like)
    count = len(_edges(length, side)) - 1
    starts = side * xp.arange(count)
    ends = xp.where(starts == starts[-1], length, starts + side)
    place = xp.interp(xp.arange(length), (starts + ends - 1) / 2, xp.arange(count))
    return xp.floor(place).astype(int), xp.ceil(place).astype(int), (place % 1).astype(like.dtype)


def add_cells(plane: DeviceArray, cells: DeviceArray, side: int) -> None:
    """Add a grid like that of `cell_means` to the plane, interpolated between the cells' centres."""
    height, width = plane.shape[:2]
    left, right, right_share = _interpolation(plane, width, side)
    above, below, below_share = _interpolation(plane, height, side)
    across = cells[:, left] + right_share[:, None] * (cells[:, right] - cells[:, left])
    for rows, _ in _strips(plane, side):
        upper = across[above[rows]]
        plane[rows] += upper + below_share[rows, None, None] * (across[below[rows]] - upper)
