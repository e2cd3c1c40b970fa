"""Spheres against mesh walls.

However fine a mesh is, a sphere has at most four pairs with it on the neighbour list. Beside the list it has the
triangles within its reach, and each step chooses from those the contacts that the four pairs stand for.
"""

import math
from typing import NamedTuple

from hpcgran.backend import Device, Vec3, called, dot, inlined, kernel, set_vector, stack_array, unsigned, vector
from hpcgran.state import FAR, Array

from .poses import in_wall_frame, widened
from .simplex import on_triangle
from .trees import next_leaf, tree_at
from .triangles import CURVED, FLUSH, facing, highest
from .walls import MERIDIANS, MOVES, TREE, WALL, Walls

SLOTS = MERIDIANS
_ROOM = 24  # triangles noted at first sight; a sphere near more is searched again
_GRAZE = 2e-3  # of a radius: a further triangle of a curved surface counts once its gap would be less than this

new_contacts = stack_array(SLOTS, 6)
"""Rows of a normal, a gap, a triangle, and the plane's level."""


class Nearby(NamedTuple):
    """One row for each sphere and mesh that are within reach."""

    body: Array
    segment: Array
    """The mesh's row in `Walls`."""
    span: Array
    """(n, 2) int64: its range in `triangles`."""
    triangles: Array


@inlined
def _away(triangles: Array, k: int, centre: Vec3) -> Vec3:
    return on_triangle(
        centre - vector(triangles, k, 0), centre - vector(triangles, k, 3), centre - vector(triangles, k, 6)
    )[0]


@kernel(totals=("max",))
def _search(
    k: int, body: Array, walls: Walls, segment: int, position: Array, reach: Array, span: Array, out: Array
) -> tuple[int]:
    """Fill `out` from span[k, 0] to span[k, 1], which then marks where it ended. With no room, stop at the first."""
    i, at, end, tree = unsigned(body[k]), span[k, 0], span[k, 1], tree_at(walls.links, segment, TREE)
    centre, radius, node = vector(position, i, 0), reach[i], 1 if reach[i] > 0 else 0
    if walls.links[segment, MOVES]:
        wall = walls.links[segment, WALL]
        centre, radius = in_wall_frame(walls.poses, wall, centre), widened(walls.poses, wall, centre, radius)
    corner = Vec3(radius, radius, radius)
    while node:
        node, start, stop = next_leaf(walls.nodes, tree, node, centre - corner, centre + corner)
        if start < stop and not len(out):
            at += 1
            break
        for t in range(unsigned(start), stop):
            if facing(walls.triangles, t, centre)[1] < radius:
                away = _away(walls.triangles, t, centre)
                if dot(away, away) < radius * radius:
                    if at < end:
                        out[at] = t
                    at += 1
    span[k, 1] = at
    return (at - end,)


def _near_one(device: Device, walls: Walls, segment: int, position: Array, reach: Array) -> Nearby:
    xp, where = device.xp, (walls, segment, position, reach)
    body, span = xp.arange(len(reach)), xp.zeros((len(reach), 2), "int64")
    device.launch(_search, len(body), body, *where, span, xp.empty(0, "int32"))
    body = xp.flatnonzero(span[:, 1])
    span, out = (xp.arange(len(body))[:, None] + xp.arange(2)) * _ROOM, xp.empty(len(body) * _ROOM, "int32")
    if device.launch(_search, len(body), body, *where, span, out)[0]:
        counts = span[:, 1] - span[:, 0]
        todo = xp.flatnonzero(counts > _ROOM)
        ends = len(out) + xp.cumsum(counts[todo])
        again, out = (
            xp.stack([ends - counts[todo], ends], axis=1),
            xp.concatenate([out, xp.empty(int(ends[-1]) - len(out), "int32")]),
        )
        device.launch(_search, len(todo), body[todo], *where, again, out)
        span[todo] = again
    some = xp.flatnonzero(span[:, 1] > span[:, 0])
    return Nearby(body[some].astype("int32"), xp.full(len(some), segment, "int32"), span[some], out)


def find_nearby(device: Device, walls: Walls, position: Array, reach: Array) -> Nearby:
    """For at least one mesh. A sphere of no reach is near nothing."""
    parts, before = [], 0
    for segment in walls.meshes.tolist():
        part = _near_one(device, walls, segment, position, reach)
        parts.append(part._replace(span=part.span + before))
        before += len(part.triangles)
    return parts[0] if len(parts) == 1 else Nearby(*map(device.xp.concatenate, zip(*parts, strict=True)))


@inlined
def _dismissed(triangles: Array, t: int, chosen: Array, count: int, centre: Vec3, radius: float, travel: Vec3) -> bool:
    normal, height = facing(triangles, t, centre)
    for k in range(count):
        alike = dot(normal, vector(chosen, k, 0))
        if alike > CURVED and height + min(dot(normal, travel), 0.0) > radius * (1 + _GRAZE):
            return True
        if highest(triangles, t, vector(chosen, k, 0)) <= chosen[k, 5] + FLUSH * radius:
            return True
    return False


@called
def choose_contacts(triangles: Array, near: Array, centre: Vec3, radius: float, travel: Vec3, chosen: Array) -> int:
    """From the triangles in `near`, for a sphere that may move by `travel`. Returns the count.

    The last place goes to the one that the move would take deepest, so that none can be passed through.
    """
    for count in range(SLOTS):
        best, least, nearest = -1, FAR, Vec3(0.0, 0.0, 0.0)
        for place in range(len(near)):
            t = unsigned(near[place])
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
        chosen[count, 3], chosen[count, 4], chosen[count, 5] = height - radius, best, dot(normal, centre) - height
    return SLOTS
