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
    inlined,
    kernel,
    length,
    like,
    positive,
    set_column,
    set_vector,
    stack_array,
    unsigned,
    vector,
    was_flagged,
    where,
)
from hpcgran.state import EXTRA_ROWS, FAR, Array, Pairs

from .pairs import NeighbourList
from .poses import COMING, PAST, in_wall_frame, surface_velocity, turned
from .sphere_meshes import SLOTS, Nearby, choose_contacts, new_contacts
from .walls import MERIDIANS, MOVES, WALL, Walls, wall_contact, wall_velocity

SPEED_FACTOR = 1.5
"""A pair is solved if its gap is within this many steps' travel, since the step may speed it up."""


_SIGNS = (-1.0, -1.0, -1.0, 1.0, -1.0, -1.0, -1.0, 1.0)
"""A probe is a row with all that detection needs of a body: its move from its anchor, its envelope (-FAR if it
has left), its velocity, and its radius. A pair takes the differences of the vectors and the sums of the rest."""


class OverlapTotals(NamedTuple):
    """Totals over this rank's pairs. Depths are fractions of the smaller diameter."""

    contacts: float
    """Pairs that can touch in the coming step."""
    overlapping: float
    total: float
    worst: float
    missed: float
    """The depth reached by a pair that the last solve left out, even if it has since passed right through."""

    def joined(self, other: "OverlapTotals") -> "OverlapTotals":
        sums = self.contacts + other.contacts, self.overlapping + other.overlapping, self.total + other.total
        return OverlapTotals(*sums, max(self.worst, other.worst), max(self.missed, other.missed))


class _Standing(NamedTuple):
    """A sphere stands in for a wall, with the same normal and gap. Then one kernel detects all pairs."""

    pairs: Pairs
    walls: Walls
    anchor: Array
    kinematics: Array
    driven: Array
    h: Real


@inlined
def _stand_in(s: _Standing, pair: int, normal: Vec3, gap: float) -> None:
    i, segment = s.pairs.first[pair], s.pairs.feature[pair] // MERIDIANS
    moved, radius = vector(s.kinematics, i, 0), float(s.kinematics[i, 7])
    set_column(s.pairs.offset, pair, normal * radius - moved)
    s.pairs.touch[pair] = radius - gap
    if s.walls.links[segment, MOVES]:
        point, j = vector(s.anchor, i, 0) + moved - normal * radius, s.pairs.second[pair]
        past = wall_velocity(s.walls, segment, point, normal, PAST)
        coming = wall_velocity(s.walls, segment, point, normal, COMING)
        set_vector(s.driven, j - len(s.anchor) - EXTRA_ROWS, 0, coming)
        set_vector(s.kinematics, j, 4, past)
        s.kinematics[j, 3] = SPEED_FACTOR * s.h * length(coming - past)


@kernel()
def _place_walls(k: int, on_walls: Array, s: _Standing) -> None:
    pair = on_walls[k]
    i, feature = s.pairs.first[pair], s.pairs.feature[pair]
    centre = vector(s.anchor, i, 0) + vector(s.kinematics, i, 0)
    normal, gap = wall_contact(s.walls, feature, centre, float(s.kinematics[i, 7]))
    _stand_in(s, pair, normal, gap)


_forces = stack_array(SLOTS, 3)


@inlined
def _follow_normals(pairs: Pairs, slots: Array, chosen: Array, count: int) -> None:
    """Give each force to the contact that is most like the one that bore it. A new list has no normals yet."""
    forces, moved = _forces(), False
    for slot in range(len(slots)):
        set_vector(forces, slot, 0, Vec3(0.0, 0.0, 0.0))
    for old in range(len(slots)):
        force, best, most = column(pairs.force, unsigned(slots[old])), old, 0.0
        if dot(force, force) > 0:
            for slot in range(count):
                alike = dot(column(pairs.normal, unsigned(slots[old])), vector(chosen, slot, 0))
                best, most = slot if alike > most else best, max(alike, most)
            set_vector(forces, best, 0, vector(forces, best, 0) + force)
            moved = moved or best != old
    for slot in range(len(slots) if moved else 0):
        set_column(pairs.force, unsigned(slots[slot]), vector(forces, slot, 0))


@kernel()
def _place_meshes(k: int, nearby: Nearby, on_meshes: Array, starts: Array, s: _Standing) -> None:
    i, segment, slots = unsigned(nearby.body[k]), nearby.segment[k], on_meshes[starts[k] : starts[k + 1]]
    wall, moves, poses, chosen = (
        s.walls.links[segment, WALL],
        s.walls.links[segment, MOVES],
        s.walls.poses,
        new_contacts(),
    )
    centre = vector(s.anchor, i, 0) + vector(s.kinematics, i, 0)
    travel = vector(s.kinematics, i, 4) * (SPEED_FACTOR * float(s.h))
    if moves:
        travel = turned(
            poses, wall, travel - surface_velocity(poses, wall, centre, COMING) * (SPEED_FACTOR * s.h), -1.0
        )
        centre = in_wall_frame(poses, wall, centre)
    count = choose_contacts(s.walls.triangles, nearby, k, centre, float(s.kinematics[i, 7]), travel, chosen)
    for slot in range(count if moves else 0):
        set_vector(chosen, slot, 0, turned(poses, wall, vector(chosen, slot, 0), 1.0))
    if len(slots) > 1:
        _follow_normals(s.pairs, slots, chosen, count)
    for slot in range(len(slots)):
        if slot < count:
            _stand_in(s, unsigned(slots[slot]), vector(chosen, slot, 0), chosen[slot, 3])
        else:
            s.pairs.touch[slots[slot]] = -FAR


@kernel(on_lanes=True, totals=("sum", "sum", "sum", "max", "max"))
def _detect(pair: Index, pairs: Pairs, kinematics: Array, h: Real) -> tuple[Real, ...]:
    row = combine_rows(kinematics, pairs.first, pairs.second, pair, _SIGNS)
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


def detect(
    device: Device, near: NeighbourList, walls: Walls, anchor: Array, kinematics: Array, h: Any
) -> OverlapTotals:
    """Bring normals, gaps and the flags in `slot` up to date with `kinematics`."""
    standing = _Standing(near.pairs, walls, anchor, kinematics, near.driven, h)
    device.launch(_place_walls, len(near.on_others), near.on_others, standing)
    if near.nearby:
        device.launch(_place_meshes, len(near.nearby.body), near.nearby, near.on_meshes, near.mesh_starts, standing)
    return OverlapTotals(*device.launch(_detect, near.size, near.pairs, kinematics, h))
