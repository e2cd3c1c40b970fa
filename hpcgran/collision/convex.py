"""A convex piece in its place: its furthest point in a direction, and the face that it shows that way."""

import math
from typing import NamedTuple

from hpcgran.backend import Vec3, called, cross, dot, inlined, set_vector, unit, unsigned, vector
from hpcgran.geometry.pieces import BOX, CONE, CYLINDER, ELLIPSOID, HULL, POINT, SEGMENT, TRIANGLE
from hpcgran.state import FAR, Array

MOST_CORNERS = 16
"""Of a face. One with more is thinned."""

_RIM = 8  # corners that stand for a circle
_ROOT_HALF = math.sqrt(0.5)


class Axes(NamedTuple):
    """Of a turned frame, as the outer one sees them."""

    x: Vec3
    y: Vec3
    z: Vec3


@inlined
def outward(axes: Axes, v: Vec3) -> Vec3:
    return axes.x * v.x + axes.y * v.y + axes.z * v.z


@inlined
def inward(axes: Axes, v: Vec3) -> Vec3:
    return Vec3(dot(axes.x, v), dot(axes.y, v), dot(axes.z, v))


@inlined
def axes_at(rows: Array, k: int, start: int) -> Axes:
    return Axes(vector(rows, k, start), vector(rows, k, start + 3), vector(rows, k, start + 6))


@inlined
def axes_of(w: float, v: Vec3) -> Axes:
    """Of a quaternion, which need not be of unit length."""
    s = 2.0 / (w * w + dot(v, v))
    xx, yy, zz, xy, xz, yz = s * v.x * v.x, s * v.y * v.y, s * v.z * v.z, s * v.x * v.y, s * v.x * v.z, s * v.y * v.z
    t = v * (s * w)
    x, y = Vec3(1.0 - yy - zz, xy + t.z, xz - t.y), Vec3(xy - t.z, 1.0 - xx - zz, yz + t.x)
    return Axes(x, y, Vec3(xz + t.y, yz - t.x, 1.0 - xx - yy))


class Convex(NamedTuple):
    """All within `rounding` of a core."""

    kind: int
    centre: Vec3
    axes: Axes
    """Of a triangle, its three corners."""
    half: Vec3
    """Half of its lengths. For a hull, its scale."""
    rounding: float
    reach: float
    """From the centre."""
    hull: int
    """Its row in `hulls`: there stand the ranges of the rows of its vertices and of its faces. A face has two rows,
    its normal and the range of its corners."""


@inlined
def triangle(a: Vec3, b: Vec3, c: Vec3) -> Convex:
    return Convex(TRIANGLE, (a + b + c) * (1 / 3), Axes(a, b, c), a, 0.0, FAR, 0)


@inlined
def _towards_rim(d: Vec3, radius: float, height: float) -> Vec3:
    across = math.sqrt(d.x * d.x + d.y * d.y)
    share = radius / across if across > 0.0 else 0.0
    return Vec3(d.x * share, d.y * share, height)


@called
def _round_support(kind: int, half: Vec3, rounding: float, d: Vec3) -> Vec3:
    if kind == SEGMENT:
        return Vec3(0.0, 0.0, math.copysign(half.z - rounding, d.z))
    if kind == CYLINDER:
        return _towards_rim(d, half.x, math.copysign(half.z, d.z))
    if kind == CONE:
        rim = _towards_rim(d, half.x, -half.z)
        return rim if dot(rim, d) > half.z * d.z else Vec3(0.0, 0.0, half.z)
    if kind == ELLIPSOID:
        e = unit(Vec3(half.x * d.x, half.y * d.y, half.z * d.z))
        return Vec3(half.x * e.x, half.y * e.y, half.z * e.z) - unit(d) * rounding
    return Vec3(0.0, 0.0, 0.0)


@inlined
def support(c: Convex, hulls: Array, direction: Vec3) -> Vec3:
    """The core's furthest point."""
    d = inward(c.axes, direction)
    if c.kind == TRIANGLE:
        return c.axes.x if d.x >= max(d.y, d.z) else c.axes.y if d.y >= d.z else c.axes.z
    if c.kind == BOX:
        local = Vec3(math.copysign(c.half.x, d.x), math.copysign(c.half.y, d.y), math.copysign(c.half.z, d.z))
    elif c.kind == HULL:
        row, best, most = unsigned(c.hull), 0, -math.inf
        for k in range(unsigned(int(hulls[row, 0])), int(hulls[row, 1])):
            height = dot(vector(hulls, k, 0), d)
            best, most = k if height > most else best, max(height, most)
        local = vector(hulls, unsigned(best), 0) * c.half.x
    else:
        local = _round_support(c.kind, c.half, c.rounding, d)
    return c.centre + outward(c.axes, local)


@called
def extreme(c: Convex, hulls: Array, direction: Vec3) -> Vec3:
    """The surface's furthest point, along a unit vector."""
    return support(c, hulls, direction) + direction * c.rounding


@inlined
def _box_face(half: Vec3, d: Vec3, out: Array) -> Vec3:
    zero = Vec3(0.0, 0.0, 0.0)
    x, y, z = Vec3(half.x, 0.0, 0.0), Vec3(0.0, half.y, 0.0), Vec3(0.0, 0.0, half.z)
    if abs(d.x) >= max(abs(d.y), abs(d.z)):
        middle, u, v = x, y, z
    elif abs(d.y) >= abs(d.z):
        middle, u, v = y, z, x
    else:
        middle, u, v = z, x, y
    middle = middle if dot(middle, d) > 0 else zero - middle
    set_vector(out, 0, 0, middle + u + v)
    set_vector(out, 1, 0, middle - u + v)
    set_vector(out, 2, 0, middle - u - v)
    set_vector(out, 3, 0, middle + u - v)
    return unit(middle)


@inlined
def _hull_face(c: Convex, hulls: Array, d: Vec3, runner_up: bool, out: Array) -> tuple[int, Vec3, float]:
    best, second, most, next_most = 0, 0, -math.inf, -math.inf
    for face in range(unsigned(int(hulls[c.hull, 1])), int(hulls[c.hull, 2]), 2):
        facing = dot(vector(hulls, face, 0), d)
        second = best if facing > most else face if facing > next_most else second
        best, most, next_most = face if facing > most else best, max(facing, most), max(next_most, min(facing, most))
    best = unsigned(second if runner_up else best)
    start, corners = int(hulls[best + 1, 0]), int(hulls[best + 1, 1])
    count = min(corners, MOST_CORNERS)
    for k in range(count):
        set_vector(out, k, 0, vector(hulls, start + (k if count == corners else k * corners // count), 0) * c.half.x)
    return count, vector(hulls, best, 0), next_most


@inlined
def _round_face(c: Convex, d: Vec3, out: Array) -> tuple[int, Vec3]:
    """A disc, or the straight line along a side."""
    r, h, sideways = c.half.x, c.half.z, math.sqrt(d.x * d.x + d.y * d.y)
    slant = (2 * h * sideways + r * d.z) / math.sqrt(4 * h * h + r * r) if c.kind == CONE else sideways
    if slant >= (-d.z if c.kind == CONE else abs(d.z)):
        set_vector(out, 0, 0, _towards_rim(d, r, -h))
        set_vector(out, 1, 0, _towards_rim(d, 0.0 if c.kind == CONE else r, h))
        return 2, d
    x, y = r, 0.0
    for k in range(_RIM):
        set_vector(out, k, 0, Vec3(x, y, math.copysign(h, d.z)))
        x, y = (x - y) * _ROOT_HALF, (x + y) * _ROOT_HALF
    return _RIM, Vec3(0.0, 0.0, math.copysign(1.0, d.z))


@called
def face_towards(c: Convex, hulls: Array, direction: Vec3, runner_up: bool, out: Array) -> tuple[int, Vec3, float]:
    """Write the corners of the face, or the ends of the line, that best faces along a unit vector.

    Returns their count, which is 0 if the surface is curved both ways; the normal there; and for a hull, how well its
    next best face does. That one is written if `runner_up`.
    """
    if c.kind == TRIANGLE:
        set_vector(out, 0, 0, c.axes.x)
        set_vector(out, 1, 0, c.axes.y)
        set_vector(out, 2, 0, c.axes.z)
        normal = unit(cross(c.axes.y - c.axes.x, c.axes.z - c.axes.x))
        return 3, normal * math.copysign(1.0, dot(normal, direction)), 0.0
    if c.kind == POINT or c.kind == ELLIPSOID:
        return 0, direction, 0.0
    d, next_best = inward(c.axes, direction), 0.0
    if c.kind == BOX:
        count, normal = 4, _box_face(c.half, d, out)
    elif c.kind == HULL:
        count, normal, next_best = _hull_face(c, hulls, d, runner_up, out)
    elif c.kind == SEGMENT:
        count, normal, end = 2, d, Vec3(0.0, 0.0, c.half.z - c.rounding)
        set_vector(out, 0, 0, d * c.rounding - end)
        set_vector(out, 1, 0, d * c.rounding + end)
    else:
        count, normal = _round_face(c, d, out)
    if count == 2:
        along = unit(vector(out, 1, 0) - vector(out, 0, 0))
        normal = unit(d - along * dot(d, along))
    for k in range(count):
        set_vector(out, k, 0, c.centre + outward(c.axes, vector(out, k, 0)))
    return count, outward(c.axes, normal), next_best
