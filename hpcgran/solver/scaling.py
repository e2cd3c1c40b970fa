"""What a coarse correction does to one contact: which part of its impulse scales, and how that changes the objective.

Only the true impulse scales, since that is what balances a body's load. A point at its yield force, or at the limit of
its cohesion, bears a force that no load changes. It is left alone, and no other point is scaled past those limits.
Nothing branches on the contact.
"""

from hpcgran.backend import Index, Real, Row, Vec3, column, dot, inlined, like, maximum, set_column, where
from hpcgran.collision.manifold_points import YIELDING
from hpcgran.state import Array

from . import point_law as law
from .assembly import true_impulse
from .point_law import BodyPair, Points

_STICKING = 0.999
"""A contact sticks if the square of its friction is below this share of the square of its limit."""


@inlined
def residual_work(p: Vec3, in_cone: Vec3, n: Vec3, u: Vec3, bias: Real, friction: Real, onto_cone: bool) -> Real:
    """Return the work of an impulse p against the part of the velocity u that is still unsolved. n is the normal.

    `in_cone` is the impulse that the friction cone bounds, which differs from p by the shift for cohesion.
    """
    pressure, bounded, work, one = dot(p, n), dot(in_cone, n), dot(p, u), like(friction, 1.0)
    if not onto_cone:  # Coulomb sliding dissipates even when it is solved, so only its normal part is residual.
        sticks = dot(in_cone, in_cone) < bounded * bounded * (one + friction * friction * like(one, _STICKING))
        work = where(sticks, work, pressure * dot(u, n))
    return work + pressure * bias


@inlined
def scalable_impulse(points: Points, k: Index, impulse: Array) -> Vec3:
    """Return a point's true impulse, or zero if the point is at its yield force or at the limit of its cohesion."""
    pressure = dot(column(impulse, k), column(points.normal, k))
    low = points.data[law.COHESION, k] * like(pressure, 1 - YIELDING)
    high = points.data[law.YIELD_LIMIT, k] * like(pressure, YIELDING)
    within = (pressure > low) & (pressure < high)
    return true_impulse(points, k, impulse) * where(within, like(pressure, 1.0), like(pressure, 0.0))


@inlined
def point_work(points: Points, k: Index, impulse: Array, a: Row, b: Row, onto_cone: bool) -> Real:
    """Return the `residual_work` of a point's scalable impulse, between bodies with these rows of motion."""
    normal, velocity, unknown = column(points.normal, k), law.relative_velocity(points, k, a, b), column(impulse, k)
    bias = points.bias[k] + points.data[law.COMPLIANCE, k] * dot(unknown, normal)
    p = scalable_impulse(points, k, impulse)
    return residual_work(p, unknown, normal, velocity, bias, points.friction[k], onto_cone)


@inlined
def spring_energy(points: Points, k: Index, p: Vec3) -> Real:
    """Return twice the energy that an impulse p stores in a point's compliance, which acts along its normal."""
    pressure = dot(p, column(points.normal, k))
    return points.data[law.COMPLIANCE, k] * pressure * pressure


@inlined
def scale_point(points: Points, k: Index, impulse: Array, phi: Real) -> Vec3:
    """Scale a point's scalable impulse by 1 + phi, as far as its limits allow.

    Return the change, which the caller applies to the bodies.
    """
    normal, change = column(points.normal, k), scalable_impulse(points, k, impulse) * phi
    pressure, rise = dot(column(impulse, k), normal), dot(change, normal)
    room, size = where(rise > 0, points.data[law.YIELD_LIMIT, k] - pressure, pressure), maximum(rise, -rise)
    change = change * where(size > maximum(room, like(room, 0.0)), room / size, like(room, 1.0))
    set_column(impulse, k, column(impulse, k) + change)
    return change


@inlined
def scale_and_apply(points: Points, k: Index, impulse: Array, pair: BodyPair, phi: Real) -> BodyPair:
    """Scale a point's impulse, and the twist that balances its moment, by 1 + phi. Return the pair after the change."""
    pair = law.apply_impulse(points, k, pair, scale_point(points, k, impulse, phi))
    if law.has_rolling(points):
        twist = law.get_vector(points, law.TWIST, k)
        law.put_vector(points, law.TWIST, k, twist + twist * phi)
        pair = law.apply_twist(points, k, pair, twist * phi)
    return pair
