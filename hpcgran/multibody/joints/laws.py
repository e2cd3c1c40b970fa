"""The equation of each constraint row in a step: a bias on its rate, a compliance, and bounds on its impulse."""

import math
from typing import NamedTuple

from hpcgran.backend import called, inlined, load_row, set_vector, unsigned, vector
from hpcgran.solver.assembly import implicitness
from hpcgran.solver.point_law import tensor_times
from hpcgran.state import Array

from . import rows as r
from .measures import apply_impulse, delassus_entry, rate
from .rows import JointTables

UNBOUNDED = 1e200
"""A finite number that stands for no bound at all."""

_REDUNDANCY = 1e-9
"""The compliance added to every row, relative to its own response. It shares a load evenly among redundant rows."""
_MAX_CORRECTION, _MAX_CATCH_UP = 0.2, 0.05
"""The most that one step corrects, as shares of the row's scale.

The first applies to the error of a lock, and the second to that of a limit and to the lag of a position motor.
"""
_MIN_MOTION = 1e-7
"""A motor counts as blocked only if a tenth of its motion in a step would exceed this share of its scale."""
_CATCH_UP, _SMALL_LAG = 0.1, 1e-4
"""The share of its lag that a position motor makes up in a step, and the share of its scale that it makes up at once.
"""


class RowStep(NamedTuple):
    """The step for which constraint rows are assembled. Its length is `h`, in s."""

    h: float
    force_time: float
    """The time for which forces act. It is `h`, but half of that in the first step, which makes joints second order."""
    positions_only: bool
    """True to correct positions, in which case only locks and limits act."""
    per_newton: float
    """The factor that converts a force in N to mass units."""
    share: float
    """The substep's share of the time step, by which the speed of a motor that catches up is kept the same."""


@inlined
def _interpolate(curves: Array, start: int, x: float) -> tuple[float, float]:
    """Return the value of a piecewise linear curve at x, and its slope there, or zero if that is negative."""
    k = start + 1
    while k < start + curves[start, 0] - 1 and x > curves[k + 1, 0]:
        k += 1
    slope = (curves[k + 1, 1] - curves[k, 1]) / (curves[k + 1, 0] - curves[k, 0])
    return curves[k, 1] + slope * (x - curves[k, 0]), max(slope, 0.0)


@inlined
def _spring(joints: JointTables, row: int, past: float, response: float, step: RowStep) -> tuple[float, float]:
    """Return the effort with which a spring resists at a rate of zero, and the further effort per unit of rate."""
    stretch, elastic, h = joints.work[row, r.VALUE] - joints.work[row, r.LOW], joints.rows[row, r.LAW], step.h
    force, stiffness = _interpolate(joints.curves, elastic, stretch)
    stiffness = max(stiffness, _interpolate(joints.curves, elastic, stretch + h * past)[1])
    drag, damping = _interpolate(joints.curves, joints.rows[row, r.MAX_EFFORT], past)
    force, stiffness = force * step.per_newton, stiffness * step.per_newton
    drag, damping = drag * step.per_newton, damping * step.per_newton
    damping *= 0.5 + 0.5 * implicitness(h * damping * response)
    return force + drag - damping * past, implicitness(h * h * stiffness * response) * h * stiffness + damping


@inlined
def _clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@inlined
def _row_law(joints: JointTables, row: int, past: float, response: float, step: RowStep) -> tuple[float, ...]:
    """Return a row's bias, its compliance, and the lower and upper bounds on its impulse. `past` is its last rate."""
    work, mode, h = joints.work, joints.rows[row, r.MODE], step.h
    value, scale = work[row, r.VALUE], work[row, r.SCALE]
    if mode == r.LOCK:
        return _clip(value - work[row, r.LOW], _MAX_CORRECTION * scale) / h, 0.0, -UNBOUNDED, UNBOUNDED
    if mode == r.LIMIT:  # Only the limit that the row is heading nearer to acts.
        if 2 * (value + h * past) < work[row, r.LOW] + work[row, r.HIGH]:
            return max(value - work[row, r.LOW], -_MAX_CATCH_UP * scale) / h, 0.0, 0.0, UNBOUNDED
        return min(value - work[row, r.HIGH], _MAX_CATCH_UP * scale) / h, 0.0, -UNBOUNDED, 0.0
    if step.positions_only:
        return 0.0, 0.0, 0.0, 0.0
    if mode == r.SPRING:
        force, damping = _spring(joints, row, past, response, step)
        if damping * h * response < 1e-12:  # The spring is so soft that its force is applied explicitly.
            return 0.0, 0.0, -force * step.force_time, -force * step.force_time
        return force / damping, 1.0 / (step.force_time * damping), -UNBOUNDED, UNBOUNDED
    begin, end = joints.laws[joints.rows[row, r.LAW], 0], joints.laws[joints.rows[row, r.LAW], 1]
    limit = abs(joints.laws[joints.rows[row, r.MAX_EFFORT], 0]) * step.force_time * step.per_newton
    if mode == r.FORCE:
        impulse = _clip(begin * step.force_time * step.per_newton, limit)
        return 0.0, 0.0, impulse, impulse
    if mode == r.POSITION:
        lag = abs(begin - value)
        lag = max(min(lag, _SMALL_LAG * scale), step.share * min(_CATCH_UP * lag, _MAX_CATCH_UP * scale))
        return -(end - begin + math.copysign(lag, begin - value)) / h, 0.0, -limit, limit
    return -(begin + end) / 2 if mode == r.SPEED else 0.0, 0.0, -limit, limit


@called
def assemble_rows(
    joints: JointTables, force: Array, past: Array, motion: Array, mobility: Array, start: int, stop: int, step: RowStep
) -> None:
    """Set up the rows from `start` to `stop`, whose values and Jacobians `measure` has just written.

    The rows are warm-started from `force`, their efforts in the last step, and those impulses are applied to `motion`.
    `past` is the bodies' motion in the last step.
    """
    work, entries = joints.work, joints.entries
    for row in range(unsigned(start), stop):
        for t in range(unsigned(joints.rows[row, r.FIRST_TERM]), joints.rows[row, r.END_TERM]):
            for side in range(2):
                body, at = unsigned(joints.bodies[joints.terms[t, r.JOINT], side]), 6 * side
                set_vector(entries, t, r.RESPONSE + at, vector(entries, t, r.JACOBIAN + at) * motion[body, 3])
                angular = tensor_times(load_row(mobility, body), vector(entries, t, r.JACOBIAN + at + 3))
                set_vector(entries, t, r.RESPONSE + at + 3, angular)
        work[row, r.VALUE], response = work[row, r.SCRATCH], delassus_entry(joints, row, row)
        last_rate, last_effort = (0.0, 0.0) if step.positions_only else (rate(joints, past, row), force[row])
        bias, compliance, lower, upper = _row_law(joints, row, last_rate, response, step)
        lower, upper = (lower, upper) if response > 0.0 else (0.0, 0.0)
        impulse = min(max(last_effort * step.force_time, lower), upper)
        impulse = lower if impulse <= lower + 1e-9 * abs(lower) else impulse
        impulse = upper if impulse >= upper - 1e-9 * abs(upper) else impulse
        work[row, r.BIAS], work[row, r.CURVATURE], work[row, r.AT_BOUND] = bias, 0.0, not lower < impulse < upper
        work[row, r.MIN_IMPULSE], work[row, r.MAX_IMPULSE] = lower, upper
        work[row, r.COMPLIANCE] = compliance + _REDUNDANCY * response
        work[row, r.IMPULSE] = work[row, r.PREVIOUS] = impulse
        apply_impulse(joints, motion, row, impulse)


@inlined
def _has_curvature(joints: JointTables, row: int) -> bool:
    return joints.rows[row, r.MODE] != r.SPRING and joints.rows[row, r.MODE] != r.FRICTION


@inlined
def _curvature(joints: JointTables, motion: Array, row: int, h: float) -> float:
    return (joints.work[row, r.SCRATCH] - joints.work[row, r.VALUE]) / h - rate(joints, motion, row)


@called
def update_curvature(
    joints: JointTables, motion: Array, start: int, stop: int, h: float, repeated: bool, last: bool
) -> tuple[float, bool]:
    """Store the part of each row's rate that its Jacobian misses, which is one round of Newton's method.

    `measure` must have seen the poses to which `motion` leads. Return the largest error of a free row over a step, as a
    share of the row's scale, and whether the round was a line search.

    The method keeps the Jacobian of the start of the step. Across a linkage's dead point that has the wrong sign, and
    leads away from the present branch to the other. So a `repeated` round that finds the errors not even halved, or the
    `last` one if they have grown, goes to the best point on the line of the round before.
    """
    work, worst, before, product, after = joints.work, 0.0, 0.0, 0.0, 0.0
    for row in range(unsigned(start), stop):
        if _has_curvature(joints, row) and not work[row, r.AT_BOUND]:
            old = work[row, r.CHANGE] * h / work[row, r.SCALE] if repeated else 0.0
            new = (_curvature(joints, motion, row, h) - work[row, r.CURVATURE]) * h / work[row, r.SCALE]
            worst, before, product, after = (
                max(worst, abs(new)),
                before + old * old,
                product + old * new,
                after + new**2,
            )
    spread = before - 2 * product + after
    search = before > 0.0 and spread > 0.0 and after > (before if last else before / 4)
    for row in range(unsigned(start), stop):
        if _has_curvature(joints, row):
            change = _curvature(joints, motion, row, h) - work[row, r.CURVATURE]
            work[row, r.CURVATURE] += work[row, r.CHANGE] * (product - after) / spread if search else change
            work[row, r.CHANGE] = 0.0 if search else change
    return worst, search


@inlined
def is_blocked(joints: JointTables, row: int, h: float) -> bool:
    """Return whether a row is a motor that rigid rows stop, so that it moves only by its tiny compliance."""
    mode, slip = joints.rows[row, r.MODE], abs(joints.work[row, r.COMPLIANCE] * joints.work[row, r.IMPULSE])
    threshold = 0.1 * abs(joints.work[row, r.BIAS])
    return mode > r.LIMIT and mode != r.SPRING and slip > threshold > _MIN_MOTION * joints.work[row, r.SCALE] / h


@inlined
def violation(joints: JointTables, row: int) -> float:
    """Return how far a lock or a limit is from holding, at the poses that `measure` last saw."""
    value = joints.work[row, r.SCRATCH]
    if joints.rows[row, r.MODE] > r.LIMIT:
        return 0.0
    return max(joints.work[row, r.LOW] - value, value - joints.work[row, r.HIGH], 0.0)
