"""Normals and gaps of the listed pairs, and which of them can touch within a step.

A pair's separation is the difference of its anchors, taken in float64 when the list was built, plus the
bodies' small moves since. So float32 lanes give gaps to 1e-7 of a diameter however far from the origin.
"""

from typing import Any, NamedTuple

from hpcgran.backend import (
    Device,
    Index,
    Real,
    Vec3,
    column,
    combine_rows,
    dot,
    kernel,
    length,
    like,
    positive,
    set_column,
    set_vector,
    vector,
    was_flagged,
    where,
)
from hpcgran.state import EXTRA_ROWS, FAR, Array, Pairs

from .pairs import NeighbourList
from .poses import COMING, PAST, surface_velocity
from .walls import MERIDIANS, MOVES, WALL, Walls, wall_contact

SPEED_FACTOR = 1.5
"""A pair is solved if its gap is within this many steps' travel, since the step may speed it up."""


_SIGNS = (-1.0, -1.0, -1.0, 1.0, -1.0, -1.0, -1.0, 1.0)
"""A probe is a row with all that detection needs of a body: its move from its anchor, its envelope (-FAR if it
has left), its velocity, and its radius. A pair takes the differences of the vectors and the sums of the rest."""


class Overlaps(NamedTuple):
    """Totals over this rank's pairs. Depths are fractions of the smaller diameter."""

    contacts: float
    """Pairs that can touch in the coming step."""
    overlapping: float
    total: float
    worst: float
    missed: float
    """The depth reached by a pair that the last solve left out, even if it has since passed right through."""


@kernel()
def _place_walls(
    k: int, on_walls: Array, pairs: Pairs, walls: Walls, anchor: Array, probes: Array, driven: Array, h: Real
) -> None:
    """Stand a sphere in for the wall, with the same normal and gap, so that one kernel detects every pair."""
    pair = on_walls[k]
    i = pairs.first[pair]
    moved, radius = vector(probes, i, 0), float(probes[i, 7])
    centre, edge = vector(anchor, i, 0) + moved, pairs.feature[pair] // MERIDIANS
    normal, gap = wall_contact(walls, pairs.feature[pair], centre, radius)
    set_column(pairs.offset, pair, normal * radius - moved)
    pairs.touch[pair] = radius - gap
    if walls.links[edge, MOVES]:
        wall, point, j = walls.links[edge, WALL], centre - normal * radius, pairs.second[pair]
        past = surface_velocity(walls.poses, wall, point, PAST)
        coming = surface_velocity(walls.poses, wall, point, COMING)
        set_vector(driven, j - len(anchor) - EXTRA_ROWS, 0, coming)
        set_vector(probes, j, 4, past)
        probes[j, 3] = SPEED_FACTOR * h * length(coming - past)


@kernel(on_lanes=True, totals=("sum", "sum", "sum", "max", "max"))
def _detect(pair: Index, pairs: Pairs, probes: Array, h: Real) -> tuple[Real, ...]:
    row = combine_rows(probes, pairs.first, pairs.second, pair, _SIGNS)
    moved, envelope, velocity = Vec3(row[0], row[1], row[2]), row[3], Vec3(row[4], row[5], row[6])
    zero, one = like(envelope, 0.0), like(envelope, 1.0)
    per_diameter = where(envelope > zero, pairs.per_diameter[pair], zero)
    swept = pairs.gap[pair] + h * dot(column(pairs.normal, pair), velocity)
    missed = where(was_flagged(pairs.slot[pair]), zero, -swept * per_diameter)

    separation = column(pairs.offset, pair) + moved
    distance = length(separation)
    gap = where(envelope > zero, distance - pairs.touch[pair], like(one, FAR))
    can_touch = gap < envelope + like(one, SPEED_FACTOR) * h * length(velocity)
    set_column(pairs.normal, pair, separation * (one / distance))
    pairs.gap[pair] = gap
    pairs.slot[pair] = where(can_touch, 1, 0)
    depth = positive(-gap) * per_diameter
    return where(can_touch, one, zero), where(depth > zero, one, zero), depth, depth, missed


def detect(device: Device, near: NeighbourList, walls: Walls, anchor: Array, probes: Array, h: Any) -> Overlaps:
    """Bring normals, gaps and the flags in `slot` up to date with `probes`."""
    device.launch(_place_walls, len(near.on_walls), near.on_walls, near.pairs, walls, anchor, probes, near.driven, h)
    return Overlaps(*device.launch(_detect, near.size, near.pairs, probes, h))
