"""The contact law for bodies of any shape, which adds lever arms, inertia tensors and further material laws to `law`.

Compliance is a term on the diagonal, yield is an upper limit on the normal impulse, and rolling and spinning friction
are two more projections. The unknown is the true impulse plus the greatest impulse of cohesion along the normal, so
that it stays in the plain friction cone. As in a body's row of motion, a spin is an angular velocity times the body's
radius, and arms are divided by that radius. A twist is the angular impulse of rolling and spinning friction, divided by
the pair's reduced radius. Nothing branches on the contact.
"""

from typing import NamedTuple

from hpcgran.backend import (
    Index,
    Real,
    Row,
    Vec3,
    cross,
    dot,
    inlined,
    length,
    like,
    maximum,
    minimum,
    positive_part,
    read_rows,
    write_rows,
)
from hpcgran.state import Array

from .law import Relaxation, Response, clamp_to_yield, project

ARM, OTHER_ARM, WALL_VELOCITY = 0, 3, 6
"""The first rows of three vectors in `Points.data`: the two bodies' lever arms, and a wall's surface velocity."""
COUPLING, NORMAL_RESPONSE, SHEAR_RESPONSE, COMPLIANCE, YIELD_LIMIT, COHESION, PREVIOUS = 9, 12, 13, 14, 15, 16, 17
"""The rows of `Points.data` that hold a point's response and material law.

COUPLING is the vector of velocity that a unit normal impulse gives. The two responses are the inverse step sizes, and
the normal one includes the diagonal term COMPLIANCE. YIELD_LIMIT is the greatest normal impulse, COHESION is the shift
for cohesion, and PREVIOUS is the vector of impulse before the last sweep.
"""
STRUCK_BIAS, PHASE = 20, 21
"""The rows of `Points.data` with the bias that a point gets once it takes an impulse, and with the radians of a
compliant contact's cycle that the substep spans."""
ROLLING, SPINNING, TWIST_RESPONSE, SHARE, OTHER_SHARE, WALL_SPIN, TWIST, PREVIOUS_TWIST = 22, 23, 24, 25, 26, 27, 30, 33
"""The rows of `Points.data` that exist only with rolling or spinning friction.

They hold the two coefficients, the inverse step size of the twist, and the reduced radius over each body's own. Three
vectors follow: a wall's angular velocity times the reduced radius, the twist, and the twist before the last sweep.
"""
PLAIN_ROWS, ROLLING_ROWS = 22, 36
"""The number of rows of `Points.data`, without and with rolling or spinning friction."""


class Points(NamedTuple):
    """The constraints of c manifold points. The first five fields are the same as those of `Contacts`."""

    first: Array
    second: Array
    normal: Array
    bias: Array
    friction: Array
    data: Array
    """The rows that this module's constants name: (PLAIN_ROWS or ROLLING_ROWS, c) real."""
    mobility: Array
    """Each body's radius² times its inverse inertia tensor, as xx, yy, zz, yz, xz, xy: (bodies, 8) real."""


@inlined
def get_vector(points: Points, row: int, k: Index) -> Vec3:
    """Return the vector of point k that starts in this row of `points.data`."""
    return Vec3(points.data[row, k], points.data[row + 1, k], points.data[row + 2, k])


@inlined
def put_vector(points: Points, row: int, k: Index, value: Vec3) -> None:
    """Write the vector of point k that starts in this row of `points.data`."""
    points.data[row, k], points.data[row + 1, k], points.data[row + 2, k] = value.x, value.y, value.z


@inlined
def has_rolling(points: Points) -> bool:
    """Return whether the points have the rows for rolling and spinning friction."""
    return len(points.data) > PLAIN_ROWS


@inlined
def tensor_times(tensor: Row, v: Vec3) -> Vec3:
    """Return a symmetric tensor, given as xx, yy, zz, yz, xz, xy, times a vector."""
    xx, yy, zz, yz, xz, xy = tensor[0], tensor[1], tensor[2], tensor[3], tensor[4], tensor[5]
    return Vec3(xx * v.x + xy * v.y + xz * v.z, xy * v.x + yy * v.y + yz * v.z, xz * v.x + yz * v.y + zz * v.z)


@inlined
def spin_of(row: Row) -> Vec3:
    """Return the radius times the angular velocity from a body's row of motion."""
    return Vec3(row[4], row[5], row[6])


@inlined
def velocity_at(row: Row, arm: Vec3) -> Vec3:
    """Return the velocity of a point on a body, from the body's row of motion and the lever arm over its radius."""
    return Vec3(row[0], row[1], row[2]) + cross(spin_of(row), arm)


@inlined
def after_impulse(row: Row, mobility: Row, impulse: Vec3, moment: Vec3) -> Row:
    """Return a body's row of motion after an impulse, and an angular impulse divided by the body's radius."""
    v, s = Vec3(row[0], row[1], row[2]) + impulse * row[3], spin_of(row) + tensor_times(mobility, moment)
    return v.x, v.y, v.z, row[3], s.x, s.y, s.z, row[7]


class BodyPair(NamedTuple):
    """The two bodies of a contact: their rows of motion, `a` and `b`, and their rows of `Points.mobility`."""

    a: Row
    b: Row
    mobility_a: Row
    mobility_b: Row


@inlined
def read_pair(motion: Array, points: Points, k: Index) -> BodyPair:
    """Return the rows of motion and mobility of the two bodies of point k."""
    a, b = read_rows(motion, points.first, k), read_rows(motion, points.second, k)
    return BodyPair(a, b, read_rows(points.mobility, points.first, k), read_rows(points.mobility, points.second, k))


@inlined
def write_pair(motion: Array, points: Points, k: Index, pair: BodyPair) -> None:
    """Write the pair's rows of motion back to the two bodies of point k."""
    write_rows(motion, points.first, k, pair.a)
    write_rows(motion, points.second, k, pair.b)


@inlined
def relative_velocity(points: Points, k: Index, a: Row, b: Row) -> Vec3:
    """Return the first surface's velocity relative to the second at point k, for bodies with these rows of motion."""
    own, other = velocity_at(a, get_vector(points, ARM, k)), velocity_at(b, get_vector(points, OTHER_ARM, k))
    return own - other - get_vector(points, WALL_VELOCITY, k)


@inlined
def apply_impulse(points: Points, k: Index, pair: BodyPair, impulse: Vec3) -> BodyPair:
    """Return the pair after an impulse at point k on its first body, and the opposite impulse on its second."""
    reaction = impulse * like(impulse.x, -1.0)
    a = after_impulse(pair.a, pair.mobility_a, impulse, cross(get_vector(points, ARM, k), impulse))
    b = after_impulse(pair.b, pair.mobility_b, reaction, cross(get_vector(points, OTHER_ARM, k), reaction))
    return BodyPair(a, b, pair.mobility_a, pair.mobility_b)


@inlined
def apply_twist(points: Points, k: Index, pair: BodyPair, twist: Vec3) -> BodyPair:
    """Return the pair after a twist of point k on its first body, and the opposite twist on its second."""
    zero = twist * like(twist.x, 0.0)
    a = after_impulse(pair.a, pair.mobility_a, zero, twist * points.data[SHARE, k])
    b = after_impulse(pair.b, pair.mobility_b, zero, twist * -points.data[OTHER_SHARE, k])
    return BodyPair(a, b, pair.mobility_a, pair.mobility_b)


def contact_motion(motion: Array, points: Points, k: Index, normal: Vec3) -> tuple[Vec3, Response]:
    """Return Dᵀ v, the velocity of the first surface relative to the second, and the point's response."""
    velocity = relative_velocity(points, k, read_rows(motion, points.first, k), read_rows(motion, points.second, k))
    return velocity, (points.data[NORMAL_RESPONSE, k], points.data[SHEAR_RESPONSE, k])


def push(motion: Array, points: Points, k: Index, normal: Vec3, impulse: Vec3) -> None:
    """Apply an impulse at point k to the motion of both of its bodies: v += M⁻¹ D impulse."""
    write_pair(motion, points, k, apply_impulse(points, k, read_pair(motion, points, k), impulse))


@inlined
def extrapolated(points: Points, previous: int, k: Index, value: Vec3, momentum: Real) -> Vec3:
    """Return `value` extrapolated from the vector in the row `previous`, and store `value` in that row."""
    result = value + (value - get_vector(points, previous, k)) * momentum
    put_vector(points, previous, k, value)
    return result


@inlined
def update_impulse(points: Points, k: Index, start: Vec3, normal: Vec3, pair: BodyPair, how: Relaxation) -> Vec3:
    """Return the impulse of point k after one projected step from `start`.

    Under Coulomb's law, the friction sees the change in velocity that the new normal impulse makes.
    """
    velocity, pressure, friction = relative_velocity(points, k, pair.a, pair.b), dot(start, normal), points.friction[k]
    approach = dot(velocity, normal) + points.bias[k] + points.data[COMPLIANCE, k] * pressure
    new_pressure = pressure - approach * (how.omega / points.data[NORMAL_RESPONSE, k])
    if not how.onto_cone:
        new_pressure = minimum(positive_part(new_pressure), points.data[YIELD_LIMIT, k])
        velocity = velocity + get_vector(points, COUPLING, k) * (new_pressure - pressure)
    shear = start - velocity * (how.omega / points.data[SHEAR_RESPONSE, k])
    end = project(new_pressure, shear - normal * dot(shear, normal), normal, friction, how.onto_cone)
    if how.onto_cone:
        end = clamp_to_yield(end, normal, friction, points.data[YIELD_LIMIT, k])
    return start + (end - start) * how.smoothing if how.smoothing < 1 else end


@inlined
def project_twist(trial: Vec3, normal: Vec3, rolling: Real, spinning: Real) -> Vec3:
    """Return the nearest twist that is at most `rolling` across the normal, and at most `spinning` about it."""
    about = dot(trial, normal)
    across = trial - normal * about
    share = minimum(rolling / length(across), like(about, 1.0))
    return normal * maximum(minimum(about, spinning), -spinning) + across * share


@inlined
def update_twist(
    points: Points, k: Index, start: Vec3, normal: Vec3, pressure: Real, pair: BodyPair, how: Relaxation
) -> Vec3:
    """Return the twist of point k after one projected step from `start`, for the normal impulse `pressure`."""
    spin = spin_of(pair.a) * points.data[SHARE, k] - spin_of(pair.b) * points.data[OTHER_SHARE, k]
    trial = start - (spin - get_vector(points, WALL_SPIN, k)) * (how.omega / points.data[TWIST_RESPONSE, k])
    return project_twist(trial, normal, points.data[ROLLING, k] * pressure, points.data[SPINNING, k] * pressure)
