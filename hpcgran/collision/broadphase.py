"""Every pair of spheres that overlap, in linear time and memory.

Spheres are split into levels by size, each with cells as wide as its largest, so neither a boulder nor one fast
pebble with a long reach slows the rest. Each level is searched against itself and against each other level.
"""

import math
from typing import NamedTuple

from hpcgran.backend import Device, Stride, append, inlined, kernel, place_of, run_at, set_column, unsigned, vector
from hpcgran.state import Array

from .cells import MOST_CELLS, Lattice, bucket_of, cell_along, sort_into_cells

HOME = 13
"""Periodic images are numbered 9 (x + 1) + 3 (y + 1) + (z + 1), for shifts of -1, 0 or 1 periods."""

_IMAGE_BITS = 5
_ROOM = 14  # partners noted at first sight; a sphere with more is searched again

MOST_SPHERES = 1 << (31 - _IMAGE_BITS)
"""On one rank, ghosts included: an index and an image share 32 bits."""

Triple = tuple[float, float, float]


class Level(NamedTuple):
    """Spheres of like size, in bucket order, with a batch of padding at the end."""

    lattice: Lattice
    starts: Array
    largest: float
    members: int
    stride: Stride
    sphere: Array
    """(4, n) float64: centre and reach."""
    cell: Array
    code: Array
    """(n,) int32: the index in the caller's arrays, shifted to leave room for an image."""
    side: Array
    """(n,) int32. Two spheres with a bit in common are another rank's pair."""


class Found(NamedTuple):
    first: Array
    second: Array
    image: Array
    """(m,) int8: which image of the first sphere meets the second."""


@inlined
def image_shift(image: int, period: Triple) -> Triple:
    return (image // 9 - 1) * period[0], (image // 3 % 3 - 1) * period[1], (image % 3 - 1) * period[2]


@inlined
def _scan(
    i: int, seekers: Level, level: Level, image: int, centre: Triple, onward: bool, out: Array, at: int, end: int
) -> int:
    """Note the spheres of `level` that meet a seeker at `centre`; if `onward`, only those after it.

    They go to out[at:end]. Returns the next place, which may be past the end.
    """
    lattice, reach, side = level.lattice, seekers.sphere[3, i], seekers.side[i]
    span = reach + level.largest
    own = seekers.cell[i] if onward else -1
    left, right = cell_along(lattice, 0, centre[0] - span), cell_along(lattice, 0, centre[0] + span)
    front, back = cell_along(lattice, 1, centre[1] - span), cell_along(lattice, 1, centre[1] + span)
    bottom = cell_along(lattice, 2, centre[2] if onward else centre[2] - span)
    for z in range(bottom, cell_along(lattice, 2, centre[2] + span) + 1):
        for y in range(front, back + 1):
            row = (z * lattice.shape[1] + y) * lattice.shape[0]
            low, last = max(row + left, own), row + right
            while low <= last:  # more than once only if the run passes the table's end
                bucket = unsigned(bucket_of(lattice, low))
                high = min(last, low + lattice.buckets - 1 - bucket)
                stop = level.starts[bucket + high - low + 1]
                for start in range(unsigned(level.starts[bucket]), stop, len(level.stride)):
                    j = run_at(level.stride, start)
                    dx, dy = level.sphere[0, j] - centre[0], level.sphere[1, j] - centre[1]
                    dz, both = level.sphere[2, j] - centre[2], level.sphere[3, j] + reach
                    cell, place = level.cell[j], place_of(j)
                    wanted = (place < stop) & (cell >= low) & (cell <= high) & ((cell > own) | (place > i))
                    near = (dx * dx + dy * dy + dz * dz < both * both) & (level.side[j] & side < 1)
                    at = append(out, at, end, wanted & near, level.code[j] | image)
                low = high + 1
    return at


@inlined
def _misses(level: Level, axis: int, value: float, reach: float) -> bool:
    """Whether an image lies clear of a level's box along an axis."""
    lattice, span = level.lattice, reach + level.largest
    low = lattice.low[axis]
    whole = lattice.shape[axis] < MOST_CELLS // 2  # or the outer cells hold all that lies beyond them
    return whole and (value + span < low or value - span > low + lattice.shape[axis] / lattice.per_metre)


@kernel(totals=("max",))
def _search(
    k: int, todo: Array, seekers: Level, level: Level, same: bool, period: Triple, places: Array, out: Array
) -> tuple[int]:
    """Fill a seeker's share of `out`, from places[k, 0] to places[k, 1], which then marks where it ended."""
    i, at, end = unsigned(todo[k]), places[k, 0], places[k, 1]
    periodic = period[0] + period[1] + period[2] > 0
    # Within a level the opposite image gives the same pair, so half of the images are enough.
    for image in range(HOME if same or not periodic else 0, 27 if periodic else HOME + 1):
        steps = image // 9 - 1, image // 3 % 3 - 1, image % 3 - 1
        shift = image_shift(image, period)
        centre = (seekers.sphere[0, i] + shift[0], seekers.sphere[1, i] + shift[1], seekers.sphere[2, i] + shift[2])
        radius = seekers.sphere[3, i]
        useless = steps[0] != 0 and (period[0] == 0 or _misses(level, 0, centre[0], radius))
        useless = useless or (steps[1] != 0 and (period[1] == 0 or _misses(level, 1, centre[1], radius)))
        if not (useless or (steps[2] != 0 and (period[2] == 0 or _misses(level, 2, centre[2], radius)))):
            at = _scan(i, seekers, level, image, centre, same and image == HOME, out, at, end)
    places[k, 1] = at
    return (at - end,)


@kernel()
def _collect(k: int, code: Array, places: Array, out: Array, ends: Array, found: Found) -> None:
    start, count = unsigned(places[k, 0]), places[k, 1] - places[k, 0]
    for n in range(count):
        pair = unsigned(ends[k] - count + n)
        found.first[pair] = code[k] >> _IMAGE_BITS
        found.second[pair] = out[start + n] >> _IMAGE_BITS
        found.image[pair] = out[start + n] & ((1 << _IMAGE_BITS) - 1)


def _pairs_between(device: Device, seekers: Level, level: Level, period: Triple) -> Found:
    xp, count = device.xp, seekers.members
    todo = xp.arange(count)
    places = xp.stack([todo * _ROOM, (todo + 1) * _ROOM], axis=1)
    out = xp.empty(count * _ROOM, "int32")
    (excess,) = device.launch(_search, count, todo, seekers, level, seekers is level, period, places, out)
    partners = places[:, 1] - places[:, 0]
    if excess:
        todo = xp.flatnonzero(partners > _ROOM)
        ends = len(out) + xp.cumsum(partners[todo])
        again = xp.stack([ends - partners[todo], ends], axis=1)
        out = xp.concatenate([out, xp.empty(int(ends[-1]) - len(out), "int32")])
        device.launch(_search, len(todo), todo, seekers, level, seekers is level, period, again, out)
        places[todo] = again
    ends = xp.cumsum(partners)
    found = Found(*(xp.empty(int(ends[-1]), kind) for kind in ("int32", "int32", "int8")))
    device.launch(_collect, count, seekers.code, places, out, ends, found)
    return found


def _usual_reach(device: Device, reach: Array) -> float:
    """A little above the median, so that a bed of one size and speed makes one level."""
    sample = sorted(device.to_host(reach[:: 1 + len(reach) // 101]).tolist())
    return 1.15 * sample[len(sample) // 2]


@kernel()
def _enrol(
    k: int, order: Array, members: Array, position: Array, reach: Array, side: Array, cell: Array, level: Level
) -> None:
    i = unsigned(members[order[k]])
    set_column(level.sphere, k, vector(position, i, 0))
    level.sphere[3, k], level.cell[k], level.code[k], level.side[k] = (
        reach[i],
        cell[order[k]],
        i << _IMAGE_BITS,
        side[i],
    )


def _level(device: Device, members: Array, position: Array, reach: Array, side: Array) -> Level:
    xp, largest, padded = device.xp, float(reach.take(members).max()), len(members) + len(device.stride)
    lattice, order, starts, cell = sort_into_cells(device, position.take(members, axis=0), 2 * largest)
    arrays = xp.zeros((4, padded)), *(xp.zeros(padded, kind) for kind in ("int64", "int32", "int32"))
    level = Level(lattice, starts, largest, len(members), device.stride, *arrays)
    device.launch(_enrol, len(members), order, members, position, reach, side, cell, level)
    return level


def _levels(device: Device, position: Array, reach: Array, side: Array) -> list[Level]:
    """Each holds reaches within a factor of two."""
    levels: list[Level] = []
    top, smallest = _usual_reach(device, reach), float(reach.min())
    top *= 2.0 ** math.floor(math.log2(smallest / top))
    while sum(level.members for level in levels) < len(reach):
        members = device.xp.flatnonzero((reach > top / 2) & (reach <= top))
        levels += [_level(device, members, position, reach, side)] if len(members) else []
        top *= 2
    return levels


def _rows_scanned(seekers: Level, level: Level) -> float:
    return seekers.members * (2 + seekers.largest / level.largest) ** 2


def find_pairs(device: Device, position: Array, reach: Array, side: Array, period: Triple) -> Found:
    """Each pair nearer than the sum of its reaches, once, unless its `side` masks share a bit.

    `period` is zero on an axis that does not repeat. Otherwise centres lie within one period, which is at
    least twice any reach.
    """
    xp = device.xp
    parts = [Found(*(xp.empty(0, kind) for kind in ("int32", "int32", "int8")))]
    levels = _levels(device, position, reach, side) if len(reach) else []
    for k, fine in enumerate(levels):
        for coarse in levels[k:]:
            cheaper = min((fine, coarse), (coarse, fine), key=lambda both: _rows_scanned(*both))
            parts.append(_pairs_between(device, *cheaper, period))
    return Found(*(xp.concatenate(columns) for columns in zip(*parts, strict=True)))
