"""The kernels that solve islands: Gauss-Seidel over their contacts, with their joints solved exactly in each sweep.

A whole solve is one launch, so a small mechanism costs little more than its arithmetic. Where grains touch the bodies,
the stages are launched one at a time instead, between the grains' own sweeps.
"""

import math
from typing import NamedTuple

from hpcgran.backend import called, dot, inlined, kernel, unsigned, vector
from hpcgran.solver import point_law as law
from hpcgran.solver.coarse_system import MIN_PHI
from hpcgran.solver.gauss_seidel import accelerated_method
from hpcgran.solver.law import Relaxation
from hpcgran.solver.point_law import Points, read_pair, write_pair
from hpcgran.solver.points import relax_point
from hpcgran.solver.scaling import point_work, scalable_impulse, scale_and_apply, spring_energy
from hpcgran.state import Array

from .island_newton import NewtonProblem, solve_by_newton
from .island_problem import (
    REDUCTIONS,
    IslandProblem,
    IslandTotals,
    finish_island,
    members,
    point_slots,
    predict_poses,
    solve_groups,
    start_island,
)
from .joints.direct import extrapolate_group, solve_group
from .joints.rows import JointTables
from .reactions import Workspace

_TOLERANCE_PER_SPEED, _MAX_EASING = 1e-4, 100.0  # A moving island may stop at this share of its speed, up to a factor.
_MAX_PHI = 100.0


class _Island(NamedTuple):
    """One island, as the accelerated method sees it."""

    problem: IslandProblem
    number: int
    how: Relaxation


@inlined
def _sweep(problem: IslandProblem, island: int, momentum: float, how: Relaxation) -> float:
    """Extrapolate, update each point, and solve the joints. Return the sum of the squared changes in velocity."""
    bodies, groups = members(problem.islands, island)
    motion, previous, joints, points = problem.work.motion, problem.work.previous, problem.joints, problem.points
    for n in range(len(bodies)):
        i = unsigned(bodies[n])
        for k in range(motion.shape[1]):
            value = motion[i, k]
            motion[i, k], previous[i, k] = value + momentum * (value - previous[i, k]), value
    for n in range(len(groups)):
        extrapolate_group(joints, motion, joints.groups[groups[n]], joints.groups[groups[n] + 1], momentum)
    (start, stop), squared_change = point_slots(problem.islands, island), 0.0
    for slot in range(start, stop):
        pair, change = relax_point(points, slot, problem.impulse, read_pair(motion, points, slot), momentum, how)
        write_pair(motion, points, slot, pair)
        squared_change += change
    solve_groups(joints, groups, motion)
    return squared_change


@called
def _rescale(
    start: int, stop: int, motion: Array, response: Array, points: Points, impulse: Array, onto_cone: bool
) -> None:
    """Scale some points' impulses by the one factor that lowers the solver's objective most.

    This is an island's coarse correction, since sweeps alone are slow to make light bodies bear a heavy one.
    """
    residual = energy = 0.0
    for slot in range(start, stop):
        for i in (points.first[slot], points.second[slot]):
            for k in range(motion.shape[1]):
                response[i, k] = motion[i, k] if k % 4 == 3 else 0.0
    for slot in range(start, stop):
        p, pair = scalable_impulse(points, slot, impulse), read_pair(motion, points, slot)
        residual += point_work(points, slot, impulse, pair.a, pair.b, onto_cone)
        write_pair(response, points, slot, law.apply_impulse(points, slot, read_pair(response, points, slot), p))
    for slot in range(start, stop):
        p, pair = scalable_impulse(points, slot, impulse), read_pair(response, points, slot)
        energy += dot(
            p, law.relative_velocity(points, slot, pair.a, pair.b) + law.get_vector(points, law.WALL_VELOCITY, slot)
        )
        energy += spring_energy(points, slot, p)
    phi = min(max(-residual / energy, MIN_PHI), _MAX_PHI) if energy > 0.0 else 0.0
    for slot in range(start, stop):
        write_pair(motion, points, slot, scale_and_apply(points, slot, impulse, read_pair(motion, points, slot), phi))


@inlined
def _measured_sweep(island: _Island, momentum: float, extrapolate: bool, measure: bool) -> float:
    squared_change = _sweep(island.problem, island.number, momentum, island.how)
    start, stop = point_slots(island.problem.islands, island.number)
    if start < stop:
        return math.sqrt(squared_change / (stop - start))
    # One group of rows is solved exactly, but groups that take turns have no residual and use every sweep.
    return math.inf if len(members(island.problem.islands, island.number)[1]) > 1 else 0.0


@inlined
def _correct(island: _Island) -> None:
    """Scale the impulses and try Newton's method. Both overwrite the previous iterate, which plain sweeps ignore."""
    problem, work = island.problem, island.problem.work
    (bodies, groups), (start, stop) = (
        members(problem.islands, island.number),
        point_slots(problem.islands, island.number),
    )
    _rescale(start, stop, work.motion, work.previous, problem.points, problem.impulse, island.how.onto_cone)
    # Newton's method cannot change the impulses of joints, so it would only work against them.
    if start < stop and not len(groups) and not island.how.onto_cone:
        solve_by_newton(
            NewtonProblem(bodies, start, stop, work.motion, problem.points, problem.impulse, problem.newton)
        )


@inlined
def _restart(island: _Island) -> None:
    """Go to the first iterate. Its joints are solved, so that the first sweep's residual sees what motors do."""
    problem, (start, stop) = island.problem, point_slots(island.problem.islands, island.number)
    start_island(problem, island.number)
    if start < stop:
        solve_groups(problem.joints, members(problem.islands, island.number)[1], problem.work.motion)


_accelerated = accelerated_method(_measured_sweep, _correct, _restart, always_measure=True)


@kernel(totals=REDUCTIONS)
def solve(
    number: int, problem: IslandProblem, budget: int, tolerance: float, eased: bool, how: Relaxation
) -> IslandTotals:
    """Solve an island from start to finish.

    The tolerance is what keeps a body at rest from creeping. If it may be `eased`, an island in motion stops sooner.
    """
    island, bodies = _Island(problem, number, how), members(problem.islands, number)[0]
    motion, square = problem.work.state.motion, 0.0
    for n in range(len(bodies) if eased else 0):
        square = max(square, dot(vector(motion, bodies[n], 0), vector(motion, bodies[n], 0)))
    tolerance = max(tolerance, min(_TOLERANCE_PER_SPEED * math.sqrt(square), _MAX_EASING * tolerance))
    _restart(island)
    (sweeps, residual), (start, stop) = (
        _accelerated(island, budget, 2 * budget, tolerance),
        point_slots(problem.islands, number),
    )
    return finish_island(problem, number, residual * residual * (stop - start) if start < stop else 0.0, sweeps)


@kernel()
def start(island: int, problem: IslandProblem) -> None:
    """Take an island to its first iterate."""
    start_island(problem, island)


@kernel(totals=("sum",))
def sweep(island: int, problem: IslandProblem, momentum: float, how: Relaxation) -> tuple[float]:
    """Sweep an island once, and return the sum of its squared changes in contact velocity."""
    return (_sweep(problem, island, momentum, how),)


@kernel(totals=REDUCTIONS)
def finish(island: int, problem: IslandProblem) -> IslandTotals:
    """End the solve of an island that grains may have pushed since its last sweep."""
    solve_groups(problem.joints, members(problem.islands, island)[1], problem.work.motion)
    return finish_island(problem, island, 0.0, 0)


@kernel()
def predict_driven(_: int, bodies: Array, work: Workspace, h: float) -> None:
    """Write the poses after the step of the bodies that are in no island. It is launched for one item."""
    predict_poses(bodies, work.state, work.motion, h, work.trial)


@kernel()
def solve_joints(group: int, joints: JointTables, motion: Array) -> None:
    """Solve one group of joint rows. Groups may share bodies, which is safe since the host runs them in turn."""
    solve_group(joints, motion, joints.groups[group], joints.groups[group + 1])
