"""The work that contacts do on bodies in a substep, summed by its cause, and how well the substep resolves them.

An impulse changes a body's kinetic energy by exactly its product with the mean of the velocities before and after the
substep. The kernels here therefore take rows of that mean motion.
"""

from typing import NamedTuple

from hpcgran.backend import (
    Index,
    Real,
    Row,
    Vec3,
    column,
    dot,
    inlined,
    kernel,
    like,
    minimum,
    positive_part,
    read_rows,
    vector,
    where,
)
from hpcgran.state import Array, Contacts

from . import point_law as law
from . import sphere_law
from .assembly import MAX_PHASE, true_impulse
from .point_law import Points, get_vector


class Work(NamedTuple):
    """The work of a substep, in mass units. Energy that is dissipated counts as positive."""

    supplied: float = 0.0
    """The work of moving walls, prescribed motions, motors and applied forces."""
    friction: float = 0.0
    """The energy that sliding, rolling and spinning have taken."""
    impact: float = 0.0
    """The energy that the normal impulses of rigid contacts have taken."""
    elastic: float = 0.0
    """The energy that springs, limits, compliant contacts and cohesion have taken. They may give it back."""
    impulse: float = 0.0
    """The sum of the normal impulses."""
    unresolved: float = 0.0
    """The sum of each normal impulse times its contact's error in timing over the error that is allowed, up to 2."""
    hasty: float = 0.0
    """The energy that impacts have taken so fast that several fall into one substep, or have given back too early."""
    kinetic_energy: float = 0.0
    """The approximate kinetic energy before the substep, which is the scale of any error."""

    @property
    def gain(self) -> float:
        """The energy that rigid contacts have created. It is negative when they dissipate, as they should."""
        return -(self.friction + self.impact)

    @property
    def released(self) -> float:
        """The energy that all contacts and springs together have given to the bodies."""
        return self.gain - self.elastic


WORK_SUMS = ("sum",) * 7
"""The reductions of a kernel that returns all fields of `Work` but the last."""

_MAX_EARLY = 0.003  # An impulse may act this many diameters before its bodies meet.
_MAX_CLOSING = 0.1  # An impact is hasty if its bodies would have closed by more diameters than this in the substep.


class Resolution(NamedTuple):
    """The scales against which the timing of impulses is judged."""

    per_speed: Real
    """The length of the substep over the mean diameter, in s/m."""
    impact_speed: Real
    """The speed above which a compliant contact is in an impact, and is not merely bearing a load, in m/s."""


@inlined
def _rigid_error(bias: Real, velocity: Vec3, normal: Vec3, scale: Resolution) -> Real:
    """Return the error in timing of a rigid contact that takes an impulse, over the error that is allowed.

    A pair that rebounds turns round early, by half a substep's travel on average. One that is only slowed keeps the
    speed that closes its gap, and the next substep takes that away unless the pair has slid past by then.
    """
    approach = dot(velocity, normal)
    slip = (dot(velocity, velocity) - approach * approach) * (scale.per_speed * scale.per_speed)
    early = positive_part(-approach - bias * like(bias, 0.5)) * scale.per_speed
    return where(bias < 0, early, minimum(bias * scale.per_speed, slip)) * like(bias, 1 / _MAX_EARLY)


@inlined
def _hasty_energy(bias: Real, approach: Real, pressure: Real, loss: Real, scale: Resolution) -> Real:
    """Return a contact's part of `Work.hasty`, given its mean normal velocity, normal impulse and loss of energy."""
    closing, zero = -(approach + approach + bias) * scale.per_speed, like(loss, 0.0)
    returned = pressure * positive_part(-bias) * like(loss, 0.5)
    taken = where(closing > like(loss, _MAX_CLOSING), loss, zero)
    return taken + where(closing > like(loss, 2 * _MAX_EARLY), returned, zero)


@inlined
def _compliant_error(after: Real, mean: Real, phase: Real, scale: Resolution) -> Real:
    """Return the error of a compliant contact over that allowed, given its normal velocity after and its mean one."""
    change = (after - mean) / minimum(phase, like(phase, 1.0)) * like(phase, 2.0)
    struck = mean * mean + change * change > scale.impact_speed * scale.impact_speed
    return where(struck, phase * like(phase, 1 / MAX_PHASE), like(phase, 0.0))


@inlined
def average_body(i: int, before: Array, after: Array, mean: Array) -> float:
    """Write a body's mean motion over a substep, and return its kinetic energy before, as if it were a sphere."""
    for k in range(mean.shape[1]):
        mean[i, k] = (before[i, k] + after[i, k]) * like(after[i, k], 0.5)
    velocity, spin = vector(before, i, 0), vector(before, i, 4)
    return 0.5 * (dot(velocity, velocity) / before[i, 3] + dot(spin, spin) / before[i, 7]) if before[i, 3] else 0.0


@kernel(totals=("sum",))
def average_motion(i: int, before: Array, after: Array, mean: Array) -> tuple[float]:
    """Apply `average_body` to a grain."""
    return (average_body(i, before, after, mean),)


@inlined
def _if_immovable(row: Row, value: Real) -> Real:
    return where(row[3] > 0, like(value, 0.0), value)


@kernel(on_lanes=True, totals=WORK_SUMS)
def sphere_work(
    k: Index, mean: Array, contacts: Contacts, impulse: Array, scale: Resolution, walls_move: bool
) -> tuple[Real, ...]:
    """Return the terms of `Work` for a contact of the sphere pipeline."""
    normal, p = column(contacts.normal, k), column(impulse, k)
    velocity, supplied = sphere_law.contact_motion(mean, contacts, k, normal)[0], like(normal.x, 0.0)
    if walls_move:
        other = read_rows(mean, contacts.second, k)
        supplied = _if_immovable(other, dot(p, Vec3(other[0], other[1], other[2])))
    pressure, error = dot(p, normal), _rigid_error(contacts.bias[k], velocity, normal, scale)
    pressing, unresolved = pressure * dot(velocity, normal), pressure * minimum(error, like(error, 2.0))
    hasty = _hasty_energy(contacts.bias[k], dot(velocity, normal), pressure, -pressing, scale)
    return supplied, pressing - dot(p, velocity), -pressing, like(pressing, 0.0), pressure, unresolved, hasty


@inlined
def work_at_point(points: Points, k: Index, impulse: Array, a: Row, b: Row, scale: Resolution) -> tuple[Real, ...]:
    """Return the terms of `Work` for a manifold point between bodies with these rows of mean motion."""
    normal, p, velocity = (
        column(points.normal, k),
        true_impulse(points, k, impulse),
        law.relative_velocity(points, k, a, b),
    )
    pressing, on_wall = dot(p, normal) * dot(velocity, normal), dot(p, get_vector(points, law.WALL_VELOCITY, k))
    sliding, zero = dot(p, velocity) - pressing, like(pressing, 0.0)
    on_a = dot(p, law.velocity_at(a, get_vector(points, law.ARM, k)))
    on_b = dot(p, law.velocity_at(b, get_vector(points, law.OTHER_ARM, k)))
    if law.has_rolling(points):
        twist = get_vector(points, law.TWIST, k)
        turn_a = dot(twist, law.spin_of(a)) * points.data[law.SHARE, k]
        turn_b = dot(twist, law.spin_of(b)) * points.data[law.OTHER_SHARE, k]
        turn_wall = dot(twist, get_vector(points, law.WALL_SPIN, k))
        sliding, on_a, on_b, on_wall = (
            sliding + turn_a - turn_b - turn_wall,
            on_a + turn_a,
            on_b + turn_b,
            on_wall + turn_wall,
        )
    elastic = where(points.data[law.COMPLIANCE, k] + points.data[law.COHESION, k] > 0, pressing, zero)
    pressure, bias, phase = dot(column(impulse, k), normal), points.bias[k], points.data[law.PHASE, k]
    after = -bias - points.data[law.COMPLIANCE, k] * pressure
    error = where(
        phase > 0,
        _compliant_error(after, dot(velocity, normal), phase, scale),
        _rigid_error(bias, velocity, normal, scale),
    )
    supplied = on_wall + _if_immovable(b, on_b) - _if_immovable(a, on_a)
    unresolved, loss = pressure * minimum(error, like(error, 2.0)), elastic - pressing
    return (
        supplied,
        -sliding,
        loss,
        -elastic,
        pressure,
        unresolved,
        _hasty_energy(bias, dot(velocity, normal), where(phase > 0, zero, pressure), loss, scale),
    )


@kernel(on_lanes=True, totals=WORK_SUMS)
def manifold_work(k: Index, mean: Array, points: Points, impulse: Array, scale: Resolution) -> tuple[Real, ...]:
    """Return the terms of `Work` for a manifold point."""
    return work_at_point(points, k, impulse, read_rows(mean, points.first, k), read_rows(mean, points.second, k), scale)
