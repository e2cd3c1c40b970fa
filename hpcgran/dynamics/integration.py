"""Kernels over owned bodies: free motion, a trial move, and the move itself."""

import math
from typing import Any, NamedTuple

from hpcgran.backend import Real, Vec3, cross, dot, inlined, kernel, set_vector, unsigned, vector
from hpcgran.collision.shapes import TURNING_REACH
from hpcgran.model.forces import Medium, drag_rate
from hpcgran.model.model import Model
from hpcgran.state import FAR, Array, Bodies

ENVELOPE = 0.01
"""Of a radius: a body's least share of the gap within which a pair is solved."""

AGITATION = 0.5
"""A body that was just knocked may be knocked again, so its envelope grows by this share of that knock's travel."""

LOOK_AHEAD = 1.2
"""A list is renewed when a body could leave its margin within this many steps."""

RESTLESS = 0.05
"""In sqrt(g d): while any body is this fast, the bed is not at rest."""


class Move(NamedTuple):
    h: float
    fall: float
    """How far gravity alone moves a body in a step, in m."""
    restless: float
    """m/s."""
    medium: Medium
    outlets: Array

    @classmethod
    def of(cls, model: Model, h: float) -> "Move":
        restless = RESTLESS * math.sqrt(model.gravity * model.scales.mean)
        return cls(h, model.gravity * h * h, restless, model.medium, model.outlets)


@kernel()
def free_motion(i: int, bodies: Bodies, medium: Medium, h: float, positions_only: bool, motion: Array) -> None:
    """The motion without contacts. `turning` adds the gyroscopic term. A body of infinite mass stays still.

    Drag is explicit, which gives a bed's load and a terminal speed exactly.
    """
    start, lost = bodies.motion, h * drag_rate(medium, bodies, i)
    kick = vector(medium.weight, unsigned(bodies.material[i]), 0) * h + medium.flow * lost
    set_vector(
        motion, i, 0, (vector(start, i, 0) * (1.0 - lost) + kick) * (0.0 if positions_only or start[i, 3] == 0 else 1.0)
    )
    set_vector(motion, i, 4, vector(start, i, 4) * (0.0 if positions_only else 1.0 - lost))
    motion[i, 3], motion[i, 7] = start[i, 3], start[i, 7]


@inlined
def depth_past(outlets: Array, k: int, centre: Vec3) -> float:
    """How far a point has gone through an outlet; -FAR if it is beside it."""
    x, y = centre.x - outlets[k, 2], centre.y - outlets[k, 3]
    return (outlets[k, 0] - centre.z) * outlets[k, 1] if x * x + y * y <= outlets[k, 4] * outlets[k, 4] else -FAR


@inlined
def _outlet_passed(outlets: Array, centre: Vec3) -> int:
    """1 + the first free outlet that a point has gone through, or 0."""
    passed, deepest = 0, 0.0
    for k in range(len(outlets)):
        beyond = (outlets[k, 0] - centre.z) * outlets[k, 1] > deepest  # seldom, which spares the rest
        if beyond and outlets[k, 5] and depth_past(outlets, k, centre) > 0:
            passed, deepest = k + 1, depth_past(outlets, k, centre)
    return passed


@inlined
def _norm(a: Vec3) -> Real:
    return math.sqrt(dot(a, a))


@inlined
def _write_probe(
    kinematics: Array, i: int, bodies: Bodies, centre: Vec3, velocity: Vec3, envelope: float, h: float
) -> tuple[float, float]:
    """Returns how far past its margin the body is, and how far it may be after another step."""
    set_vector(kinematics, i, 0, centre - vector(bodies.anchor, i, 0))
    set_vector(kinematics, i, 4, velocity)
    kinematics[i, 3], kinematics[i, 7] = envelope, bodies.radius[i]
    if envelope < 0:
        return 0.0, 0.0
    past = _norm(vector(kinematics, i, 0)) - bodies.margin[i]
    return past, past + LOOK_AHEAD * h * _norm(velocity) + kinematics[i, 3]


@kernel(totals=("max", "max"))
def describe(i: int, bodies: Bodies, h: float, kinematics: Array) -> tuple[float, float]:
    """Describe a body as it stands."""
    envelope = bodies.envelope[i] if bodies.outlet[i] == 0 else -FAR
    return _write_probe(kinematics, i, bodies, vector(bodies.position, i, 0), vector(bodies.motion, i, 0), envelope, h)


@inlined
def try_body(
    i: int, bodies: Bodies, motion: Array, move: Move, kinematics: Array, swing: float
) -> tuple[float, float, float]:
    """`swing` is the change in the speed that turning gives its outline."""
    velocity, spin = vector(motion, i, 0), vector(motion, i, 4)
    centre = vector(bodies.position, i, 0) + velocity * move.h
    envelope = ENVELOPE * bodies.radius[i] + move.fall
    envelope += AGITATION * move.h * (_norm(velocity - vector(bodies.motion, i, 0)) + swing)
    if bodies.outlet[i] != 0:
        return _write_probe(kinematics, i, bodies, centre, velocity, -FAR, move.h) + (0.0,)
    past, soon = _write_probe(kinematics, i, bodies, centre, velocity, envelope, move.h)
    if _outlet_passed(move.outlets, centre):
        kinematics[i, 3], soon = -FAR, 0.0
    return past, soon, dot(velocity, velocity) + dot(spin, spin)


@kernel(totals=("max", "max", "sum"))
def try_move(i: int, bodies: Bodies, motion: Array, move: Move, kinematics: Array) -> tuple[float, float, float]:
    """Describe a sphere as it would stand after the step. The last total is not finite if any motion is not."""
    return try_body(i, bodies, motion, move, kinematics, 0.0)


@kernel()
def widen_envelope(i: int, bodies: Bodies, kinds: Array, motion: Array, h: float) -> None:
    """After a failed step, prepare each body for the knock that it got."""
    swing = kinds[bodies.shape[i], TURNING_REACH] * _norm(vector(motion, i, 4) - vector(bodies.motion, i, 4))
    knock = 1.5 * h * (_norm(vector(motion, i, 0) - vector(bodies.motion, i, 0)) + swing)
    bodies.envelope[i] = max(bodies.envelope[i], ENVELOPE * bodies.radius[i] + knock)


def halve_envelopes(xp: Any, envelope: Array, radius: Array) -> None:
    envelope[:] = xp.maximum(envelope / 2, ENVELOPE * radius)


@inlined
def turned_by(orientation: Array, i: int, half_angle: Vec3) -> tuple[float, Vec3]:
    """exp(half_angle) q"""
    square = dot(half_angle, half_angle)
    if square < 0.01:  # the series is exact to 3e-13 here, and several times faster
        cosine = 1.0 + square * (-1 / 2 + square * (1 / 24 - square * (1 / 720)))
        sinc = 1.0 + square * (-1 / 6 + square * (1 / 120 - square * (1 / 5040)))
    else:
        angle = math.sqrt(square)
        cosine, sinc = math.cos(angle), math.sin(angle) / angle
    axis, w, v = half_angle * sinc, orientation[i, 0], vector(orientation, i, 1)
    w, v = cosine * w - dot(axis, v), v * cosine + axis * w + cross(axis, v)
    rescale = 1.5 - 0.5 * (w * w + dot(v, v))  # one Newton step to unit length
    return w * rescale, v * rescale


@inlined
def _turn(orientation: Array, i: int, half_angle: Vec3) -> None:
    orientation[i, 0], v = turned_by(orientation, i, half_angle)
    set_vector(orientation, i, 1, v)


@kernel(totals=("sum",) * 9)
def commit_move(i: int, bodies: Bodies, motion: Array, move: Move, kinematics: Array) -> tuple[float, ...]:
    """Make the move. Returns all of `system.Totals` but the load."""
    if bodies.outlet[i] != 0:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    velocity, spin = vector(motion, i, 0), vector(motion, i, 4)
    centre = vector(bodies.position, i, 0) + velocity * move.h
    set_vector(bodies.position, i, 0, centre)
    set_vector(bodies.motion, i, 0, velocity)
    set_vector(bodies.motion, i, 4, spin)
    _turn(bodies.orientation, i, spin * (0.5 * move.h / bodies.radius[i]))
    bodies.envelope[i] = kinematics[i, 3]
    bodies.outlet[i] = _outlet_passed(move.outlets, centre)
    if bodies.outlet[i] != 0:
        return 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    if motion[i, 3] == 0:
        return 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    mass = 1.0 / motion[i, 3]
    moving, turning = 0.5 * mass * dot(velocity, velocity), 0.5 * dot(spin, spin) / motion[i, 7]
    weight = vector(move.medium.weight, unsigned(bodies.material[i]), 0) * mass
    power = dot(weight + move.medium.flow * (mass * drag_rate(move.medium, bodies, i)), velocity)
    speed = _norm(velocity)
    return (
        1.0,
        0.0,
        mass,
        moving,
        turning,
        -dot(weight, centre),
        power,
        mass * speed,
        1.0 if speed > move.restless else 0.0,
    )


@kernel()
def displace(i: int, bodies: Bodies, motion: Array, h: float) -> None:
    """Move a body without changing its velocity."""
    set_vector(bodies.position, i, 0, vector(bodies.position, i, 0) + vector(motion, i, 0) * h)
    _turn(bodies.orientation, i, vector(motion, i, 4) * (0.5 * h / bodies.radius[i]))
