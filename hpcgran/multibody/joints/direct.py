"""Solves a group of rows exactly, so that neither a long chain nor a heavy load slows it.

It is an LDLᵀ factorisation in skyline form, inside an active-set method for the rows that have bounds. Each round
goes towards the solution as far as the bounds allow, so the solver's objective never rises.
"""

from hpcgran.backend import called, inlined, unsigned
from hpcgran.state import Array

from . import rows as r
from .measures import apply_impulse, delassus_entry, rate
from .rows import JointTables

_MOST_ROUNDS = 40
_LEAST_PIVOT = 0.5  # of a row's compliance, which in exact arithmetic is a floor on its pivot


@called
def factorise(joints: JointTables, start: int, stop: int) -> None:
    """The diagonal holds reciprocals. A row that is held is left out."""
    sky, rows = joints.skyline, joints.rows
    for row in range(unsigned(start), stop):
        first, place = unsigned(rows[row, r.SKY_START]), rows[row, r.SKY_PLACE]
        own = sky[place + first : place + row + 1]
        if joints.work[row, r.HELD]:
            for k in range(len(own)):
                own[k] = 0.0
            continue
        for other in range(first, row):
            total, there = 0.0, rows[other, r.SKY_PLACE]
            if not joints.work[other, r.HELD]:
                total = delassus_entry(joints, row, other)
                for k in range(max(first, rows[other, r.SKY_START]), other):
                    total -= sky[unsigned(place + k)] * sky[unsigned(there + k)]
            sky[unsigned(place + other)] = total
        pivot = delassus_entry(joints, row, row) + joints.work[row, r.SOFT]
        for k in range(row - first):
            scaled = own[k] * sky[unsigned(rows[first + k, r.SKY_PLACE] + first + k)]
            pivot, own[k] = pivot - scaled * own[k], scaled
        own[row - first] = 1.0 / max(pivot, _LEAST_PIVOT * joints.work[row, r.SOFT])


@inlined
def _residual(joints: JointTables, motion: Array, row: int) -> float:
    work = joints.work
    return rate(joints, motion, row) + work[row, r.BIAS] + work[row, r.DRIFT] + work[row, r.SOFT] * work[row, r.IMPULSE]


@inlined
def _substitute(joints: JointTables, motion: Array, start: int, stop: int) -> float:
    """Put the change that solves the free rows in their STEP column. Returns the sum of their squared residuals."""
    sky, rows, work, square = joints.skyline, joints.rows, joints.work, 0.0
    for row in range(unsigned(start), stop):
        total, place = 0.0, rows[row, r.SKY_PLACE]
        if not work[row, r.HELD]:
            total = -_residual(joints, motion, row)
            square += total * total
            for k in range(unsigned(rows[row, r.SKY_START]), row):
                total -= sky[unsigned(place + k)] * work[k, r.STEP]
        work[row, r.STEP] = total
    for row in range(unsigned(start), stop):
        work[row, r.STEP] *= sky[unsigned(rows[row, r.SKY_PLACE] + row)]
    for back in range(stop - start):
        row = unsigned(stop - 1 - back)
        step, place = work[row, r.STEP], rows[row, r.SKY_PLACE]
        for k in range(unsigned(rows[row, r.SKY_START]), row):
            work[k, r.STEP] -= sky[unsigned(place + k)] * step
    return square


@inlined
def set_impulse(joints: JointTables, motion: Array, row: int, impulse: float) -> None:
    if impulse != joints.work[row, r.IMPULSE]:
        apply_impulse(joints, motion, row, impulse - joints.work[row, r.IMPULSE])
        joints.work[row, r.IMPULSE] = impulse


@inlined
def _release(joints: JointTables, motion: Array, start: int, stop: int) -> bool:
    """Free the held rows that want to leave their bounds."""
    work, changed = joints.work, False
    for row in range(unsigned(start), stop):
        if work[row, r.HELD] and work[row, r.LEAST] < work[row, r.GREATEST]:
            residual = _residual(joints, motion, row)
            if residual < 0.0 if work[row, r.IMPULSE] <= work[row, r.LEAST] else residual > 0.0:
                work[row, r.HELD], changed = 0.0, True
    return changed


@inlined
def _room(work: Array, row: int) -> float:
    """The share of its step that a row's bounds allow."""
    step, impulse = work[row, r.STEP], work[row, r.IMPULSE]
    if impulse + step > work[row, r.GREATEST]:
        return (work[row, r.GREATEST] - impulse) / step
    return (work[row, r.LEAST] - impulse) / step if impulse + step < work[row, r.LEAST] else 1.0


@called
def solve_group(joints: JointTables, motion: Array, start: int, stop: int) -> float:
    """Its factors must be those of the rows that are free. Returns the sum of the squared residuals that it found."""
    work, square = joints.work, 0.0
    for turn in range(_MOST_ROUNDS):
        square, share, last = max(square, _substitute(joints, motion, start, stop)), 1.0, turn == _MOST_ROUNDS - 1
        for row in range(unsigned(start), stop):
            share = min(share, _room(work, row))
        for row in range(unsigned(start), stop):
            step, room = work[row, r.STEP], _room(work, row)
            if room < 1.0 and (room <= share or last):
                work[row, r.HELD] = 1.0
                set_impulse(joints, motion, row, work[row, r.GREATEST] if step > 0 else work[row, r.LEAST])
            else:
                set_impulse(joints, motion, row, work[row, r.IMPULSE] + step * (1.0 if last else share))
        if share == 1.0 and (last or not _release(joints, motion, start, stop)):
            break
        factorise(joints, start, stop)
    return square


@inlined
def extrapolate_group(joints: JointTables, motion: Array, start: int, stop: int, momentum: float) -> None:
    """Follow the bodies' motion beyond the last iterate, and then come back within the bounds."""
    work = joints.work
    for row in range(unsigned(start), stop):
        before = work[row, r.IMPULSE]
        work[row, r.IMPULSE], work[row, r.PREVIOUS] = before + momentum * (before - work[row, r.PREVIOUS]), before
        inside = min(max(work[row, r.IMPULSE], work[row, r.LEAST]), work[row, r.GREATEST])
        set_impulse(joints, motion, row, before if work[row, r.HELD] else inside)
