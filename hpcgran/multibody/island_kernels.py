"""The solve of one island: Gauss-Seidel with momentum over its contacts, with its joints solved exactly in each sweep.

A whole solve is one launch, so a small mechanism costs little more than its arithmetic. Where grains touch the bodies,
its stages are launched one at a time instead, between the grains' own sweeps.
"""

import math
from typing import NamedTuple

from hpcgran.backend import Vec3, called, dot, inlined, kernel, set_vector, unsigned, vector
from hpcgran.collision import manifold_points, shapes
from hpcgran.collision.convex import axes_at, axes_of, to_world
from hpcgran.collision.shapes import set_place
from hpcgran.dynamics.integration import turned_by
from hpcgran.dynamics.named_bodies import NamedState, Pushing, free_motion
from hpcgran.solver import point_law as law
from hpcgran.solver.assembly import AssemblyInput, assemble_point, true_impulse
from hpcgran.solver.coarse_system import MIN_PHI
from hpcgran.solver.gauss_seidel import CYCLE, MOST_MOMENTUM, RAMP, SETTLING
from hpcgran.solver.law import Relaxation
from hpcgran.solver.point_law import Points, read_pair, write_pair
from hpcgran.solver.points import point_work, relax_point, scale_point
from hpcgran.state import Array

from .islands import BODIES, GROUPS, POINTS, Islands
from .joints import rows as r
from .joints.direct import extrapolate_group, factorise, solve_group
from .joints.laws import RowStep, assemble_rows, follow_curvature, is_blocked, violation
from .joints.measures import measure
from .joints.rows import JointHistory, JointTables
from .reactions import REACTION, Workspace, opens_joint, read_row, store_forces

START, SWEEP, FINISH = 1, 2, 4

_MOST_NEWTON, _STRAIGHT = 6, 2e-6  # rounds, until rows bend by less than this share of their scales
_OF_SPEED, _MOST_LENIENCE = 1e-4, 100.0
_MOST_PHI = 100.0
_SETBACK = 4.0  # of the least squared residual so far


class Orders(NamedTuple):
    stages: int
    first: bool
    """This is the run's first step."""
    sweeps: int
    momentum: float
    """For each sweep; or negative, for it to grow."""
    tolerance: float
    lenient: bool
    """The tolerance may grow with an island's speed."""
    how: Relaxation


@inlined
def _members(islands: Islands, island: int) -> tuple[Array, Array]:
    """Its bodies, and its groups of rows."""
    bodies = islands.members[BODIES, islands.starts[BODIES, island] : islands.starts[BODIES, island + 1]]
    return bodies, islands.members[GROUPS, islands.starts[GROUPS, island] : islands.starts[GROUPS, island + 1]]


@called
def _look_ahead(bodies: Array, now: NamedState, motion: Array, h: float, trial: Array) -> None:
    for k in range(len(bodies)):
        i = unsigned(bodies[k])
        radius, velocity = trial[i, shapes.RADIUS], vector(motion, i, 0)
        w, v = turned_by(now.orientation, i, vector(motion, i, 4) * (0.5 * h / radius))
        set_place(trial, i, vector(now.position, i, 0) + velocity * h, axes_of(w, v), radius, velocity, velocity)


@kernel()
def look_ahead(_: int, bodies: Array, work: Workspace, h: float) -> None:
    """One item, for the bodies that follow paths."""
    _look_ahead(bodies, work.now, work.motion, h, work.trial)


@kernel()
def solve_joints(group: int, joints: JointTables, motion: Array) -> None:
    """On the host, where groups take turns."""
    solve_group(joints, motion, joints.groups[group], joints.groups[group + 1])


@inlined
def _add_tension(joints: JointTables, row: int, work: Workspace, tension: Array) -> None:
    joint = joints.rows[row, r.OWNER]
    force = vector(work.readings, joint, REACTION)
    for side in range(2):
        body = joints.ends[joint, side]
        arm = to_world(axes_at(work.true, body, shapes.AXES), vector(joints.frames, joint, 9 * side))
        square = dot(arm, arm)
        scale = math.sqrt(dot(force, force) / square) / work.true[body, shapes.RADIUS] ** 2 if square > 0.0 else 0.0
        direct = Vec3(square - arm.x * arm.x, square - arm.y * arm.y, square - arm.z * arm.z)
        set_vector(tension, body, 0, vector(tension, body, 0) + direct * scale)
        set_vector(
            tension, body, 3, vector(tension, body, 3) - Vec3(arm.y * arm.z, arm.x * arm.z, arm.x * arm.y) * scale
        )


@inlined
def _start(
    island: int,
    islands: Islands,
    work: Workspace,
    pushing: Pushing,
    joints: JointTables,
    history: JointHistory,
    inputs: AssemblyInput,
    points: Points,
    impulse: Array,
    step: RowStep,
    first: bool,
) -> None:
    (bodies, groups), motion = _members(islands, island), work.motion
    for n in range(len(bodies)):
        for k in range(6):
            pushing.tension[bodies[n], k] = 0.0
    for n in range(0 if step.positions_only else len(groups)):
        for row in range(joints.groups[groups[n]], joints.groups[groups[n] + 1]):
            if opens_joint(joints, row):
                _add_tension(joints, row, work, pushing.tension)
    for n in range(len(bodies)):
        kinds = inputs.tables.shapes.kinds
        free_motion(
            unsigned(bodies[n]),
            work.now.motion,
            inputs.first,
            kinds,
            pushing,
            step.h,
            first,
            step.positions_only,
            motion,
            points.mobility,
        )
    start, stop = unsigned(islands.starts[POINTS, island]), islands.starts[POINTS, island + 1]
    for slot in range(start, stop):
        k = unsigned(islands.members[POINTS, slot])
        second = inputs.manifold.links[k, manifold_points.SECOND]
        points.first[slot], points.second[slot] = (
            inputs.manifold.links[k, manifold_points.FIRST],
            second if second >= 0 else len(motion) - 1,
        )
        assemble_point(points, slot, impulse, inputs, k, read_pair(motion, points, slot))
    for slot in range(start, stop):
        pair = law.apply_impulse(points, slot, read_pair(motion, points, slot), true_impulse(points, slot, impulse))
        write_pair(
            motion,
            points,
            slot,
            law.apply_twist(points, slot, pair, law.at(points, law.TWIST, slot)) if law.has_rolling(points) else pair,
        )
    if len(groups) and not step.positions_only:
        _look_ahead(bodies, work.now, work.now.motion, step.h, work.trial)
    for n in range(len(groups)):
        low, high = joints.groups[groups[n]], joints.groups[groups[n] + 1]
        measure(joints, history.turn, work.true, low, high, True)
        assemble_rows(joints, history.effort, work.now.motion, motion, points.mobility, low, high, step)
        factorise(joints, low, high)
        if not step.positions_only and not first:
            measure(joints, history.turn, work.trial, low, high, False)
            follow_curvature(joints, work.now.motion, low, high, step.h)


@inlined
def _sweep(
    island: int,
    islands: Islands,
    work: Workspace,
    joints: JointTables,
    points: Points,
    impulse: Array,
    momentum: float,
    how: Relaxation,
) -> float:
    (bodies, groups), motion, square = _members(islands, island), work.motion, 0.0
    for n in range(len(bodies)):
        i = unsigned(bodies[n])
        for k in range(motion.shape[1]):
            value = motion[i, k]
            motion[i, k], work.previous[i, k] = value + momentum * (value - work.previous[i, k]), value
    for n in range(len(groups)):
        extrapolate_group(joints, motion, joints.groups[groups[n]], joints.groups[groups[n] + 1], momentum)
    for slot in range(unsigned(islands.starts[POINTS, island]), islands.starts[POINTS, island + 1]):
        pair, change = relax_point(points, slot, impulse, read_pair(motion, points, slot), momentum, how)
        write_pair(motion, points, slot, pair)
        square += change
    for n in range(len(groups)):
        solve_group(joints, motion, joints.groups[groups[n]], joints.groups[groups[n] + 1])
    return square


@called
def _rescale(island: int, islands: Islands, work: Workspace, points: Points, impulse: Array, onto_cone: bool) -> None:
    """Scale all contact impulses by the factor that lowers the solver's objective most, as `solver.coarse` does.

    Sweeps alone are slow to make light bodies bear a heavy one. The next sweep must have no momentum.
    """
    start, stop = unsigned(islands.starts[POINTS, island]), islands.starts[POINTS, island + 1]
    motion, response, residual, energy = work.motion, work.previous, 0.0, 0.0
    for slot in range(start, stop):
        for i in (points.first[slot], points.second[slot]):
            for k in range(motion.shape[1]):
                response[i, k] = motion[i, k] if k % 4 == 3 else 0.0
    for slot in range(start, stop):
        p, pair = true_impulse(points, slot, impulse), read_pair(motion, points, slot)
        residual += point_work(points, slot, impulse, pair.a, pair.b, onto_cone)
        write_pair(response, points, slot, law.apply_impulse(points, slot, read_pair(response, points, slot), p))
    for slot in range(start, stop):
        p, pair = true_impulse(points, slot, impulse), read_pair(response, points, slot)
        energy += dot(p, law.relative_velocity(points, slot, pair.a, pair.b) + law.at(points, law.WALL_VELOCITY, slot))
        energy += points.data[law.COMPLIANCE, slot] * dot(p, p)
    phi = min(max(-residual / energy, MIN_PHI), _MOST_PHI) if energy > 0.0 else 0.0
    for slot in range(start, stop):
        change = scale_point(points, slot, impulse, phi)
        write_pair(motion, points, slot, law.apply_impulse(points, slot, read_pair(motion, points, slot), change))


@inlined
def _tolerance(island: int, islands: Islands, work: Workspace, orders: Orders) -> float:
    """What keeps a body at rest from creeping is more than one in motion needs."""
    bodies, square = _members(islands, island)[0], 0.0
    for n in range(len(bodies) if orders.lenient else 0):
        square = max(square, dot(vector(work.now.motion, bodies[n], 0), vector(work.now.motion, bodies[n], 0)))
    return max(orders.tolerance, min(_OF_SPEED * math.sqrt(square), _MOST_LENIENCE * orders.tolerance))


@inlined
def _close(
    island: int,
    islands: Islands,
    work: Workspace,
    joints: JointTables,
    history: JointHistory,
    step: RowStep,
    moved: bool,
) -> tuple[float, float, float]:
    """Newton's method on the joints alone, at the poses after the step. Returns the worst error, as a share of its
    scale and in m."""
    (bodies, groups), worst, widest, blocked = _members(islands, island), 0.0, 0.0, 0.0
    for turn in range(_MOST_NEWTON + 1 if len(groups) else 0):
        for n in range(len(groups) if turn or moved else 0):
            solve_group(joints, work.motion, joints.groups[groups[n]], joints.groups[groups[n] + 1])
        _look_ahead(bodies, work.now, work.motion, step.h, work.trial)
        bend = 0.0
        for n in range(len(groups)):
            low, high = joints.groups[groups[n]], joints.groups[groups[n] + 1]
            measure(joints, history.turn, work.trial, low, high, False)
            bend = max(bend, follow_curvature(joints, work.motion, low, high, step.h))
        if bend < _STRAIGHT or step.positions_only:
            break
    for n in range(len(groups)):
        for row in range(unsigned(joints.groups[groups[n]]), joints.groups[groups[n] + 1]):
            error = violation(joints, row)
            blocked = row + 1.0 if is_blocked(joints, row, step.h) else blocked
            worst, widest = (
                max(worst, error / joints.work[row, r.SCALE]),
                max(widest, error * joints.rows[row, r.IS_LENGTH]),
            )
            if not step.positions_only:
                history.effort[row] = joints.work[row, r.IMPULSE] / step.kick
                read_row(joints, row, work, history.effort[row])
            joints.work[row, r.STEP] = error / joints.work[row, r.SCALE]
    return worst, widest, blocked


@kernel(totals=("sum", "max", "sum", "max", "max", "max"))
def advance(
    island: int,
    islands: Islands,
    work: Workspace,
    pushing: Pushing,
    joints: JointTables,
    history: JointHistory,
    inputs: AssemblyInput,
    points: Points,
    impulse: Array,
    orders: Orders,
) -> tuple[float, ...]:
    """Returns the last sweep's squared changes, the count of sweeps, the sum of the contact forces, and the joints'
    two errors."""
    h = inputs.stabilisation.h
    step, square, done, load, worst, widest = (
        RowStep(h, h / 2 if orders.first else h, inputs.positions_only, pushing.per_newton),
        0.0,
        0,
        0.0,
        0.0,
        0.0,
    )
    blocked = 0.0
    if orders.stages & START:
        _start(island, islands, work, pushing, joints, history, inputs, points, impulse, step, orders.first)
    count = islands.starts[POINTS, island + 1] - islands.starts[POINTS, island]
    cut = islands.starts[GROUPS, island + 1] - islands.starts[GROUPS, island] > 1
    run, least, tolerance = 0, math.inf, _tolerance(island, islands, work, orders)
    while done < (orders.sweeps if orders.stages & SWEEP else 0):
        momentum = min(MOST_MOMENTUM, run / (run + RAMP)) if done < orders.sweeps - SETTLING else 0.0
        square = _sweep(
            island,
            islands,
            work,
            joints,
            points,
            impulse,
            momentum if orders.momentum < 0 else orders.momentum,
            orders.how,
        )
        done, run, least = done + 1, 0 if square > _SETBACK * least else run + 1, min(least, square)
        if not square > count * tolerance**2 and (done > 1 or not count) and (count or not cut):
            break
        if done % CYCLE == 0 and done + SETTLING <= orders.sweeps:
            _rescale(island, islands, work, points, impulse, orders.how.onto_cone)
            run, least = 0, math.inf
    if orders.stages & FINISH:
        worst, widest, blocked = _close(island, islands, work, joints, history, step, not orders.stages & SWEEP)
        load = store_forces(island, islands, work, inputs, points, impulse) if not step.positions_only else 0.0
    return square, float(done), load, worst, widest, blocked
