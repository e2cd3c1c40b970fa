"""Where a moving wall is. It has turned about a fixed axis, and has then been shifted.

A pose is a row of float64. Contacts are found in the wall's own frame, in which it stands as the scene gives it.
"""

from hpcgran.backend import Vec3, cross, dot, inlined, length, vector
from hpcgran.state import Array

AXIS, CENTRE, SHIFT, COSINE, SINE = 0, 3, 6, 9, 10
PAST, COMING = 11, 15
"""The mean velocity, then the mean rate of turn, over the step that has ended and over the one to come."""
ALLOWANCE = 19
"""How far the wall may shift, then turn, before the neighbour list could miss a pair."""
POSE = 21


@inlined
def turned(poses: Array, wall: int, v: Vec3, sense: float) -> Vec3:
    """From the wall's frame to the world's if `sense` is 1, and back if it is -1."""
    axis, cosine = vector(poses, wall, AXIS), poses[wall, COSINE]
    return v * cosine + cross(axis, v) * (sense * poses[wall, SINE]) + axis * (dot(axis, v) * (1.0 - cosine))


@inlined
def _arm(poses: Array, wall: int, point: Vec3) -> Vec3:
    return point - vector(poses, wall, SHIFT) - vector(poses, wall, CENTRE)


@inlined
def in_wall_frame(poses: Array, wall: int, point: Vec3) -> Vec3:
    return vector(poses, wall, CENTRE) + turned(poses, wall, _arm(poses, wall, point), -1.0)


def in_world(poses: Array, wall: int, point: Vec3) -> Vec3:
    centre = vector(poses, wall, CENTRE)
    return centre + vector(poses, wall, SHIFT) + turned(poses, wall, point - centre, 1.0)


@inlined
def surface_velocity(poses: Array, wall: int, point: Vec3, when: int) -> Vec3:
    """`when` is PAST or COMING."""
    return (
        vector(poses, wall, when) + cross(vector(poses, wall, AXIS), _arm(poses, wall, point)) * poses[wall, when + 3]
    )


@inlined
def widened(poses: Array, wall: int, point: Vec3, reach: float) -> float:
    """A reach from `point` that takes in all of the wall that may come within `reach`."""
    reach += poses[wall, ALLOWANCE]
    lever = length(cross(vector(poses, wall, AXIS), _arm(poses, wall, point))) + reach
    return reach + lever * poses[wall, ALLOWANCE + 1]
