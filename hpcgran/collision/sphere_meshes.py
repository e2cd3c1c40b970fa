"""Spheres against mesh walls.

However fine a mesh is, a sphere has at most four pairs with it on the neighbour list. Beside the list it has the
triangles within its reach, and each step chooses from those the contacts that those pairs stand for.

Inside a vessel the surface is mostly level or hollow all round. The space there is bounded by the triangles' planes,
so one triangle of each plane is kept, and no edge or corner need be looked at.
"""

import math
from typing import NamedTuple

from hpcgran.backend import Device, Vec3, called, dot, inlined, kernel, set_vector, stack_array, unsigned, vector
from hpcgran.state import FAR, Array

from .poses import in_wall_frame, widened
from .simplex import on_triangle
from .trees import first_leaf, next_leaf_near, tree_at
from .triangles import CURVED, FLUSH, HOLLOW, LEVEL, LEVELLED, NORMAL, NUMBER, above, facing, highest
from .walls import MERIDIANS, MOVES, TREE, WALL, Walls

SLOTS = MERIDIANS
TRIANGLES, PLANES, SMOOTH = range(3)
"""A sphere's triangles stand for themselves; for their planes; or for planes so alike that two will do."""

_SMOOTH = math.cos(0.3)
_ROOM = 12  # triangles noted at first sight; a sphere near more is searched again
_RUN = 4  # spheres that lie together in memory, and so mostly in space, and are dismissed together
_GRAZE = 2e-3  # of a radius: a further triangle of a curved surface counts once its gap would be less than this

_planes = stack_array(32, 4)
new_contacts = stack_array(SLOTS, 6)
"""Rows of a normal, a gap, the rank that it was given, and the plane's level."""


class Nearby(NamedTuple):
    """One row for each sphere and mesh that are within reach."""

    body: Array
    segment: Array
    """The mesh's row in `Walls`."""
    span: Array
    """(n, 3) int64: its range in `triangles`, and what those stand for."""
    triangles: Array
    """(n, 5) float64: a normal, its level, and the triangle's row. These copies spare each step a search of memory."""


@inlined
def slots_for(nearby: Nearby, k: int) -> int:
    return min(nearby.span[k, 1] - nearby.span[k, 0], 2 if nearby.span[k, 2] == SMOOTH else SLOTS)


@inlined
def _away(triangles: Array, k: int, centre: Vec3) -> Vec3:
    return on_triangle(
        centre - vector(triangles, k, 0), centre - vector(triangles, k, 3), centre - vector(triangles, k, 6)
    )[0]


@inlined
def _has_plane(planes: Array, count: int, normal: Vec3, height: float, radius: float) -> bool:
    for k in range(min(count, len(planes))):
        apart = normal - vector(planes, k, 0)
        if (abs(height - planes[k, 3]) < LEVELLED * radius) & (dot(apart, apart) < LEVELLED**2):
            return True
    return False


@inlined
def _note(
    walls: Walls,
    segment: int,
    centre: Vec3,
    radius: float,
    node: int,
    as_planes: bool,
    out: Array,
    first: int,
    end: int,
) -> tuple[int, int]:
    """Returns the next place, or -1 if planes will not do; and what the triangles stand for."""
    triangles, tree, planes = walls.triangles, tree_at(walls.links, segment, TREE), _planes()
    count, form = 0, SMOOTH if as_planes else TRIANGLES
    while node:
        node, start, stop = next_leaf_near(walls.nodes, tree, node, centre, radius)
        for t in range(unsigned(start), stop):
            normal, height = facing(triangles, t, centre)
            side = 1 if dot(normal, vector(triangles, t, NORMAL)) > 0 else 2
            hollow = as_planes and (int(triangles[t, HOLLOW]) & side) > 0
            if height >= radius or (hollow and _has_plane(planes, count, normal, height, radius)):
                continue
            away = _away(triangles, t, centre)
            if dot(away, away) < radius * radius:
                if as_planes and not hollow:
                    return -1, form
                if count < len(planes):
                    set_vector(planes, count, 0, normal)
                    planes[count, 3] = height
                if first + count < end:
                    set_vector(out, first + count, 0, vector(triangles, t, NORMAL))
                    out[first + count, 3], out[first + count, 4] = triangles[t, LEVEL], t
                count, form = count + 1, PLANES if as_planes and dot(normal, vector(planes, 0, 0)) < _SMOOTH else form
    return first + count, form


@inlined
def _seen(walls: Walls, segment: int, position: Array, reach: Array, i: int) -> tuple[Vec3, float]:
    """A sphere in the mesh's own frame."""
    centre, wall = vector(position, i, 0), walls.links[segment, WALL]
    if walls.links[segment, MOVES]:
        return in_wall_frame(walls.poses, wall, centre), widened(walls.poses, wall, centre, reach[i])
    return centre, reach[i]


@kernel()
def _sift(run: int, walls: Walls, segment: int, position: Array, reach: Array, leaf: Array) -> None:
    """The first leaf that each sphere is near, or 0."""
    tree, start, stop = tree_at(walls.links, segment, TREE), unsigned(run * _RUN), min((run + 1) * _RUN, len(reach))
    low, high, most = Vec3(FAR, FAR, FAR), Vec3(-FAR, -FAR, -FAR), 0.0
    for i in range(start, stop):
        c, radius = _seen(walls, segment, position, reach, i)
        low = Vec3(min(low.x, c.x), min(low.y, c.y), min(low.z, c.z))
        high, most = Vec3(max(high.x, c.x), max(high.y, c.y), max(high.z, c.z)), max(most, radius)
    node = first_leaf(walls.nodes, tree, 1, low, high, most)
    for i in range(start, stop):
        c, radius = _seen(walls, segment, position, reach, i)
        leaf[i] = first_leaf(walls.nodes, tree, node, c, c, radius) if reach[i] > 0 else 0


@kernel(totals=("max",))
def _search(
    k: int, body: Array, walls: Walls, segment: int, position: Array, reach: Array, leaf: Array, span: Array, out: Array
) -> tuple[int]:
    """Fill `out` from span[k, 0] to span[k, 1], which then marks where it ended."""
    i, at, end = unsigned(body[k]), span[k, 0], span[k, 1]
    centre, radius = _seen(walls, segment, position, reach, i)
    for attempt in range(2):
        at, span[k, 2] = _note(walls, segment, centre, radius, leaf[i], attempt == 0, out, span[k, 0], end)
        if at >= 0:
            break
    span[k, 1] = at
    return (at - end,)


def _near_one(device: Device, walls: Walls, segment: int, position: Array, reach: Array) -> Nearby:
    xp = device.xp
    where = walls, segment, position, reach, xp.empty(len(reach), "int64")
    device.launch(_sift, math.ceil(len(reach) / _RUN), *where)
    body = xp.flatnonzero(where[-1])
    span, out = (xp.arange(len(body))[:, None] + xp.arange(3)) * _ROOM, xp.empty((len(body) * _ROOM, 5))
    if device.launch(_search, len(body), body, *where, span, out)[0]:
        counts = span[:, 1] - span[:, 0]
        todo = xp.flatnonzero(counts > _ROOM)
        ends = len(out) + xp.cumsum(counts[todo])
        again = xp.stack([ends - counts[todo], ends, ends], axis=1)
        out = xp.concatenate([out, xp.empty((int(ends[-1]) - len(out), 5))])
        device.launch(_search, len(todo), body[todo], *where, again, out)
        span[todo] = again
    some = xp.flatnonzero(span[:, 1] > span[:, 0])
    return Nearby(body[some].astype("int32"), xp.full(len(some), segment, "int32"), span[some], out)


def find_nearby(device: Device, walls: Walls, position: Array, reach: Array) -> Nearby:
    """For at least one mesh. A sphere of no reach is near nothing."""
    parts, before = [], 0
    for segment in walls.meshes.tolist():
        part = _near_one(device, walls, segment, position, reach)
        parts.append(part._replace(span=part.span + device.xp.asarray([before, before, 0])))
        before += len(part.triangles)
    return parts[0] if len(parts) == 1 else Nearby(*map(device.xp.concatenate, zip(*parts, strict=True)))


@inlined
def _only_curves(alike: float, gap: float, travel: float, radius: float) -> bool:
    """Whether a plane is much like one that is nearer, and will not be reached."""
    return alike > CURVED and gap + min(travel, 0.0) > radius * _GRAZE


@inlined
def _dismissed(triangles: Array, t: int, chosen: Array, count: int, centre: Vec3, radius: float, travel: Vec3) -> bool:
    normal, height = facing(triangles, t, centre)
    for k in range(count):
        if _only_curves(dot(normal, vector(chosen, k, 0)), height - radius, dot(normal, travel), radius):
            return True
        if highest(triangles, t, vector(chosen, k, 0)) <= chosen[k, 5] + FLUSH * radius:
            return True
    return False


@inlined
def choose_contacts(
    triangles: Array, nearby: Nearby, k: int, centre: Vec3, radius: float, travel: Vec3, chosen: Array
) -> int:
    """For one row of `nearby`, whose sphere may move by `travel`. Returns the count.

    If there are too many, those that the move would take deepest have a place, so that none can be passed through.
    """
    near, count = nearby.triangles[nearby.span[k, 0] : nearby.span[k, 1]], 0
    slots = slots_for(nearby, k)
    if nearby.span[k, 2] == TRIANGLES:
        return _choose_triangles(triangles, near, centre, radius, travel, chosen)
    for place in range(len(near)):
        normal, height = above(vector(near, place, 0), near[place, 3], centre)
        merit, slot = height + min(dot(normal, travel), 0.0) * (len(near) > slots), count
        while slot and merit < chosen[slot - 1, 4]:
            slot -= 1
            for column in range(5 if slot + 1 < slots else 0):
                chosen[slot + 1, column] = chosen[slot, column]
        if slot < slots:
            set_vector(chosen, slot, 0, normal)
            chosen[slot, 3], chosen[slot, 4], count = height - radius, merit, min(count + 1, slots)
    while count > 1:
        normal = vector(chosen, count - 1, 0)
        if not _only_curves(dot(normal, vector(chosen, 0, 0)), chosen[count - 1, 3], dot(normal, travel), radius):
            break
        count -= 1
    return count


@kernel()
def name_triangles(k: int, walls: Walls, segment: Array, point: Array, reach: Array, out: Array) -> None:
    """The place in its file of the triangle that is nearest a point of contact."""
    centre, node, least = in_wall_frame(walls.poses, walls.links[segment[k], WALL], vector(point, k, 0)), 1, FAR
    while node:
        node, start, stop = next_leaf_near(walls.nodes, tree_at(walls.links, segment[k], TREE), node, centre, reach[k])
        for t in range(unsigned(start), stop):
            away = _away(walls.triangles, t, centre)
            if dot(away, away) < least:
                least, out[k] = dot(away, away), int(walls.triangles[t, NUMBER])


@called
def _choose_triangles(triangles: Array, near: Array, centre: Vec3, radius: float, travel: Vec3, chosen: Array) -> int:
    for count in range(SLOTS):
        best, least, nearest = -1, FAR, Vec3(0.0, 0.0, 0.0)
        for place in range(len(near)):
            t = unsigned(int(near[place, 4]))
            if count and _dismissed(triangles, t, chosen, count, centre, radius, travel):
                continue
            away = _away(triangles, t, centre)
            merit = dot(away, away)
            if count == SLOTS - 1:
                merit = math.sqrt(merit) + dot(away, travel) / math.sqrt(merit + 1e-300)
            if merit < least:
                best, least, nearest = t, merit, away
        if best < 0:
            return count
        distance, (normal, height), hollow = math.sqrt(dot(nearest, nearest)), facing(triangles, best, centre), False
        for k in range(count):
            behind = dot(centre - nearest, vector(chosen, k, 0)) <= chosen[k, 5] + FLUSH * radius
            hollow = hollow or behind or dot(normal, vector(chosen, k, 0)) > CURVED
        if distance > 0.0 and not (hollow and height - radius >= chosen[0, 3] - FLUSH * radius):
            normal, height = nearest * (1.0 / distance), distance
        set_vector(chosen, count, 0, normal)
        chosen[count, 3], chosen[count, 4], chosen[count, 5] = height - radius, least, dot(normal, centre) - height
    return SLOTS
