"""The tables of all joints' rows. A row is a law on a sum of terms, and a term measures one joint."""

from typing import NamedTuple

from hpcgran.state import Array

OFFSET, ALIGNMENT, DISTANCE, TWIST, SWING, TURNING = range(6)
"""Terms: from the second point to the first along the second frame's axis j; the first frame's axis i along that;
the distance between the points; the angle about the two z axes; the angle between those; and a rate of turn about
axis j, which has no value."""

JOINT, MEASURE, I, J = range(4)  # noqa: E741
"""Columns of `JointTables.terms`."""

WEIGHT, JACOBIAN, RESPONSE, TRIAL_TURN, ENTRY_ROW = 0, 1, 13, 25, 26
"""Columns of `JointTables.entries`. Then for each body in turn, six values of the Jacobian; and M⁻¹ times those."""

LOCK, LIMIT, FRICTION, POSITION, SPEED, FORCE, SPRING = range(7)
"""Laws."""

FIRST_TERM, LAST_TERM, MODE, LAW, MOST, SKY_START, SKY_PLACE, OWNER, IS_LENGTH, GAUGE, LINK_ROW = range(11)
"""Columns of `JointTables.rows`. LAW and MOST are rows of `laws`, or for a spring its two curves. The row's part of the
skyline has the columns from SKY_START to its own, and column c is at SKY_PLACE + c. OWNER is its joint, and
GAUGE is 1 for the row that gives that joint's coordinate and effort."""

LOW, HIGH, SCALE, VALUE, IMPULSE, PREVIOUS, BIAS, DRIFT, SOFT, LEAST, GREATEST, HELD, STEP, WORK_ROW = range(14)
"""Columns of `JointTables.work`. LOW and HIGH are a lock's value, a spring's rest or the limits. SCALE is the size that
an error is a share of. The rest change in each step. HELD is 1 while the impulse is kept at a bound.
STEP holds whatever was last worked out for the row; after a solve, its error."""


class JointTables(NamedTuple):
    ends: Array
    """(joints, 2) int64: the two bodies. The last row of every array of bodies is the world."""
    frames: Array
    """(joints, 18) float64: in each body's axes, the point, the x axis and the z axis."""
    terms: Array
    entries: Array
    rows: Array
    work: Array
    groups: Array
    """(groups + 1,) int64: the rows that are solved together."""
    skyline: Array
    """The lower triangle of each group's J M⁻¹ Jᵀ, or its factors."""
    laws: Array
    """(n, 2) float64: each law of time at the start and at the end of the step. Row 0 is endless."""
    curves: Array
    """(n, 2) float64. A curve's first row holds its count of points, and those follow."""


class JointHistory(NamedTuple):
    """What the joints remember from step to step."""

    turn: Array
    """(terms,) float64: each angle, with its whole turns."""
    effort: Array
    """(rows,) float64: the last impulse over its time, in mass units."""
