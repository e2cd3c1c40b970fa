"""The normal and gap between two convex pieces.

A sphere has a closed form against most kinds. Other pairs take Gilbert, Johnson and Keerthi's search on their cores,
to which the roundings are a margin. Where the cores themselves touch, the expanding polytope algorithm goes on from
that search's simplex. Both work on differences of a point of a and a point of b.
"""

import math

from hpcgran.backend import Vec3, across, called, cross, dot, inlined, set_vector, stack_array, unit, unsigned, vector
from hpcgran.geometry.pieces import BOX, CYLINDER, POINT, TRIANGLE
from hpcgran.state import FAR, Array

from .convex import Convex, inward, outward, support
from .simplex import on_segment, on_triangle, plane_weights

_TOLERANCE, _TOUCHING, _COPLANAR = 1e-9, 1e-7, 1e-12  # of the smaller piece's reach
_MOST_ROUNDS, _MOST_VERTICES = 80, 64
_MOST_FACES = 2 * _MOST_VERTICES

_vertices = stack_array(_MOST_VERTICES, 6)  # a difference, then its point of a
_planes = stack_array(_MOST_FACES, 4)
_faces, _edges = stack_array(_MOST_FACES, 3, "int8"), stack_array(_MOST_FACES, 2, "int8")

Meeting = tuple[Vec3, float, Vec3]
"""The normal from b to a, the gap, and the point of a."""


@inlined
def _has_closed_form(kind: int) -> bool:
    return kind <= CYLINDER or kind == TRIANGLE


@called
def _from_core(c: Convex, point: Vec3) -> tuple[Vec3, float]:
    """The direction and signed distance of a point."""
    if c.kind == TRIANGLE:
        away = on_triangle(point - c.axes.x, point - c.axes.y, point - c.axes.z)[0]
        distance = math.sqrt(dot(away, away))
        return unit(away if distance > 0.0 else cross(c.axes.y - c.axes.x, c.axes.z - c.axes.x)), distance
    p, x, y = inward(c.axes, point - c.centre), Vec3(1.0, 0.0, 0.0), Vec3(0.0, 1.0, 0.0)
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
        return outward(c.axes, unit(away)), math.sqrt(dot(away, away))
    depth = max(past.x, past.y, past.z)
    return outward(c.axes, x if past.x == depth else y if past.y == depth else z), depth


@inlined
def _add(w: Array, k: int, a: Convex, b: Convex, hulls: Array, direction: Vec3) -> Vec3:
    own = support(a, hulls, direction)
    set_vector(w, unsigned(k), 0, own - support(b, hulls, direction * -1.0))
    set_vector(w, unsigned(k), 3, own)
    return vector(w, unsigned(k), 0)


@inlined
def _keep(w: Array, count: int, k: int, weight: float) -> int:
    if weight > 0.0:
        for column in range(6):
            w[unsigned(count), column] = w[unsigned(k), column]
    return count + (weight > 0.0)


@inlined
def _nearest(w: Array, count: int) -> tuple[int, Vec3, Vec3]:
    """Keep only the vertices that the simplex's nearest point needs. Returns their count, that point, and a's."""
    if count == 1:
        return 1, vector(w, 0, 0), vector(w, 0, 3)
    best, weights, i, j, last = Vec3(FAR, 0.0, 0.0), Vec3(0.0, 0.0, 1.0), 0, 0, unsigned(count - 1)
    if count == 2:
        best, share = on_segment(vector(w, 0, 0), vector(w, 1, 0))
        weights = Vec3(1.0 - share, 0.0, share)
    for side in range(0 if count == 2 else 1 if count == 3 else 3):  # each face that has the newest vertex
        p, q = side >> 1, 2 if side else 1
        first, second, newest = vector(w, p, 0), vector(w, q, 0), vector(w, last, 0)
        if count == 4:
            normal = cross(first - newest, second - newest)
            if dot(normal, vector(w, 2 - side, 0) - newest) * dot(normal, newest) < 0.0:
                continue
        point, shares = on_triangle(first, second, newest)
        if dot(point, point) < dot(best, best):
            best, weights, i, j = point, shares, p, q
    if best.x == FAR:
        return 4, Vec3(0.0, 0.0, 0.0), vector(w, 3, 3)
    own = vector(w, i, 3) * weights.x + vector(w, j, 3) * weights.y + vector(w, last, 3) * weights.z
    return _keep(w, _keep(w, _keep(w, 0, i, weights.x), j, weights.y), last, weights.z), best, own


@inlined
def _set_face(faces: Array, planes: Array, k: int, w: Array, corners: tuple[int, int, int], inside: Vec3) -> None:
    i, j, m = corners
    normal = unit(cross(vector(w, j, 0) - vector(w, i, 0), vector(w, m, 0) - vector(w, i, 0)))
    if dot(normal, vector(w, i, 0) - inside) < 0.0:
        normal = normal * -1.0
    faces[k, 0], faces[k, 1], faces[k, 2] = i, j, m
    set_vector(planes, k, 0, normal)
    planes[k, 3] = dot(normal, vector(w, i, 0)) if dot(normal, normal) > 0.5 else FAR


@inlined
def _carve(faces: Array, planes: Array, count: int, edges: Array, point: Vec3, slack: float) -> tuple[int, int]:
    """Remove the faces that see a point. Returns how many remain, and how many edges are left open."""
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
def _probe(w: Array, k: int, a: Convex, b: Convex, hulls: Array, direction: Vec3) -> Vec3:
    return _add(w, k, a, b, hulls, direction)


@called
def _expand(a: Convex, b: Convex, hulls: Array, w: Array, count: int, own: Vec3, size: float) -> Meeting:
    """For cores that touch, from a simplex that holds the origin."""
    while count < 4:
        normal = Vec3(0.0, 0.0, 1.0) if count == 1 else across(vector(w, 1, 0) - vector(w, 0, 0))
        if count == 3:
            normal = unit(cross(vector(w, 1, 0) - vector(w, 0, 0), vector(w, 2, 0) - vector(w, 0, 0)))
        height = dot(_probe(w, count, a, b, hulls, normal), normal)
        if height <= 2 * _TOUCHING * size:
            return normal * -1.0, -height, own
        count += 1
    faces, planes, edges = _faces(), _planes(), _edges()
    inside, sides, waiting = (vector(w, 0, 0) + vector(w, 1, 0) + vector(w, 2, 0) + vector(w, 3, 0)) * 0.25, 1, 3
    _set_face(faces, planes, 0, w, (0, 1, 2), inside)
    for k in range(3):
        edges[k, 0], edges[k, 1] = k, (k + 1) % 3
    depth, best = FAR, Vec3(0.0, 0.0, 1.0)
    for newest in range(3, _MOST_VERTICES - 1):
        for k in range(min(waiting, _MOST_FACES - sides)):
            _set_face(faces, planes, sides, w, (int(edges[k, 0]), int(edges[k, 1]), newest), inside)
            sides += 1
        nearest = 0
        for k in range(1, sides):
            nearest = k if planes[k, 3] < planes[nearest, 3] else nearest
        if not sides or planes[nearest, 3] == FAR:
            break
        normal = vector(planes, nearest, 0)
        point = _probe(w, newest + 1, a, b, hulls, normal)
        done = dot(point, normal) - planes[nearest, 3] <= _TOLERANCE * size
        if done or dot(point, normal) < depth:
            depth, best = dot(point, normal), normal
            i, j, m = faces[nearest, 0], faces[nearest, 1], faces[nearest, 2]
            shares = plane_weights(vector(w, i, 0), vector(w, j, 0), vector(w, m, 0), normal)
            own = vector(w, i, 3) * shares.x + vector(w, j, 3) * shares.y + vector(w, m, 3) * shares.z
            own = own * (1.0 / (shares.x + shares.y + shares.z))
        if done:
            break
        sides, waiting = _carve(faces, planes, sides, edges, point, _COPLANAR * size)
    return best * -1.0, -depth, own


@inlined
def _search(a: Convex, b: Convex, hulls: Array, limit: float) -> Meeting:
    w, size, v, own = _vertices(), min(a.reach, b.reach), a.centre - b.centre, a.centre
    v, count = v if dot(v, v) > 0.0 else Vec3(0.0, 0.0, size), 0
    for _ in range(_MOST_ROUNDS):
        distance = math.sqrt(dot(v, v))
        least = dot(v, _add(w, count, a, b, hulls, v * -1.0)) / distance
        if least > limit:
            return v * (1.0 / distance), least, own
        if count and distance - least <= _TOLERANCE * size:
            break
        first = count == 0
        count, nearer, point = _nearest(w, count + 1)
        if dot(nearer, nearer) <= (_TOUCHING * size) ** 2:
            return _expand(a, b, hulls, w, count, point, size)
        if not first and dot(nearer, nearer) >= dot(v, v):
            break
        v, own = nearer, point
    return unit(v), math.sqrt(dot(v, v)), own


@called
def separation(a: Convex, b: Convex, hulls: Array, limit: float) -> Meeting:
    """Where the gap is beyond `limit`, all that is known is that it is."""
    rounding = a.rounding + b.rounding
    if a.kind == POINT and _has_closed_form(b.kind):
        (normal, distance), own = _from_core(b, a.centre), a.centre
    elif b.kind == POINT and _has_closed_form(a.kind):
        away, distance = _from_core(a, b.centre)
        normal, own = away * -1.0, b.centre - away * distance
    else:
        normal, distance, own = _search(a, b, hulls, max(limit + rounding, 0.0))
    return normal, distance - rounding, own - normal * a.rounding
