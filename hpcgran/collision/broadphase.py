"""The broad phase: find every pair of overlapping spheres, in linear time and memory.

Spheres are split into levels by size, and each level has a grid whose cells are as wide as its largest sphere. So
neither a boulder nor one fast pebble with a long reach slows the search of the rest. Each level is searched against
itself and against each other level.
"""

import math
from typing import NamedTuple

from hpcgran.backend import (
    Device,
    Stride,
    append_where,
    batch_from,
    index_value,
    inlined,
    kernel,
    set_column,
    unsigned,
    vector,
)
from hpcgran.state import Array

from .cells import MAX_CELLS, CellGrid, bucket_of, cell_along, sort_into_cells

UNSHIFTED = 13
"""The unshifted periodic image. Images are numbered 9 (x + 1) + 3 (y + 1) + (z + 1), for shifts of -1, 0 or 1."""

_IMAGE_BITS = 5

_CAPACITY = 14
"""The partners that the first pass can store for each sphere. A sphere with more is searched again."""

MAX_SPHERES = 1 << (31 - _IMAGE_BITS)
"""The most spheres on one rank, ghosts included. An index and a periodic image must share one int32."""

Triple = tuple[float, float, float]


class Level(NamedTuple):
    """The spheres of one size class, sorted by bucket. Their arrays end with one SIMD batch of padding."""

    grid: CellGrid
    starts: Array
    """The index of each bucket's first sphere, (buckets + 1,)."""
    largest: float
    """The largest reach in the level, in m."""
    members: int
    """The number of spheres, without the padding."""
    stride: Stride
    sphere: Array
    """The centre and the reach of each sphere, (4, n) float64, in m."""
    cell: Array
    """The number of each sphere's cell, (n,) int64."""
    code: Array
    """Each sphere's index in the caller's arrays, shifted left to leave room for a periodic image, (n,) int32."""
    side: Array
    """A bit mask for each sphere, (n,) int32. Two spheres that share a bit are left out, as another rank's pair."""


class BroadPhasePairs(NamedTuple):
    """The pairs that the broad phase found. `first` and `second` are (m,) int32 indices into the caller's arrays."""

    first: Array
    second: Array
    image: Array
    """The periodic image of the first sphere that overlaps the second, (m,) int8. See `image_shift`."""


@inlined
def image_shift(image: int, period: Triple) -> Triple:
    """Return the (x, y, z) shift, in m, that takes a point to the periodic image with the given number."""
    return (image // 9 - 1) * period[0], (image // 3 % 3 - 1) * period[1], (image % 3 - 1) * period[2]


@inlined
def _scan(
    i: int, queries: Level, level: Level, image: int, centre: Triple, later_only: bool, out: Array, at: int, end: int
) -> int:
    """Store in out[at:end] the spheres of `level` that overlap query sphere i, when that is placed at `centre`.

    If `later_only`, skip those that are not sorted after sphere i. Return the next free index, which may be past `end`.
    """
    grid, reach, side = level.grid, queries.sphere[3, i], queries.side[i]
    span = reach + level.largest
    own = queries.cell[i] if later_only else -1
    left, right = cell_along(grid, 0, centre[0] - span), cell_along(grid, 0, centre[0] + span)
    front, back = cell_along(grid, 1, centre[1] - span), cell_along(grid, 1, centre[1] + span)
    bottom = cell_along(grid, 2, centre[2] if later_only else centre[2] - span)
    for z in range(bottom, cell_along(grid, 2, centre[2] + span) + 1):
        for y in range(front, back + 1):
            row = (z * grid.shape[1] + y) * grid.shape[0]
            low, last = max(row + left, own), row + right
            while low <= last:  # This repeats only if the run of cells wraps round the end of the table.
                bucket = unsigned(bucket_of(grid, low))
                high = min(last, low + grid.buckets - 1 - bucket)
                stop = level.starts[bucket + high - low + 1]
                for start in range(unsigned(level.starts[bucket]), stop, len(level.stride)):
                    j = batch_from(level.stride, start)
                    dx, dy = level.sphere[0, j] - centre[0], level.sphere[1, j] - centre[1]
                    dz, both = level.sphere[2, j] - centre[2], level.sphere[3, j] + reach
                    cell, place = level.cell[j], index_value(j)
                    wanted = (place < stop) & (cell >= low) & (cell <= high) & ((cell > own) | (place > i))
                    near = (dx * dx + dy * dy + dz * dz < both * both) & (level.side[j] & side < 1)
                    at = append_where(out, at, end, wanted & near, level.code[j] | image)
                low = high + 1
    return at


@inlined
def _misses(level: Level, axis: int, value: float, reach: float) -> bool:
    """Return whether a sphere at the coordinate `value` lies clear of a level's bounding box along an axis."""
    grid, span = level.grid, reach + level.largest
    low = grid.low[axis]
    whole = grid.shape[axis] < MAX_CELLS // 2  # Otherwise the outer cells hold all that lies beyond the box.
    return whole and (value + span < low or value - span > low + grid.shape[axis] / grid.per_metre)


@kernel(totals=("max",))
def _search(
    k: int, todo: Array, queries: Level, level: Level, same: bool, period: Triple, ranges: Array, out: Array
) -> tuple[int]:
    """Store the partners of one query sphere in `out`, from ranges[k, 0] up to ranges[k, 1].

    ranges[k, 1] is then set to where they end. Return the number of partners less the room for them.
    """
    i, at, end = unsigned(todo[k]), ranges[k, 0], ranges[k, 1]
    periodic = period[0] + period[1] + period[2] > 0
    # Within a level the opposite image gives the same pair, so half of the images are enough.
    for image in range(UNSHIFTED if same or not periodic else 0, 27 if periodic else UNSHIFTED + 1):
        steps = image // 9 - 1, image // 3 % 3 - 1, image % 3 - 1
        shift = image_shift(image, period)
        centre = (queries.sphere[0, i] + shift[0], queries.sphere[1, i] + shift[1], queries.sphere[2, i] + shift[2])
        radius = queries.sphere[3, i]
        skip = steps[0] != 0 and (period[0] == 0 or _misses(level, 0, centre[0], radius))
        skip = skip or (steps[1] != 0 and (period[1] == 0 or _misses(level, 1, centre[1], radius)))
        if not (skip or (steps[2] != 0 and (period[2] == 0 or _misses(level, 2, centre[2], radius)))):
            at = _scan(i, queries, level, image, centre, same and image == UNSHIFTED, out, at, end)
    ranges[k, 1] = at
    return (at - end,)


@kernel()
def _collect(k: int, code: Array, ranges: Array, out: Array, ends: Array, found: BroadPhasePairs) -> None:
    """Unpack the partners of query sphere k into the compact arrays of `found`."""
    start, count = unsigned(ranges[k, 0]), ranges[k, 1] - ranges[k, 0]
    for n in range(count):
        pair = unsigned(ends[k] - count + n)
        found.first[pair] = code[k] >> _IMAGE_BITS
        found.second[pair] = out[start + n] >> _IMAGE_BITS
        found.image[pair] = out[start + n] & ((1 << _IMAGE_BITS) - 1)


def _pairs_between(device: Device, queries: Level, level: Level, period: Triple) -> BroadPhasePairs:
    """Return the overlapping pairs of a sphere of `queries` and a sphere of `level`, which may be the same level."""
    xp, count = device.xp, queries.members
    todo = xp.arange(count)
    ranges = xp.stack([todo * _CAPACITY, (todo + 1) * _CAPACITY], axis=1)
    out = xp.empty(count * _CAPACITY, "int32")
    (excess,) = device.launch(_search, count, todo, queries, level, queries is level, period, ranges, out)
    partners = ranges[:, 1] - ranges[:, 0]
    if excess:
        todo = xp.flatnonzero(partners > _CAPACITY)
        ends = len(out) + xp.cumsum(partners[todo])
        again = xp.stack([ends - partners[todo], ends], axis=1)
        out = xp.concatenate([out, xp.empty(int(ends[-1]) - len(out), "int32")])
        device.launch(_search, len(todo), todo, queries, level, queries is level, period, again, out)
        ranges[todo] = again
    ends = xp.cumsum(partners)
    found = BroadPhasePairs(*(xp.empty(int(ends[-1]), kind) for kind in ("int32", "int32", "int8")))
    device.launch(_collect, count, queries.code, ranges, out, ends, found)
    return found


def _typical_reach(device: Device, reach: Array) -> float:
    """Return a reach a little above the median, so that a bed of one size and speed makes a single level."""
    sample = sorted(device.to_host(reach[:: 1 + len(reach) // 101]).tolist())
    return 1.15 * sample[len(sample) // 2]


@kernel()
def _fill_level(
    k: int, order: Array, members: Array, position: Array, reach: Array, side: Array, cell: Array, level: Level
) -> None:
    i = unsigned(members[order[k]])
    set_column(level.sphere, k, vector(position, i, 0))
    level.sphere[3, k], level.cell[k] = reach[i], cell[order[k]]
    level.code[k], level.side[k] = i << _IMAGE_BITS, side[i]


def _build_level(device: Device, members: Array, position: Array, reach: Array, side: Array) -> Level:
    xp, largest, padded = device.xp, float(reach.take(members).max()), len(members) + len(device.stride)
    grid, order, starts, cell = sort_into_cells(device, position.take(members, axis=0), 2 * largest)
    arrays = xp.zeros((4, padded)), *(xp.zeros(padded, kind) for kind in ("int64", "int32", "int32"))
    level = Level(grid, starts, largest, len(members), device.stride, *arrays)
    device.launch(_fill_level, len(members), order, members, position, reach, side, cell, level)
    return level


def _build_levels(device: Device, position: Array, reach: Array, side: Array) -> list[Level]:
    """Split the spheres into levels, smallest first, each of which holds reaches within a factor of two."""
    levels: list[Level] = []
    top, smallest = _typical_reach(device, reach), float(reach.min())
    top *= 2.0 ** math.floor(math.log2(smallest / top))
    while sum(level.members for level in levels) < len(reach):
        members = device.xp.flatnonzero((reach > top / 2) & (reach <= top))
        levels += [_build_level(device, members, position, reach, side)] if len(members) else []
        top *= 2
    return levels


def _rows_scanned(queries: Level, level: Level) -> float:
    """Estimate the cost of searching `level` for each sphere of `queries`, in rows of cells."""
    return queries.members * (2 + queries.largest / level.largest) ** 2


def find_pairs(device: Device, position: Array, reach: Array, side: Array, period: Triple) -> BroadPhasePairs:
    """Return, once each, the pairs of spheres that are nearer than the sum of their reaches.

    `position` is (n, 3) and `reach` is (n,), in m. A pair whose `side` bit masks share a bit is left out. `period` is
    zero along an axis that is not periodic. Along a periodic axis the centres must lie within one period, and the
    period must be at least twice any reach.
    """
    xp = device.xp
    parts = [BroadPhasePairs(*(xp.empty(0, kind) for kind in ("int32", "int32", "int8")))]
    levels = _build_levels(device, position, reach, side) if len(reach) else []
    for k, fine in enumerate(levels):
        for coarse in levels[k:]:
            cheaper = min((fine, coarse), (coarse, fine), key=lambda both: _rows_scanned(*both))
            parts.append(_pairs_between(device, *cheaper, period))
    return BroadPhasePairs(*(xp.concatenate(columns) for columns in zip(*parts, strict=True)))
