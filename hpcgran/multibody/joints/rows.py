"""The layout of the tables that hold the constraint rows of all joints.

A row is one scalar constraint, J v + b + C λ = 0, with bounds on its impulse λ. Its value is a weighted sum of terms,
each of which measures one joint. Only a gear's row has more than one term.
"""

from typing import NamedTuple

from hpcgran.state import Array

OFFSET, ALIGNMENT, DISTANCE, TWIST, SWING, ANGULAR_RATE = range(6)
"""The measures that a term can take between a joint's two frames.

OFFSET is the vector from the second point to the first, along the second frame's axis j. ALIGNMENT is the dot product
of the first frame's axis i with that axis. DISTANCE lies between the points. TWIST is the angle about the two z axes,
and SWING is the angle between them. ANGULAR_RATE is the relative angular velocity about axis j, and has no value.
"""

PINNED = 1
"""The axis i of an OFFSET whose joint holds all three offsets at zero, so that it may take them along any axes."""

JOINT, MEASURE, AXIS_I, AXIS_J = range(4)
"""The columns of `JointTables.terms`: the joint that is measured, the measure, and the two axes that it uses."""

WEIGHT, JACOBIAN, RESPONSE, TRIAL_ANGLE, ENTRY_ROW = 0, 1, 13, 25, 26
"""The columns of `JointTables.entries`, and its width.

WEIGHT is the term's factor in its row. JACOBIAN has six values for each of the two bodies in turn, and RESPONSE has M⁻¹
times those. TRIAL_ANGLE is the angle, with its whole turns, at the poses that were last measured.
"""

LOCK, LIMIT, FRICTION, POSITION, SPEED, FORCE, SPRING = range(7)
"""The modes of a row. LOCK holds a value, LIMIT keeps it in a range, and POSITION, SPEED and FORCE are motors."""

FIRST_TERM, END_TERM, MODE, LAW, MAX_EFFORT, SKYLINE_START, SKYLINE_BASE = range(7)
"""The columns of `JointTables.rows` that define a row.

Its terms run from FIRST_TERM to just before END_TERM. LAW and MAX_EFFORT are rows of `JointTables.laws`, or for a
spring the starts of its elastic and damping curves. The row's part of the skyline has the columns from SKYLINE_START to
the diagonal, and column c is stored at SKYLINE_BASE + c.
"""
OWNER, IS_LENGTH, IS_COORDINATE, LINK_ROW = range(7, 11)
"""The columns of `JointTables.rows` that serve reports, and its width.

OWNER is the row's joint. IS_LENGTH is 1 if its value is a length and not an angle. IS_COORDINATE is 1 for the row that
gives its joint's coordinate and effort.
"""

LOW, HIGH, SCALE, VALUE, IMPULSE, PREVIOUS = range(6)
"""The columns of `JointTables.work` that hold a row's range and state.

LOW and HIGH are the limits or a lock's value, and LOW is also a spring's rest value. SCALE is the size to which an
error is compared. VALUE is measured at the start of the step, and PREVIOUS is the impulse before the last sweep.
"""
BIAS, CURVATURE, COMPLIANCE, MIN_IMPULSE, MAX_IMPULSE, AT_BOUND, SCRATCH, CHANGE, WORK_ROW = range(6, 15)
"""The columns of `JointTables.work` that hold a row's equation for this step, and its width.

CURVATURE is the part of the rate over the step that the Jacobian misses. AT_BOUND is 1 while the impulse is kept at one
of its bounds. SCRATCH is scratch space for whatever was last computed, and after a solve it holds the relative error.
CHANGE is what the last round of Newton's method added to CURVATURE, or zero if that round was a line search.
"""


class JointTables(NamedTuple):
    """The constraint rows of all joints and springs, as flat arrays that kernels read."""

    bodies: Array
    """Each joint's two bodies: (joints, 2) int64. The last row of every array of bodies is the world."""
    frames: Array
    """Each joint's point, x axis and z axis, in the axes of each of its bodies in turn: (joints, 18) float64."""
    terms: Array
    """What each term measures: (terms, 4) int64."""
    entries: Array
    """The weight, Jacobian and response of each term: (terms, ENTRY_ROW) float64."""
    rows: Array
    """The integers of each row: (rows, LINK_ROW) int64."""
    work: Array
    """The reals of each row: (rows, WORK_ROW) float64."""
    groups: Array
    """The first row of each group of rows that are solved together: (groups + 1,) int64."""
    skyline: Array
    """The LDLᵀ factors of each group's J M⁻¹ Jᵀ + C, in skyline storage."""
    laws: Array
    """The value of each law of time at the start and at the end of the step: (n, 2) float64. Row 0 is unbounded."""
    curves: Array
    """The springs' curves, (n, 2) float64. The first row of a curve holds its number of points, and those follow."""


class JointHistory(NamedTuple):
    """What the joints remember from step to step."""

    turn: Array
    """The angle of each term, with its whole turns: (terms,) float64."""
    effort: Array
    """The force or torque of each row in the last step: (rows,) float64, in mass units."""
