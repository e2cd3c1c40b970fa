"""The kinematics of constraint rows: their values and Jacobians at given poses, and products with those Jacobians."""

import math

from hpcgran.backend import Vec3, called, cross, dot, inlined, set_vector, unit, unsigned, vector
from hpcgran.collision.convex import Axes, axes_at, to_world
from hpcgran.collision.shapes import AXES, CENTRE, RADIUS
from hpcgran.state import Array

from . import rows as r
from .rows import JointTables


@inlined
def _frame(places: Array, body: int, frames: Array, joint: int, start: int) -> tuple[Vec3, Axes]:
    """Return a joint's point, measured from the body's centre, and its axes, both in world axes."""
    axes = axes_at(places, body, AXES)
    x, z = to_world(axes, vector(frames, joint, start + 3)), to_world(axes, vector(frames, joint, start + 6))
    return to_world(axes, vector(frames, joint, start)), Axes(x, cross(z, x), z)


@inlined
def _axis(axes: Axes, k: int) -> Vec3:
    return axes.x if k == 0 else axes.y if k == 1 else axes.z


@inlined
def _angle(kind: int, i: int, j: int, a: Axes, b: Axes, before: float) -> tuple[float, Vec3]:
    """Return an angular measure, and its gradient for a rotation of the first body.

    A twist is given with the whole turns that bring it nearest to the angle `before`.
    """
    if kind == r.ALIGNMENT:
        return dot(_axis(a, i), _axis(b, j)), cross(_axis(a, i), _axis(b, j))
    if kind == r.ANGULAR_RATE:
        return 0.0, _axis(b, j)
    if kind == r.SWING:
        hinge = cross(b.z, a.z)
        return math.atan2(math.sqrt(dot(hinge, hinge)), dot(a.z, b.z)), unit(hinge)
    change = math.atan2(dot(a.x, b.y) - dot(a.y, b.x), dot(a.x, b.x) + dot(a.y, b.y)) - before
    change -= math.tau * math.floor(change / math.tau + 0.5)
    return before + change, (a.z + b.z) * (1.0 / max(1.0 + dot(a.z, b.z), 1e-3))


@called
def measure(joints: JointTables, turn: Array, places: Array, start: int, stop: int, linearise: bool) -> None:
    """Write the value of each row from `start` to `stop`, at the poses `places`, to its SCRATCH column.

    `turn` has the terms' last accepted angles. If `linearise` is true, the Jacobians are written too.
    """
    joint, a, b, zero = -1, 0, 0, Vec3(0.0, 0.0, 0.0)
    arm, other_arm, apart, own, other = zero, zero, zero, Axes(zero, zero, zero), Axes(zero, zero, zero)
    for row in range(unsigned(start), stop):
        total = 0.0
        for t in range(unsigned(joints.rows[row, r.FIRST_TERM]), joints.rows[row, r.END_TERM]):
            if joints.terms[t, r.JOINT] != joint:
                joint = unsigned(joints.terms[t, r.JOINT])
                a, b = unsigned(joints.bodies[joint, 0]), unsigned(joints.bodies[joint, 1])
                arm, own = _frame(places, a, joints.frames, joint, 0)
                other_arm, other = _frame(places, b, joints.frames, joint, 9)
                apart = vector(places, a, CENTRE) - vector(places, b, CENTRE) + (arm - other_arm)
            kind, weight = joints.terms[t, r.MEASURE], joints.entries[t, r.WEIGHT]
            if kind == r.OFFSET or kind == r.DISTANCE:
                along = _axis(other, joints.terms[t, r.AXIS_J]) if kind == r.OFFSET else unit(apart)
                if joints.terms[t, r.AXIS_I] == r.PINNED and not linearise:
                    # Along the Jacobian's own axes, the offset is linear in the bodies' centres.
                    along = vector(joints.entries, t, r.JACOBIAN)
                value, about, other_about = dot(apart, along), cross(arm, along), cross(other_arm + apart, along)
            else:
                value, about = _angle(kind, joints.terms[t, r.AXIS_I], joints.terms[t, r.AXIS_J], own, other, turn[t])
                along, other_about, joints.entries[t, r.TRIAL_ANGLE] = zero, about, value
            total += weight * value
            if linearise:
                set_vector(joints.entries, t, r.JACOBIAN, along * weight)
                set_vector(joints.entries, t, r.JACOBIAN + 3, about * (weight / places[a, RADIUS]))
                set_vector(joints.entries, t, r.JACOBIAN + 6, along * -weight)
                set_vector(joints.entries, t, r.JACOBIAN + 9, other_about * (-weight / places[b, RADIUS]))
        joints.work[row, r.SCRATCH] = total


@inlined
def rate(joints: JointTables, motion: Array, row: int) -> float:
    """Return J v, the rate at which a row's value changes under this motion."""
    total = 0.0
    for t in range(unsigned(joints.rows[row, r.FIRST_TERM]), joints.rows[row, r.END_TERM]):
        for side in range(2):
            body, at = unsigned(joints.bodies[unsigned(joints.terms[t, r.JOINT]), side]), r.JACOBIAN + 6 * side
            total += dot(vector(joints.entries, t, at), vector(motion, body, 0))
            total += dot(vector(joints.entries, t, at + 3), vector(motion, body, 4))
    return total


@inlined
def apply_impulse(joints: JointTables, motion: Array, row: int, impulse: float) -> None:
    """Apply an impulse of one row to the motion of its bodies: v += M⁻¹ Jᵀ impulse."""
    for t in range(unsigned(joints.rows[row, r.FIRST_TERM]), joints.rows[row, r.END_TERM]):
        for side in range(2):
            body, at = unsigned(joints.bodies[unsigned(joints.terms[t, r.JOINT]), side]), r.RESPONSE + 6 * side
            set_vector(motion, body, 0, vector(motion, body, 0) + vector(joints.entries, t, at) * impulse)
            set_vector(motion, body, 4, vector(motion, body, 4) + vector(joints.entries, t, at + 3) * impulse)


@inlined
def delassus_entry(joints: JointTables, row: int, other: int) -> float:
    """Return the entry of the Delassus matrix J M⁻¹ Jᵀ that couples two rows."""
    total = 0.0
    for t in range(unsigned(joints.rows[row, r.FIRST_TERM]), joints.rows[row, r.END_TERM]):
        for u in range(unsigned(joints.rows[other, r.FIRST_TERM]), joints.rows[other, r.END_TERM]):
            own, theirs = unsigned(joints.terms[t, r.JOINT]), unsigned(joints.terms[u, r.JOINT])
            for side in range(2):
                for other_side in range(2):
                    if joints.bodies[own, side] == joints.bodies[theirs, other_side]:
                        jacobian, response = r.JACOBIAN + 6 * side, r.RESPONSE + 6 * other_side
                        for k in range(6):
                            total += joints.entries[t, jacobian + k] * joints.entries[u, response + k]
    return total
