"""The friction law of one contact: the projections onto admissible impulses, and the update that uses them.

Impulses are world vectors that act on the first body, and the normal points from the second body to the first, so there
is no tangent basis. An impulse's normal component is called its pressure, and the rest its shear. No function branches
on the contact, so all of them run on SIMD lanes.
"""

from typing import NamedTuple

from hpcgran.backend import Real, Vec3, dot, inlined, length, like, maximum, minimum, positive_part

Response = tuple[Real, Real]
"""The normal and the tangential diagonal entry of Dᵀ M⁻¹ D, which give a contact's velocity per unit of impulse."""


@inlined
def project(pressure: Real, shear: Vec3, normal: Vec3, friction: Real, onto_cone: bool) -> Vec3:
    """Return an admissible impulse for a trial one, which is given as its normal component and its tangential part.

    With `onto_cone`, the result is the nearest point of the friction cone. Otherwise the normal part is clamped, and
    the tangential part is projected onto the disc that it allows.
    """
    one, size = like(pressure, 1.0), length(shear)
    if onto_cone:
        pressure = maximum(pressure, (pressure + friction * size) / (one + friction * friction))
    pressure = positive_part(pressure)
    return normal * pressure + shear * minimum(friction * pressure / size, one)


@inlined
def clamp_to_yield(impulse: Vec3, normal: Vec3, friction: Real, yield_limit: Real) -> Vec3:
    """Return an admissible impulse whose normal component is at most the one at which the contact yields."""
    pressure = dot(impulse, normal)
    return project(minimum(pressure, yield_limit), impulse - normal * pressure, normal, friction, False)


@inlined
def de_saxce(velocity: Vec3, normal: Vec3, friction: Real) -> Vec3:
    """Return De Saxcé's velocity u + µ |u_t| n. With it in place of u, projection onto the cone gives Coulomb's law."""
    return velocity + normal * (friction * length(velocity - normal * dot(velocity, normal)))


class Relaxation(NamedTuple):
    """The settings for the projected update of one contact."""

    omega: Real
    """The over-relaxation factor ω, which multiplies the step size."""
    smoothing: Real
    """The share λ of an update that is kept."""
    onto_cone: bool
    """True for the convex law, which projects onto the friction cone, and false for Coulomb's law."""


@inlined
def cone_step(response: Response) -> Real:
    """Return the step size 3 / trace(Dᵀ M⁻¹ D). Projecting onto a cone needs one size in all three directions."""
    return like(response[0], 3.0) / (response[0] + response[1] + response[1])


@inlined
def update_impulse(
    impulse: Vec3, velocity: Vec3, normal: Vec3, bias: Real, friction: Real, response: Response, how: Relaxation
) -> Vec3:
    """Return the impulse γ after one projected step: λ project(γ - ω η (u + b n)) + (1 - λ) γ.

    The step size η is `cone_step` for the convex law, and otherwise the inverse of the response in each direction.
    """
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
