"""The narrow phase for spheres: the normal and gap of each listed pair, and whether it can touch within a step.

A pair's separation is the difference of its anchors, taken in float64 when the neighbour list was built, plus the
bodies' small displacements since. So float32 lanes give gaps to 1e-7 of a diameter, however far they are from the
origin.
"""

from typing import Any, NamedTuple

from hpcgran import backend
from hpcgran.backend import Real, Vec3, column, dot, inlined, kernel, length, like, set_vector, unsigned, vector, where
from hpcgran.state import EXTRA_ROWS, FAR, Array, Pairs

from .advancement import HORIZON
from .pairs import NeighbourList
from .poses import LAST_STEP, NEXT_STEP, in_wall_frame, surface_velocity, turned
from .sphere_meshes import SLOTS, NearbyTriangles, choose_contacts, new_contacts
from .wall_paths import contact_on_path
from .walls import MERIDIANS, MOVES, WALL, Walls, wall_velocity

SPEED_FACTOR = HORIZON
"""A pair is solved if its gap is within this many steps' travel, since the step may speed it up."""


_SIGNS = (-1.0, -1.0, -1.0, 1.0, -1.0, -1.0, -1.0, 1.0)
"""The signs with which the second body's row of `kinematics` is added to the first body's.

A row holds all that detection needs of a grain: its displacement from its anchor (columns 0 to 2), its envelope (3, and
-FAR if it has left), its velocity (4 to 6) and its radius (7). A pair takes the differences of the vectors and the sums
of the rest.
"""


class OverlapTotals(NamedTuple):
    """A summary of one detection over this rank's pairs. Depths are fractions of the smaller diameter."""

    contacts: float
    """The number of contacts that can touch in the coming step."""
    overlapping: float
    """The number of contacts that overlap."""
    total: float
    """The sum of the depths of overlap."""
    worst: float
    """The greatest depth of overlap."""
    missed: float
    """The greatest depth reached by a pair that the last solve left out, even if it has since passed through."""

    def joined(self, other: "OverlapTotals") -> "OverlapTotals":
        """Return the totals over the contacts of both summaries."""
        sums = self.contacts + other.contacts, self.overlapping + other.overlapping, self.total + other.total
        return OverlapTotals(*sums, max(self.worst, other.worst), max(self.missed, other.missed))


class _WallProxies(NamedTuple):
    """The arrays needed to replace each wall contact by a proxy sphere with the same normal and gap.

    One kernel can then detect all pairs, whether they are with grains or with walls.
    """

    pairs: Pairs
    walls: Walls
    anchor: Array
    kinematics: Array
    driven: Array
    h: Real


@inlined
def _set_proxy(proxy: _WallProxies, pair: int, normal: Vec3, gap: float, ahead: Vec3) -> None:
    """Give a pair with a wall the proxy that has this normal and gap, and give a moving wall's row its velocity.

    The sphere meets the wall once it has moved by `ahead` relative to it.
    """
    i, segment = proxy.pairs.first[pair], proxy.pairs.feature[pair] // MERIDIANS
    displacement, radius = vector(proxy.kinematics, i, 0), float(proxy.kinematics[i, 7])
    backend.set_column(proxy.pairs.offset, pair, normal * radius - displacement)
    proxy.pairs.touch[pair] = radius - gap
    if proxy.walls.links[segment, MOVES]:
        point, j = vector(proxy.anchor, i, 0) + displacement + ahead - normal * radius, proxy.pairs.second[pair]
        past = wall_velocity(proxy.walls, segment, point, normal, LAST_STEP)
        coming = wall_velocity(proxy.walls, segment, point, normal, NEXT_STEP)
        set_vector(proxy.driven, j - len(proxy.anchor) - EXTRA_ROWS, 0, coming)
        set_vector(proxy.kinematics, j, 4, past)
        proxy.kinematics[j, 3] = SPEED_FACTOR * proxy.h * length(coming - past)


@inlined
def _path(proxy: _WallProxies, i: int, segment: int) -> tuple[Vec3, Vec3]:
    """Return the centre of sphere i and how far it may move in the step, both in the frame of a segment's wall."""
    wall, poses, horizon = proxy.walls.links[segment, WALL], proxy.walls.poses, SPEED_FACTOR * float(proxy.h)
    centre, travel = (
        vector(proxy.anchor, i, 0) + vector(proxy.kinematics, i, 0),
        vector(proxy.kinematics, i, 4) * horizon,
    )
    if proxy.walls.links[segment, MOVES]:
        travel = travel - surface_velocity(poses, wall, centre, NEXT_STEP) * horizon
        return in_wall_frame(poses, wall, centre), turned(poses, wall, travel, -1.0)
    return centre, travel


@inlined
def _to_world(walls: Walls, segment: int, v: Vec3) -> Vec3:
    """Rotate a vector from the frame of a segment's wall to the world frame."""
    return turned(walls.poses, walls.links[segment, WALL], v, 1.0) if walls.links[segment, MOVES] else v


@kernel()
def _update_wall_proxies(k: int, on_walls: Array, proxy: _WallProxies) -> None:
    """Update the proxy of the k-th pair with a plane or a revolved wall."""
    pair = on_walls[k]
    i, feature = proxy.pairs.first[pair], proxy.pairs.feature[pair]
    walls, segment = proxy.walls, feature // MERIDIANS
    centre, travel = _path(proxy, i, segment)
    normal, gap, time = contact_on_path(walls, feature, centre, float(proxy.kinematics[i, 7]), travel)
    _set_proxy(proxy, pair, _to_world(walls, segment, normal), gap, _to_world(walls, segment, travel * time))


_forces = backend.stack_array(SLOTS, 3)


@inlined
def _transfer_forces(pairs: Pairs, slots: Array, chosen: Array, count: int) -> None:
    """Move each of a sphere's forces on a mesh to the new contact whose normal is nearest the one that bore it.

    A neighbour list that has just been rebuilt has no normals yet, so its forces stay in their slots.
    """
    forces, moved = _forces(), False
    for slot in range(len(slots)):
        set_vector(forces, slot, 0, Vec3(0.0, 0.0, 0.0))
    for old in range(len(slots)):
        force, best, most = column(pairs.force, unsigned(slots[old])), old, 0.0
        if dot(force, force) > 0:
            for slot in range(count):
                cosine = dot(column(pairs.normal, unsigned(slots[old])), vector(chosen, slot, 0))
                best, most = slot if cosine > most else best, max(cosine, most)
            set_vector(forces, best, 0, vector(forces, best, 0) + force)
            moved = moved or best != old
    for slot in range(len(slots) if moved else 0):
        backend.set_column(pairs.force, unsigned(slots[slot]), vector(forces, slot, 0))


@kernel()
def _update_mesh_proxies(k: int, nearby: NearbyTriangles, on_meshes: Array, starts: Array, proxy: _WallProxies) -> None:
    """Choose the contacts of the sphere and the mesh in row k of `nearby`, and update their pairs' proxies."""
    i, segment, slots = unsigned(nearby.body[k]), nearby.segment[k], on_meshes[starts[k] : starts[k + 1]]
    (centre, travel), chosen = _path(proxy, i, segment), new_contacts()
    count = choose_contacts(proxy.walls.triangles, nearby, k, centre, float(proxy.kinematics[i, 7]), travel, chosen)
    travel = _to_world(proxy.walls, segment, travel)
    for slot in range(count):
        set_vector(chosen, slot, 0, _to_world(proxy.walls, segment, vector(chosen, slot, 0)))
    if len(slots) > 1:
        _transfer_forces(proxy.pairs, slots, chosen, count)
    for slot in range(len(slots)):
        if slot < count:
            _set_proxy(proxy, unsigned(slots[slot]), vector(chosen, slot, 0), chosen[slot, 3], travel * chosen[slot, 6])
        else:
            proxy.pairs.touch[slots[slot]] = -FAR


@inlined
def _meeting_time(separation: Vec3, distance: Real, touch: Real, velocity: Vec3, h: Real) -> Real:
    """Return when, from 0 to h, two spheres come within the distance `touch` or, if they never do, are closest."""
    approach, square = -dot(separation, velocity), length(velocity) * length(velocity)
    spread = backend.positive_part(approach * approach - square * (distance - touch) * (distance + touch))
    return backend.minimum(backend.positive_part(approach - backend.sqrt(spread)) / square, h)


@kernel(on_lanes=True, totals=("sum", "sum", "sum", "max", "max"))
def _detect(pair: backend.Index, pairs: Pairs, kinematics: Array, spheres: int, h: Real) -> tuple[Real, ...]:
    """Update a pair's normal, gap and flag, and return its terms of `OverlapTotals`.

    The normal and the gap are those of the plane at which the spheres meet or pass, as in `collision.advancement`. The
    first `spheres` rows of `kinematics` are grains. The others are the proxies of walls, which have that plane already.
    """
    row = backend.combine_rows(kinematics, pairs.first, pairs.second, pair, _SIGNS)
    displacement, envelope, velocity = Vec3(row[0], row[1], row[2]), row[3], Vec3(row[4], row[5], row[6])
    zero, one = like(envelope, 0.0), like(envelope, 1.0)
    per_diameter = where(envelope > zero, pairs.per_diameter[pair], zero)
    swept = pairs.gap[pair] + h * dot(column(pairs.normal, pair), velocity)
    missed = where(backend.was_flagged(pairs.slot[pair]), zero, -swept * per_diameter)

    separation = column(pairs.offset, pair) + displacement
    distance = length(separation)
    gap = where(envelope > zero, distance - pairs.touch[pair], like(one, FAR))
    can_touch = gap < envelope + like(one, SPEED_FACTOR) * h * length(velocity)
    touch = where(can_touch & (pairs.second[pair] < spheres), pairs.touch[pair], distance)
    time = _meeting_time(separation, distance, touch, velocity, one * h)
    ahead = separation + velocity * time
    normal = ahead * (one / length(ahead))
    backend.set_column(pairs.normal, pair, normal)
    pairs.gap[pair] = where(time > zero, gap - backend.positive_part(distance - dot(normal, separation)), gap)
    pairs.slot[pair] = where(can_touch, 1, 0)
    depth = backend.positive_part(-gap) * per_diameter
    return where(can_touch, one, zero), where(depth > zero, one, zero), depth, depth, missed


def detect(
    device: backend.Device, neighbours: NeighbourList, walls: Walls, anchor: Array, kinematics: Array, h: Any
) -> OverlapTotals:
    """Update the normal and gap of each listed pair, flag those that can touch, and return this rank's totals.

    The flags are in `Pairs.slot`. `anchor` is (n, 3) float64, and h is the time step in s. A row of `kinematics` is a
    grain's displacement from its anchor, its envelope, its velocity and its radius. The rows that stand for moving
    walls are written here, both in `kinematics` and in `NeighbourList.driven`.
    """
    proxies = _WallProxies(neighbours.pairs, walls, anchor, kinematics, neighbours.wall_motion, h)
    device.launch(_update_wall_proxies, len(neighbours.on_analytic_walls), neighbours.on_analytic_walls, proxies)
    if nearby := neighbours.nearby:
        on_meshes, starts = neighbours.on_meshes, neighbours.mesh_starts
        device.launch(_update_mesh_proxies, len(nearby.body), nearby, on_meshes, starts, proxies)
    return OverlapTotals(*device.launch(_detect, neighbours.size, neighbours.pairs, kinematics, len(anchor), h))
