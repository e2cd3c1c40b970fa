"""The normal and the gap between two convex pieces.

A sphere has a closed form against most kinds of piece. Other pairs run the Gilbert-Johnson-Keerthi algorithm (GJK) on
their cores, with their roundings as margins. Where the cores themselves touch, the expanding polytope algorithm (EPA)
goes on from GJK's simplex. Both work on the Minkowski difference a - b, whose vertices they keep in the array w.
"""

import math

from hpcgran.backend import (
    Vec3,
    called,
    cross,
    dot,
    inlined,
    perpendicular,
    set_vector,
    stack_array,
    unit,
    unsigned,
    vector,
)
from hpcgran.geometry.pieces import BOX, CYLINDER, POINT, TRIANGLE
from hpcgran.state import FAR, Array

from .convex import Convex, support, to_local, to_world
from .simplex import closest_on_segment, closest_on_triangle, plane_weights

_TOLERANCE, _TOUCHING, _COPLANAR = 1e-9, 1e-7, 1e-12
"""Lengths as fractions of the smaller piece's reach.

They are the error at which GJK and EPA stop, the distance at which two cores touch, and the height at which a vertex
lies in a face of the polytope.
"""

_MAX_ITERATIONS, _MAX_VERTICES = 80, 64
_MAX_FACES = 2 * _MAX_VERTICES

# A vertex holds a point of the Minkowski difference, and then the point of piece a that gave it.
_vertices = stack_array(_MAX_VERTICES, 6)
_planes = stack_array(_MAX_FACES, 4)
_faces, _edges = stack_array(_MAX_FACES, 3, "int8"), stack_array(_MAX_FACES, 2, "int8")

Separation = tuple[Vec3, float, Vec3]
"""The unit normal from piece b to piece a, the gap in m, and the nearest or deepest point of a."""


@inlined
def _has_closed_form(kind: int) -> bool:
    return kind <= CYLINDER or kind == TRIANGLE


@called
def _from_core(c: Convex, point: Vec3) -> tuple[Vec3, float]:
    """Return the outward direction from a piece's core to a point, and the signed distance, in closed form."""
    if c.kind == TRIANGLE:
        away = closest_on_triangle(point - c.axes.x, point - c.axes.y, point - c.axes.z)[0]
        distance = math.sqrt(dot(away, away))
        return unit(away if distance > 0.0 else cross(c.axes.y - c.axes.x, c.axes.z - c.axes.x)), distance
    p, x, y = to_local(c.axes, point - c.centre), Vec3(1.0, 0.0, 0.0), Vec3(0.0, 1.0, 0.0)
    z = Vec3(0.0, 0.0, math.copysign(1.0, p.z))
    if c.kind == BOX:
        x, y = x * math.copysign(1.0, p.x), y * math.copysign(1.0, p.y)
        past = Vec3(abs(p.x), abs(p.y), abs(p.z)) - c.half
    else:
        r = math.sqrt(p.x * p.x + p.y * p.y)
        x = Vec3(p.x / r, p.y / r, 0.0) if r > 0.0 else x
        past = Vec3(r - c.half.x + c.rounding, -FAR, abs(p.z) - c.half.z + c.rounding)
    away = x * max(past.x, 0.0) + y * max(past.y, 0.0) + z * max(past.z, 0.0)
    if dot(away, away) > 0.0:
        return to_world(c.axes, unit(away)), math.sqrt(dot(away, away))
    depth = max(past.x, past.y, past.z)
    return to_world(c.axes, x if past.x == depth else y if past.y == depth else z), depth


@inlined
def _add_vertex(w: Array, k: int, a: Convex, b: Convex, hulls: Array, direction: Vec3) -> Vec3:
    """Store the Minkowski difference's support point along `direction` as vertex k, and return it."""
    on_a = support(a, hulls, direction)
    set_vector(w, unsigned(k), 0, on_a - support(b, hulls, direction * -1.0))
    set_vector(w, unsigned(k), 3, on_a)
    return vector(w, unsigned(k), 0)


@inlined
def _keep_vertex(w: Array, count: int, k: int, weight: float) -> int:
    """Move vertex k down to row `count` if its weight is positive, and return the new count."""
    if weight > 0.0:
        for column in range(6):
            w[unsigned(count), column] = w[unsigned(k), column]
    return count + (weight > 0.0)


@inlined
def _reduce_simplex(w: Array, count: int) -> tuple[int, Vec3, Vec3]:
    """Drop the vertices of the simplex that its point nearest the origin does not need.

    Return the count that remains, that point, and the matching point of a. The count is 4 if the origin is inside.
    """
    if count == 1:
        return 1, vector(w, 0, 0), vector(w, 0, 3)
    best, weights, i, j, last = Vec3(FAR, 0.0, 0.0), Vec3(0.0, 0.0, 1.0), 0, 0, unsigned(count - 1)
    if count == 2:
        best, share = closest_on_segment(vector(w, 0, 0), vector(w, 1, 0))
        weights = Vec3(1.0 - share, 0.0, share)
    for side in range(0 if count == 2 else 1 if count == 3 else 3):  # Try each face that has the newest vertex.
        p, q = side >> 1, 2 if side else 1
        first, second, newest = vector(w, p, 0), vector(w, q, 0), vector(w, last, 0)
        if count == 4:
            normal = cross(first - newest, second - newest)
            if dot(normal, vector(w, 2 - side, 0) - newest) * dot(normal, newest) < 0.0:
                continue
        point, shares = closest_on_triangle(first, second, newest)
        if dot(point, point) < dot(best, best):
            best, weights, i, j = point, shares, p, q
    if best.x == FAR:
        return 4, Vec3(0.0, 0.0, 0.0), vector(w, 3, 3)
    on_a = vector(w, i, 3) * weights.x + vector(w, j, 3) * weights.y + vector(w, last, 3) * weights.z
    return _keep_vertex(w, _keep_vertex(w, _keep_vertex(w, 0, i, weights.x), j, weights.y), last, weights.z), best, on_a


@inlined
def _set_face(faces: Array, planes: Array, k: int, w: Array, corners: tuple[int, int, int], inside: Vec3) -> None:
    """Store face k of the polytope, with its normal pointing away from `inside`. A degenerate face is put at FAR."""
    i, j, m = corners
    normal = unit(cross(vector(w, j, 0) - vector(w, i, 0), vector(w, m, 0) - vector(w, i, 0)))
    if dot(normal, vector(w, i, 0) - inside) < 0.0:
        normal = normal * -1.0
    faces[k, 0], faces[k, 1], faces[k, 2] = i, j, m
    set_vector(planes, k, 0, normal)
    planes[k, 3] = dot(normal, vector(w, i, 0)) if dot(normal, normal) > 0.5 else FAR


@inlined
def _remove_visible(
    faces: Array, planes: Array, count: int, edges: Array, point: Vec3, slack: float
) -> tuple[int, int]:
    """Remove the faces that are visible from a point, and write the edges of the horizon to `edges`.

    Return the number of faces that remain, and the number of those edges.
    """
    kept = open_edges = 0
    for k in range(count):
        if dot(vector(planes, k, 0), point) - planes[k, 3] <= slack:
            for column in range(3):
                faces[kept, column], planes[kept, column] = faces[k, column], planes[k, column]
            planes[kept, 3], kept = planes[k, 3], kept + 1
            continue
        for side in range(3):
            i, j, twin = min(faces[k, side], faces[k, side - 1]), max(faces[k, side], faces[k, side - 1]), 0
            while twin < open_edges and (edges[twin, 0] != i or edges[twin, 1] != j):
                twin += 1
            if twin < open_edges:
                open_edges -= 1
                edges[twin, 0], edges[twin, 1] = edges[open_edges, 0], edges[open_edges, 1]
            elif open_edges < len(edges):
                edges[open_edges, 0], edges[open_edges, 1], open_edges = i, j, open_edges + 1
    return kept, open_edges


@called
def _add_vertex_called(w: Array, k: int, a: Convex, b: Convex, hulls: Array, direction: Vec3) -> Vec3:
    """Call `_add_vertex` without inlining it, so that EPA compiles the support functions only once."""
    return _add_vertex(w, k, a, b, hulls, direction)


@called
def _epa(a: Convex, b: Convex, hulls: Array, w: Array, count: int, on_a: Vec3, size: float) -> Separation:
    """Run EPA on two cores that touch, from a simplex of `count` vertices that holds the origin."""
    while count < 4:
        normal = Vec3(0.0, 0.0, 1.0) if count == 1 else perpendicular(vector(w, 1, 0) - vector(w, 0, 0))
        if count == 3:
            normal = unit(cross(vector(w, 1, 0) - vector(w, 0, 0), vector(w, 2, 0) - vector(w, 0, 0)))
        height = dot(_add_vertex_called(w, count, a, b, hulls, normal), normal)
        if height <= 2 * _TOUCHING * size:
            return normal * -1.0, -height, on_a
        count += 1
    faces, planes, edges = _faces(), _planes(), _edges()
    inside, sides, horizon = (vector(w, 0, 0) + vector(w, 1, 0) + vector(w, 2, 0) + vector(w, 3, 0)) * 0.25, 1, 3
    _set_face(faces, planes, 0, w, (0, 1, 2), inside)
    for k in range(3):
        edges[k, 0], edges[k, 1] = k, (k + 1) % 3
    depth, best = FAR, Vec3(0.0, 0.0, 1.0)
    for newest in range(3, _MAX_VERTICES - 1):
        for k in range(min(horizon, _MAX_FACES - sides)):
            _set_face(faces, planes, sides, w, (int(edges[k, 0]), int(edges[k, 1]), newest), inside)
            sides += 1
        nearest = 0
        for k in range(1, sides):
            nearest = k if planes[k, 3] < planes[nearest, 3] else nearest
        if not sides or planes[nearest, 3] == FAR:
            break
        normal = vector(planes, nearest, 0)
        point = _add_vertex_called(w, newest + 1, a, b, hulls, normal)
        done = dot(point, normal) - planes[nearest, 3] <= _TOLERANCE * size
        if done or dot(point, normal) < depth:
            depth, best = dot(point, normal), normal
            i, j, m = faces[nearest, 0], faces[nearest, 1], faces[nearest, 2]
            shares = plane_weights(vector(w, i, 0), vector(w, j, 0), vector(w, m, 0), normal)
            on_a = vector(w, i, 3) * shares.x + vector(w, j, 3) * shares.y + vector(w, m, 3) * shares.z
            on_a = on_a * (1.0 / (shares.x + shares.y + shares.z))
        if done:
            break
        sides, horizon = _remove_visible(faces, planes, sides, edges, point, _COPLANAR * size)
    return best * -1.0, -depth, on_a


@inlined
def _gjk(a: Convex, b: Convex, hulls: Array, limit: float) -> Separation:
    """Run GJK on the cores of two pieces. It stops as soon as their distance is known to exceed `limit`."""
    w, size, v, on_a = _vertices(), min(a.reach, b.reach), a.centre - b.centre, a.centre
    v, count = v if dot(v, v) > 0.0 else Vec3(0.0, 0.0, size), 0
    for _ in range(_MAX_ITERATIONS):
        distance = math.sqrt(dot(v, v))
        least = dot(v, _add_vertex(w, count, a, b, hulls, v * -1.0)) / distance
        if least > limit:
            return v * (1.0 / distance), least, on_a
        if count and distance - least <= _TOLERANCE * size:
            break
        first = count == 0
        count, nearer, point = _reduce_simplex(w, count + 1)
        if dot(nearer, nearer) <= (_TOUCHING * size) ** 2:
            return _epa(a, b, hulls, w, count, point, size)
        if not first and dot(nearer, nearer) >= dot(v, v):
            break
        v, on_a = nearer, point
    return unit(v), math.sqrt(dot(v, v)), on_a


@called
def separation(a: Convex, b: Convex, hulls: Array, limit: float) -> Separation:
    """Return the unit normal from piece b to piece a, their gap in m, and the nearest or deepest point of a.

    The gap is negative for an overlap. If it is beyond `limit`, it is only a lower bound, and the normal and the point
    are not to be used.
    """
    rounding = a.rounding + b.rounding
    if a.kind == POINT and _has_closed_form(b.kind):
        (normal, distance), on_a = _from_core(b, a.centre), a.centre
    elif b.kind == POINT and _has_closed_form(a.kind):
        away, distance = _from_core(a, b.centre)
        normal, on_a = away * -1.0, b.centre - away * distance
    else:
        normal, distance, on_a = _gjk(a, b, hulls, max(limit + rounding, 0.0))
    return normal, distance - rounding, on_a - normal * a.rounding
