"""The integrator's kernels for grains, which also keep track of their margins and of the outlets that they pass."""

from hpcgran.backend import Vec3, dot, inlined, kernel, set_vector, unsigned, vector
from hpcgran.collision.convex import axes_at
from hpcgran.collision.shapes import AXES, ENVELOPE, KIND, RADIUS, SPIN, TURNING_REACH, PlacedBodies, set_place
from hpcgran.model.forces import Medium, drag_rate
from hpcgran.state import FAR, Array, Bodies

from . import integration, rotation
from .integration import Before, Move, moved_centre, norm
from .rotation import axes_in, wide, world_mobility
from .totals import ABSENT, IMMOVABLE, SUMS, BodyTotals, MarginCheck

LOOK_AHEAD = 1.2
"""The neighbour list is rebuilt when a grain could leave its margin within this many steps."""

_MARGIN_CHECK = "max", "max", "sum"


@kernel()
def free_motion(i: int, bodies: Bodies, medium: Medium, h: float, positions_only: bool, free: Array) -> None:
    """Write the motion that a grain would have without contacts, as if it were a sphere."""
    gain, drag = vector(medium.weight, unsigned(bodies.material[i]), 0) * h, h * drag_rate(medium, bodies, i)
    integration.free_velocities(bodies.motion, i, gain, medium.flow, drag, positions_only, free)


@kernel()
def apply_loads(i: int, bodies: Bodies, kinds: Array, loads: Array, h: float, free: Array) -> None:
    """Add to a grain's free motion the force and torque that a user's function gave."""
    mobility = world_mobility(kinds, bodies.shape[i], axes_in(bodies.orientation, i), float(free[i, 7]))
    integration.add_load(free, i, mobility, bodies.radius[i], loads, h)


@kernel()
def free_rotation(i: int, placed: PlacedBodies, kinds: Array, h: float, free: Array, mobility: Array) -> None:
    """Add the gyroscopic term to the free motion of a shaped grain or its ghost, and write its mobility."""
    kind, axes = placed.labels[i, KIND], axes_at(placed.places, i, AXES)
    rotation.set_row(mobility, i, world_mobility(kinds, kind, axes, float(free[i, 7])))
    if not rotation.turns_further(vector(placed.places, i, SPIN), h, rotation.MAX_TURN):
        set_vector(free, i, 4, rotation.spin_halfway(kinds, kind, axes, wide(free, i, 4), h / placed.places[i, RADIUS]))


@inlined
def depth_past(outlets: Array, k: int, centre: Vec3) -> float:
    """Return how far a point has gone through outlet k, or -FAR if it lies beside the outlet."""
    x, y = centre.x - outlets[k, 2], centre.y - outlets[k, 3]
    return (outlets[k, 0] - centre.z) * outlets[k, 1] if x * x + y * y <= outlets[k, 4] * outlets[k, 4] else -FAR


@inlined
def _outlet_passed(outlets: Array, centre: Vec3) -> int:
    """Return one more than the number of the free outlet that a point has gone furthest through, or zero."""
    passed, deepest = 0, 0.0
    for k in range(len(outlets)):
        beyond = (outlets[k, 0] - centre.z) * outlets[k, 1] > deepest  # This is seldom true, which spares the rest.
        if beyond and outlets[k, 5] and depth_past(outlets, k, centre) > 0:
            passed, deepest = k + 1, depth_past(outlets, k, centre)
    return passed


@inlined
def _describe(
    i: int, bodies: Bodies, centre: Vec3, velocity: Vec3, envelope: float, h: float, out: Array
) -> MarginCheck:
    """Write a grain's row of kinematics. The envelope of a grain that has left is -FAR."""
    set_vector(out, i, 0, centre - vector(bodies.anchor, i, 0))
    set_vector(out, i, 4, velocity)
    out[i, 3], out[i, 7] = envelope if bodies.outlet[i] == 0 else -FAR, bodies.radius[i]
    if bodies.outlet[i] != 0:
        return MarginCheck(0.0, 0.0, 0.0)
    excess = norm(vector(out, i, 0)) - bodies.margin[i]
    return MarginCheck(excess, excess + LOOK_AHEAD * h * norm(velocity) + out[i, 3], 1.0 * dot(velocity, velocity))


@kernel(totals=_MARGIN_CHECK)
def describe(i: int, bodies: Bodies, h: float, kinematics: Array) -> MarginCheck:
    """Write the kinematics of a grain as it stands, for detection."""
    centre, velocity = vector(bodies.position, i, 0), vector(bodies.motion, i, 0)
    return _describe(i, bodies, centre, velocity, bodies.envelope[i], h, kinematics)


@kernel()
def describe_rotation(i: int, bodies: Bodies, rotations: Array) -> None:
    """Write the orientation and the spin of a grain as it stands, for detection."""
    for k in range(4):
        rotations[i, k] = bodies.orientation[i, k]
    set_vector(rotations, i, 4, vector(bodies.motion, i, 4))


@kernel()
def place(i: int, anchors: Array, kinematics: Array, rotations: Array, placed: PlacedBodies) -> None:
    """Turn the kinematics and rotation of a grain or its ghost into the row that the narrow phase reads."""
    radius = placed.places[i, RADIUS]
    centre, spin = vector(anchors, i, 0) + vector(kinematics, i, 0), wide(rotations, i, 4) * (1 / radius)
    set_place(placed.places, i, centre, axes_in(rotations, i), radius, wide(kinematics, i, 4), spin)
    placed.places[i, ENVELOPE] = kinematics[i, 3]


@inlined
def _try_move(
    i: int, bodies: Bodies, motion: Array, move: Move, outlets: Array, kinematics: Array, turning_reach: float
) -> MarginCheck:
    centre, spin = moved_centre(bodies, i, motion, move.h), vector(motion, i, 4)
    envelope = integration.next_envelope(
        bodies.radius[i], integration.speed_change(bodies, i, motion, turning_reach), move
    )
    check = _describe(i, bodies, centre, vector(motion, i, 0), envelope, move.h, kinematics)
    if bodies.outlet[i] != 0:
        return check
    if _outlet_passed(outlets, centre):
        kinematics[i, 3] = -FAR
        return MarginCheck(check.excess, 0.0, check.motion)
    return MarginCheck(check.excess, check.coming_excess, check.motion + dot(spin, spin))


@kernel(totals=_MARGIN_CHECK)
def try_move(i: int, bodies: Bodies, motion: Array, move: Move, outlets: Array, kinematics: Array) -> MarginCheck:
    """Write the kinematics that a sphere would have after the substep."""
    return _try_move(i, bodies, motion, move, outlets, kinematics, 0.0)


@kernel(totals=_MARGIN_CHECK)
def try_shaped_move(
    i: int, bodies: Bodies, kinds: Array, motion: Array, move: Move, outlets: Array, kinematics: Array, rotations: Array
) -> MarginCheck:
    """Write the kinematics, the orientation and the spin that a shaped grain would have after the substep."""
    kind, spin, per_spin = bodies.shape[i], wide(motion, i, 4), move.h / bodies.radius[i]
    w, v, end = rotation.turned(kinds, kind, bodies.orientation, i, wide(bodies.motion, i, 4), spin, per_spin)
    rotation.set_row(rotations, i, (w, v.x, v.y, v.z, end.x, end.y, end.z))
    return _try_move(i, bodies, motion, move, outlets, kinematics, kinds[kind, TURNING_REACH])


@inlined
def _rotational_energy(bodies: Bodies, i: int, kinds: Array, any_shape: bool) -> float:
    spin, scale = vector(bodies.motion, i, 4), bodies.motion[i, 7]
    if scale == 0:
        return 0.0
    if any_shape:
        return rotation.rotational_energy(kinds, bodies.shape[i], axes_in(bodies.orientation, i), spin * 1.0, scale)
    return 0.5 * dot(spin, spin) / scale


@kernel(totals=SUMS)
def commit_move(
    i: int,
    bodies: Bodies,
    kinds: Array,
    motion: Array,
    move: Move,
    medium: Medium,
    outlets: Array,
    rows: tuple[Array, Array],
) -> BodyTotals:
    """Make the move that was tried, and mark a grain that leaves.

    `rows` are the kinematics and the rotations after that move. The sphere pipeline has no rotations.
    """
    kinematics, rotations = rows
    if bodies.outlet[i] != 0:
        return ABSENT
    before = Before(wide(bodies.motion, i, 0), _rotational_energy(bodies, i, kinds, len(rotations) > 0))
    if len(rotations):  # The row of `rotations` may have single precision, so the turn is made again.
        old, solved, per_spin = wide(bodies.motion, i, 4), wide(motion, i, 4), move.h / bodies.radius[i]
        w, v, _ = rotation.turned(kinds, bodies.shape[i], bodies.orientation, i, old, solved, per_spin)
        rotation.set_row(bodies.orientation, i, (w, v.x, v.y, v.z))
        set_vector(bodies.position, i, 0, moved_centre(bodies, i, motion, move.h))
    else:
        integration.move_body(bodies, i, motion, move.h, bodies.position, bodies.orientation)
    spin = vector(rotations if len(rotations) else motion, i, 4)
    set_vector(bodies.motion, i, 0, vector(motion, i, 0))
    set_vector(bodies.motion, i, 4, spin)
    bodies.envelope[i], bodies.outlet[i] = kinematics[i, 3], _outlet_passed(outlets, vector(bodies.position, i, 0))
    if motion[i, 3] == 0:
        return IMMOVABLE
    gravity, drag = vector(medium.weight, unsigned(bodies.material[i]), 0), drag_rate(medium, bodies, i)
    turning = _rotational_energy(bodies, i, kinds, len(rotations) > 0)
    return integration.body_totals(bodies, i, gravity, drag, move, before, turning, bodies.outlet[i] != 0)


@kernel(totals=("sum",))
def displace(i: int, bodies: Bodies, medium: Medium, motion: Array, h: float) -> tuple[float]:
    """Move a grain in a projection. The total is its gain in potential energy."""
    return integration.displace(bodies, i, motion, h, vector(medium.weight, unsigned(bodies.material[i]), 0))


@kernel(totals=("sum",))
def applied_work(i: int, bodies: Bodies, mean: Array, loads: Array, h: float) -> tuple[float]:
    """Return the work of the force and torque that a user's function gave to a grain."""
    return (integration.load_work(mean, i, bodies.radius[i], loads, h),)
