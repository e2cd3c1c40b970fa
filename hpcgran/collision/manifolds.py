"""The points at which a body of any shape may touch another body or a wall.

Each function takes the first body's centre as the origin, appends rows to `out` from the place `at`, and returns the
next place. That may be past `end`, and then the rows that did not fit are counted but not written.
"""

import math
from typing import NamedTuple

from hpcgran.backend import Vec3, called, dot, inlined, set_vector, stack_array, unsigned, vector
from hpcgran.geometry.pieces import POINT
from hpcgran.state import FAR, Array

from .convex import Axes, Convex, extreme, inward, triangle
from .patches import MOST_POINTS, add_point, new_patch, on_plane, overlay, prune, with_deepest
from .separation import separation
from .shapes import TREE, Shapes, piece_at
from .simplex import plane_weights
from .trees import LEAF, Tree, next_leaf, next_leaf_near, tree_at
from .triangles import CURVED, FLUSH, facing, highest
from .triangles import NORMAL as FACE_NORMAL

ARM, NORMAL, GAP, SHARE, TRIANGLE, FOUND_ROW = 0, 3, 6, 7, 8, 9
"""A row has the first body's point, the normal towards that body, and the gap. Then the point's share of its patch's
stiffness and strength, and the mesh's triangle or -1."""

_MOST_PLANES = 16  # between one piece and one mesh, nearest first
_SHALLOW = 0.02  # of its reach: a piece that is no deeper in a face has come through that face
_ALIKE = math.cos(0.02)  # triangles that differ by less make one patch

_planes, _near = stack_array(_MOST_PLANES, 4), stack_array(256, 3)


@called
def emit(patch: Array, count: int, normal: Vec3, source: int, out: Array, at: int, end: int) -> int:
    touching, nearest = 0, FAR
    for k in range(count):
        nearest = min(nearest, patch[k, 3])
    for k in range(count):
        arm = vector(patch, k, 0)
        touching += patch[k, 3] <= max(nearest, 0.0) + 1e-3 * math.sqrt(dot(arm, arm))
    for k in range(min(count, end - at)):
        row = unsigned(at + k)
        set_vector(out, row, ARM, vector(patch, k, 0))
        set_vector(out, row, NORMAL, normal)
        out[row, GAP], out[row, SHARE], out[row, TRIANGLE] = patch[k, 3], 1.0 / max(touching, 1), source
    return at + count


@inlined
def _between_pieces(a: Convex, b: Convex, hulls: Array, limit: float, out: Array, at: int, end: int) -> int:
    apart = a.centre - b.centre
    if dot(apart, apart) > (a.reach + b.reach + limit) ** 2:
        return at
    normal, gap, point = separation(a, b, hulls, limit)
    if gap >= limit:
        return at
    patch, count, size = new_patch(), 0, min(a.reach, b.reach)
    if a.kind != POINT and b.kind != POINT:
        count, normal = overlay(a, b, hulls, normal, gap, limit, patch, 0)
    count = with_deepest(patch, count, point, gap, size)
    return emit(patch, prune(patch, count, normal, size) if count > 1 else 1, normal, -1, out, at, end)


@inlined
def against_body(
    a: Convex,
    shapes: Shapes,
    kind: int,
    centre: Vec3,
    axes: Axes,
    radius: float,
    limit: float,
    out: Array,
    at: int,
    end: int,
) -> int:
    """One piece against all those of a body."""
    tree, seen, node = tree_at(shapes.links, kind, TREE), inward(axes, a.centre - centre) * (1 / radius), 1
    while node:
        node, start, stop = next_leaf_near(shapes.nodes, tree, node, seen, (a.reach + limit) / radius)
        for k in range(start, stop):
            at = _between_pieces(a, piece_at(shapes.pieces, k, centre, axes, radius), shapes.hulls, limit, out, at, end)
    return at


@called
def against_plane(
    a: Convex, hulls: Array, normal: Vec3, level: float, limit: float, out: Array, at: int, end: int
) -> int:
    point = extreme(a, hulls, normal * -1.0)
    gap, patch = dot(point, normal) - level, new_patch()
    if gap >= limit:
        return at
    count = with_deepest(patch, on_plane(a, hulls, normal, level, limit, patch), point, gap, a.reach)
    return emit(patch, prune(patch, count, normal, a.reach), normal, -1, out, at, end)


@inlined
def _triangle(triangles: Array, t: int, origin: Vec3) -> Convex:
    return triangle(
        vector(triangles, t, 0) - origin, vector(triangles, t, 3) - origin, vector(triangles, t, 6) - origin
    )


@inlined
def _bounds(a: Convex, hulls: Array, sign: float, limit: float) -> Vec3:
    x, y = extreme(a, hulls, Vec3(sign, 0.0, 0.0)).x, extreme(a, hulls, Vec3(0.0, sign, 0.0)).y
    return Vec3(x, y, extreme(a, hulls, Vec3(0.0, 0.0, sign)).z) + Vec3(sign, sign, sign) * limit


class Approach(NamedTuple):
    """How a piece comes at a mesh."""

    limit: float
    """The widest gap that matters."""
    travel: Vec3
    """Its move in the step."""
    slack: float
    """How much nearer any of its points may come besides."""


@inlined
def _over_face(triangles: Array, t: int, point: Vec3) -> bool:
    a, b, c = vector(triangles, t, 0) - point, vector(triangles, t, 3) - point, vector(triangles, t, 6) - point
    weights = plane_weights(a, b, c, vector(triangles, t, FACE_NORMAL))
    return min(weights.x, weights.y, weights.z) >= 0.0


@inlined
def _curves_on(up: Vec3, planes: Array, count: int) -> bool:
    for k in range(count):  # noqa: SIM110
        if dot(up, vector(planes, k, 0)) > CURVED:
            return True
    return False


@inlined
def _nearest_triangle(
    a: Convex,
    hulls: Array,
    triangles: Array,
    near: Array,
    origin: Vec3,
    how: Approach,
    planes: Array,
    count: int,
    first_gap: float,
) -> tuple[int, Vec3, float, Vec3]:
    """Of those that no plane stands for, from rows of a triangle and the gap to its plane; or -1."""
    best, gap, normal, point, centre, flush = -1, how.limit, origin, origin, origin + a.centre, FLUSH * a.reach
    for k in range(len(near)):
        t, level = unsigned(int(near[k, 0])), near[k, 1]
        if level >= gap or near[k, 2] < count:
            continue
        up = facing(triangles, t, centre)[0]
        curved = level >= first_gap - flush and _curves_on(up, planes, count)
        if curved and level + min(dot(up, how.travel), 0.0) > how.slack:
            continue
        meeting = up, level, extreme(a, hulls, up * -1.0)
        if not (curved or (level > -_SHALLOW * a.reach and _over_face(triangles, t, origin + meeting[2]))):
            meeting = separation(a, _triangle(triangles, t, origin), hulls, gap)
        if meeting[1] < gap:
            best, (normal, gap, point) = k, meeting
    return best, normal, gap, point


@inlined
def _meet_triangles(
    a: Convex, hulls: Array, triangles: Array, near: Array, origin: Vec3, how: Approach, out: Array, at: int, end: int
) -> int:
    """The last column of `near` is the plane that stands for each."""
    planes, patch, centre, flush, first_gap = _planes(), new_patch(), origin + a.centre, FLUSH * a.reach, FAR
    for count in range(_MOST_PLANES):
        place, normal, gap, point = _nearest_triangle(a, hulls, triangles, near, origin, how, planes, count, first_gap)
        if place < 0:
            break
        best, level, first_gap, hollow = int(near[place, 0]), near[place, 1], min(first_gap, gap), False
        for k in range(count):
            hollow = hollow or dot(origin + point - normal * gap, vector(planes, k, 0)) <= planes[k, 3] + flush
        up = facing(triangles, best, centre)[0]
        if (hollow or dot(up, normal) > 1 - 1e-6) and level >= first_gap - flush:
            normal, gap, point = up, level, extreme(a, hulls, up * -1.0) if hollow else point
        set_vector(planes, count, 0, normal)
        planes[count, 3], points = max(dot(origin + point, normal) - gap, highest(triangles, best, normal)), 0
        for k in range(len(near)):
            t = unsigned(int(near[k, 0]))
            if near[k, 2] > count and (
                dot(facing(triangles, t, centre)[0], normal) > _ALIKE
                or highest(triangles, t, normal) <= planes[count, 3] + flush
            ):
                near[k, 2] = count
                if a.kind != POINT:
                    points = overlay(a, _triangle(triangles, t, origin), hulls, normal, gap, how.limit, patch, points)[
                        0
                    ]
                    points = prune(patch, points, normal, a.reach) if points > MOST_POINTS else points
        points = prune(patch, with_deepest(patch, points, point, gap, a.reach), normal, a.reach)
        at = emit(patch, points, normal, best, out, at, end)
    return at


@called
def against_mesh(
    a: Convex,
    hulls: Array,
    triangles: Array,
    nodes: Array,
    tree: Tree,
    origin: Vec3,
    how: Approach,
    out: Array,
    at: int,
    end: int,
) -> int:
    """Along the mesh's own axes, in which the first body's centre is at `origin`. See `collision.triangles`.

    A piece that is near very many triangles takes them a batch of neighbours at a time.
    """
    centre, node = origin + a.centre, 1
    if not next_leaf_near(nodes, tree, 1, centre, a.reach + how.limit)[2]:
        return at
    low, high = origin + _bounds(a, hulls, -1.0, how.limit), origin + _bounds(a, hulls, 1.0, how.limit)
    near, count = _near(), 0
    while node:
        node, start, stop = next_leaf(nodes, tree, node, low, high)
        for t in range(unsigned(start), stop):
            up, height = facing(triangles, t, centre)
            level = height + dot(extreme(a, hulls, up * -1.0) - a.centre, up) if height - a.reach < how.limit else FAR
            if level < how.limit:
                near[count, 0], near[count, 1], near[count, 2], count = t, level, _MOST_PLANES, count + 1
        if count > len(near) - LEAF or (count and not node):
            at, count = _meet_triangles(a, hulls, triangles, near[:count], origin, how, out, at, end), 0
    return at


@inlined
def one_point(point: Vec3, normal: Vec3, gap: float, out: Array, at: int, end: int) -> int:
    patch = new_patch()
    return emit(patch, add_point(patch, 0, point, gap), normal, -1, out, at, end)
