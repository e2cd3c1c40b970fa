"""A convex piece at a given position and orientation, with its support function and its supporting faces."""

import math
from typing import NamedTuple

from hpcgran.backend import Vec3, called, cross, dot, inlined, set_vector, unit, unsigned, vector
from hpcgran.geometry.pieces import BOX, CONE, CYLINDER, ELLIPSOID, HULL, POINT, SEGMENT, TRIANGLE
from hpcgran.state import FAR, Array

MAX_CORNERS = 16
"""The most corners of a face that are used. A face with more is thinned evenly."""

_RIM_CORNERS = 8
"""The number of corners of the polygon that stands for a circular face."""

_ROOT_HALF = math.sqrt(0.5)


class Axes(NamedTuple):
    """A rotation, stored as the three unit axes of the local frame, each expressed in the outer frame."""

    x: Vec3
    y: Vec3
    z: Vec3


@inlined
def to_world(axes: Axes, v: Vec3) -> Vec3:
    """Rotate a vector from the local frame of `axes` to the outer frame."""
    return axes.x * v.x + axes.y * v.y + axes.z * v.z


@inlined
def to_local(axes: Axes, v: Vec3) -> Vec3:
    """Rotate a vector from the outer frame to the local frame of `axes`."""
    return Vec3(dot(axes.x, v), dot(axes.y, v), dot(axes.z, v))


@inlined
def axes_at(rows: Array, k: int, start: int) -> Axes:
    """Return the axes that are stored in the nine columns of row k from `start` on."""
    return Axes(vector(rows, k, start), vector(rows, k, start + 3), vector(rows, k, start + 6))


@inlined
def axes_of(w: float, v: Vec3) -> Axes:
    """Return the axes of the rotation given by the quaternion (w, v), which need not be of unit length."""
    s = 2.0 / (w * w + dot(v, v))
    xx, yy, zz, xy, xz, yz = s * v.x * v.x, s * v.y * v.y, s * v.z * v.z, s * v.x * v.y, s * v.x * v.z, s * v.y * v.z
    t = v * (s * w)
    x, y = Vec3(1.0 - yy - zz, xy + t.z, xz - t.y), Vec3(xy - t.z, 1.0 - xx - zz, yz + t.x)
    return Axes(x, y, Vec3(xz + t.y, yz - t.x, 1.0 - xx - yy))


class Convex(NamedTuple):
    """A placed convex piece: all points within the distance `rounding` of a convex core. Lengths are in m."""

    kind: int
    """The kind of core, which is one of the constants in `hpcgran.geometry.pieces`."""
    centre: Vec3
    axes: Axes
    """The orientation of the piece. A triangle stores its three corners here instead."""
    half: Vec3
    """The half extents along the piece's own axes, rounding included. A hull stores its scale here instead."""
    rounding: float
    reach: float
    """The radius of the bounding sphere about `centre`."""
    hull: int
    """The index of a hull's header row in `Shapes.hulls`, which describes the layout."""


@inlined
def triangle(a: Vec3, b: Vec3, c: Vec3) -> Convex:
    """Return the triangle with the corners a, b and c as a convex piece, whose reach is unlimited."""
    return Convex(TRIANGLE, (a + b + c) * (1 / 3), Axes(a, b, c), a, 0.0, FAR, 0)


@inlined
def shifted(c: Convex, shift: Vec3) -> Convex:
    """Return a piece that has been moved by `shift`. It must not be a triangle."""
    return Convex(c.kind, c.centre + shift, c.axes, c.half, c.rounding, c.reach, c.hull)


@inlined
def _towards_rim(d: Vec3, radius: float, height: float) -> Vec3:
    """Return the point that lies furthest along d on a circle about the z axis, at the given height."""
    across = math.sqrt(d.x * d.x + d.y * d.y)
    share = radius / across if across > 0.0 else 0.0
    return Vec3(d.x * share, d.y * share, height)


@called
def _round_support(kind: int, half: Vec3, rounding: float, d: Vec3) -> Vec3:
    """Return the support point along d of a core that is not a polyhedron, in the piece's own frame."""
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
    """Return the support point of a piece's core: the point that lies furthest along `direction`."""
    d = to_local(c.axes, direction)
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
    return c.centre + to_world(c.axes, local)


@called
def surface_support(piece: Convex, hulls: Array, direction: Vec3) -> Vec3:
    """Return the point of a piece's rounded surface that lies furthest along the unit vector `direction`."""
    return support(piece, hulls, direction) + direction * piece.rounding


@inlined
def _box_face(half: Vec3, d: Vec3, out: Array) -> Vec3:
    """Write to `out` the four corners of the face of a box that best faces along d, and return its normal."""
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
    """Write to `out` the corners of the face of a hull that best faces along d, or of the next best if `runner_up`.

    Return their count, the face's normal, and the cosine between d and the normal of the next best face.
    """
    best, second, most, next_most = 0, 0, -math.inf, -math.inf
    for face in range(unsigned(int(hulls[c.hull, 1])), int(hulls[c.hull, 2]), 2):
        facing = dot(vector(hulls, face, 0), d)
        second = best if facing > most else face if facing > next_most else second
        best, most, next_most = face if facing > most else best, max(facing, most), max(next_most, min(facing, most))
    best = unsigned(second if runner_up else best)
    start, corners = int(hulls[best + 1, 0]), int(hulls[best + 1, 1])
    count = min(corners, MAX_CORNERS)
    for k in range(count):
        set_vector(out, k, 0, vector(hulls, start + (k if count == corners else k * corners // count), 0) * c.half.x)
    return count, vector(hulls, best, 0), next_most


@inlined
def _round_face(piece: Convex, d: Vec3, out: Array) -> tuple[int, Vec3]:
    """Write to `out` the corners of the end disc of a cylinder or cone, or the ends of a line on its side.

    It takes whichever faces better along d. Return the count of points, and the disc's normal or else d.
    """
    r, h, sideways = piece.half.x, piece.half.z, math.sqrt(d.x * d.x + d.y * d.y)
    slant = (2 * h * sideways + r * d.z) / math.sqrt(4 * h * h + r * r) if piece.kind == CONE else sideways
    if slant >= (-d.z if piece.kind == CONE else abs(d.z)):
        set_vector(out, 0, 0, _towards_rim(d, r, -h))
        set_vector(out, 1, 0, _towards_rim(d, 0.0 if piece.kind == CONE else r, h))
        return 2, d
    x, y = r, 0.0
    for k in range(_RIM_CORNERS):
        set_vector(out, k, 0, Vec3(x, y, math.copysign(h, d.z)))
        x, y = (x - y) * _ROOT_HALF, (x + y) * _ROOT_HALF
    return _RIM_CORNERS, Vec3(0.0, 0.0, math.copysign(1.0, d.z))


@called
def face_towards(c: Convex, hulls: Array, direction: Vec3, runner_up: bool, out: Array) -> tuple[int, Vec3, float]:
    """Write to `out` the corners of the face, or the ends of the line, that best faces along a unit vector.

    Return their count, which is 0 if the surface is curved both ways; the normal there; and the cosine between
    `direction` and the normal of a hull's next best face, which is 0 for other pieces. If `runner_up`, a hull's next
    best face is written instead of its best.
    """
    if c.kind == TRIANGLE:
        set_vector(out, 0, 0, c.axes.x)
        set_vector(out, 1, 0, c.axes.y)
        set_vector(out, 2, 0, c.axes.z)
        normal = unit(cross(c.axes.y - c.axes.x, c.axes.z - c.axes.x))
        return 3, normal * math.copysign(1.0, dot(normal, direction)), 0.0
    if c.kind == POINT or c.kind == ELLIPSOID:
        return 0, direction, 0.0
    d, next_best = to_local(c.axes, direction), 0.0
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
        set_vector(out, k, 0, c.centre + to_world(c.axes, vector(out, k, 0)))
    return count, to_world(c.axes, normal), next_best
