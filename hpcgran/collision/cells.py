"""A grid of cubic cells whose memory grows with the number of bodies, not with the empty space between them.

Cells are numbered along x, then y, then z, through the bodies' bounding box. A cell's bucket is its number modulo the
size of a table that has a few entries for each body. A dense bed fits in the table whole. In a sparse scene distant
cells share buckets, but a run of cells along x is still a run of buckets.
"""

import math
from typing import NamedTuple

from hpcgran.backend import Device, inlined, kernel
from hpcgran.bounds import extent_from
from hpcgran.state import Array

_BUCKETS_PER_BODY = 4

_CELLS_PER_LAYER = 700
"""The number of cells in one layer of a vertical slice in `spatial_order`. They hold about one tile of bodies."""

MAX_CELLS = 1 << 20
"""The most cells along one axis, so that a cell's number fits 64 bits. The outer cells hold all points beyond."""


class CellGrid(NamedTuple):
    """A uniform grid of cubic cells, which are hashed into a table of buckets."""

    low: tuple[float, float, float]
    """The low corner of the grid, in m."""
    per_metre: float
    """The inverse of the cell width, in 1/m."""
    shape: tuple[int, int, int]
    """The number of cells along x, y and z."""
    buckets: int


@inlined
def cell_along(grid: CellGrid, axis: int, value: float) -> int:
    """Return the index along one axis of the cell that holds a coordinate, clamped to the grid."""
    place = (value - grid.low[axis]) * grid.per_metre
    return int(min(max(place, 0.0), grid.shape[axis] - 1.0))


@inlined
def bucket_of(grid: CellGrid, cell: int) -> int:
    """Return the bucket that holds the cell with the given number."""
    return cell if cell < grid.buckets else cell % grid.buckets


@inlined
def _cell(grid: CellGrid, position: Array, i: int) -> tuple[int, int, int]:
    x, y = cell_along(grid, 0, position[i, 0]), cell_along(grid, 1, position[i, 1])
    return x, y, cell_along(grid, 2, position[i, 2])


@kernel()
def _locate(i: int, grid: CellGrid, position: Array, cell: Array, bucket: Array) -> None:
    x, y, z = _cell(grid, position, i)
    cell[i] = (z * grid.shape[1] + y) * grid.shape[0] + x
    bucket[i] = bucket_of(grid, cell[i])


def _fit_grid(device: Device, position: Array, size: float) -> CellGrid:
    """Return a grid of cells of width `size` that covers the points, or as many around their median as it can."""
    sample = device.to_host(position[:: 1 + len(position) // 15]).tolist()
    x, y, z = (sorted(values)[len(values) // 2] for values in zip(*sample, strict=True))
    reach = [
        min(length, size * MAX_CELLS / 2) for length in device.launch(extent_from, len(position), position, (x, y, z))
    ]
    nx, ny, nz = (int((reach[axis] + reach[axis + 3]) / size) + 1 for axis in range(3))
    buckets = _BUCKETS_PER_BODY * len(position) + 1
    while math.gcd(buckets, nx * ny) > 1:  # A common factor would put a column of bodies in few buckets.
        buckets += 1
    low = x - reach[0], y - reach[1], z - reach[2]
    return CellGrid(low, 1 / size, (nx, ny, nz), min(buckets, nx * ny * nz))


def sort_into_cells(device: Device, position: Array, size: float) -> tuple[CellGrid, Array, Array, Array]:
    """Sort (n, 3) points, of which there must be at least one, into cubic cells of width `size`, in m.

    Return the grid, the points' indices in order of bucket, the start of each bucket in that order, and each point's
    cell.
    """
    grid = _fit_grid(device, position, size)
    cell, bucket = (device.xp.empty(len(position), kind) for kind in ("int64", "int32"))
    device.launch(_locate, len(position), grid, position, cell, bucket)
    order, starts = device.group(bucket, grid.buckets)
    return grid, order, starts, cell


@kernel()
def _number_in_slices(i: int, grid: CellGrid, position: Array, buckets: int, bucket: Array) -> None:
    x, y, z = _cell(grid, position, i)
    width = min(max(_CELLS_PER_LAYER // grid.shape[0], 4), grid.shape[1])
    row = (y // width * grid.shape[2] + z) * width + y % width
    bucket[i] = (row * grid.shape[0] + x) % buckets


def spatial_order(device: Device, position: Array, size: float) -> Array:
    """Return an order of the (n, 3) points in which neighbours in space are close in memory. n must be at least 1.

    The points are binned in cells of width `size`, in m, and taken layer by layer within vertical slices. If whole
    layers of a wide bed were taken, a body's row would leave the cache before the layer above needed it.
    """
    grid = _fit_grid(device, position, size)
    buckets, bucket = grid.buckets * 2 + 1, device.xp.empty(len(position), "int32")
    device.launch(_number_in_slices, len(position), grid, position, buckets, bucket)
    return device.group(bucket, buckets)[0]
