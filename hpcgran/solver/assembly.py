"""From a point that detection found to one that a sweep reads, and back."""

import math
from typing import NamedTuple

from hpcgran.backend import Row, Vec3, column, cross, dot, inlined, perpendicular, set_column, set_vector, vector
from hpcgran.collision import laws, manifold_points
from hpcgran.collision.manifold_points import CollisionTables, ManifoldPoints, law_between
from hpcgran.collision.poses import AXIS, LAST_STEP, NEXT_STEP
from hpcgran.collision.shapes import RADIUS, SPIN, VELOCITY, PlacedBodies
from hpcgran.collision.walls import MOVES, WALL, wall_velocity
from hpcgran.state import Array

from . import point_law as law
from .bias import Stabilisation, gap_bias, with_rebound
from .point_law import BodyPair, Points, at, set_at, tensor_times


class AssemblyInput(NamedTuple):
    tables: CollisionTables
    first: PlacedBodies
    second: PlacedBodies
    manifold: ManifoldPoints
    stabilisation: Stabilisation
    """Of float64."""
    positions_only: bool
    """True to correct positions: cold, and with no friction, rebound or cohesion."""
    isotropic_steps: bool
    """The method projects onto cones, which takes one step size in all directions."""


@inlined
def implicitness(stiffness: float) -> float:
    """How much of a spring's force to take at the end of a step, given (frequency times step)².

    A spring that the step resolves is nearly explicit, and keeps its energy. A stiff one is implicit, and stable.
    """
    return max(1 - 1 / (1 + 4 * stiffness * stiffness), 1e-6)


@inlined
def _response(pair: BodyPair, arm: Vec3, other_arm: Vec3, impulse: Vec3) -> Vec3:
    own, other = tensor_times(pair.turns_a, cross(arm, impulse)), tensor_times(pair.turns_b, cross(other_arm, impulse))
    return impulse * (pair.a[3] + pair.b[3]) + cross(own, arm) + cross(other, other_arm)


@inlined
def _largest(tensor: Row) -> float:
    """Gershgorin's bound on an eigenvalue."""
    yz, xz, xy = abs(tensor[3]), abs(tensor[4]), abs(tensor[5])
    return max(tensor[0] + xy + xz, tensor[1] + xy + yz, tensor[2] + xz + yz)


@inlined
def _past_velocity(bodies: PlacedBodies, i: int, arm: Vec3) -> Vec3:
    return vector(bodies.places, i, VELOCITY) + cross(vector(bodies.places, i, SPIN), arm)


@inlined
def _reduced_radius(p: AssemblyInput, k: int) -> tuple[float, float, float]:
    """And each body's share."""
    j, own = (
        p.manifold.links[k, manifold_points.SECOND],
        p.first.places[p.manifold.links[k, manifold_points.FIRST], RADIUS],
    )
    share = p.second.places[j, RADIUS] / (own + p.second.places[j, RADIUS]) if j >= 0 else 1.0
    return own * share, share, 1.0 - share


@inlined
def _assemble_twist(points: Points, slot: int, p: AssemblyInput, k: int, pair: BodyPair, row: Array) -> None:
    (radius, share, other), j, walls = (
        _reduced_radius(p, k),
        p.manifold.links[k, manifold_points.SECOND],
        p.tables.walls,
    )
    points.data[law.ROLLING, slot] = 0.0 if p.positions_only else row[laws.ROLLING]
    points.data[law.SPINNING, slot] = 0.0 if p.positions_only else row[laws.SPINNING]
    points.data[law.SHARE, slot], points.data[law.OTHER_SHARE, slot] = share, other
    points.data[law.TWIST_RESPONSE, slot] = share * share * _largest(pair.turns_a) + other * other * _largest(
        pair.turns_b
    )
    spin = Vec3(0.0, 0.0, 0.0)
    if j < 0 and walls.links[-1 - j, MOVES] and not p.positions_only:
        wall = walls.links[-1 - j, WALL]
        spin = vector(walls.poses, wall, AXIS) * (walls.poses[wall, NEXT_STEP + 3] * radius)
    twist = vector(p.manifold.values, k, manifold_points.TORQUE) * (
        0.0 if p.positions_only else p.stabilisation.h / radius
    )
    set_at(points, law.WALL_SPIN, slot, spin)
    set_at(points, law.TWIST, slot, twist)
    set_at(points, law.PREVIOUS_TWIST, slot, twist)


@inlined
def _spring(gap: float, row: Array, share: float, response: float, p: AssemblyInput) -> tuple[float, float]:
    """The bias and the diagonal term of a compliant contact. Its damper acts only once it is closed."""
    h, stiffness = p.stabilisation.h, share / row[laws.COMPLIANCE]
    theta = 1.0 if p.isotropic_steps else implicitness(h * h * stiffness * response / share)
    drag = theta * h * stiffness + (row[laws.DAMPING] * share if gap < 0 else 0.0)
    return (max(gap, 0.0) / h if p.positions_only else gap * stiffness / drag), 1.0 / (h * drag)


@inlined
def assemble_point(points: Points, slot: int, impulse: Array, p: AssemblyInput, k: int, pair: BodyPair) -> None:
    """`pair` has the free motion. The caller sets the point's `first` and `second`."""
    values, h, walls, zero = p.manifold.values, p.stabilisation.h, p.tables.walls, Vec3(0.0, 0.0, 0.0)
    i, j = p.manifold.links[k, manifold_points.FIRST], p.manifold.links[k, manifold_points.SECOND]
    row, radius = law_between(p.tables, p.first, i, p.second, j)
    normal, gap, share = (
        vector(values, k, manifold_points.NORMAL),
        values[k, manifold_points.GAP],
        values[k, manifold_points.SHARE],
    )
    arm, other_arm, drift = vector(values, k, manifold_points.ARM), vector(values, k, manifold_points.OTHER_ARM), zero
    past = _past_velocity(p.first, i, arm)
    if j >= 0:
        past = past - _past_velocity(p.second, j, other_arm)
    elif walls.links[-1 - j, MOVES]:
        past = past - wall_velocity(walls, -1 - j, other_arm, normal, LAST_STEP)
        drift = zero if p.positions_only else wall_velocity(walls, -1 - j, other_arm, normal, NEXT_STEP)
    arm, other_arm = (
        arm * (1 / p.first.places[i, RADIUS]),
        other_arm * (1 / p.second.places[j, RADIUS]) if j >= 0 else zero,
    )

    u = perpendicular(normal)
    v, coupling, along_u = cross(normal, u), _response(pair, arm, other_arm, normal), _response(pair, arm, other_arm, u)
    response, uu, uv, vv = (
        dot(coupling, normal),
        dot(along_u, u),
        dot(along_u, v),
        dot(_response(pair, arm, other_arm, v), v),
    )
    shear = (uu + vv) / 2 + math.sqrt(((uu - vv) / 2) ** 2 + uv * uv)

    force = zero if p.positions_only else vector(values, k, manifold_points.FORCE)
    grip = min(
        laws.COHESION_REACH * radius + row[laws.COHESION] * row[laws.COMPLIANCE], laws.MAX_COHESION_REACH * radius
    )
    pull = row[laws.COHESION] * share * h if gap < grip and not p.positions_only else 0.0
    if row[laws.COMPLIANCE]:
        bias, soft = _spring(gap, row, share, response, p)
    else:
        bias, soft = gap_bias(gap, 2 * radius, dot(force, force) + pull, p.stabilisation), 0.0
        if row[laws.RESTITUTION] and not p.positions_only:
            free = dot(law.velocity_at(pair.a, arm) - law.velocity_at(pair.b, other_arm) - drift, normal)
            bias = with_rebound(bias, gap, dot(past, normal), free, row[laws.RESTITUTION], p.stabilisation)
    if p.isotropic_steps:
        tie = coupling - normal * response
        response = shear = max(response + soft, shear) + math.sqrt(dot(tie, tie))
    start = force * h + normal * pull
    set_column(points.normal, slot, normal)
    set_column(impulse, slot, start)
    points.bias[slot], points.friction[slot] = bias - soft * pull, 0.0 if p.positions_only else row[laws.FRICTION]
    set_at(points, law.ARM, slot, arm)
    set_at(points, law.OTHER_ARM, slot, other_arm)
    set_at(points, law.WALL_VELOCITY, slot, drift)
    set_at(points, law.COUPLING, slot, coupling)
    set_at(points, law.PREVIOUS, slot, start)
    points.data[law.NORMAL_RESPONSE, slot] = response if p.isotropic_steps else response + soft
    points.data[law.SHEAR_RESPONSE, slot], points.data[law.COMPLIANCE, slot], points.data[law.COHESION, slot] = (
        shear,
        soft,
        pull,
    )
    points.data[law.YIELD_LIMIT, slot] = row[laws.YIELD] * share * h + pull
    if law.has_rolling(points):
        _assemble_twist(points, slot, p, k, pair, row)


@inlined
def true_impulse(points: Points, slot: int, impulse: Array) -> Vec3:
    return column(impulse, slot) - column(points.normal, slot) * points.data[law.COHESION, slot]


@inlined
def store_force(points: Points, slot: int, impulse: Array, p: AssemblyInput, k: int) -> float:
    """Returns the size of the force."""
    force = true_impulse(points, slot, impulse) * (1 / p.stabilisation.h)
    set_vector(p.manifold.values, k, manifold_points.FORCE, force)
    if law.has_rolling(points):
        set_vector(
            p.manifold.values,
            k,
            manifold_points.TORQUE,
            at(points, law.TWIST, slot) * (_reduced_radius(p, k)[0] / p.stabilisation.h),
        )
    return math.sqrt(dot(force, force))
