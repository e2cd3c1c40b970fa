"""The problem of an island of named bodies: its first iterate, and the closing of its joints after the sweeps."""

import math
from typing import NamedTuple

from hpcgran.backend import Vec3, called, dot, inlined, set_vector, unsigned, vector
from hpcgran.collision import manifold_points, shapes
from hpcgran.collision.convex import axes_at, axes_of, to_world
from hpcgran.dynamics.integration import moved_centre
from hpcgran.dynamics.named_bodies import NamedState, OutsideForces, free_motion
from hpcgran.dynamics.rotation import rotated, set_row
from hpcgran.solver import point_law as law
from hpcgran.solver.assembly import AssemblyInput, assemble_point, true_impulse
from hpcgran.solver.point_law import Points, read_pair, write_pair
from hpcgran.state import Array

from .island_newton import NewtonArrays
from .islands import BODIES, GROUPS, POINTS, Islands
from .joints import rows as r
from .joints.direct import factorise, set_impulse, solve_group
from .joints.laws import RowStep, assemble_rows, is_blocked, update_curvature, violation
from .joints.measures import measure
from .joints.rows import JointHistory, JointTables
from .reactions import REACTION, Workspace, add_to_readings, is_first_row, store_forces

_MAX_NEWTON_ROUNDS = 6
_CLOSED = 2e-6  # Newton's method stops once a round changes every row by less than this share of its scale.
_DIVERGING = 4.0  # If a round multiplies the error by this, the step began near a dead point and ends far from it.


class IslandProblem(NamedTuple):
    """All that the kernels need to solve the islands of one substep."""

    islands: Islands
    work: Workspace
    forces: OutsideForces
    joints: JointTables
    history: JointHistory
    inputs: AssemblyInput
    points: Points
    impulse: Array
    step: RowStep
    first: bool
    """True in the first step of a run."""
    newton: NewtonArrays


class IslandTotals(NamedTuple):
    """The outcome of a solve, for one island or over all of them."""

    squared_change: float = 0.0
    """The sum of the squared changes in contact velocity during the last sweep."""
    sweeps: float = 0.0
    """The most sweeps that any island took."""
    load: float = 0.0
    """The sum of the magnitudes of the contact forces, in mass units."""
    relative_error: float = 0.0
    """The worst error of a joint, as a share of that joint's size."""
    length_error: float = 0.0
    """The worst error of a joint's position, in m."""
    blocked_row: float = 0.0
    """One more than the row of a motor that rigid rows stop from moving, or zero if there is none."""


REDUCTIONS = "sum", "max", "sum", "max", "max", "max"
"""The reductions of a kernel that returns `IslandTotals`."""


@inlined
def members(islands: Islands, island: int) -> tuple[Array, Array]:
    """Return the indices of an island's bodies, and of its groups of joint rows."""
    bodies = islands.members[BODIES, islands.starts[BODIES, island] : islands.starts[BODIES, island + 1]]
    return bodies, islands.members[GROUPS, islands.starts[GROUPS, island] : islands.starts[GROUPS, island + 1]]


@inlined
def point_slots(islands: Islands, island: int) -> tuple[int, int]:
    """Return the range of slots in `Points` that an island's manifold points take."""
    return unsigned(islands.starts[POINTS, island]), islands.starts[POINTS, island + 1]


@inlined
def solve_groups(joints: JointTables, groups: Array, motion: Array) -> None:
    """Solve some groups of joint rows exactly, one after another."""
    for n in range(len(groups)):
        solve_group(joints, motion, joints.groups[groups[n]], joints.groups[groups[n] + 1])


@called
def predict_poses(bodies: Array, state: NamedState, motion: Array, h: float, out: Array) -> None:
    """Write the poses that some bodies reach with their rows of `motion`, in the form that joints read."""
    for k in range(len(bodies)):
        i = unsigned(bodies[k])
        w, v = rotated(state.orientation, i, vector(motion, i, 4) * (0.5 * h / state.radius[i]))
        velocity = vector(motion, i, 0)
        shapes.set_place(out, i, moved_centre(state, i, motion, h), axes_of(w, v), state.radius[i], velocity, velocity)


@inlined
def _add_stiffness(joints: JointTables, row: int, work: Workspace, stiffness: Array) -> None:
    """Add the geometric stiffness that the last reaction of a row's joint gives to each of its bodies."""
    joint, term, point = joints.rows[row, r.OWNER], joints.rows[row, r.FIRST_TERM], Vec3(0.0, 0.0, 0.0)
    force = vector(work.readings, joint, REACTION)
    slides = joints.terms[term, r.MEASURE] == r.OFFSET and joints.terms[term, r.AXIS_I] != r.PINNED
    for side in range(2):
        body = joints.bodies[joint, side]
        arm = to_world(axes_at(work.places, body, shapes.AXES), vector(joints.frames, joint, 9 * side))
        if side and slides:  # A slider bears on its guide where it now is, and not where it started.
            arm = point - vector(work.places, body, shapes.CENTRE)
        point, square = vector(work.places, body, shapes.CENTRE) + arm, dot(arm, arm)
        scale = math.sqrt(dot(force, force) / square) / work.places[body, shapes.RADIUS] ** 2 if square > 0.0 else 0.0
        direct = Vec3(square - arm.x * arm.x, square - arm.y * arm.y, square - arm.z * arm.z)
        shear = Vec3(arm.y * arm.z, arm.x * arm.z, arm.x * arm.y)
        set_vector(stiffness, body, 0, vector(stiffness, body, 0) + direct * scale)
        set_vector(stiffness, body, 3, vector(stiffness, body, 3) - shear * scale)


@inlined
def _start_bodies(problem: IslandProblem, bodies: Array, groups: Array) -> None:
    step, joints, kinds = problem.step, problem.joints, problem.inputs.tables.shapes.kinds
    for n in range(len(bodies)):
        set_row(problem.forces.stiffness, bodies[n], (0.0, 0.0, 0.0, 0.0, 0.0, 0.0))
    for n in range(0 if step.positions_only else len(groups)):
        for row in range(joints.groups[groups[n]], joints.groups[groups[n] + 1]):
            if is_first_row(joints, row):
                _add_stiffness(joints, row, problem.work, problem.forces.stiffness)
    for n in range(len(bodies)):
        i = unsigned(bodies[n])
        mobility = free_motion(
            i,
            problem.work.state,
            kinds,
            problem.forces,
            step.h,
            problem.first,
            step.positions_only,
            problem.work.motion,
        )
        set_row(problem.points.mobility, i, mobility)


@inlined
def _start_points(problem: IslandProblem, island: int) -> None:
    (start, stop), points, motion, links = (
        point_slots(problem.islands, island),
        problem.points,
        problem.work.motion,
        problem.inputs.manifold.links,
    )
    for slot in range(start, stop):
        k = unsigned(problem.islands.members[POINTS, slot])
        first, second = links[k, manifold_points.FIRST], links[k, manifold_points.SECOND]
        points.first[slot], points.second[slot] = first, second if second >= 0 else len(motion) - 1
        assemble_point(points, slot, problem.impulse, problem.inputs, k, read_pair(motion, points, slot))
    for slot in range(start, stop):
        pair = law.apply_impulse(
            points, slot, read_pair(motion, points, slot), true_impulse(points, slot, problem.impulse)
        )
        if law.has_rolling(points):
            pair = law.apply_twist(points, slot, pair, law.get_vector(points, law.TWIST, slot))
        write_pair(motion, points, slot, pair)


@called
def _start_rows(problem: IslandProblem, bodies: Array, groups: Array, ahead: bool) -> None:
    """Assemble and factorise an island's rows, and apply their last forces.

    The Jacobians are those at the start of the step or, if `ahead`, those at the poses to which the last motion leads.
    """
    work, joints, step, turn = problem.work, problem.joints, problem.step, problem.history.turn
    if not step.positions_only:
        predict_poses(bodies, work.state, work.state.motion, step.h, work.trial)
    for n in range(len(groups)):
        low, high = joints.groups[groups[n]], joints.groups[groups[n] + 1]
        if ahead:
            for row in range(unsigned(low), high):
                set_impulse(joints, work.motion, row, 0.0)
            measure(joints, turn, work.trial, low, high, True)
        measure(joints, turn, work.places, low, high, not ahead)
        assemble_rows(
            joints, problem.history.effort, work.state.motion, work.motion, problem.points.mobility, low, high, step
        )
        factorise(joints, low, high)
        if not step.positions_only and not problem.first:
            measure(joints, turn, work.trial, low, high, False)
            update_curvature(joints, work.state.motion, low, high, step.h, False, False)


@called
def start_island(problem: IslandProblem, island: int) -> None:
    """Give an island's bodies their free motion, assemble its points and rows, and apply the last step's forces."""
    bodies, groups = members(problem.islands, island)
    _start_bodies(problem, bodies, groups)
    _start_points(problem, island)
    if len(groups):
        _start_rows(problem, bodies, groups, False)


@inlined
def _close_joints(problem: IslandProblem, bodies: Array, groups: Array) -> None:
    """Apply Newton's method to the joints alone, at the poses after the step. They must have just been solved.

    At a linkage's dead point the Jacobian is singular. If the method diverges, it starts again with that further on.
    """
    work, joints, attempt, before, ahead = problem.work, problem.joints, 0, 0.0, False
    while len(groups):
        predict_poses(bodies, work.state, work.motion, problem.step.h, work.trial)
        change, searched, last = 0.0, False, attempt >= _MAX_NEWTON_ROUNDS
        for n in range(len(groups)):
            low, high = joints.groups[groups[n]], joints.groups[groups[n] + 1]
            measure(joints, problem.history.turn, work.trial, low, high, False)
            error, search = update_curvature(joints, work.motion, low, high, problem.step.h, attempt > 0, last)
            change, searched = max(change, error), searched or search
        if change < _CLOSED or problem.step.positions_only or attempt >= _MAX_NEWTON_ROUNDS + searched:
            break
        if attempt and change > _DIVERGING * before and not ahead:
            attempt, ahead = -1, True
            _start_rows(problem, bodies, groups, True)
        attempt, before = attempt + 1, change
        solve_groups(joints, groups, work.motion)


@inlined
def finish_island(problem: IslandProblem, island: int, squared_change: float, sweeps: int) -> IslandTotals:
    """Close an island's joints, measure their errors, and store its forces unless the solve was a projection."""
    (bodies, groups), joints, step = members(problem.islands, island), problem.joints, problem.step
    _close_joints(problem, bodies, groups)
    relative_error = length_error = blocked_row = 0.0
    for n in range(len(groups)):
        for row in range(unsigned(joints.groups[groups[n]]), joints.groups[groups[n] + 1]):
            error = violation(joints, row)
            relative_error = max(relative_error, error / joints.work[row, r.SCALE])
            length_error = max(length_error, error * joints.rows[row, r.IS_LENGTH])
            blocked_row = row + 1.0 if is_blocked(joints, row, step.h) else blocked_row
            if not step.positions_only:
                problem.history.effort[row] = joints.work[row, r.IMPULSE] / step.force_time
                add_to_readings(joints, row, problem.work, problem.history.effort[row])
            joints.work[row, r.SCRATCH] = error / joints.work[row, r.SCALE]
    load = (
        0.0
        if step.positions_only
        else store_forces(island, problem.islands, problem.work, problem.inputs, problem.points, problem.impulse)
    )
    return IslandTotals(squared_change, float(sweeps), load, relative_error, length_error, blocked_row)
