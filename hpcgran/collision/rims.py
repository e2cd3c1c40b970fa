"""The nearest point of the rim in which a hole cuts a revolved wall.

A rim is made of arcs, each of which lies on one edge of the profile. An arc's row of `Walls.shape` starts as that
edge's does. Seen along z it is part of the hole's circle, and its height follows the edge.
"""

import math

from hpcgran.backend import Vec3, called, dot, inlined
from hpcgran.state import Array

HOLE_X, HOLE_Y, HOLE_RADIUS, FIRST_ANGLE, LAST_ANGLE, SHAPE_ROW = range(6, 12)
"""The columns of `Walls.shape` that only an arc uses, and the width of the row.

They hold the hole's axis and radius, in m, and the arc's range of angles about that axis, in rad. The angles are equal
if the edge is vertical, and the arc is then a vertical line.
"""

_BISECTIONS = 30
"""This many bisections find the nearest point of an arc to 1e-9 of its length."""


@inlined
def _on_rim(shape: Array, arc: int, angle: float, height: float) -> tuple[Vec3, Vec3]:
    """Return an arc's point at an angle, or a vertical line's point nearest `height`, and its tangent there."""
    out_x, out_y = shape[arc, HOLE_RADIUS] * math.cos(angle), shape[arc, HOLE_RADIUS] * math.sin(angle)
    x, y, r0, z0, z1 = (
        shape[arc, HOLE_X] + out_x,
        shape[arc, HOLE_Y] + out_y,
        shape[arc, 0],
        shape[arc, 1],
        shape[arc, 3],
    )
    if shape[arc, FIRST_ANGLE] == shape[arc, LAST_ANGLE]:
        return Vec3(x, y, min(max(height, min(z0, z1)), max(z0, z1))), Vec3(0.0, 0.0, 0.0)
    from_x, from_y, slope = x - shape[arc, 4], y - shape[arc, 5], (z1 - z0) / (shape[arc, 2] - r0)
    r = math.sqrt(from_x * from_x + from_y * from_y + 1e-300)
    return Vec3(x, y, z0 + slope * (r - r0)), Vec3(-out_y, out_x, slope * (from_y * out_x - from_x * out_y) / r)


@called
def nearest_on_rim(shape: Array, arc: int, centre: Vec3) -> Vec3:
    """Return the point of an arc that is nearest `centre`."""
    low, high, point = shape[arc, FIRST_ANGLE], shape[arc, LAST_ANGLE], centre
    for _ in range(_BISECTIONS if low < high else 1):
        middle = (low + high) / 2
        point, tangent = _on_rim(shape, arc, middle, centre.z)
        low, high = (middle, high) if dot(centre - point, tangent) > 0.0 else (low, middle)
    return point


@inlined
def is_near_rim(shape: Array, arc: int, centre: Vec3, reach: float) -> bool:
    """Return whether an arc is within `reach` of `centre`."""
    x, y = centre.x - shape[arc, HOLE_X], centre.y - shape[arc, HOLE_Y]
    if abs(math.sqrt(x * x + y * y) - shape[arc, HOLE_RADIUS]) >= reach:
        return False
    away = centre - nearest_on_rim(shape, arc, centre)
    return dot(away, away) < reach * reach
