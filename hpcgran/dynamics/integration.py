"""The integrator, written once for one body: its free motion, its move, its envelope and its totals.

It is the semi-implicit Euler method. Forces change the velocities first, contacts and joints change them further, and
the new velocities then move the body. The kernels in `grains` and `named_bodies` are built from these functions.
"""

import math
from typing import Any, NamedTuple, Protocol

from hpcgran.backend import Real, Row, Vec3, dot, inlined, kernel, set_vector, vector
from hpcgran.collision.shapes import TURNING_REACH
from hpcgran.model.model import Model
from hpcgran.solver.point_law import tensor_times
from hpcgran.solver.work import Resolution
from hpcgran.state import Array

from .rotation import rotated, wide
from .totals import BodyTotals

ENVELOPE = 0.01
"""A body's least share of the gap within which a pair is solved, in radii."""

_AGITATION = 0.5  # A body that was just struck may be struck again, so its envelope grows by this share of that travel.
_REJECTED_AGITATION = 1.5  # After a rejected attempt the impact is certain, and the envelope must cover all of it.
_FAST = 0.05  # While any body moves at this many sqrt(g d), the bed is not at rest. A faster contact is in an impact.


class RigidBodies(Protocol):
    """The arrays that the integrator needs of a set of bodies. `state.Bodies` describes each."""

    @property
    def position(self) -> Array: ...
    @property
    def orientation(self) -> Array: ...
    @property
    def motion(self) -> Array: ...
    @property
    def envelope(self) -> Array: ...
    @property
    def radius(self) -> Array: ...
    @property
    def shape(self) -> Array: ...


class Move(NamedTuple):
    """The constants with which bodies are moved through a substep."""

    h: float
    fall: float
    """How far gravity alone moves a body in the substep, in m."""
    fast: float
    """The speed at which a body keeps the bed from counting as at rest, in m/s."""
    flow: Vec3
    """The fluid's velocity, in m/s."""
    resolution: Resolution

    @classmethod
    def of(cls, model: Model, h: float) -> "Move":
        """Return the constants of a model for a substep of length `h`."""
        fast = _FAST * math.sqrt(model.gravity * model.scales.mean)
        resolution = Resolution(h / model.scales.mean, fast)
        return cls(h, model.gravity * h * h, fast, model.medium.flow, resolution)


class Before(NamedTuple):
    """A body's velocity, in float64, and its energy of rotation, before a move."""

    velocity: Vec3
    turning: float


@inlined
def norm(a: Vec3) -> Real:
    """Return the length of a vector, which unlike `backend.length` is exactly zero for a zero vector."""
    return math.sqrt(dot(a, a))


@inlined
def free_velocities(
    start: Array, i: int, gain: Vec3, flow: Vec3, drag: float, positions_only: bool, out: Array
) -> None:
    """Write a body's row of motion after gravity has added the velocity `gain`, and drag has taken a share of its slip.

    Drag is explicit, which gives a bed's load and a terminal speed exactly. A body of infinite mass stays still, and
    so does every body in a projection.
    """
    moves = 0.0 if positions_only or start[i, 3] == 0 else 1.0
    set_vector(out, i, 0, (vector(start, i, 0) * (1.0 - drag) + (gain + flow * drag)) * moves)
    set_vector(out, i, 4, vector(start, i, 4) * (moves * (1.0 - drag)))
    out[i, 3], out[i, 7] = start[i, 3], start[i, 7]


@inlined
def add_load(motion: Array, i: int, mobility: Row, radius: float, loads: Array, h: float) -> None:
    """Let the force and the torque in a body's row of `loads` act on its motion for a time `h`."""
    set_vector(motion, i, 0, vector(motion, i, 0) + vector(loads, i, 0) * (h * motion[i, 3]))
    set_vector(motion, i, 4, vector(motion, i, 4) + tensor_times(mobility, vector(loads, i, 3)) * (h / radius))


@inlined
def moved_centre(bodies: RigidBodies, i: int, motion: Array, h: float) -> Vec3:
    """Return where a body's centre is after it has had its row of `motion` for a time `h`."""
    return vector(bodies.position, i, 0) + vector(motion, i, 0) * h


@inlined
def move_body(bodies: RigidBodies, i: int, motion: Array, h: float, position: Array, orientation: Array) -> None:
    """Write a body's pose after a time `h` to `position` and `orientation`, which may be its own arrays."""
    orientation[i, 0], v = rotated(bodies.orientation, i, vector(motion, i, 4) * (0.5 * h / bodies.radius[i]))
    set_vector(orientation, i, 1, v)
    set_vector(position, i, 0, moved_centre(bodies, i, motion, h))


@inlined
def displace(bodies: RigidBodies, i: int, motion: Array, h: float, gravity: Vec3) -> tuple[float]:
    """Move a body by its row of `motion`, leave its own velocities, and return its gain in potential energy."""
    move_body(bodies, i, motion, h, bodies.position, bodies.orientation)
    return (-h * dot(gravity, vector(motion, i, 0)) / motion[i, 3] if motion[i, 3] else 0.0,)


@inlined
def load_work(mean: Array, i: int, radius: float, loads: Array, h: float) -> float:
    """Return the work that the force and torque in a body's row of `loads` do in a time `h`, given its mean motion."""
    power = dot(vector(loads, i, 0), vector(mean, i, 0)) + dot(vector(loads, i, 3), vector(mean, i, 4)) / radius
    return h * power if mean[i, 3] else 0.0


@inlined
def speed_change(bodies: RigidBodies, i: int, motion: Array, turning_reach: float) -> float:
    """Return the most by which the solved motion has changed the velocity of any point on a body's outline."""
    turning = turning_reach * norm(wide(motion, i, 4) - vector(bodies.motion, i, 4)) if turning_reach else 0.0
    return norm(vector(motion, i, 0) - vector(bodies.motion, i, 0)) + turning


@inlined
def next_envelope(radius: float, change: float, move: Move) -> float:
    """Return a body's envelope after a substep in which its `speed_change` was `change`."""
    return ENVELOPE * radius + move.fall + _AGITATION * move.h * change


@kernel()
def widen_envelope(i: int, bodies: RigidBodies, kinds: Array, motion: Array, h: float) -> None:
    """After a rejected attempt, make a body's envelope cover the impact that the attempt gave it."""
    change = speed_change(bodies, i, motion, kinds[bodies.shape[i], TURNING_REACH])
    bodies.envelope[i] = max(bodies.envelope[i], ENVELOPE * bodies.radius[i] + _REJECTED_AGITATION * h * change)


def halve_envelopes(xp: Any, bodies: RigidBodies) -> None:
    """Shrink some bodies' envelopes to suit a substep of half the length. `xp` is NumPy or CuPy."""
    bodies.envelope[:] = xp.maximum(bodies.envelope / 2, ENVELOPE * bodies.radius)


@inlined
def body_totals(
    bodies: RigidBodies,
    i: int,
    gravity: Vec3,
    drag_rate: float,
    move: Move,
    before: Before,
    turning: float,
    leaves: bool,
) -> BodyTotals:
    """Return the totals of one body of finite mass that has just been moved.

    `gravity` is its acceleration by gravity less buoyancy, and `turning` is its energy of rotation.
    """
    mass, velocity, stays = 1.0 / bodies.motion[i, 3], vector(bodies.motion, i, 0), 0.0 if leaves else 1.0
    weight, speed, mean = gravity * mass, norm(velocity), (velocity * 1.0 + before.velocity) * 0.5
    moving, potential = 0.5 * mass * dot(velocity, velocity), -dot(weight, vector(bodies.position, i, 0))
    change = mass * dot(mean, velocity - before.velocity) + (turning - before.turning) - move.h * dot(weight, velocity)
    return BodyTotals(
        bodies=stays,
        leavers=1.0 - stays,
        mass=mass * stays,
        translational_energy=moving * stays,
        rotational_energy=turning * stays,
        potential_energy=potential * stays,
        power=dot(weight + move.flow * (mass * drag_rate), velocity) * stays,
        momentum_magnitude=mass * speed * stays,
        fast_bodies=stays if speed > move.fast else 0.0,
        energy_before=moving + turning + potential - change,
        energy_change=change,
        drag_work=move.h * drag_rate * (mass * dot(move.flow - before.velocity, mean) - 2 * before.turning),
        grain_load=0.0,
        named_mass=0.0,
        named_load=0.0,
    )
