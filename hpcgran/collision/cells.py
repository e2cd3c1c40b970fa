"""A grid of cubic cells whose memory follows the bodies, not the empty space.

Cells are numbered along x, then y, then z, through the bodies' bounding box. A cell's bucket is its number
modulo a table of a few entries for each body. A dense bed fits the table whole; in a sparse scene distant cells
share buckets, and a run of cells along x is still a run of buckets.
"""

import math
from typing import NamedTuple

from hpcgran.backend import Device, inlined, kernel
from hpcgran.bounds import spread
from hpcgran.state import Array

_BUCKETS_PER_BODY = 4
_LAYER = 700  # cells in a layer of a slice: about one tile of bodies
MOST_CELLS = 1 << 20  # along one axis, so that a cell's number fits 64 bits; outer cells take the rest


class Lattice(NamedTuple):
    low: tuple[float, float, float]
    per_metre: float
    shape: tuple[int, int, int]
    buckets: int


@inlined
def cell_along(lattice: Lattice, axis: int, value: float) -> int:
    place = (value - lattice.low[axis]) * lattice.per_metre
    return int(min(max(place, 0.0), lattice.shape[axis] - 1.0))


@inlined
def bucket_of(lattice: Lattice, cell: int) -> int:
    return cell if cell < lattice.buckets else cell % lattice.buckets


@inlined
def _cell(lattice: Lattice, position: Array, i: int) -> tuple[int, int, int]:
    x, y = cell_along(lattice, 0, position[i, 0]), cell_along(lattice, 1, position[i, 1])
    return x, y, cell_along(lattice, 2, position[i, 2])


@kernel()
def _locate(i: int, lattice: Lattice, position: Array, cell: Array, bucket: Array) -> None:
    x, y, z = _cell(lattice, position, i)
    cell[i] = (z * lattice.shape[1] + y) * lattice.shape[0] + x
    bucket[i] = bucket_of(lattice, cell[i])


def _fit(device: Device, position: Array, size: float) -> Lattice:
    sample = device.to_host(position[:: 1 + len(position) // 15]).tolist()
    x, y, z = (sorted(values)[len(values) // 2] for values in zip(*sample, strict=True))
    reach = [min(length, size * MOST_CELLS / 2) for length in device.launch(spread, len(position), position, (x, y, z))]
    nx, ny, nz = (int((reach[axis] + reach[axis + 3]) / size) + 1 for axis in range(3))
    buckets = _BUCKETS_PER_BODY * len(position) + 1
    while math.gcd(buckets, nx * ny) > 1:  # or a column of bodies would land in few buckets
        buckets += 1
    low = x - reach[0], y - reach[1], z - reach[2]
    return Lattice(low, 1 / size, (nx, ny, nz), min(buckets, nx * ny * nz))


def sort_into_cells(device: Device, position: Array, size: float) -> tuple[Lattice, Array, Array, Array]:
    """For at least one point: the lattice, the points' order by bucket, each bucket's start, and their cells."""
    lattice = _fit(device, position, size)
    cell, bucket = (device.xp.empty(len(position), kind) for kind in ("int64", "int32"))
    device.launch(_locate, len(position), lattice, position, cell, bucket)
    order, starts = device.group(bucket, lattice.buckets)
    return lattice, order, starts, cell


@kernel()
def _number_in_strips(i: int, lattice: Lattice, position: Array, buckets: int, bucket: Array) -> None:
    x, y, z = _cell(lattice, position, i)
    width = min(max(_LAYER // lattice.shape[0], 4), lattice.shape[1])
    row = (y // width * lattice.shape[2] + z) * width + y % width
    bucket[i] = (row * lattice.shape[0] + x) % buckets


def spatial_order(device: Device, position: Array, size: float) -> Array:
    """An order for at least one point in which neighbours are close in memory: layer by layer, in upright slices.

    In whole layers of a wide bed, a body's row would leave the cache before the layer above came to it.
    """
    lattice = _fit(device, position, size)
    buckets, bucket = lattice.buckets * 2 + 1, device.xp.empty(len(position), "int32")
    device.launch(_number_in_strips, len(position), lattice, position, buckets, bucket)
    return device.group(bucket, buckets)[0]
