"""How a body of any shape turns. Spins are times the body's radius, as in its row of motion.

A step turns a body at the spin that it has halfway through. That follows from its angular momentum by the implicit
midpoint rule, and so does the spin at the end. A free body keeps its angular momentum and its energy exactly.
"""

import math

from hpcgran.backend import Row, Vec3, called, cross, dot, inlined, kernel, set_vector, vector
from hpcgran.collision.convex import Axes, axes_at, axes_of, to_local, to_world
from hpcgran.collision.shapes import (
    AXES,
    ENVELOPE,
    INERTIA,
    KIND,
    MOBILITY,
    RADIUS,
    TURNING_REACH,
    PlacedBodies,
    set_place,
)
from hpcgran.solver.point_law import tensor_times
from hpcgran.state import Array, Bodies

from .integration import Move, try_body, turned_by

_MOST_LEAN = math.tan(0.3)  # beyond 0.6 radians a step the gyroscopic term is cut short, and stays stable


@inlined
def tensor_at(kinds: Array, kind: int, start: int) -> Row:
    direct, shear = vector(kinds, kind, start), vector(kinds, kind, start + 3)
    return direct.x, direct.y, direct.z, shear.x, shear.y, shear.z


@inlined
def in_world(tensor: Row, axes: Axes, scale: float) -> Row:
    """As a row of mobility."""
    x = to_world(axes, tensor_times(tensor, Vec3(axes.x.x, axes.y.x, axes.z.x))) * scale
    y = to_world(axes, tensor_times(tensor, Vec3(axes.x.y, axes.y.y, axes.z.y))) * scale
    z = to_world(axes, tensor_times(tensor, Vec3(axes.x.z, axes.y.z, axes.z.z))) * scale
    return x.x, y.y, z.z, y.z, x.z, x.y, 0.0, 0.0


@inlined
def set_row(rows: Array, i: int, row: Row) -> None:
    """In the array's own precision."""
    for k in range(len(row)):
        rows[i, k] = row[k]


@inlined
def _lean(spin: Vec3, per_spin: float) -> Vec3:
    """The axis of a step's turn, times the tangent of half its angle."""
    square = 0.25 * per_spin * per_spin * dot(spin, spin)
    factor = 0.5 * per_spin * (1.0 + square * (1 / 3 + square * (2 / 15 + square * (17 / 315 + square * (62 / 2835)))))
    return spin * (factor if square < 0.09 else _MOST_LEAN / math.sqrt(dot(spin, spin)))


@called
def spin_halfway(kinds: Array, kind: int, axes: Axes, spin: Vec3, per_spin: float) -> Vec3:
    """From that at the start of a step. `per_spin` is the step over the radius."""
    inertia, mobility, own = tensor_at(kinds, kind, INERTIA), tensor_at(kinds, kind, MOBILITY), to_local(axes, spin)
    middle = own
    for _ in range(40):
        change = own - tensor_times(mobility, cross(_lean(middle, per_spin), tensor_times(inertia, middle))) - middle
        middle = middle + change
        if dot(change, change) <= 1e-20 * dot(own, own):
            return to_world(axes, middle)
    return spin


@called
def spin_after(kinds: Array, kind: int, axes: Axes, spin: Vec3, per_spin: float) -> Vec3:
    """From that halfway through a step, at whose end the body has these axes."""
    own = to_local(axes, spin)
    turn = cross(_lean(own, per_spin), tensor_times(tensor_at(kinds, kind, INERTIA), own))
    return spin - to_world(axes, tensor_times(tensor_at(kinds, kind, MOBILITY), turn))


@inlined
def axes_in(orientation: Array, i: int) -> Axes:
    return axes_of(float(orientation[i, 0]), wide(orientation, i, 1))


@inlined
def wide(rows: Array, i: int, start: int) -> Vec3:
    """A vector as float64."""
    return vector(rows, i, start) * 1.0


@kernel()
def describe_rotation(i: int, bodies: Bodies, rotations: Array) -> None:
    """A row of `rotations` is what a probe leaves out: the orientation, and the spin."""
    for k in range(4):
        rotations[i, k] = bodies.orientation[i, k]
    set_vector(rotations, i, 4, vector(bodies.motion, i, 4))


@kernel()
def place(i: int, anchors: Array, kinematics: Array, rotations: Array, placed: PlacedBodies) -> None:
    radius = placed.places[i, RADIUS]
    centre, spin = vector(anchors, i, 0) + vector(kinematics, i, 0), wide(rotations, i, 4) * (1 / radius)
    set_place(placed.places, i, centre, axes_in(rotations, i), radius, wide(kinematics, i, 4), spin)
    placed.places[i, ENVELOPE] = kinematics[i, 3]


@kernel()
def free_rotation(i: int, placed: PlacedBodies, kinds: Array, h: float, free: Array, mobility: Array) -> None:
    """For ghosts too, after `free` has been given to them."""
    kind, axes = placed.labels[i, KIND], axes_at(placed.places, i, AXES)
    set_row(mobility, i, in_world(tensor_at(kinds, kind, MOBILITY), axes, float(free[i, 7])))
    if kinds[kind, TURNING_REACH]:
        set_vector(free, i, 4, spin_halfway(kinds, kind, axes, wide(free, i, 4), h / placed.places[i, RADIUS]))


@kernel()
def apply_forces(i: int, bodies: Bodies, kinds: Array, applied: Array, h: float, free: Array) -> None:
    """A row of `applied` is a force and a torque, in mass units."""
    mobility = in_world(tensor_at(kinds, bodies.shape[i], MOBILITY), axes_in(bodies.orientation, i), float(free[i, 7]))
    set_vector(free, i, 0, vector(free, i, 0) + vector(applied, i, 0) * (h * free[i, 3]))
    set_vector(free, i, 4, vector(free, i, 4) + tensor_times(mobility, vector(applied, i, 3)) * (h / bodies.radius[i]))


@kernel(totals=("max", "max", "sum"))
def try_shaped_move(
    i: int, bodies: Bodies, kinds: Array, motion: Array, move: Move, kinematics: Array, rotations: Array, trial: Array
) -> tuple[float, float, float]:
    """As `try_move`. `trial` gets the orientation in full precision."""
    kind, spin, per_spin = bodies.shape[i], wide(motion, i, 4), move.h / bodies.radius[i]
    w, v = turned_by(bodies.orientation, i, spin * (0.5 * per_spin))
    trial[i, 0], rotations[i, 0] = w, w
    set_vector(trial, i, 1, v)
    set_vector(rotations, i, 1, v)
    set_vector(
        rotations, i, 4, spin_after(kinds, kind, axes_of(w, v), spin, per_spin) if kinds[kind, TURNING_REACH] else spin
    )
    change = spin - vector(bodies.motion, i, 4)
    return try_body(i, bodies, motion, move, kinematics, kinds[kind, TURNING_REACH] * math.sqrt(dot(change, change)))


@inlined
def turning_energy(kinds: Array, kind: int, axes: Axes, spin: Vec3, mobility: float) -> float:
    own = to_local(axes, spin)
    return 0.5 * dot(own, tensor_times(tensor_at(kinds, kind, INERTIA), own)) / mobility


@kernel(totals=("sum",))
def commit_rotation(i: int, bodies: Bodies, kinds: Array, rotations: Array, trial: Array) -> tuple[float]:
    """After `commit_move`, which took every body for a sphere. Returns the energy of turning."""
    if bodies.outlet[i] != 0 or bodies.motion[i, 3] == 0:
        return (0.0,)
    for k in range(4):
        bodies.orientation[i, k] = trial[i, k]
    set_vector(bodies.motion, i, 4, vector(rotations, i, 4))
    return (
        turning_energy(kinds, bodies.shape[i], axes_in(trial, i), wide(rotations, i, 4), float(bodies.motion[i, 7])),
    )
