"""The contact law: what one contact does to two spheres.

Impulses are world vectors that act on the first body, and the normal points from the second body to the
first, so there is no tangent basis. Every function is free of branches that depend on the contact.
"""

from typing import Any, NamedTuple

from hpcgran.backend import (
    Index,
    Real,
    Vec3,
    add_to_rows,
    combine_rows,
    cross,
    dot,
    inlined,
    length,
    like,
    maximum,
    minimum,
    positive_part,
)

_SIGNS = (-1.0, -1.0, -1.0, 1.0, 1.0, 1.0, 1.0, 1.0)
"""How the second body's row of `Bodies.motion` enters: it is pushed the other way, but turned the same way."""


@inlined
def contact_motion(motion: Any, contacts: Any, index: Index, normal: Vec3) -> tuple[Vec3, tuple[Real, Real]]:
    """Dᵀ v, the first surface's velocity relative to the second; and the normal and tangential entries of
    Dᵀ M⁻¹ D, which for spheres is diagonal."""
    row = combine_rows(motion, contacts.first, contacts.second, index, _SIGNS)
    return Vec3(row[0], row[1], row[2]) - cross(Vec3(row[4], row[5], row[6]), normal), (row[3], row[3] + row[7])


@inlined
def push(motion: Any, contacts: Any, index: Index, normal: Vec3, impulse: Vec3) -> None:
    """v += M⁻¹ D impulse"""
    turn, zero = cross(impulse, normal), like(normal.x, 0.0)
    change = impulse.x, impulse.y, impulse.z, zero, turn.x, turn.y, turn.z, zero
    add_to_rows(motion, contacts.first, contacts.second, index, _SIGNS, change, True)


@inlined
def project(pressure: Real, shear: Vec3, normal: Vec3, friction: Real, onto_cone: bool) -> Vec3:
    """An admissible impulse from a trial one, given as its normal size and its tangential part.

    `onto_cone` gives the nearest point of the friction cone. Otherwise the normal part is clamped and the
    tangential part is projected onto the disc that it allows.
    """
    one, size = like(pressure, 1.0), length(shear)
    if onto_cone:
        pressure = maximum(pressure, (pressure + friction * size) / (one + friction * friction))
    pressure = positive_part(pressure)
    return normal * pressure + shear * minimum(friction * pressure / size, one)


@inlined
def capped(impulse: Vec3, normal: Vec3, friction: Real, ceiling: Real) -> Vec3:
    """An admissible impulse, with no more pressure than that at which the contact yields."""
    pressure = dot(impulse, normal)
    return project(minimum(pressure, ceiling), impulse - normal * pressure, normal, friction, False)


@inlined
def de_saxce(velocity: Vec3, normal: Vec3, friction: Real) -> Vec3:
    """u + mu |u_t| n. With this in place of u, projection onto the cone gives Coulomb's law."""
    return velocity + normal * (friction * length(velocity - normal * dot(velocity, normal)))


class Relaxation(NamedTuple):
    omega: Real
    smoothing: Real
    """lambda: the share of an update that is kept."""
    onto_cone: bool


@inlined
def cone_step(response: tuple[Real, Real]) -> Real:
    """3 / trace(Dᵀ M⁻¹ D). Projecting onto a cone needs one step size in all three directions."""
    return like(response[0], 3.0) / (response[0] + response[1] + response[1])


@inlined
def update(
    impulse: Vec3,
    velocity: Vec3,
    normal: Vec3,
    bias: Real,
    friction: Real,
    response: tuple[Real, Real],
    how: Relaxation,
) -> Vec3:
    """lambda project(impulse - omega eta (velocity + bias normal)) + (1 - lambda) impulse"""
    if how.onto_cone:
        normal_step = shear_step = cone_step(response) * how.omega
    else:
        normal_step, shear_step = how.omega / response[0], how.omega / response[1]
    pressure, approach = dot(impulse, normal), dot(velocity, normal)
    shear = impulse - velocity * shear_step - normal * (pressure - approach * shear_step)
    result = project(pressure - (approach + bias) * normal_step, shear, normal, friction, how.onto_cone)
    if how.smoothing < 1:
        result = impulse + (result - impulse) * how.smoothing
    return result
