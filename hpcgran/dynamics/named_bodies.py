"""Kernels over named bodies: their places, their free motion, and their move."""

import math
from typing import NamedTuple

from hpcgran.backend import Row, Vec3, called, cross, dot, inlined, kernel, set_vector, vector
from hpcgran.collision import shapes as table
from hpcgran.collision.convex import axes_at, axes_of
from hpcgran.collision.shapes import PlacedBodies
from hpcgran.solver.point_law import tensor_times
from hpcgran.state import Array

from .integration import AGITATION, ENVELOPE, turned_by
from .rotation import in_world, set_row, spin_after, spin_halfway, tensor_at, turning_energy

RADIUS, WEIGHT, DRAG, JOINTED = 0, 1, 4, 5


class NamedState(NamedTuple):
    position: Array
    orientation: Array
    motion: Array
    envelope: Array


class Pushing(NamedTuple):
    """What acts on the bodies besides contacts and joints."""

    constants: Array
    flow: Vec3
    per_newton: float
    """In mass units."""
    applied: Array
    """(bodies, 6) float64: a force and a torque, in mass units."""
    tension: Array
    """(bodies, 6) float64: how the pull of its joints resists a body's turning, as a tensor over its radius squared."""


@inlined
def _inverse(t: Row) -> Row:
    x, y, z = Vec3(t[0], t[5], t[4]), Vec3(t[5], t[1], t[3]), Vec3(t[4], t[3], t[2])
    a, b, c = cross(y, z), cross(z, x), cross(x, y)
    scale = 1.0 / dot(x, a)
    return a.x * scale, b.y * scale, c.z * scale, b.z * scale, a.z * scale, a.y * scale, 0.0, 0.0


@inlined
def _steadied(mobility: Row, t: Row, spin: Vec3, h: float) -> tuple[Row, Vec3]:
    """A light link under a heavy load twitches faster than the step. Damp it by just enough, as Andrews, Teichmann
    and Kry (2017) do."""
    shear = mobility[3] * t[3] + mobility[4] * t[4] + mobility[5] * t[5]
    excess = h * h * (mobility[0] * t[0] + mobility[1] * t[1] + mobility[2] * t[2] + 2 * shear) / 2
    if excess <= 1.0:
        return mobility, spin
    m, s = _inverse(mobility), h * h * (1.0 - 1.0 / excess)
    heavier = _inverse(
        (m[0] + s * t[0], m[1] + s * t[1], m[2] + s * t[2], m[3] + s * t[3], m[4] + s * t[4], m[5] + s * t[5])
    )
    return heavier, tensor_times(heavier, tensor_times(m, spin))


@called
def free_motion(
    i: int,
    past: Array,
    placed: PlacedBodies,
    kinds: Array,
    pushing: Pushing,
    h: float,
    first: bool,
    positions_only: bool,
    motion: Array,
    mobility: Array,
) -> None:
    """A jointed body keeps the spin of the step that it has made, which its joints allow, and not that at its end."""
    constants, kind, axes = pushing.constants, placed.labels[i, table.KIND], axes_at(placed.places, i, table.AXES)
    radius, lost, jointed, spin = (
        constants[i, RADIUS],
        h * constants[i, DRAG],
        constants[i, JOINTED],
        vector(past, i, 4),
    )
    if jointed and not first:
        spin = spin_after(kinds, kind, axes, spin, h / radius)
    spin, kick = spin_halfway(kinds, kind, axes, spin, h / radius), h / 2 if jointed and first else h
    tensor, spin = _steadied(
        in_world(tensor_at(kinds, kind, table.MOBILITY), axes, past[i, 7]), tensor_at(pushing.tension, i, 0), spin, h
    )
    push = (vector(constants, i, WEIGHT) + vector(pushing.applied, i, 0) * past[i, 3]) * kick + pushing.flow * lost
    set_row(mobility, i, tensor)
    keep = 0.0 if positions_only else 1.0
    set_vector(motion, i, 0, (vector(past, i, 0) * (1.0 - lost) + push) * keep)
    set_vector(
        motion,
        i,
        4,
        (spin * (1.0 - lost) + tensor_times(tensor, vector(pushing.applied, i, 3)) * (kick / radius)) * keep,
    )


@kernel(totals=(*("sum",) * 8, "max"))
def move(
    i: int,
    now: NamedState,
    motion: Array,
    labels: Array,
    constants: Array,
    kinds: Array,
    h: float,
    fall: float,
    positions_only: bool,
    trial: NamedState,
) -> tuple[float, ...]:
    """Unless `keep`, velocities stay as they were. Returns the last seven of `system.Totals` before the load, a sum
    that is not finite if any motion is not, and the angle of the turn."""
    velocity, spin, radius, kind = (
        vector(motion, i, 0),
        vector(motion, i, 4),
        constants[i, RADIUS],
        labels[i, table.KIND],
    )
    centre, (w, v) = vector(now.position, i, 0) + velocity * h, turned_by(now.orientation, i, spin * (0.5 * h / radius))
    change, turn = velocity - vector(now.motion, i, 0), spin - vector(now.motion, i, 4)
    knock = math.sqrt(dot(change, change)) + kinds[kind, table.TURNING_REACH] * math.sqrt(dot(turn, turn))
    angle, free = math.sqrt(dot(spin, spin)) * h / radius, motion[i, 3] > 0
    if positions_only:
        velocity, spin = vector(now.motion, i, 0), vector(now.motion, i, 4)
    elif free and not constants[i, JOINTED]:
        spin = spin_after(kinds, kind, axes_of(w, v), spin, h / radius)
    set_vector(trial.position, i, 0, centre)
    set_vector(trial.orientation, i, 1, v)
    set_vector(trial.motion, i, 0, velocity)
    set_vector(trial.motion, i, 4, spin)
    trial.orientation[i, 0], trial.envelope[i] = (
        w,
        ENVELOPE * radius + fall + AGITATION * h * knock if not positions_only else now.envelope[i],
    )
    if not free:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, knock, 0.0
    mass, speed = 1.0 / motion[i, 3], math.sqrt(dot(velocity, velocity))
    weight, turning = (
        vector(constants, i, WEIGHT) * mass,
        turning_energy(kinds, kind, axes_of(w, v), spin, motion[i, 7]),
    )
    energies = 0.5 * mass * speed * speed, turning, -dot(weight, centre)
    swept = angle if constants[i, JOINTED] else 0.0
    return mass, energies[0], energies[1], energies[2], dot(weight, velocity), mass * speed, 0.0, knock, swept
