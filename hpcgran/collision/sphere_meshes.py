"""The contacts of spheres with mesh walls.

However fine a mesh is, a sphere has at most four pairs with it on the neighbour list, which are its slots. The
triangles within its reach are stored beside the list, and each step chooses from them the contacts that fill the slots.

Inside a vessel the surface is mostly flat or concave all round. The space there is bounded by the triangles' planes, so
only one triangle of each plane is kept, and no edge or corner need be tested.
"""

import math
from typing import NamedTuple

from hpcgran.backend import Device, Vec3, called, dot, inlined, kernel, set_vector, stack_array, unsigned, vector
from hpcgran.state import FAR, Array

from .advancement import advance, along_chord, begin, closes, is_clear, precedence
from .poses import in_wall_frame, swept_reach
from .simplex import closest_on_triangle
from .trees import first_leaf, next_leaf_near, tree_at
from .triangles import CONCAVE, COPLANAR, CURVED, FLUSH, GRAZE, LEVEL, NORMAL, NUMBER, facing, facing_plane, highest
from .walls import MERIDIANS, MOVES, TREE, WALL, Walls

SLOTS = MERIDIANS
"""The most contacts between a sphere and one mesh. A slot takes the place of a meridian in a wall feature's number."""

TRIANGLES, PLANES, SMOOTH = range(3)
"""The ways in which a sphere's nearby triangles are tested.

They are tested as triangles (TRIANGLES), as whole planes (PLANES), or as planes that are so alike that two slots are
enough (SMOOTH).
"""

_SMOOTH = math.cos(0.3)
"""The least cosine between each plane's normal and the first one's for the planes to count as SMOOTH."""

_CAPACITY = 12
"""The triangles that the first pass can store for each sphere. A sphere near more is searched again."""

_RUN = 4
"""The number of spheres that are culled together. Spheres that are adjacent in memory are mostly so in space."""

_planes = stack_array(32, 4)

new_contacts = stack_array(SLOTS, 7)
"""Return an uninitialised array on the stack for `choose_contacts` to fill.

Each row holds a normal, a gap, the score by which the contact was ranked, its plane's offset along the normal, and the
fraction of the sphere's travel at which that plane was taken.
"""


class NearbyTriangles(NamedTuple):
    """The triangles near each sphere, with one row for each sphere and mesh that are within reach of each other."""

    body: Array
    """The sphere's index, (n,) int32."""
    segment: Array
    """The mesh's segment in `Walls`, (n,) int32."""
    span: Array
    """The start and the end of the row's run in `triangles`, and TRIANGLES, PLANES or SMOOTH, (n, 3) int64."""
    triangles: Array
    """Each triangle's normal, its plane's offset and its row in `Walls.triangles`, (m, 5) float64.

    These copies spare each step the scattered reads of the mesh's own table.
    """


@inlined
def slots_for(nearby: NearbyTriangles, k: int) -> int:
    """Return how many pairs on the neighbour list row k of `nearby` needs."""
    return min(nearby.span[k, 1] - nearby.span[k, 0], 2 if nearby.span[k, 2] == SMOOTH else SLOTS)


@inlined
def _from_triangle(triangles: Array, k: int, centre: Vec3) -> Vec3:
    """Return the vector to `centre` from the nearest point of triangle k."""
    a, b, c = vector(triangles, k, 0), vector(triangles, k, 3), vector(triangles, k, 6)
    return closest_on_triangle(centre - a, centre - b, centre - c)[0]


@inlined
def _has_plane(planes: Array, count: int, normal: Vec3, height: float, radius: float) -> bool:
    """Return whether the first `count` planes include one with this normal, at this distance from the sphere."""
    for k in range(min(count, len(planes))):
        apart = normal - vector(planes, k, 0)
        if (abs(height - planes[k, 3]) < COPLANAR * radius) & (dot(apart, apart) < COPLANAR**2):
            return True
    return False


@inlined
def _gather_triangles(
    walls: Walls, segment: int, centre: Vec3, radius: float, node: int, as_planes: bool, out: Array, at: int, end: int
) -> tuple[int, int]:
    """Store in out[at:end] the triangles within `radius` of `centre`, searching the mesh's tree from `node` on.

    If `as_planes`, store only one triangle of each plane. Return the next free row, or -1 if the surface is not concave
    and planes will not do; and TRIANGLES, PLANES or SMOOTH.
    """
    triangles, tree, planes = walls.triangles, tree_at(walls.links, segment, TREE), _planes()
    count, mode = 0, SMOOTH if as_planes else TRIANGLES
    while node:
        node, start, stop = next_leaf_near(walls.nodes, tree, node, centre, radius)
        for t in range(unsigned(start), stop):
            normal, height = facing(triangles, t, centre)
            side = 1 if dot(normal, vector(triangles, t, NORMAL)) > 0 else 2
            concave = as_planes and (int(triangles[t, CONCAVE]) & side) > 0
            if height >= radius or (concave and _has_plane(planes, count, normal, height, radius)):
                continue
            away = _from_triangle(triangles, t, centre)
            if dot(away, away) < radius * radius:
                if as_planes and not concave:
                    return -1, mode
                if count < len(planes):
                    set_vector(planes, count, 0, normal)
                    planes[count, 3] = height
                if at + count < end:
                    set_vector(out, at + count, 0, vector(triangles, t, NORMAL))
                    out[at + count, 3], out[at + count, 4] = triangles[t, LEVEL], t
                count, mode = count + 1, PLANES if as_planes and dot(normal, vector(planes, 0, 0)) < _SMOOTH else mode
    return at + count, mode


@inlined
def _in_mesh_frame(walls: Walls, segment: int, position: Array, reach: Array, i: int) -> tuple[Vec3, float]:
    """Return the centre of sphere i in the mesh's own frame, and its reach, enlarged for the mesh's motion."""
    centre, wall = vector(position, i, 0), walls.links[segment, WALL]
    if walls.links[segment, MOVES]:
        return in_wall_frame(walls.poses, wall, centre), swept_reach(walls.poses, wall, centre, reach[i])
    return centre, reach[i]


@kernel()
def _find_first_leaves(run: int, walls: Walls, segment: int, position: Array, reach: Array, leaf: Array) -> None:
    """Set leaf[i] to the first leaf of the mesh's tree that is near sphere i, or to 0, for one run of spheres."""
    tree, start, stop = tree_at(walls.links, segment, TREE), unsigned(run * _RUN), min((run + 1) * _RUN, len(reach))
    low, high, most = Vec3(FAR, FAR, FAR), Vec3(-FAR, -FAR, -FAR), 0.0
    for i in range(start, stop):
        c, radius = _in_mesh_frame(walls, segment, position, reach, i)
        low = Vec3(min(low.x, c.x), min(low.y, c.y), min(low.z, c.z))
        high, most = Vec3(max(high.x, c.x), max(high.y, c.y), max(high.z, c.z)), max(most, radius)
    node = first_leaf(walls.nodes, tree, 1, low, high, most)
    for i in range(start, stop):
        c, radius = _in_mesh_frame(walls, segment, position, reach, i)
        leaf[i] = first_leaf(walls.nodes, tree, node, c, c, radius) if reach[i] > 0 else 0


@kernel(totals=("max",))
def _search(
    k: int, body: Array, walls: Walls, segment: int, position: Array, reach: Array, leaf: Array, span: Array, out: Array
) -> tuple[int]:
    """Store the triangles near sphere body[k] in `out`, from row span[k, 0] up to row span[k, 1].

    span[k, 1] is then set to where they end. Return the number of triangles less the room for them.
    """
    i, at, end = unsigned(body[k]), span[k, 0], span[k, 1]
    centre, radius = _in_mesh_frame(walls, segment, position, reach, i)
    for attempt in range(2):
        at, span[k, 2] = _gather_triangles(walls, segment, centre, radius, leaf[i], attempt == 0, out, span[k, 0], end)
        if at >= 0:
            break
    span[k, 1] = at
    return (at - end,)


def _near_mesh(device: Device, walls: Walls, segment: int, position: Array, reach: Array) -> NearbyTriangles:
    xp = device.xp
    arguments = walls, segment, position, reach, xp.empty(len(reach), "int64")
    device.launch(_find_first_leaves, math.ceil(len(reach) / _RUN), *arguments)
    body = xp.flatnonzero(arguments[-1])
    span, out = (xp.arange(len(body))[:, None] + xp.arange(3)) * _CAPACITY, xp.empty((len(body) * _CAPACITY, 5))
    if device.launch(_search, len(body), body, *arguments, span, out)[0]:
        counts = span[:, 1] - span[:, 0]
        todo = xp.flatnonzero(counts > _CAPACITY)
        ends = len(out) + xp.cumsum(counts[todo])
        again = xp.stack([ends - counts[todo], ends, ends], axis=1)
        out = xp.concatenate([out, xp.empty((int(ends[-1]) - len(out), 5))])
        device.launch(_search, len(todo), body[todo], *arguments, again, out)
        span[todo] = again
    some = xp.flatnonzero(span[:, 1] > span[:, 0])
    return NearbyTriangles(body[some].astype("int32"), xp.full(len(some), segment, "int32"), span[some], out)


def find_nearby(device: Device, walls: Walls, position: Array, reach: Array) -> NearbyTriangles:
    """Return the triangles of each mesh wall that are within reach of each sphere. There must be at least one mesh.

    `position` is (n, 3) and `reach` is (n,), in m. A sphere whose reach is zero is near nothing.
    """
    parts, before = [], 0
    for segment in walls.meshes.tolist():
        part = _near_mesh(device, walls, segment, position, reach)
        parts.append(part._replace(span=part.span + device.xp.asarray([before, before, 0])))
        before += len(part.triangles)
    return parts[0] if len(parts) == 1 else NearbyTriangles(*map(device.xp.concatenate, zip(*parts, strict=True)))


@inlined
def _is_spare_facet(cosine: float, gap: float, travel: float, radius: float) -> bool:
    """Return whether a plane is nearly parallel to a nearer one, and will not be reached in the step."""
    return cosine > CURVED and gap + min(travel, 0.0) > radius * GRAZE


@inlined
def _is_redundant(
    triangles: Array, t: int, chosen: Array, count: int, centre: Vec3, radius: float, travel: Vec3
) -> bool:
    """Return whether the first `count` chosen contacts make one with triangle t needless."""
    normal, height = facing(triangles, t, centre)
    for k in range(count):
        if _is_spare_facet(dot(normal, vector(chosen, k, 0)), height - radius, dot(normal, travel), radius):
            return True
        if highest(triangles, t, vector(chosen, k, 0)) <= chosen[k, 5] + FLUSH * radius:
            return True
    return False


@inlined
def _follow_curve(chosen: Array, count: int, radius: float, travel: Vec3) -> int:
    """Apply `along_chord` to the first `count` chosen contacts, given the nearest of them, and return `count`."""
    nearest = 0
    for k in range(1, count):
        nearest = k if chosen[k, 3] < chosen[nearest, 3] else nearest
    under, gap_under = vector(chosen, nearest, 0), chosen[nearest, 3]
    for k in range(count):
        if k != nearest:
            normal, chosen[k, 3] = along_chord(vector(chosen, k, 0), chosen[k, 3], travel, radius, under, gap_under)
            set_vector(chosen, k, 0, normal)
    return count


@inlined
def choose_contacts(
    triangles: Array, nearby: NearbyTriangles, k: int, centre: Vec3, radius: float, travel: Vec3, chosen: Array
) -> int:
    """Write to `chosen` the contacts of the sphere and the mesh in row k of `nearby`, and return their count.

    `chosen` comes from `new_contacts`. `travel` is how far the sphere may move in the step, and all vectors are in the
    mesh's own frame. If there are too many contacts, those that the move would take deepest get a slot, so that the
    sphere cannot pass through any.
    """
    near, count = nearby.triangles[nearby.span[k, 0] : nearby.span[k, 1]], 0
    slots = slots_for(nearby, k)
    if nearby.span[k, 2] == TRIANGLES:
        return _follow_curve(chosen, _choose_triangles(triangles, near, centre, radius, travel, chosen), radius, travel)
    for slot in range(slots):
        chosen[slot, 6] = 0.0
    for row in range(len(near)):
        normal, height = facing_plane(vector(near, row, 0), near[row, 3], centre)
        score, slot = height + min(dot(normal, travel), 0.0) * (len(near) > slots), count
        while slot and score < chosen[slot - 1, 4]:
            slot -= 1
            for column in range(5 if slot + 1 < slots else 0):
                chosen[slot + 1, column] = chosen[slot, column]
        if slot < slots:
            set_vector(chosen, slot, 0, normal)
            chosen[slot, 3], chosen[slot, 4], count = height - radius, score, min(count + 1, slots)
    while count > 1:
        normal = vector(chosen, count - 1, 0)
        if not _is_spare_facet(dot(normal, vector(chosen, 0, 0)), chosen[count - 1, 3], dot(normal, travel), radius):
            break
        count -= 1
    return _follow_curve(chosen, count, radius, travel)


@kernel()
def find_triangle_numbers(k: int, walls: Walls, segment: Array, point: Array, reach: Array, out: Array) -> None:
    """Set out[k] to the index, in its file, of the triangle of mesh segment[k] that is nearest point[k].

    The points are in the world frame, and the search goes as far as reach[k].
    """
    centre, node, least = in_wall_frame(walls.poses, walls.links[segment[k], WALL], vector(point, k, 0)), 1, FAR
    while node:
        node, start, stop = next_leaf_near(walls.nodes, tree_at(walls.links, segment[k], TREE), node, centre, reach[k])
        for t in range(unsigned(start), stop):
            away = _from_triangle(walls.triangles, t, centre)
            if dot(away, away) < least:
                least, out[k] = dot(away, away), int(walls.triangles[t, NUMBER])


@inlined
def _triangle_contact(triangles: Array, t: int, centre: Vec3, radius: float) -> tuple[Vec3, float]:
    """Return the normal and the gap of a sphere against triangle t."""
    away = _from_triangle(triangles, t, centre)
    distance = math.sqrt(dot(away, away))
    return away * (1.0 / distance) if distance > 0.0 else facing(triangles, t, centre)[0], distance - radius


@inlined
def _triangle_on_path(triangles: Array, t: int, centre: Vec3, radius: float, travel: Vec3) -> tuple[Vec3, float, float]:
    """Return the normal, the gap and the time of the plane at which a sphere's path meets or passes triangle t."""
    normal, gap = _triangle_contact(triangles, t, centre, radius)
    search = begin(normal, gap, travel, radius, False)
    while search.next_time >= 0.0:
        normal, gap = _triangle_contact(triangles, t, centre + travel * search.next_time, radius)
        search = advance(search, normal, gap, travel, radius, False)
    return search.normal, search.gap, search.time


@called
def _choose_triangles(triangles: Array, near: Array, centre: Vec3, radius: float, travel: Vec3, chosen: Array) -> int:
    """Choose contacts in order of precedence, by the rule of `collision.triangles`, and return their count."""
    nearest, flush = FAR, FLUSH * radius
    for count in range(SLOTS):
        best, least, normal, gap, time, last = -1, FAR, centre, FAR, 0.0, count == SLOTS - 1
        for row in range(len(near)):
            t = unsigned(int(near[row, 4]))
            up, height = facing(triangles, t, centre)
            if not last and precedence(up, height - radius, travel, radius) >= least:
                continue
            if count and _is_redundant(triangles, t, chosen, count, centre, radius, travel):
                continue
            plane = _triangle_on_path(triangles, t, centre, radius, travel)
            score = plane[1] + dot(plane[0], travel) if last else precedence(plane[0], plane[1], travel, radius)
            if score < least:
                best, least, (normal, gap, time) = t, score, plane
        if best < 0:
            return count
        (up, height), concave, gap_there = facing(triangles, best, centre), False, gap + time * dot(normal, travel)
        foot = centre + travel * time - normal * (gap_there + radius)
        for k in range(count):
            behind = dot(foot, vector(chosen, k, 0)) <= chosen[k, 5] + flush
            concave = concave or behind or dot(up, vector(chosen, k, 0)) > CURVED
        passes = is_clear(normal, gap, travel, radius) and closes(up, height - radius, travel)
        if concave and height - radius >= nearest - flush and not passes:
            normal, gap = up, height - radius
        nearest = nearest if count else gap_there
        set_vector(chosen, count, 0, normal)
        chosen[count, 3], chosen[count, 4], chosen[count, 6] = gap, least, time
        chosen[count, 5] = dot(normal, centre) - gap - radius
    return SLOTS
