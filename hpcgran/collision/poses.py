"""The pose of a wall under prescribed motion: a rotation about a fixed axis, followed by a translation.

A pose is a row of float64. Contacts are found in the wall's own frame, in which it stands as the scene gives it.
"""

from hpcgran.backend import Vec3, cross, dot, inlined, length, vector
from hpcgran.state import Array

AXIS, CENTRE, SHIFT, COSINE, SINE = 0, 3, 6, 9, 10
"""The first columns of a pose.

AXIS is the unit axis of rotation, CENTRE a point on that axis and SHIFT the translation, both in m. COSINE and SINE are
those of the angle.
"""

LAST_STEP, NEXT_STEP = 11, 15
"""The columns of a wall's mean motion over the step that has ended (LAST_STEP) and over the next one (NEXT_STEP).

Each holds a velocity, in m/s, and then a rate of rotation about the axis, in rad/s.
"""

ALLOWANCE = 19
"""The two columns for how far a wall may move, in m, and turn, in rad, before the neighbour list could miss a pair."""

POSE_ROW = 21
"""The width of a pose's row."""


@inlined
def turned(poses: Array, wall: int, v: Vec3, sense: float) -> Vec3:
    """Rotate a vector from a wall's frame to the world frame if `sense` is 1, and back if it is -1."""
    axis, cosine = vector(poses, wall, AXIS), poses[wall, COSINE]
    return v * cosine + cross(axis, v) * (sense * poses[wall, SINE]) + axis * (dot(axis, v) * (1.0 - cosine))


@inlined
def _arm(poses: Array, wall: int, point: Vec3) -> Vec3:
    """Return the vector to a point of the world frame from the wall's centre of rotation, as it now stands."""
    return point - vector(poses, wall, SHIFT) - vector(poses, wall, CENTRE)


@inlined
def in_wall_frame(poses: Array, wall: int, point: Vec3) -> Vec3:
    """Transform a point from the world frame to a wall's own frame."""
    return vector(poses, wall, CENTRE) + turned(poses, wall, _arm(poses, wall, point), -1.0)


def in_world(poses: Array, wall: int, point: Vec3) -> Vec3:
    """Transform a point from a wall's own frame to the world frame. Kernels cannot call this function."""
    centre = vector(poses, wall, CENTRE)
    return centre + vector(poses, wall, SHIFT) + turned(poses, wall, point - centre, 1.0)


@inlined
def surface_velocity(poses: Array, wall: int, point: Vec3, when: int) -> Vec3:
    """Return the velocity, in m/s, of a moving wall at a point of the world frame. `when` is LAST_STEP or NEXT_STEP."""
    per_radian = cross(vector(poses, wall, AXIS), _arm(poses, wall, point))
    return vector(poses, wall, when) + per_radian * poses[wall, when + 3]


@inlined
def swept_reach(poses: Array, wall: int, point: Vec3, reach: float) -> float:
    """Return `reach` enlarged to cover all of a wall that may come within it of `point`, given the wall's allowance."""
    reach += poses[wall, ALLOWANCE]
    lever = length(cross(vector(poses, wall, AXIS), _arm(poses, wall, point))) + reach
    return reach + lever * poses[wall, ALLOWANCE + 1]
