"""Contact manifolds: the points at which one convex piece of a body may touch another body or a wall.

Each function takes the centre of the piece's body as the origin, appends rows to `out` from row `at` on, and returns
the next free row. That may be past `end`, and the rows that did not fit are then counted but not written.
"""

import math
from typing import NamedTuple

from hpcgran.backend import Vec3, called, dot, inlined, set_vector, stack_array, unsigned, vector
from hpcgran.geometry.pieces import POINT
from hpcgran.state import FAR, Array

from .advancement import advance, along_chord, begin, closes, is_clear, is_fast, precedence
from .convex import Convex, axes_at, shifted, surface_support, to_local, triangle
from .patches import MAX_POINTS, add_deepest, add_point, clip_faces, corners_near_plane, new_patch, reduce_patch
from .separation import Separation, separation
from .shapes import AXES, KIND, RADIUS, TREE, PlacedBodies, Shapes, piece_at
from .simplex import plane_weights
from .trees import LEAF_SIZE, Tree, next_leaf, next_leaf_near, tree_at
from .triangles import CURVED, FLUSH, facing, highest
from .triangles import NORMAL as FACE_NORMAL
from .wall_paths import contact_on_path
from .walls import KIND_OF, MERIDIANS, MESH, PLANE, Walls, meridians_near
from .walls import TREE as WALL_TREE

ARM, NORMAL, GAP, SHARE, TRIANGLE, AHEAD, FOUND_ROW = 0, 3, 6, 7, 8, 9, 12
"""The columns of a detected point, and the width of its row.

ARM is the point on the first body, NORMAL the unit normal towards that body, and GAP the gap in m. SHARE is the point's
share of its patch's stiffness and strength. TRIANGLE is the row of a mesh's triangle, or -1. AHEAD is how far the first
body moves relative to the second before they meet or pass at this point. The gap is measured from where it now stands.
"""

_MAX_PLANES = 16
"""The most contact planes, each with one patch, between a piece and a mesh. They are taken nearest first."""

_SHALLOW = 0.02
"""A depth, as a fraction of a piece's reach. A piece that is no deeper in a face has entered through that face."""

_ALIKE = math.cos(0.02)
"""The cosine of the angle within which the normals of triangles must agree for them to share a patch."""

_planes, _near = stack_array(_MAX_PLANES, 4), stack_array(256, 3)


@called
def _emit_patch(patch: Array, count: int, normal: Vec3, source: int, ahead: Vec3, out: Array, at: int, end: int) -> int:
    """Append the first `count` points of a patch, with their common normal and the triangle `source`, or -1.

    The patch was found with the first body moved by `ahead`. Its stiffness and strength are shared equally among the
    points that touch, or that are nearly the nearest.
    """
    touching, nearest = 0, FAR
    for k in range(count):
        nearest = min(nearest, patch[k, 3])
    for k in range(count):
        arm = vector(patch, k, 0) - ahead
        touching += patch[k, 3] <= max(nearest, 0.0) + 1e-3 * math.sqrt(dot(arm, arm))
    for k in range(min(count, end - at)):
        row = unsigned(at + k)
        set_vector(out, row, ARM, vector(patch, k, 0) - ahead)
        set_vector(out, row, AHEAD, ahead)
        set_vector(out, row, NORMAL, normal)
        out[row, GAP] = patch[k, 3] - dot(normal, ahead)
        out[row, SHARE], out[row, TRIANGLE] = 1.0 / max(touching, 1), source
    return at + count


@inlined
def _on_path(
    a: Convex, b: Convex, hulls: Array, now: Separation, travel: Vec3, size: float
) -> tuple[Vec3, float, Vec3, float]:
    """Return the separation of two pieces by the plane at which the path of piece a meets or passes b, and its time.

    `now` is their present separation. The gap and the point are those of piece a where it now stands.
    """
    normal, gap, point = now
    search, core = begin(normal, gap, travel, size, False), point + normal * a.rounding
    while search.next_time >= 0.0:
        time = search.next_time
        normal, gap, point = separation(shifted(a, travel * time), b, hulls, FAR)
        search = advance(search, normal, gap, travel, size, False)
        core = point + normal * a.rounding - travel * time if search.time == time else core
    return search.normal, search.gap, core - search.normal * a.rounding if search.time else now[2], search.time


@inlined
def _against_piece(
    a: Convex, b: Convex, hulls: Array, limit: float, travel: Vec3, out: Array, at: int, end: int
) -> int:
    """Append the patch between pieces a and b, if their gap is below `limit`."""
    apart = a.centre - b.centre
    if dot(apart, apart) > (a.reach + b.reach + limit) ** 2:
        return at
    now = separation(a, b, hulls, limit)
    if now[1] >= limit:
        return at
    patch, count, size = new_patch(), 0, min(a.reach, b.reach)
    normal, gap, point, time = _on_path(a, b, hulls, now, travel, size)
    ahead = travel * time
    gap += dot(normal, ahead)
    if a.kind != POINT and b.kind != POINT:
        count, normal = clip_faces(shifted(a, ahead), b, hulls, normal, gap, limit, patch, 0)
    count = add_deepest(patch, count, point + ahead, gap, size)
    count = reduce_patch(patch, count, normal, size) if count > 1 else 1
    return _emit_patch(patch, count, normal, -1, ahead, out, at, end)


@inlined
def against_body(
    a: Convex,
    shapes: Shapes,
    bodies: PlacedBodies,
    j: int,
    centre: Vec3,
    limit: float,
    travel: Vec3,
    out: Array,
    at: int,
    end: int,
) -> int:
    """Append the points with a gap below `limit` between piece a and all pieces of body j, placed at `centre`.

    `travel` is how far piece a may move relative to body j in the step.
    """
    kind, axes, radius = bodies.labels[j, KIND], axes_at(bodies.places, j, AXES), bodies.places[j, RADIUS]
    tree, local, node = tree_at(shapes.links, kind, TREE), to_local(axes, a.centre - centre) * (1 / radius), 1
    while node:
        node, start, stop = next_leaf_near(shapes.nodes, tree, node, local, (a.reach + limit) / radius)
        for k in range(start, stop):
            b = piece_at(shapes.pieces, k, centre, axes, radius)
            at = _against_piece(a, b, shapes.hulls, limit, travel, out, at, end)
    return at


@called
def _against_plane(
    a: Convex, hulls: Array, normal: Vec3, level: float, limit: float, out: Array, at: int, end: int
) -> int:
    """Append the points with a gap below `limit` between piece a and the plane dot(normal, x) = level."""
    point = surface_support(a, hulls, normal * -1.0)
    gap, patch = dot(point, normal) - level, new_patch()
    if gap >= limit:
        return at
    count = add_deepest(patch, corners_near_plane(a, hulls, normal, level, limit, patch), point, gap, a.reach)
    return _emit_patch(
        patch, reduce_patch(patch, count, normal, a.reach), normal, -1, Vec3(0.0, 0.0, 0.0), out, at, end
    )


@inlined
def _triangle(triangles: Array, t: int, origin: Vec3) -> Convex:
    a, b, c = vector(triangles, t, 0), vector(triangles, t, 3), vector(triangles, t, 6)
    return triangle(a - origin, b - origin, c - origin)


@inlined
def _box_corner(a: Convex, hulls: Array, sign: float, limit: float) -> Vec3:
    """Return the low (`sign` -1) or the high (`sign` 1) corner of a piece's bounding box, grown by `limit`."""
    x, y = surface_support(a, hulls, Vec3(sign, 0.0, 0.0)).x, surface_support(a, hulls, Vec3(0.0, sign, 0.0)).y
    return Vec3(x, y, surface_support(a, hulls, Vec3(0.0, 0.0, sign)).z) + Vec3(sign, sign, sign) * limit


class Query(NamedTuple):
    """The position and the motion of a body that is tested against a wall, in the wall's own frame and in m."""

    origin: Vec3
    """The centre of the piece's body."""
    limit: float
    """The widest gap that can give a contact point."""
    travel: Vec3
    """The displacement of the body's centre relative to the wall in the coming step."""
    slack: float
    """How much nearer any point of the body may come, in addition to `travel`."""


@inlined
def _over_face(triangles: Array, t: int, point: Vec3) -> bool:
    """Return whether the projection of a point onto the plane of triangle t lies within the triangle."""
    a, b, c = vector(triangles, t, 0) - point, vector(triangles, t, 3) - point, vector(triangles, t, 6) - point
    weights = plane_weights(a, b, c, vector(triangles, t, FACE_NORMAL))
    return min(weights.x, weights.y, weights.z) >= 0.0


@inlined
def _continues_smoothly(up: Vec3, planes: Array, count: int) -> bool:
    """Return whether the normal `up` is within the angle of CURVED of one of the first `count` planes' normals."""
    for k in range(count):  # noqa: SIM110
        if dot(up, vector(planes, k, 0)) > CURVED:
            return True
    return False


@inlined
def _nearest_triangle(
    a: Convex, hulls: Array, triangles: Array, near: Array, query: Query, planes: Array, count: int, first_gap: float
) -> tuple[int, Vec3, float, Vec3, float]:
    """Find the first in precedence of the triangles in `near` that none of the first `count` contact planes covers.

    Return its row in `near`, or -1 if there is none; the normal; the gap; the point on piece a; and the fraction of the
    travel at which the piece meets or passes the triangle.
    """
    origin, travel, flush, fast = query.origin, query.travel, FLUSH * a.reach, is_fast(query.travel, a.reach)
    best, least, centre, found = -1, query.limit, origin + a.centre, (origin, query.limit, origin, 0.0)
    for k in range(len(near)):
        t, level = unsigned(int(near[k, 0])), near[k, 1]
        if near[k, 2] < count:
            continue
        up = facing(triangles, t, centre)[0]
        if precedence(up, level, travel, a.reach) >= least:
            continue
        curved = level >= first_gap - flush and _continues_smoothly(up, planes, count)
        if curved and level + min(dot(up, travel), 0.0) > query.slack:
            continue
        now, facet = (up, level, surface_support(a, hulls, up * -1.0)), _triangle(triangles, t, origin)
        as_plane, limit = curved and not (fast and closes(up, level, travel)), query.limit if fast else least
        if not (as_plane or (level > -_SHALLOW * a.reach and _over_face(triangles, t, origin + now[2]))):
            now = separation(a, facet, hulls, limit)
        if now[1] < limit:
            plane = _on_path(a, facet, hulls, now, travel, a.reach)
            if curved and not is_clear(plane[0], plane[1], travel, a.reach):
                plane = up, level, surface_support(a, hulls, up * -1.0), plane[3]
            score = precedence(plane[0], plane[1], travel, a.reach)
            if score < least:
                best, least, found = k, score, plane
    return best, found[0], found[1], found[2], found[3]


@inlined
def _against_triangles(
    a: Convex, hulls: Array, triangles: Array, near: Array, query: Query, out: Array, at: int, end: int
) -> int:
    """Append a patch for each contact plane between piece a and a batch of triangles, in order of precedence.

    A row of `near` holds a triangle, the piece's gap to that triangle's plane, and the contact plane that covers it.
    The last is filled in here.
    """
    planes, patch, origin = _planes(), new_patch(), query.origin
    centre, flush, first_gap = origin + a.centre, FLUSH * a.reach, FAR
    for count in range(_MAX_PLANES):
        row, normal, gap, point, time = _nearest_triangle(a, hulls, triangles, near, query, planes, count, first_gap)
        if row < 0:
            break
        best, level, ahead, concave = int(near[row, 0]), near[row, 1], query.travel * time, False
        gap_there, up = gap + dot(normal, ahead), facing(triangles, best, centre)[0]
        foot, first_gap = origin + point + ahead - normal * gap_there, min(first_gap, max(gap_there, min(gap, 0.0)))
        for k in range(count):
            concave = concave or dot(foot, vector(planes, k, 0)) <= planes[k, 3] + flush
        passes = is_clear(normal, gap, query.travel, a.reach) and closes(up, level, query.travel)
        if (concave or dot(up, normal) > 1 - 1e-6) and level >= first_gap - flush and not passes:
            normal, gap, point = up, level, surface_support(a, hulls, up * -1.0) if concave else point
        set_vector(planes, count, 0, normal)
        planes[count, 3], points = max(dot(origin + point, normal) - gap, highest(triangles, best, normal)), 0
        moved, gap = shifted(a, ahead), gap + dot(normal, ahead)
        for k in range(len(near)):
            t = unsigned(int(near[k, 0]))
            if near[k, 2] > count and (
                dot(facing(triangles, t, centre)[0], normal) > _ALIKE
                or highest(triangles, t, normal) <= planes[count, 3] + flush
            ):
                near[k, 2] = count
                if a.kind != POINT:
                    facet = _triangle(triangles, t, origin)
                    points = clip_faces(moved, facet, hulls, normal, gap, query.limit, patch, points)[0]
                    points = reduce_patch(patch, points, normal, a.reach) if points > MAX_POINTS else points
        if count and a.kind == POINT:
            under, gap_under = vector(planes, 0, 0), dot(centre, vector(planes, 0, 0)) - planes[0, 3] - a.reach
            normal, gap = along_chord(normal, gap - dot(normal, ahead), query.travel, a.reach, under, gap_under)
            point, gap = a.centre - normal * a.reach, gap + dot(normal, ahead)
        points = reduce_patch(patch, add_deepest(patch, points, point + ahead, gap, a.reach), normal, a.reach)
        at = _emit_patch(patch, points, normal, best, ahead, out, at, end)
    return at


@called
def _against_mesh(
    a: Convex, hulls: Array, triangles: Array, nodes: Array, tree: Tree, query: Query, out: Array, at: int, end: int
) -> int:
    """Append the points between piece a and the triangles of one tree, along the axes of the mesh's own frame.

    `collision.triangles` gives the rule that keeps seams from being felt. A piece that is near very many triangles
    takes them in batches of neighbours.
    """
    origin, centre, node = query.origin, query.origin + a.centre, 1
    if not next_leaf_near(nodes, tree, 1, centre, a.reach + query.limit)[2]:
        return at
    low, high = origin + _box_corner(a, hulls, -1.0, query.limit), origin + _box_corner(a, hulls, 1.0, query.limit)
    near, count = _near(), 0
    while node:
        node, start, stop = next_leaf(nodes, tree, node, low, high)
        for t in range(unsigned(start), stop):
            up, height = facing(triangles, t, centre)
            level = (
                height + dot(surface_support(a, hulls, up * -1.0) - a.centre, up)
                if height - a.reach < query.limit
                else FAR
            )
            if level < query.limit:
                near[count, 0], near[count, 1], near[count, 2], count = t, level, _MAX_PLANES, count + 1
        if count > len(near) - LEAF_SIZE or (count and not node):
            at, count = _against_triangles(a, hulls, triangles, near[:count], query, out, at, end), 0
    return at


@inlined
def _emit_point(point: Vec3, normal: Vec3, gap: float, ahead: Vec3, out: Array, at: int, end: int) -> int:
    """Append a manifold of a single point, given as it now stands."""
    patch = new_patch()
    return _emit_patch(
        patch, add_point(patch, 0, point + ahead, gap + dot(normal, ahead)), normal, -1, ahead, out, at, end
    )


@inlined
def against_wall(a: Convex, hulls: Array, walls: Walls, block: int, query: Query, out: Array, at: int, end: int) -> int:
    """Append the points between piece a and one block of a wall's segments, along the axes of the wall's frame.

    A revolved wall is exact for a sphere, and finely faceted for other pieces.
    """
    segment, centre, limit = walls.blocks[block], query.origin + a.centre, query.limit
    if walls.links[segment, KIND_OF] == PLANE:
        point, normal = vector(walls.shape, segment, 0), vector(walls.shape, segment, 3)
        return _against_plane(a, hulls, normal, dot(point - query.origin, normal), limit, out, at, end)
    if walls.links[segment, KIND_OF] != MESH and a.kind == POINT:
        for edge in range(segment, walls.blocks[block + 1]):
            for meridian in range(meridians_near(walls, edge, centre, a.reach + limit)):
                normal, gap, time = contact_on_path(walls, edge * MERIDIANS + meridian, centre, a.reach, query.travel)
                if gap < limit:
                    at = _emit_point(a.centre - normal * a.reach, normal, gap, query.travel * time, out, at, end)
        return at
    tree = tree_at(walls.links, segment, WALL_TREE)
    return _against_mesh(a, hulls, walls.triangles, walls.nodes, tree, query, out, at, end) if tree.items else at
