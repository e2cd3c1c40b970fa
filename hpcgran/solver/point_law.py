"""The contact law for bodies of any shape: `law` with lever arms, inertia tensors, and all that a material may add.

Compliance is a term on the diagonal, yield a ceiling on the pressure, and rolling and spinning friction are two more
projections. An impulse here is the true one plus the most pull of cohesion, so it stays in the plain friction cone.
As in a body's row, spins are times the body's radius and arms are over it. Nothing branches on the contact.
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

from .law import Relaxation, capped, project

ARM, OTHER_ARM, WALL_VELOCITY = 0, 3, 6
"""Rows of `Points.data`. The drift is the velocity of a wall's surface."""
COUPLING, NORMAL_RESPONSE, SHEAR_RESPONSE, COMPLIANCE, YIELD_LIMIT, COHESION, PREVIOUS, PLAIN_ROWS = (
    9,
    12,
    13,
    14,
    15,
    16,
    17,
    20,
)
"""The velocity that a unit normal impulse gives; the responses that set the steps; compliance; and the impulse before
the last sweep."""
ROLLING, SPINNING, TWIST_RESPONSE, SHARE, OTHER_SHARE, WALL_SPIN, TWIST, PREVIOUS_TWIST = 20, 21, 22, 23, 24, 25, 28, 31
ROLLING_ROWS = 34
"""Only where there is such friction. A twist is an angular impulse over the reduced radius, and a body's share is
that radius over its own."""


class Points(NamedTuple):
    """As `Contacts`, with more."""

    first: Array
    second: Array
    normal: Array
    bias: Array
    friction: Array
    data: Array
    """(PLAIN_ROWS or ROLLING_ROWS, c) real."""
    mobility: Array
    """(bodies, 8) real: radius² times the inverse inertia tensor, as xx, yy, zz, yz, xz, xy."""


@inlined
def at(points: Points, row: int, k: Index) -> Vec3:
    return Vec3(points.data[row, k], points.data[row + 1, k], points.data[row + 2, k])


@inlined
def set_at(points: Points, row: int, k: Index, value: Vec3) -> None:
    points.data[row, k], points.data[row + 1, k], points.data[row + 2, k] = value.x, value.y, value.z


@inlined
def has_rolling(points: Points) -> bool:
    return len(points.data) > PLAIN_ROWS


@inlined
def tensor_times(tensor: Row, v: Vec3) -> Vec3:
    xx, yy, zz, yz, xz, xy = tensor[0], tensor[1], tensor[2], tensor[3], tensor[4], tensor[5]
    return Vec3(xx * v.x + xy * v.y + xz * v.z, xy * v.x + yy * v.y + yz * v.z, xz * v.x + yz * v.y + zz * v.z)


@inlined
def spin_of(row: Row) -> Vec3:
    return Vec3(row[4], row[5], row[6])


@inlined
def velocity_at(row: Row, arm: Vec3) -> Vec3:
    return Vec3(row[0], row[1], row[2]) + cross(spin_of(row), arm)


@inlined
def after_impulse(row: Row, mobility: Row, impulse: Vec3, moment: Vec3) -> Row:
    v, s = Vec3(row[0], row[1], row[2]) + impulse * row[3], spin_of(row) + tensor_times(mobility, moment)
    return v.x, v.y, v.z, row[3], s.x, s.y, s.z, row[7]


class BodyPair(NamedTuple):
    """A contact's bodies: their rows of motion, and of mobility."""

    a: Row
    b: Row
    turns_a: Row
    turns_b: Row


@inlined
def read_pair(motion: Array, points: Points, k: Index) -> BodyPair:
    a, b = read_rows(motion, points.first, k), read_rows(motion, points.second, k)
    return BodyPair(a, b, read_rows(points.mobility, points.first, k), read_rows(points.mobility, points.second, k))


@inlined
def write_pair(motion: Array, points: Points, k: Index, pair: BodyPair) -> None:
    write_rows(motion, points.first, k, pair.a)
    write_rows(motion, points.second, k, pair.b)


@inlined
def relative_velocity(points: Points, k: Index, a: Row, b: Row) -> Vec3:
    return velocity_at(a, at(points, ARM, k)) - velocity_at(b, at(points, OTHER_ARM, k)) - at(points, WALL_VELOCITY, k)


@inlined
def apply_impulse(points: Points, k: Index, pair: BodyPair, impulse: Vec3) -> BodyPair:
    back = impulse * like(impulse.x, -1.0)
    a = after_impulse(pair.a, pair.turns_a, impulse, cross(at(points, ARM, k), impulse))
    return BodyPair(
        a, after_impulse(pair.b, pair.turns_b, back, cross(at(points, OTHER_ARM, k), back)), pair.turns_a, pair.turns_b
    )


@inlined
def apply_twist(points: Points, k: Index, pair: BodyPair, twist: Vec3) -> BodyPair:
    nothing = twist * like(twist.x, 0.0)
    a = after_impulse(pair.a, pair.turns_a, nothing, twist * points.data[SHARE, k])
    return BodyPair(
        a,
        after_impulse(pair.b, pair.turns_b, nothing, twist * -points.data[OTHER_SHARE, k]),
        pair.turns_a,
        pair.turns_b,
    )


def contact_motion(motion: Array, points: Points, k: Index, normal: Vec3) -> tuple[Vec3, tuple[Real, Real]]:
    velocity = relative_velocity(points, k, read_rows(motion, points.first, k), read_rows(motion, points.second, k))
    return velocity, (points.data[NORMAL_RESPONSE, k], points.data[SHEAR_RESPONSE, k])


def push(motion: Array, points: Points, k: Index, normal: Vec3, impulse: Vec3) -> None:
    write_pair(motion, points, k, apply_impulse(points, k, read_pair(motion, points, k), impulse))


@inlined
def extrapolated(points: Points, previous: int, k: Index, value: Vec3, momentum: Real) -> Vec3:
    """A value extrapolated from the one in the row `previous`, which it then replaces."""
    result = value + (value - at(points, previous, k)) * momentum
    set_at(points, previous, k, value)
    return result


@inlined
def relax(points: Points, k: Index, start: Vec3, normal: Vec3, pair: BodyPair, how: Relaxation) -> Vec3:
    """One projected step. Under Coulomb's law the friction sees what the new pressure has done."""
    velocity, pressure, friction = relative_velocity(points, k, pair.a, pair.b), dot(start, normal), points.friction[k]
    approach = dot(velocity, normal) + points.bias[k] + points.data[COMPLIANCE, k] * pressure
    wanted = pressure - approach * (how.omega / points.data[NORMAL_RESPONSE, k])
    if not how.onto_cone:
        wanted = minimum(positive_part(wanted), points.data[YIELD_LIMIT, k])
        velocity = velocity + at(points, COUPLING, k) * (wanted - pressure)
    shear = start - velocity * (how.omega / points.data[SHEAR_RESPONSE, k])
    end = project(wanted, shear - normal * dot(shear, normal), normal, friction, how.onto_cone)
    if how.onto_cone:
        end = capped(end, normal, friction, points.data[YIELD_LIMIT, k])
    return start + (end - start) * how.smoothing if how.smoothing < 1 else end


@inlined
def project_twist(trial: Vec3, normal: Vec3, rolling: Real, spinning: Real) -> Vec3:
    """The nearest twist within these limits."""
    about = dot(trial, normal)
    across = trial - normal * about
    share = minimum(rolling / length(across), like(about, 1.0))
    return normal * maximum(minimum(about, spinning), -spinning) + across * share


@inlined
def relax_twist(
    points: Points, k: Index, start: Vec3, normal: Vec3, pressure: Real, pair: BodyPair, how: Relaxation
) -> Vec3:
    spin = spin_of(pair.a) * points.data[SHARE, k] - spin_of(pair.b) * points.data[OTHER_SHARE, k]
    trial = start - (spin - at(points, WALL_SPIN, k)) * (how.omega / points.data[TWIST_RESPONSE, k])
    return project_twist(trial, normal, points.data[ROLLING, k] * pressure, points.data[SPINNING, k] * pressure)
