"""The integrator's kernels for named bodies. They differ from those for grains only in how joints affect a spin."""

from typing import NamedTuple

from hpcgran.backend import Row, Vec3, called, cross, dot, inlined, kernel, set_vector, vector
from hpcgran.collision.shapes import TURNING_REACH
from hpcgran.solver.point_law import tensor_times
from hpcgran.state import Array

from . import integration, rotation
from .integration import Before, Move
from .rotation import axes_in, spin_after
from .totals import IMMOVABLE, SUMS, BodyTotals


class NamedState(NamedTuple):
    """The state of the named bodies, in float64. `state.Bodies` describes the fields that have the same names."""

    position: Array
    orientation: Array
    motion: Array
    envelope: Array
    radius: Array
    shape: Array
    gravity: Array
    """The acceleration by gravity less buoyancy: (n, 3), in m/s²."""
    drag_rate: Array
    """The rate at which drag slows the body: (n,), in 1/s."""
    jointed: Array
    """True for a body that a joint holds: (n,) bool. Its row of motion keeps the spin with which it made the last
    step, which its joints allow, and not the spin at the end of that step."""


class OutsideForces(NamedTuple):
    """What acts on the named bodies in a substep, besides gravity, contacts and joints."""

    time: float
    """The time for which forces act, in s."""
    flow: Vec3
    """The fluid's velocity, in m/s."""
    loads: Array
    """The force and the torque on each body: (n, 6), in mass units."""
    stiffness: Array
    """How the pull of its joints resists each body's rotation, as a tensor over its radius squared: (n, 6)."""


@inlined
def _inverse(t: Row) -> Row:
    x, y, z = Vec3(t[0], t[5], t[4]), Vec3(t[5], t[1], t[3]), Vec3(t[4], t[3], t[2])
    a, b, c = cross(y, z), cross(z, x), cross(x, y)
    scale = 1.0 / dot(x, a)
    return a.x * scale, b.y * scale, c.z * scale, b.z * scale, a.z * scale, a.y * scale, 0.0, 0.0


@inlined
def _damped(mobility: Row, k: Row, spin: Vec3, h: float) -> tuple[Row, Vec3]:
    """Return a body's mobility and spin with just enough damping for its geometric stiffness k to be stable.

    A light link under a heavy load would vibrate faster than the step. See Andrews, Teichmann and Kry (2017).
    """
    shear = mobility[3] * k[3] + mobility[4] * k[4] + mobility[5] * k[5]
    excess = h * h * (mobility[0] * k[0] + mobility[1] * k[1] + mobility[2] * k[2] + 2 * shear) / 2
    if excess <= 1.0:
        return mobility, spin
    m, s = _inverse(mobility), h * h * (1.0 - 1.0 / excess)
    damped = _inverse(
        (m[0] + s * k[0], m[1] + s * k[1], m[2] + s * k[2], m[3] + s * k[3], m[4] + s * k[4], m[5] + s * k[5])
    )
    return damped, tensor_times(damped, tensor_times(m, spin))


@called
def free_motion(
    i: int,
    state: NamedState,
    kinds: Array,
    forces: OutsideForces,
    h: float,
    first: bool,
    positions_only: bool,
    free: Array,
) -> Row:
    """Write the motion that a body would have without contacts and joints, and return its mobility.

    Forces act on a jointed body for only half of a run's `first` step, which makes its motion second order.
    """
    kind, axes, radius = state.shape[i], axes_in(state.orientation, i), state.radius[i]
    mobility, acting = (
        rotation.world_mobility(kinds, kind, axes, free[i, 7]),
        h / 2 if state.jointed[i] and first else forces.time,
    )
    gain, drag = vector(state.gravity, i, 0) * acting, forces.time * state.drag_rate[i]
    integration.free_velocities(state.motion, i, gain, forces.flow, drag, positions_only, free)
    if state.jointed[i] and not first:
        set_vector(free, i, 4, spin_after(kinds, kind, axes, vector(free, i, 4), h / radius))
    integration.add_load(free, i, mobility, radius, forces.loads, 0.0 if positions_only else acting)
    spin = vector(free, i, 4)
    if state.jointed[i] or not rotation.turns_further(vector(state.motion, i, 4), h / radius, rotation.MAX_TURN):
        spin = rotation.spin_halfway(kinds, kind, axes, spin, h / radius)
    mobility, spin = _damped(mobility, rotation.tensor_at(forces.stiffness, i, 0), spin, h)
    set_vector(free, i, 4, spin)
    return mobility


@kernel(totals=("sum",))
def try_move(i: int, state: NamedState, kinds: Array, motion: Array, move: Move, trial: NamedState) -> tuple[float]:
    """Write the state that a body would have after the substep. Return a value that is finite if its motion is."""
    kind, radius, spin, free = state.shape[i], state.radius[i], vector(motion, i, 4), motion[i, 3] > 0
    integration.move_body(state, i, motion, move.h, trial.position, trial.orientation)
    change = integration.speed_change(state, i, motion, kinds[kind, TURNING_REACH])
    angle, trial.envelope[i] = integration.norm(spin) * move.h / radius, integration.next_envelope(radius, change, move)
    if free and not state.jointed[i]:
        before = vector(state.motion, i, 4)
        w, v, spin = rotation.turned(kinds, kind, state.orientation, i, before, spin, move.h / radius)
        rotation.set_row(trial.orientation, i, (w, v.x, v.y, v.z))
    set_vector(trial.motion, i, 0, vector(motion, i, 0))
    set_vector(trial.motion, i, 4, spin)
    return (change + angle,)


@inlined
def _rotational_energy(state: NamedState, i: int, kinds: Array) -> float:
    spin, scale = vector(state.motion, i, 4), state.motion[i, 7]
    return (
        rotation.rotational_energy(kinds, state.shape[i], axes_in(state.orientation, i), spin, scale) if scale else 0.0
    )


@kernel(totals=SUMS)
def commit_move(i: int, state: NamedState, kinds: Array, move: Move, trial: NamedState) -> BodyTotals:
    """Make the move that was tried."""
    spin, before = vector(trial.motion, i, 4), Before(vector(state.motion, i, 0), _rotational_energy(state, i, kinds))
    set_vector(state.position, i, 0, vector(trial.position, i, 0))
    set_vector(state.motion, i, 0, vector(trial.motion, i, 0))
    set_vector(state.motion, i, 4, spin)
    set_vector(state.orientation, i, 1, vector(trial.orientation, i, 1))
    state.orientation[i, 0], state.envelope[i] = trial.orientation[i, 0], trial.envelope[i]
    if state.motion[i, 3] == 0:
        return IMMOVABLE
    gravity, turning = vector(state.gravity, i, 0), _rotational_energy(state, i, kinds)
    return integration.body_totals(state, i, gravity, state.drag_rate[i], move, before, turning, False)


@kernel(totals=("sum",))
def displace(i: int, state: NamedState, motion: Array, h: float) -> tuple[float]:
    """Move a body in a projection. The total is its gain in potential energy."""
    return integration.displace(state, i, motion, h, vector(state.gravity, i, 0))
