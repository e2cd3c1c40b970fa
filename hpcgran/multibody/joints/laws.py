"""What each row asks of the coming step: a bias on its rate, a compliance, and bounds on its impulse."""

import math
from typing import NamedTuple

from hpcgran.backend import called, inlined, load_row, set_vector, unsigned, vector
from hpcgran.solver.assembly import implicitness
from hpcgran.solver.point_law import tensor_times
from hpcgran.state import Array

from . import rows as r
from .measures import apply_impulse, delassus_entry, rate
from .rows import JointTables

ENDLESS = 1e200

_REDUNDANCY = 1e-9  # compliance over a row's own response: it shares a load evenly among rows that repeat each other
_MOST_RECOVERY, _MOST_CATCH_UP = 0.2, 0.05  # of a row's scale, in a step: of an error, and of a motor's lag
_BLOCKED = 1e-7  # of its scale: a motor that is asked for less in a step is only giving by its compliance
_CATCH_UP, _NEARLY = 0.1, 1e-4  # the share of its lag that a motor makes up in a step; or all, if it is this small


class RowStep(NamedTuple):
    h: float
    kick: float
    """The time for which forces act: half of the first step, which makes the motion of joints second order."""
    positions_only: bool
    """True to correct positions, when only locks and limits act."""
    per_newton: float
    """In mass units."""


@inlined
def _along_curve(curves: Array, start: int, x: float) -> tuple[float, float]:
    """The value, and the slope or zero."""
    k = start + 1
    while k < start + curves[start, 0] - 1 and x > curves[k + 1, 0]:
        k += 1
    slope = (curves[k + 1, 1] - curves[k, 1]) / (curves[k + 1, 0] - curves[k, 0])
    return curves[k, 1] + slope * (x - curves[k, 0]), max(slope, 0.0)


@inlined
def _spring(joints: JointTables, row: int, past: float, response: float, step: RowStep) -> tuple[float, float]:
    """The effort against the row if it stops, and the effort for each unit of its rate."""
    stretch, elastic, h = joints.work[row, r.VALUE] - joints.work[row, r.LOW], joints.rows[row, r.LAW], step.h
    force, stiffness = _along_curve(joints.curves, elastic, stretch)
    stiffness = max(stiffness, _along_curve(joints.curves, elastic, stretch + h * past)[1])
    drag, damping = _along_curve(joints.curves, joints.rows[row, r.MOST], past)
    force, stiffness = force * step.per_newton, stiffness * step.per_newton
    drag, damping = drag * step.per_newton, damping * step.per_newton
    damping *= 0.5 + 0.5 * implicitness(h * damping * response)
    return force + drag - damping * past, implicitness(h * h * stiffness * response) * h * stiffness + damping


@inlined
def _clip(value: float, most: float) -> float:
    return min(max(value, -most), most)


@inlined
def _demand(
    joints: JointTables, row: int, past: float, response: float, step: RowStep
) -> tuple[float, float, float, float]:
    """The bias, the compliance, and the least and greatest impulse."""
    work, mode, h = joints.work, joints.rows[row, r.MODE], step.h
    value, scale = work[row, r.VALUE], work[row, r.SCALE]
    if mode == r.LOCK:
        return _clip(value - work[row, r.LOW], _MOST_RECOVERY * scale) / h, 0.0, -ENDLESS, ENDLESS
    if mode == r.LIMIT:  # whichever is nearer
        if 2 * (value + h * past) < work[row, r.LOW] + work[row, r.HIGH]:
            return max(value - work[row, r.LOW], -_MOST_CATCH_UP * scale) / h, 0.0, 0.0, ENDLESS
        return min(value - work[row, r.HIGH], _MOST_CATCH_UP * scale) / h, 0.0, -ENDLESS, 0.0
    if step.positions_only:
        return 0.0, 0.0, 0.0, 0.0
    if mode == r.SPRING:
        force, drag = _spring(joints, row, past, response, step)
        if drag * h * response < 1e-12:
            return 0.0, 0.0, -force * step.kick, -force * step.kick
        return force / drag, 1.0 / (step.kick * drag), -ENDLESS, ENDLESS
    now, soon = joints.laws[joints.rows[row, r.LAW], 0], joints.laws[joints.rows[row, r.LAW], 1]
    most = abs(joints.laws[joints.rows[row, r.MOST], 0]) * step.kick * step.per_newton
    if mode == r.FORCE:
        impulse = _clip(now * step.kick * step.per_newton, most)
        return 0.0, 0.0, impulse, impulse
    if mode == r.POSITION:
        lag = max(min(abs(now - value), _NEARLY * scale), min(_CATCH_UP * abs(now - value), _MOST_CATCH_UP * scale))
        return -(soon - now + math.copysign(lag, now - value)) / h, 0.0, -most, most
    return -(now + soon) / 2 if mode == r.SPEED else 0.0, 0.0, -most, most


@called
def assemble_rows(
    joints: JointTables,
    effort: Array,
    past: Array,
    motion: Array,
    mobility: Array,
    start: int,
    stop: int,
    step: RowStep,
) -> None:
    """After `measure`. It applies the last step's efforts to `motion`. `past` is the last step's motion."""
    work, entries = joints.work, joints.entries
    for row in range(unsigned(start), stop):
        for t in range(unsigned(joints.rows[row, r.FIRST_TERM]), joints.rows[row, r.LAST_TERM]):
            for side in range(2):
                body, at = unsigned(joints.ends[joints.terms[t, r.JOINT], side]), 6 * side
                set_vector(entries, t, r.RESPONSE + at, vector(entries, t, r.JACOBIAN + at) * motion[body, 3])
                set_vector(
                    entries,
                    t,
                    r.RESPONSE + at + 3,
                    tensor_times(load_row(mobility, body), vector(entries, t, r.JACOBIAN + at + 3)),
                )
        work[row, r.VALUE], response = work[row, r.STEP], delassus_entry(joints, row, row)
        last_rate, last_effort = (0.0, 0.0) if step.positions_only else (rate(joints, past, row), effort[row])
        bias, soft, least, greatest = _demand(joints, row, last_rate, response, step)
        least, greatest = (least, greatest) if response > 0.0 else (0.0, 0.0)
        impulse = min(max(last_effort * step.kick, least), greatest)
        impulse = least if impulse <= least + 1e-9 * abs(least) else impulse
        impulse = greatest if impulse >= greatest - 1e-9 * abs(greatest) else impulse
        work[row, r.BIAS], work[row, r.SOFT], work[row, r.DRIFT] = bias, soft + _REDUNDANCY * response, 0.0
        work[row, r.LEAST], work[row, r.GREATEST], work[row, r.HELD] = least, greatest, not least < impulse < greatest
        work[row, r.IMPULSE] = work[row, r.PREVIOUS] = impulse
        apply_impulse(joints, motion, row, impulse)


@called
def follow_curvature(joints: JointTables, motion: Array, start: int, stop: int, h: float) -> float:
    """After `measure` at the poses that `motion` leads to: add to each rate what its Jacobian misses.

    Returns the largest change in that over a step, as a share of its row's scale.
    """
    work, change = joints.work, 0.0
    for row in range(unsigned(start), stop):
        if joints.rows[row, r.MODE] != r.SPRING and joints.rows[row, r.MODE] != r.FRICTION:
            drift = (work[row, r.STEP] - work[row, r.VALUE]) / h - rate(joints, motion, row)
            if not work[row, r.HELD]:
                change = max(change, abs(drift - work[row, r.DRIFT]) * h / work[row, r.SCALE])
            work[row, r.DRIFT] = drift
    return change


@inlined
def is_blocked(joints: JointTables, row: int, h: float) -> bool:
    """Return whether a row is a motor that rigid rows stop, so that it moves only by its tiny compliance."""
    mode, slip = joints.rows[row, r.MODE], abs(joints.work[row, r.SOFT] * joints.work[row, r.IMPULSE])
    asked = 0.1 * abs(joints.work[row, r.BIAS])
    return mode > r.LIMIT and mode != r.SPRING and slip > asked > _BLOCKED * joints.work[row, r.SCALE] / h


@inlined
def violation(joints: JointTables, row: int) -> float:
    """Return how far a lock or a limit is from holding, at the poses that `measure` last saw."""
    value = joints.work[row, r.STEP]
    if joints.rows[row, r.MODE] > r.LIMIT:
        return 0.0
    return max(joints.work[row, r.LOW] - value, value - joints.work[row, r.HIGH], 0.0)
