"""How a body of any shape rotates. A spin is an angular velocity times the body's radius, as in a row of motion.

A step turns a body at the spin that it has halfway through. That spin follows from the angular momentum by the
implicit midpoint rule, and so does the spin at the end. A free body keeps its angular momentum and its energy exactly.
A body that spins too fast for that takes its impulses at the start of the step, and then turns freely in short parts.
"""

import math

from hpcgran.backend import Row, Vec3, called, cross, dot, inlined, vector
from hpcgran.collision.convex import Axes, axes_of, to_local, to_world
from hpcgran.collision.shapes import INERTIA, MOBILITY
from hpcgran.solver.point_law import tensor_times
from hpcgran.state import Array

MAX_TURN = 0.5
"""The most radians in a step that the midpoint rule is given. That leaves room for the spin to grow within the step."""

_MAX_ANGLE = 0.6  # Beyond this many radians a step the gyroscopic term is cut short, so that it stays stable.
_MAX_TANGENT = math.tan(_MAX_ANGLE / 2)
_PART_TURN = 0.1  # A fast body turns by at most this many radians in each part of a step.
_MAX_PARTS = 4096.0  # A body that needs more parts turns less than it should, but keeps its momentum and its energy.
_MAX_ITERATIONS = 40


@inlined
def wide(rows: Array, i: int, start: int) -> Vec3:
    """Return three consecutive values of a row as a float64 vector."""
    return vector(rows, i, start) * 1.0


@inlined
def set_row(rows: Array, i: int, row: Row) -> None:
    """Write a tuple to the start of a row, converting it to the array's precision."""
    for k in range(len(row)):
        rows[i, k] = row[k]


@inlined
def axes_in(orientation: Array, i: int) -> Axes:
    """Return the body axes of the quaternion at the start of a row."""
    return axes_of(float(orientation[i, 0]), wide(orientation, i, 1))


@inlined
def _rotated(w: float, v: Vec3, half_angle: Vec3) -> tuple[float, Vec3]:
    square = dot(half_angle, half_angle)
    if square < 0.01:  # The series is exact to 3e-13 here, and several times faster.
        cosine = 1.0 + square * (-1 / 2 + square * (1 / 24 - square * (1 / 720)))
        sinc = 1.0 + square * (-1 / 6 + square * (1 / 120 - square * (1 / 5040)))
    else:
        angle = math.sqrt(square)
        cosine, sinc = math.cos(angle), math.sin(angle) / angle
    axis = half_angle * sinc
    w, v = cosine * w - dot(axis, v), v * cosine + axis * w + cross(axis, v)
    rescale = 1.5 - 0.5 * (w * w + dot(v, v))  # This is one Newton step towards unit length.
    return w * rescale, v * rescale


@inlined
def rotated(orientation: Array, i: int, half_angle: Vec3) -> tuple[float, Vec3]:
    """Return the scalar and vector parts of exp(half_angle) q, where q is a row's quaternion."""
    return _rotated(orientation[i, 0], vector(orientation, i, 1), half_angle)


@inlined
def tensor_at(rows: Array, i: int, start: int) -> Row:
    """Return the symmetric tensor that a row stores from a column onwards, as xx, yy, zz, yz, xz, xy."""
    direct, shear = vector(rows, i, start), vector(rows, i, start + 3)
    return direct.x, direct.y, direct.z, shear.x, shear.y, shear.z


@inlined
def world_mobility(kinds: Array, kind: int, axes: Axes, scale: float) -> Row:
    """Return a body's inverse inertia tensor in the world frame, as a row of `Points.mobility`.

    `scale` is the last value of its row of motion, which is its radius squared over the inertia of its sphere.
    """
    tensor = tensor_at(kinds, kind, MOBILITY)
    x = to_world(axes, tensor_times(tensor, Vec3(axes.x.x, axes.y.x, axes.z.x))) * scale
    y = to_world(axes, tensor_times(tensor, Vec3(axes.x.y, axes.y.y, axes.z.y))) * scale
    z = to_world(axes, tensor_times(tensor, Vec3(axes.x.z, axes.y.z, axes.z.z))) * scale
    return x.x, y.y, z.z, y.z, x.z, x.y, 0.0, 0.0


@inlined
def _is_isotropic(t: Row) -> bool:
    return t[0] == t[1] == t[2] and t[3] == t[4] == t[5] == 0.0


@inlined
def _gibbs_vector(spin: Vec3, per_spin: float) -> Vec3:
    """Return the axis of a step's turn, times the tangent of half its angle."""
    square = 0.25 * per_spin * per_spin * dot(spin, spin)
    factor = 0.5 * per_spin * (1.0 + square * (1 / 3 + square * (2 / 15 + square * (17 / 315 + square * (62 / 2835)))))
    return spin * (factor if square < 0.09 else _MAX_TANGENT / math.sqrt(dot(spin, spin)))


@called
def spin_halfway(kinds: Array, kind: int, axes: Axes, spin: Vec3, per_spin: float) -> Vec3:
    """Return a free body's spin halfway through a step, from that at its start. `per_spin` is h over the radius."""
    inertia, mobility = tensor_at(kinds, kind, INERTIA), tensor_at(kinds, kind, MOBILITY)
    middle = start = to_local(axes, spin)
    for _ in range(0 if _is_isotropic(inertia) else _MAX_ITERATIONS):
        gyroscopic = cross(_gibbs_vector(middle, per_spin), tensor_times(inertia, middle))
        change = start - tensor_times(mobility, gyroscopic) - middle
        middle = middle + change
        if dot(change, change) <= 1e-20 * dot(start, start):
            return to_world(axes, middle)
    return spin


@called
def spin_after(kinds: Array, kind: int, axes: Axes, spin: Vec3, per_spin: float) -> Vec3:
    """Return a body's spin at the end of a step, where it has these axes, from its spin halfway through."""
    inertia, middle = tensor_at(kinds, kind, INERTIA), to_local(axes, spin)
    if _is_isotropic(inertia):
        return spin
    gyroscopic = cross(_gibbs_vector(middle, per_spin), tensor_times(inertia, middle))
    return spin - to_world(axes, tensor_times(tensor_at(kinds, kind, MOBILITY), gyroscopic))


@inlined
def turns_further(spin: Vec3, per_spin: float, angle: float) -> bool:
    """Return whether a spin turns a body by more than an angle in a step. `per_spin` is h over the radius."""
    return dot(spin, spin) * per_spin * per_spin > angle * angle


@called
def turned(
    kinds: Array, kind: int, orientation: Array, i: int, before: Vec3, solved: Vec3, per_spin: float
) -> tuple[float, Vec3, Vec3]:
    """Return the scalar and vector parts of a body's quaternion after a step, and its spin then.

    `before` is its spin before the step. If that turns it further than `MAX_TURN`, the `solved` spin must have come
    from its spin at the start of the step, and otherwise from `spin_halfway`.
    """
    w, v, spin, parts = orientation[i, 0], vector(orientation, i, 1), solved, 1
    fast = turns_further(before, per_spin, MAX_TURN) or turns_further(solved, per_spin, _MAX_ANGLE)
    if fast and not _is_isotropic(tensor_at(kinds, kind, INERTIA)):
        needed = 1.0 + math.sqrt(dot(solved, solved)) * per_spin / _PART_TURN
        parts = int(needed if needed < _MAX_PARTS else _MAX_PARTS)
        per_spin /= parts if needed < _MAX_PARTS else needed
    for _ in range(parts):
        middle = spin_halfway(kinds, kind, axes_of(w, v), spin, per_spin) if fast else spin
        w, v = _rotated(w, v, middle * (0.5 * per_spin))
        spin = spin_after(kinds, kind, axes_of(w, v), middle, per_spin)
    return w, v, spin


@inlined
def rotational_energy(kinds: Array, kind: int, axes: Axes, spin: Vec3, scale: float) -> float:
    """Return a body's energy of rotation, in mass units. `scale` is the last value of its row of motion."""
    own = to_local(axes, spin)
    return 0.5 * dot(own, tensor_times(tensor_at(kinds, kind, INERTIA), own)) / scale
