"""Solves a group of constraint rows exactly, so that neither a long chain nor a heavy load slows convergence.

The method is an LDLᵀ factorisation in skyline form, inside an active-set method for the rows that have bounds. Each
round goes towards the solution as far as the bounds allow, so the solver's objective never rises.
"""

from hpcgran.backend import called, inlined, unsigned
from hpcgran.state import Array

from . import rows as r
from .measures import apply_impulse, delassus_entry, rate
from .rows import JointTables

_MAX_ROUNDS = 40
_MIN_PIVOT = 0.5
"""The smallest pivot, as a share of the row's compliance. In exact arithmetic no pivot is below the compliance."""


@called
def factorise(joints: JointTables, start: int, stop: int) -> None:
    """Write the LDLᵀ factors of the rows from `start` to `stop` to the skyline, with reciprocals on the diagonal.

    Rows that are at a bound are left out.
    """
    skyline, rows = joints.skyline, joints.rows
    for row in range(unsigned(start), stop):
        first, base = unsigned(rows[row, r.SKYLINE_START]), rows[row, r.SKYLINE_BASE]
        entries = skyline[base + first : base + row + 1]
        if joints.work[row, r.AT_BOUND]:
            for k in range(len(entries)):
                entries[k] = 0.0
            continue
        for other in range(first, row):
            total, other_base = 0.0, rows[other, r.SKYLINE_BASE]
            if not joints.work[other, r.AT_BOUND]:
                total = delassus_entry(joints, row, other)
                for k in range(max(first, rows[other, r.SKYLINE_START]), other):
                    total -= skyline[unsigned(base + k)] * skyline[unsigned(other_base + k)]
            skyline[unsigned(base + other)] = total
        pivot = delassus_entry(joints, row, row) + joints.work[row, r.COMPLIANCE]
        for k in range(row - first):
            scaled = entries[k] * skyline[unsigned(rows[first + k, r.SKYLINE_BASE] + first + k)]
            pivot, entries[k] = pivot - scaled * entries[k], scaled
        entries[row - first] = 1.0 / max(pivot, _MIN_PIVOT * joints.work[row, r.COMPLIANCE])


@inlined
def _residual(joints: JointTables, motion: Array, row: int) -> float:
    work = joints.work
    velocity = rate(joints, motion, row) + work[row, r.BIAS] + work[row, r.CURVATURE]
    return velocity + work[row, r.COMPLIANCE] * work[row, r.IMPULSE]


@inlined
def _substitute(joints: JointTables, motion: Array, start: int, stop: int) -> float:
    """Write the impulse changes that solve the free rows to SCRATCH, and return their sum of squared residuals."""
    skyline, rows, work, square = joints.skyline, joints.rows, joints.work, 0.0
    for row in range(unsigned(start), stop):
        total, base = 0.0, rows[row, r.SKYLINE_BASE]
        if not work[row, r.AT_BOUND]:
            total = -_residual(joints, motion, row)
            square += total * total
            for k in range(unsigned(rows[row, r.SKYLINE_START]), row):
                total -= skyline[unsigned(base + k)] * work[k, r.SCRATCH]
        work[row, r.SCRATCH] = total
    for row in range(unsigned(start), stop):
        work[row, r.SCRATCH] *= skyline[unsigned(rows[row, r.SKYLINE_BASE] + row)]
    for back in range(stop - start):
        row = unsigned(stop - 1 - back)
        step, base = work[row, r.SCRATCH], rows[row, r.SKYLINE_BASE]
        for k in range(unsigned(rows[row, r.SKYLINE_START]), row):
            work[k, r.SCRATCH] -= skyline[unsigned(base + k)] * step
    return square


@inlined
def set_impulse(joints: JointTables, motion: Array, row: int, impulse: float) -> None:
    """Set a row's impulse, and apply the change to the motion of its bodies."""
    if impulse != joints.work[row, r.IMPULSE]:
        apply_impulse(joints, motion, row, impulse - joints.work[row, r.IMPULSE])
        joints.work[row, r.IMPULSE] = impulse


@inlined
def _release_rows(joints: JointTables, motion: Array, start: int, stop: int) -> bool:
    """Free the rows whose residuals pull them away from their bounds, and return whether there were any."""
    work, changed = joints.work, False
    for row in range(unsigned(start), stop):
        if work[row, r.AT_BOUND] and work[row, r.MIN_IMPULSE] < work[row, r.MAX_IMPULSE]:
            residual = _residual(joints, motion, row)
            if residual < 0.0 if work[row, r.IMPULSE] <= work[row, r.MIN_IMPULSE] else residual > 0.0:
                work[row, r.AT_BOUND], changed = 0.0, True
    return changed


@inlined
def _allowed_share(work: Array, row: int) -> float:
    """Return the share of the change in its SCRATCH column that a row's bounds allow."""
    step, impulse = work[row, r.SCRATCH], work[row, r.IMPULSE]
    if impulse + step > work[row, r.MAX_IMPULSE]:
        return (work[row, r.MAX_IMPULSE] - impulse) / step
    return (work[row, r.MIN_IMPULSE] - impulse) / step if impulse + step < work[row, r.MIN_IMPULSE] else 1.0


@called
def solve_group(joints: JointTables, motion: Array, start: int, stop: int) -> float:
    """Solve the rows from `start` to `stop` within their bounds, and update `motion`.

    The skyline must hold the factors of the rows that are free, and it does so again afterwards. Return the largest sum
    of squared residuals with which a round began.
    """
    work, square = joints.work, 0.0
    for attempt in range(_MAX_ROUNDS):
        square, share, last = max(square, _substitute(joints, motion, start, stop)), 1.0, attempt == _MAX_ROUNDS - 1
        for row in range(unsigned(start), stop):
            share = min(share, _allowed_share(work, row))
        for row in range(unsigned(start), stop):
            step, allowed = work[row, r.SCRATCH], _allowed_share(work, row)
            if allowed < 1.0 and (allowed <= share or last):
                work[row, r.AT_BOUND] = 1.0
                set_impulse(joints, motion, row, work[row, r.MAX_IMPULSE] if step > 0 else work[row, r.MIN_IMPULSE])
            else:
                set_impulse(joints, motion, row, work[row, r.IMPULSE] + step * (1.0 if last else share))
        if share == 1.0 and (last or not _release_rows(joints, motion, start, stop)):
            break
        factorise(joints, start, stop)
    return square


@inlined
def extrapolate_group(joints: JointTables, motion: Array, start: int, stop: int, momentum: float) -> None:
    """Extrapolate a group's impulses by `momentum`, as `motion` already has been, and bring them back within bounds."""
    work = joints.work
    for row in range(unsigned(start), stop):
        before = work[row, r.IMPULSE]
        work[row, r.IMPULSE], work[row, r.PREVIOUS] = before + momentum * (before - work[row, r.PREVIOUS]), before
        inside = min(max(work[row, r.IMPULSE], work[row, r.MIN_IMPULSE]), work[row, r.MAX_IMPULSE])
        set_impulse(joints, motion, row, before if work[row, r.AT_BOUND] else inside)
