"""The solver's kernels for the contacts between grains and named bodies.

One body may touch thousands of grains on many ranks, so these contacts cannot take turns. In each sweep they are all
updated against the body's present motion, their changes are summed over ranks in a fixed order, and the body takes the
share of that step which lowers the solver's objective most. The grains take the same share, so momentum is kept.

Item g of a kernel is a grain near a named body, and its points run from `starts[g]` to `starts[g + 1]`. `named` is the
named bodies' motion with no inverse masses, and `uncoupled` is the grains' free motion without these contacts.
"""

from typing import Any

from hpcgran.backend import (
    Row,
    Vec3,
    column,
    cross,
    dot,
    inlined,
    kernel,
    length,
    like,
    load_row,
    set_column,
    set_vector,
    store_row,
    unsigned,
    vector,
)
from hpcgran.collision import manifold_points, shapes
from hpcgran.collision.convex import axes_at
from hpcgran.dynamics.rotation import set_row, world_mobility
from hpcgran.solver import coarse
from hpcgran.solver import point_law as law
from hpcgran.solver.assembly import AssemblyInput, assemble_point, store_force, true_impulse
from hpcgran.solver.law import Relaxation
from hpcgran.solver.point_law import BodyPair, Points, after_impulse, get_vector, tensor_times
from hpcgran.solver.points import relax_point
from hpcgran.solver.scaling import point_work, scalable_impulse, scale_point, spring_energy
from hpcgran.solver.work import WORK_SUMS, Resolution, work_at_point
from hpcgran.state import Array

_IMPULSE, _TWIST, ON_BODY, _ENERGY, CHANGE_ROW = 0, 3, 6, 12, 13
"""The columns of a point's row of `changes`, and its width.

They hold the proposed changes in impulse and twist, the impulse and moment that these give to the named body, and twice
the kinetic energy that they give to the grain.
"""


@inlined
def _pair(grain: Row, points: Points, g: int, named: Array, k: int) -> BodyPair:
    """Return the bodies of point k, with the named body immovable. The last row of `named` must be zeros."""
    no_mobility = load_row(named, len(named) - 1)
    return BodyPair(grain, load_row(named, points.second[k]), load_row(points.mobility, g), no_mobility)


@inlined
def _twist(points: Points, k: int) -> Vec3:
    return (
        get_vector(points, law.TWIST, k)
        if law.has_rolling(points)
        else column(points.normal, k) * like(points.bias[k], 0.0)
    )


@inlined
def _grain_after(points: Points, k: int, pair: BodyPair, impulse: Vec3, twist: Vec3) -> Row:
    """Return the grain's row of motion after an impulse and a twist at point k."""
    pair = law.apply_impulse(points, k, pair, impulse)
    return law.apply_twist(points, k, pair, twist).a if law.has_rolling(points) else pair.a


@inlined
def _propose(changes: Array, points: Points, k: int, impulse: Vec3, twist: Vec3) -> None:
    """Write a change of impulse and twist to point k's row of `changes`."""
    pressure, moment = dot(impulse, column(points.normal, k)), cross(impulse, get_vector(points, law.OTHER_ARM, k))
    energy = pressure * pressure * points.data[law.NORMAL_RESPONSE, k]
    energy += (dot(impulse, impulse) - pressure * pressure) * points.data[law.SHEAR_RESPONSE, k]
    if law.has_rolling(points):
        moment = moment - twist * points.data[law.OTHER_SHARE, k]
        energy = energy + dot(twist, twist) * points.data[law.TWIST_RESPONSE, k]
    set_vector(changes, k, _IMPULSE, impulse)
    set_vector(changes, k, _TWIST, twist)
    set_vector(changes, k, ON_BODY, impulse * -1.0)
    set_vector(changes, k, ON_BODY + 3, moment)
    changes[k, _ENERGY] = energy


@kernel()
def assemble_points(
    g: int,
    starts: Array,
    inputs: AssemblyInput,
    uncoupled: Array,
    named: Array,
    points: Points,
    impulse: Array,
    changes: Array,
) -> None:
    """Assemble the points of one grain, and propose the whole of their warm start as the first change."""
    kind, axes = inputs.first.labels[g, shapes.KIND], axes_at(inputs.first.places, g, shapes.AXES)
    set_row(points.mobility, g, world_mobility(inputs.tables.shapes.kinds, kind, axes, float(uncoupled[g, 7])))
    for k in range(unsigned(starts[g]), starts[g + 1]):
        points.first[k], points.second[k] = inputs.manifold.body[k], inputs.manifold.links[k, manifold_points.SECOND]
        assemble_point(points, k, impulse, inputs, k, _pair(load_row(uncoupled, g), points, g, named, k))
        _propose(changes, points, k, true_impulse(points, k, impulse), _twist(points, k))


@kernel(totals=("sum",))
def sweep(
    g: int,
    starts: Array,
    motion: Array,
    named: Array,
    points: Points,
    impulse: Array,
    momentum: Any,
    how: Relaxation,
    changes: Array,
) -> tuple[float]:
    """Update the points of one grain in turn, on a copy of its motion, and write the proposals to `changes`.

    The total is the sum of the squared changes in contact velocity.
    """
    if starts[g] == starts[g + 1]:
        return (0.0,)
    grain, total = load_row(motion, points.first[starts[g]]), 0.0
    for k in range(unsigned(starts[g]), starts[g + 1]):
        start, twist = column(impulse, k), _twist(points, k)
        start = start + (start - get_vector(points, law.PREVIOUS, k)) * momentum
        if law.has_rolling(points):
            twist = twist + (twist - get_vector(points, law.PREVIOUS_TWIST, k)) * momentum
        pair, square = relax_point(points, k, impulse, _pair(grain, points, g, named, k), momentum, how)
        grain, total = pair.a, total + square
        _propose(changes, points, k, column(impulse, k) - start, _twist(points, k) - twist)
    return (total,)


@kernel()
def apply_to_body(
    k: int, touched: Array, sums: Array, whole: bool, motion: Array, mobility: Array, share: Array
) -> None:
    """Apply the summed proposals `sums[k]` to the named body `touched[k]`, and write the share that it took to `share`.

    The share is 1 if `whole` is true, and otherwise the one that lowers the solver's objective most.
    """
    i, impulse, moment = touched[k], vector(sums, k, 0), vector(sums, k, 3)
    body_energy = motion[i, 3] * dot(impulse, impulse) + dot(moment, tensor_times(load_row(mobility, i), moment))
    share[i] = 1.0 if whole or body_energy == 0.0 else sums[k, 6] / (sums[k, 6] + body_energy)
    kept = float(share[i])
    store_row(motion, i, after_impulse(load_row(motion, i), load_row(mobility, i), impulse * kept, moment * kept))


@inlined
def _cast(example: Any, v: Vec3) -> Vec3:
    return Vec3(like(example, v.x), like(example, v.y), like(example, v.z))


@kernel()
def apply_to_grains(
    g: int,
    starts: Array,
    share: Array,
    changes: Array,
    named: Array,
    points: Points,
    impulse: Array,
    uncoupled: Array,
    motion: Array,
    free: Array,
) -> None:
    """Give one grain the share of each proposal that its named body took, and take the rest back out of the impulse.

    The grain's free motion is updated too, since to the grains' own problem these impulses are part of it.
    """
    if starts[g] == starts[g + 1]:
        return
    i = points.first[starts[g]]
    row, free_row = load_row(motion, i), load_row(uncoupled, g)
    for k in range(unsigned(starts[g]), starts[g + 1]):
        kept = share[points.second[k]]
        change, twist = _cast(kept, vector(changes, k, _IMPULSE)), _cast(kept, vector(changes, k, _TWIST))
        set_column(impulse, k, column(impulse, k) - change * (like(kept, 1.0) - kept))
        if law.has_rolling(points):
            law.put_vector(points, law.TWIST, k, get_vector(points, law.TWIST, k) - twist * (like(kept, 1.0) - kept))
        row = _grain_after(points, k, _pair(row, points, g, named, k), change * kept, twist * kept)
        pair = _pair(free_row, points, g, named, k)
        free_row = _grain_after(points, k, pair, true_impulse(points, k, impulse), _twist(points, k))
    store_row(motion, i, row)
    store_row(free, i, free_row)


@kernel(totals=("sum",))
def store_forces(k: int, inputs: AssemblyInput, points: Points, impulse: Array, changes: Array) -> tuple[float]:
    """Write a point's force to the manifold, and its whole impulse to `changes`. The total is the force's size."""
    _propose(changes, points, k, true_impulse(points, k, impulse), _twist(points, k))
    return (store_force(points, k, impulse, inputs, k),)


@kernel()
def weigh_impulses(k: int, points: Points, impulse: Array, changes: Array) -> None:
    """Write a point's scalable impulse on its named body to `changes`, with its size in place of the energy."""
    whole = scalable_impulse(points, k, impulse)
    set_vector(changes, k, ON_BODY, whole * -1.0)
    changes[k, _ENERGY] = length(whole)


@kernel()
def accumulate(
    g: int,
    starts: Array,
    motion: Array,
    named: Array,
    points: Points,
    impulse: Array,
    weight: Array,
    onto_cone: bool,
    rows: Array,
) -> None:
    """Add the residual work and the energy of one grain's points to its row of sums for the coarse correction.

    `weight` is the sum of the magnitudes of a named body's impulses, over its effective mass. By the Cauchy-Schwarz
    inequality, it bounds the energy of the body's translation by one term for each contact.
    """
    for k in range(unsigned(starts[g]), starts[g + 1]):
        i, j, p = points.first[k], points.second[k], scalable_impulse(points, k, impulse)
        rows[i, coarse.WORK] += point_work(points, k, impulse, load_row(motion, i), load_row(named, j), onto_cone)
        rows[i, coarse.ENERGY] += weight[j] * length(p) + spring_energy(points, k, p)


@kernel()
def rescale(k: int, points: Points, impulse: Array, phi: Array, changes: Array) -> None:
    """Scale a point's impulse by one plus its grain's `phi`, and write the change to `changes`."""
    change = scale_point(points, k, impulse, phi[points.first[k]])
    _propose(changes, points, k, change, change * like(change.x, 0.0))


@kernel(totals=WORK_SUMS)
def measure_work(
    k: int, grains: Array, named: Array, points: Points, impulse: Array, scale: Resolution
) -> tuple[float, ...]:
    """Return the fields of `Work` for a point, given the mean motions of the grains and the named bodies."""
    return work_at_point(
        points, k, impulse, load_row(grains, points.first[k]), load_row(named, points.second[k]), scale
    )
