"""Turns a manifold point into the constraint that a sweep reads, and writes its solved force back."""

import math
from typing import NamedTuple

from hpcgran.backend import Row, Vec3, column, cross, dot, inlined, perpendicular, set_column, set_vector, vector
from hpcgran.collision import laws, manifold_points
from hpcgran.collision.manifold_points import FIRST, SECOND, TORQUE, CollisionTables, ManifoldPoints, law_between
from hpcgran.collision.poses import AXIS, LAST_STEP, NEXT_STEP
from hpcgran.collision.shapes import RADIUS, SPIN, VELOCITY, PlacedBodies
from hpcgran.collision.walls import MOVES, WALL, wall_velocity
from hpcgran.state import Array

from . import point_law as law
from .bias import Stabilisation, gap_bias, with_rebound
from .point_law import BodyPair, Points, get_vector, put_vector, tensor_times

MAX_PHASE = 0.1
"""A substep resolves an impact of a compliant contact if it spans at most this many radians of its cycle."""

_DRIFT_RECOVERY = 0.005
"""The most drift that a stiff spring loses in a whole step, in overlap dead bands. At rest none remains in the end."""


class AssemblyInput(NamedTuple):
    """Everything that is needed to assemble the contact problem of some manifold points for one substep."""

    tables: CollisionTables
    first: PlacedBodies
    """The bodies on the first side of the points. `second` holds the other side, and may be the same object."""
    second: PlacedBodies
    manifold: ManifoldPoints
    stabilisation: Stabilisation
    """The length of the substep and the rules for overlap, as float64."""
    positions_only: bool
    """True to correct positions, with no warm start, friction, restitution or cohesion."""
    isotropic_steps: bool
    """True if the method projects onto cones, which needs one step size in all three directions."""


@inlined
def implicitness(stiffness: float) -> float:
    """Return the share θ of a spring's force to take at the end of a step. `stiffness` is (frequency times step)².

    A spring that the step resolves is nearly explicit, and keeps its energy. A stiff one is implicit, and stable.
    """
    return max(1 - 1 / (1 + 4 * stiffness * stiffness), 1e-6)


@inlined
def _response(pair: BodyPair, arm: Vec3, other_arm: Vec3, impulse: Vec3) -> Vec3:
    """Return the change that an impulse makes in the relative velocity at its own point."""
    own = tensor_times(pair.mobility_a, cross(arm, impulse))
    other = tensor_times(pair.mobility_b, cross(other_arm, impulse))
    return impulse * (pair.a[3] + pair.b[3]) + cross(own, arm) + cross(other, other_arm)


@inlined
def _eigenvalue_bound(tensor: Row) -> float:
    """Return Gershgorin's upper bound on the eigenvalues of a symmetric tensor."""
    yz, xz, xy = abs(tensor[3]), abs(tensor[4]), abs(tensor[5])
    return max(tensor[0] + xy + xz, tensor[1] + xy + yz, tensor[2] + xz + yz)


@inlined
def _past_velocity(bodies: PlacedBodies, i: int, arm: Vec3) -> Vec3:
    return vector(bodies.places, i, VELOCITY) + cross(vector(bodies.places, i, SPIN), arm)


@inlined
def _reduced_radius(inputs: AssemblyInput, k: int) -> tuple[float, float, float]:
    """Return the reduced radius of point k's two bodies, and then its ratio to the radius of each."""
    radius, j = inputs.first.places[inputs.manifold.links[k, FIRST], RADIUS], inputs.manifold.links[k, SECOND]
    share = inputs.second.places[j, RADIUS] / (radius + inputs.second.places[j, RADIUS]) if j >= 0 else 1.0
    return radius * share, share, 1.0 - share


@inlined
def _assemble_twist(points: Points, slot: int, inputs: AssemblyInput, k: int, pair: BodyPair, row: Array) -> None:
    """Set up the rolling and spinning friction of a point whose contact law is `row`."""
    (radius, share, other), j, walls = _reduced_radius(inputs, k), inputs.manifold.links[k, SECOND], inputs.tables.walls
    points.data[law.ROLLING, slot] = 0.0 if inputs.positions_only else row[laws.ROLLING]
    points.data[law.SPINNING, slot] = 0.0 if inputs.positions_only else row[laws.SPINNING]
    points.data[law.SHARE, slot], points.data[law.OTHER_SHARE, slot] = share, other
    bound, other_bound = _eigenvalue_bound(pair.mobility_a), _eigenvalue_bound(pair.mobility_b)
    points.data[law.TWIST_RESPONSE, slot] = share * share * bound + other * other * other_bound
    spin = Vec3(0.0, 0.0, 0.0)
    if j < 0 and walls.links[-1 - j, MOVES] and not inputs.positions_only:
        wall = walls.links[-1 - j, WALL]
        spin = vector(walls.poses, wall, AXIS) * (walls.poses[wall, NEXT_STEP + 3] * radius)
    torque = vector(inputs.manifold.values, k, TORQUE)
    twist = torque * (0.0 if inputs.positions_only else inputs.stabilisation.force_time / radius)
    put_vector(points, law.WALL_SPIN, slot, spin)
    put_vector(points, law.TWIST, slot, twist)
    put_vector(points, law.PREVIOUS_TWIST, slot, twist)


@inlined
def _spring(
    gap: float, past: float, row: Array, share: float, response: float, inputs: AssemblyInput
) -> tuple[float, float, float]:
    """Return the bias, the diagonal term and the PHASE of a compliant contact.

    Its damper acts only for the time that the bodies overlap, which follows from their last normal velocity `past`.
    """
    h, force_time, stiffness = inputs.stabilisation.h, inputs.stabilisation.force_time, share / row[laws.COMPLIANCE]
    closed = 0.0 if gap >= 0 else min((h / 2 + gap / past) / force_time, 1.0) if past < 0 else 1.0
    square = h * max(closed * force_time, h) * stiffness * response / share
    theta = 1.0 if inputs.isotropic_steps else implicitness(square)
    damper = row[laws.DAMPING] * share * closed
    early = 0.5 - 0.5 * implicitness(force_time * damper * response / share)  # This share acts on the last velocity.
    damping = theta * h * stiffness + damper * (1 - early)
    # An open pair feels its spring only if it closes within the substep.
    bias = (
        max(gap, 0.0) / h if inputs.positions_only or gap > 0 else (gap * stiffness + damper * early * past) / damping
    )
    return bias, 1.0 / (force_time * damping), math.sqrt(square)


@inlined
def _dashpot_restitution(ratio: float) -> float:
    """Return the coefficient of restitution of a spring and a damper that cannot pull, given their damping ratio."""
    root = math.sqrt(abs(1 - ratio * ratio))
    angle = math.atan2(root, ratio) if ratio < 1 else math.log(ratio + root)
    return math.exp(-2 * ratio * angle / root if root > 1e-6 else -2.0)


@inlined
def _cohesive_time(gap: float, past: float, reach: float, acceleration: float, step: Stabilisation) -> float:
    """Return for how much of a substep's `force_time` a pair is within reach of its cohesion, in s.

    `past` is its last normal velocity. The `acceleration` of the pull slows a pair that is on its way out.
    """
    depth = reach - gap + past * (step.force_time - step.h / 2)  # This is how far within reach it is at first.
    if depth <= 0:
        return max(step.force_time - depth / past, 0.0) if past < 0 else 0.0
    escape = past * past - 2 * acceleration * depth
    return min(2 * depth / (past + math.sqrt(escape)), step.force_time) if past > 0 and escape > 0 else step.force_time


@inlined
def _cohesive_rebound(
    e: float, speed: float, gap: float, reach: float, acceleration: float, step: Stabilisation
) -> float:
    """Return the leaving speed of a pair that turns round within a substep, so that no step sees its cohesion act.

    Cohesion speeds the pair up on the rest of its way in, and slows it as far as it gets on its way out. A pair
    that it would turn back within the substep does not rebound.
    """
    gap, slowing = max(gap, 0.0), acceleration * step.h / 2
    square = e * e * (speed * speed + 2 * acceleration * min(gap + speed * (step.force_time - step.h / 2), reach))
    if_beyond = math.sqrt(max(square - 2 * acceleration * reach, 0.0))
    if_within = math.sqrt(max(square - 2 * acceleration * gap + slowing * slowing, 0.0)) - slowing
    return max(if_beyond, if_within if if_within > 2 * slowing else 0.0)


@inlined
def _spring_drift(inputs: AssemblyInput, k: int, past: float, diameter: float, row: Array, response: float) -> float:
    """Return the part of point k's gap that inexact solves have left, as far as the dead bands reach.

    A spring too stiff for the step acts on its gap as feedback does, and would keep a bed trembling on that error.
    After an exact solve, the last force and the last normal velocity `past` account for the whole gap.
    """
    values, settings = inputs.manifold.values, inputs.stabilisation
    force = dot(vector(values, k, manifold_points.FORCE), vector(values, k, manifold_points.NORMAL))
    theta = implicitness(settings.h * settings.h * response / row[laws.COMPLIANCE])
    stretch = -(force / values[k, manifold_points.SHARE] + row[laws.DAMPING] * past) * row[laws.COMPLIANCE]
    drift, band = values[k, manifold_points.GAP] - stretch - (1 - theta) * settings.h * past, theta * diameter
    drift = min(max(drift, -band * settings.overlap_dead_band), band * settings.gap_dead_band)
    most = _DRIFT_RECOVERY * settings.feedback * band * settings.overlap_dead_band
    return drift - min(max(drift, -most), most) if force else 0.0


@inlined
def assemble_point(points: Points, slot: int, impulse: Array, inputs: AssemblyInput, k: int, pair: BodyPair) -> None:
    """Write manifold point k to column `slot` of `points`, and its warm start to the same column of `impulse`.

    `pair` holds the free motion of the point's two bodies. The caller sets `points.first` and `points.second`, and
    applies the warm start to the bodies.
    """
    values, stabilisation, positions_only = inputs.manifold.values, inputs.stabilisation, inputs.positions_only
    force_time, walls, zero = stabilisation.force_time, inputs.tables.walls, Vec3(0.0, 0.0, 0.0)
    i, j = inputs.manifold.links[k, FIRST], inputs.manifold.links[k, SECOND]
    row, radius = law_between(inputs.tables, inputs.first, i, inputs.second, j)
    normal, gap = vector(values, k, manifold_points.NORMAL), values[k, manifold_points.GAP]
    arm, other_arm = vector(values, k, manifold_points.ARM), vector(values, k, manifold_points.OTHER_ARM)
    past, surface_velocity = _past_velocity(inputs.first, i, arm), zero
    if j >= 0:
        past = past - _past_velocity(inputs.second, j, other_arm)
    elif walls.links[-1 - j, MOVES]:
        past = past - wall_velocity(walls, -1 - j, other_arm, normal, LAST_STEP)
        surface_velocity = zero if positions_only else wall_velocity(walls, -1 - j, other_arm, normal, NEXT_STEP)
    arm = arm * (1 / inputs.first.places[i, RADIUS])
    other_arm = other_arm * (1 / inputs.second.places[j, RADIUS]) if j >= 0 else zero

    # The shear response is the larger eigenvalue of the tangential block of Dᵀ M⁻¹ D, in the tangent basis u, v.
    u = perpendicular(normal)
    v, coupling, along_u = cross(normal, u), _response(pair, arm, other_arm, normal), _response(pair, arm, other_arm, u)
    uu, uv, vv = dot(along_u, u), dot(along_u, v), dot(_response(pair, arm, other_arm, v), v)
    response, shear = dot(coupling, normal), (uu + vv) / 2 + math.sqrt(((uu - vv) / 2) ** 2 + uv * uv)

    force = zero if positions_only else vector(values, k, manifold_points.FORCE)
    share = values[k, manifold_points.SHARE]
    reach = min(
        laws.COHESION_REACH * radius + row[laws.COHESION] * row[laws.COMPLIANCE], laws.MAX_COHESION_REACH * radius
    )
    # The points of a face are struck together, so each meets only its share of the body's resistance to turning.
    together, approach = max(response * share, pair.a[3] + pair.b[3]), dot(past, normal)
    pull, cohesion = 0.0 if positions_only else row[laws.COHESION], 0.0
    if pull:
        cohesion = pull * share * _cohesive_time(gap, approach, reach, pull * together, stabilisation)
    restitution, compliance, phase, loaded = row[laws.RESTITUTION], 0.0, 0.0, dot(force, force)
    bias = gap_bias(gap, 2 * radius, loaded + cohesion, stabilisation)
    if row[laws.COMPLIANCE]:
        drift = _spring_drift(inputs, k, approach, 2 * radius, row, response)
        bias, compliance, phase = _spring(gap - drift, approach, row, share, response, inputs)
        frequency = math.sqrt(together / row[laws.COMPLIANCE])
        if frequency * stabilisation.shortest_h > MAX_PHASE:  # No substep resolves it, so its impacts are rigid.
            restitution, phase = _dashpot_restitution(row[laws.DAMPING] * together / (2 * frequency)), 0.0
    struck = bias
    if restitution and not positions_only:
        free = dot(law.velocity_at(pair.a, arm) - law.velocity_at(pair.b, other_arm) - surface_velocity, normal)
        if pull and approach < 0:  # The impact is due as soon as the pull would close the gap.
            leaving = _cohesive_rebound(restitution, -approach, gap, reach, pull * together, stabilisation)
            approach, free = approach - cohesion / share * together, free - cohesion / share * together
            restitution = leaving / -approach
        rebound, struck = with_rebound(bias, gap, loaded, approach, free, restitution, stabilisation)
        bias, compliance = rebound, compliance if rebound == bias else 0.0
    if inputs.isotropic_steps:
        off_diagonal = coupling - normal * response
        response = shear = max(response + compliance, shear) + math.sqrt(dot(off_diagonal, off_diagonal))
    start = force * force_time + normal * cohesion
    set_column(points.normal, slot, normal)
    set_column(impulse, slot, start)
    points.bias[slot] = bias - compliance * cohesion
    points.data[law.STRUCK_BIAS, slot], points.data[law.PHASE, slot] = struck - compliance * cohesion, phase
    points.friction[slot] = 0.0 if positions_only else row[laws.FRICTION]
    put_vector(points, law.ARM, slot, arm)
    put_vector(points, law.OTHER_ARM, slot, other_arm)
    put_vector(points, law.WALL_VELOCITY, slot, surface_velocity)
    put_vector(points, law.COUPLING, slot, coupling)
    put_vector(points, law.PREVIOUS, slot, start)
    points.data[law.NORMAL_RESPONSE, slot] = response if inputs.isotropic_steps else response + compliance
    points.data[law.SHEAR_RESPONSE, slot], points.data[law.COMPLIANCE, slot] = shear, compliance
    points.data[law.COHESION, slot] = cohesion
    points.data[law.YIELD_LIMIT, slot] = row[laws.YIELD] * share * force_time + cohesion
    if law.has_rolling(points):
        _assemble_twist(points, slot, inputs, k, pair, row)


@inlined
def true_impulse(points: Points, slot: int, impulse: Array) -> Vec3:
    """Return the impulse that a point gives to its first body: the solver's unknown, less the shift for cohesion."""
    return column(impulse, slot) - column(points.normal, slot) * points.data[law.COHESION, slot]


@inlined
def store_force(points: Points, slot: int, impulse: Array, inputs: AssemblyInput, k: int) -> float:
    """Write the force and torque solved in column `slot` to manifold point k, and return the force's magnitude."""
    values, h = inputs.manifold.values, inputs.stabilisation.force_time
    force = true_impulse(points, slot, impulse) * (1 / h)
    set_vector(values, k, manifold_points.FORCE, force)
    if law.has_rolling(points):
        set_vector(values, k, TORQUE, get_vector(points, law.TWIST, slot) * (_reduced_radius(inputs, k)[0] / h))
    return math.sqrt(dot(force, force))
