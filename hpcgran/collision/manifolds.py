"""The points at which a body of any shape may touch another body or a wall.

Each function takes the first body's centre as the origin, appends rows to `out` from the place `at`, and returns the
next place. That may be past `end`, and then the rows that did not fit are counted but not written.
"""

import math

from hpcgran.backend import Vec3, called, dot, inlined, set_vector, stack_array, unsigned, vector
from hpcgran.geometry.pieces import POINT
from hpcgran.state import FAR, Array

from .convex import Axes, Convex, extreme, inward, triangle
from .patches import add_point, new_patch, on_plane, overlay, prune, with_deepest
from .separation import separation
from .shapes import TREE, Shapes, piece_at
from .trees import Tree, next_leaf, tree_at
from .triangles import FLUSH, facing, highest

ARM, NORMAL, GAP, SHARE, TRIANGLE, FOUND_ROW = 0, 3, 6, 7, 8, 9
"""A row has the first body's point, the normal towards that body, and the gap. Then the point's share of its patch's
stiffness and strength, and the mesh's triangle or -1."""

_MOST_PLANES = 16  # between one piece and one mesh, nearest first
_ALIKE = math.cos(0.02)  # triangles that differ by less make one patch

_planes = stack_array(_MOST_PLANES, 4)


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
    tree, seen, span = tree_at(shapes.links, kind, TREE), inward(axes, a.centre - centre), a.reach + limit
    corner, node = Vec3(span, span, span), 1
    while node:
        node, start, stop = next_leaf(
            shapes.nodes, tree, node, (seen - corner) * (1 / radius), (seen + corner) * (1 / radius)
        )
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
def _claim(triangles: Array, t: int, planes: Array, count: int, centre: Vec3, flush: float) -> int:
    """The first plane that stands for a triangle, or `count`."""
    normal = facing(triangles, t, centre)[0]
    for k in range(count):
        if (
            dot(normal, vector(planes, k, 0)) > _ALIKE
            or highest(triangles, t, vector(planes, k, 0)) <= planes[k, 3] + flush
        ):
            return k
    return count


@inlined
def _triangle(triangles: Array, t: int, origin: Vec3) -> Convex:
    return triangle(
        vector(triangles, t, 0) - origin, vector(triangles, t, 3) - origin, vector(triangles, t, 6) - origin
    )


@inlined
def _bounds(a: Convex, hulls: Array, sign: float, limit: float) -> Vec3:
    x, y = extreme(a, hulls, Vec3(sign, 0.0, 0.0)).x, extreme(a, hulls, Vec3(0.0, sign, 0.0)).y
    return Vec3(x, y, extreme(a, hulls, Vec3(0.0, 0.0, sign)).z) + Vec3(sign, sign, sign) * limit


@called
def against_mesh(
    a: Convex,
    hulls: Array,
    triangles: Array,
    nodes: Array,
    tree: Tree,
    origin: Vec3,
    limit: float,
    out: Array,
    at: int,
    end: int,
) -> int:
    """Along the mesh's own axes, in which the first body's centre is at `origin`. See `collision.triangles`."""
    low, high = origin + _bounds(a, hulls, -1.0, limit), origin + _bounds(a, hulls, 1.0, limit)
    planes, patch, centre, flush, first_gap = _planes(), new_patch(), origin + a.centre, FLUSH * a.reach, FAR
    for count in range(_MOST_PLANES):
        best, gap, normal, point, node = -1, limit, origin, origin, 1
        while node:
            node, start, stop = next_leaf(nodes, tree, node, low, high)
            for t in range(unsigned(start), stop):
                up, height = facing(triangles, t, centre)
                if height - a.reach < gap and _claim(triangles, t, planes, count, centre, flush) == count:
                    meeting = separation(a, _triangle(triangles, t, origin), hulls, gap)
                    if meeting[1] < gap:
                        best, (normal, gap, point) = t, meeting
        if best < 0:
            break
        first_gap, hollow = min(first_gap, gap), False
        for k in range(count):
            hollow = hollow or dot(origin + point - normal * gap, vector(planes, k, 0)) <= planes[k, 3] + flush
        up, height = facing(triangles, best, centre)
        lowest = extreme(a, hulls, up * -1.0)
        if (hollow or dot(up, normal) > 1 - 1e-6) and height + dot(lowest - a.centre, up) >= first_gap - flush:
            normal, gap, point = up, height + dot(lowest - a.centre, up), lowest if hollow else point
        set_vector(planes, count, 0, normal)
        planes[count, 3] = max(dot(origin + point, normal) - gap, highest(triangles, best, normal))
        points, node = 0, 0 if a.kind == POINT else 1
        while node:
            node, start, stop = next_leaf(nodes, tree, node, low, high)
            for t in range(unsigned(start), stop):
                if _claim(triangles, t, planes, count + 1, centre, flush) == count:
                    points = overlay(a, _triangle(triangles, t, origin), hulls, normal, gap, limit, patch, points)[0]
                    points = prune(patch, points, normal, a.reach)
        points = prune(patch, with_deepest(patch, points, point, gap, a.reach), normal, a.reach)
        at = emit(patch, points, normal, best, out, at, end)
    return at


@inlined
def one_point(point: Vec3, normal: Vec3, gap: float, out: Array, at: int, end: int) -> int:
    patch = new_patch()
    return emit(patch, add_point(patch, 0, point, gap), normal, -1, out, at, end)
