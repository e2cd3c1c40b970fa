"""The products with D and Dᵀ for a contact between two spheres, whose lever arms lie along the normal."""

from typing import Any

from hpcgran.backend import Index, Vec3, add_to_rows, combine_rows, cross, inlined, like

from .law import Response

_SIGNS = (-1.0, -1.0, -1.0, 1.0, 1.0, 1.0, 1.0, 1.0)
"""The signs of the second body's row of `Bodies.motion`. It is pushed the other way, but turned the same way."""


@inlined
def contact_motion(motion: Any, contacts: Any, index: Index, normal: Vec3) -> tuple[Vec3, Response]:
    """Return Dᵀ v, the velocity of the first surface relative to the second, and the contact's response."""
    row = combine_rows(motion, contacts.first, contacts.second, index, _SIGNS)
    return Vec3(row[0], row[1], row[2]) - cross(Vec3(row[4], row[5], row[6]), normal), (row[3], row[3] + row[7])


@inlined
def push(motion: Any, contacts: Any, index: Index, normal: Vec3, impulse: Vec3) -> None:
    """Apply a contact's impulse to the motion of both of its spheres: v += M⁻¹ D impulse."""
    turn, zero = cross(impulse, normal), like(normal.x, 0.0)
    change = impulse.x, impulse.y, impulse.z, zero, turn.x, turn.y, turn.z, zero
    add_to_rows(motion, contacts.first, contacts.second, index, _SIGNS, change, True)
