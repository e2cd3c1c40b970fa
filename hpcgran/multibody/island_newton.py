"""Solves the contacts of a small island without joints by Newton's method, whatever the ratios of its masses.

Sweeps leave a tall stack under a heavy load soft in bending, so that it buckles. This is the method of multipliers
instead. Each round replaces every point by a stiff penalty about its present impulse, and minimises the kinetic energy
plus the penalties over the bodies' velocities, which is a convex problem. The penalties' impulses then become the
points' own. Each round is stiffer than the last, and takes its limits of friction from it. Twists keep their
impulses. If the method does not converge, it changes nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from hpcgran.backend import (
    Vec3,
    called,
    column,
    cross,
    dot,
    inlined,
    length,
    load_row,
    perpendicular,
    set_column,
    set_vector,
    stack_array,
    vector,
)
from hpcgran.solver import point_law as law
from hpcgran.solver.point_law import Points, read_pair, tensor_times, write_pair
from hpcgran.state import Array

_STIFFENING, _ROUNDS = 10.0, 10
"""Each round's penalty is so many times as stiff as the last, starting from a sweep's. float64 allows no more."""
_MAX_STEPS = 100
"""The most Newton steps in a round, and the most bisections in a line search."""
_CONVERGED = 1e-8
"""A round has converged once the energy of the unbalanced momentum is this share of that of the change in velocity."""
_FLAT = 0.01
"""A line search ends where the objective's slope is this share of its first."""
_MIN_MASS_RATIO = 50.0
"""Sweeps alone can bear an island that has less than this many times the mass of its lightest body, and cost less."""
_MAX_COST = 1e6
"""The most multiplications in one factorisation. It allows 30 bodies in any order, and thousands in a chain."""

_CHANGE, _GRADIENT, _STEP = range(3)
_FIRST_COLUMN, _BASE = range(2)
_jacobian_row = stack_array(2, 6)


class NewtonArrays(NamedTuple):
    """The work arrays, which islands use in turn. Each body has six unknowns, which are its velocity and its spin."""

    place: Array
    """Each body's first unknown: (bodies,) int64. Bodies that are not free share the last six, which stay zero."""
    skyline: Array
    """The first column of each row of the matrix, and the index that its column 0 would have: (2, 6 bodies) int64."""
    matrix: Array
    """The lower triangle of the Hessian, and then its Cholesky factor."""
    vectors: Array
    """The change in the unknowns during a round, the gradient, and the Newton step: (3, 6 bodies) float64."""
    saved: Array
    """The impulses with which the method began: (3, points) float64."""


def newton_arrays(bodies: int, points: int) -> NewtonArrays:
    """Return the work arrays for this many points and named bodies. The last body is the world."""
    size = 6 * bodies
    entries = int(math.sqrt(2 * _MAX_COST * size)) + 1  # The cost bounds them, by the Cauchy-Schwarz inequality.
    reals = np.zeros(entries), np.zeros((3, size)), np.zeros((3, points))
    return NewtonArrays(np.full(bodies, size - 6), np.zeros((2, size), np.int64), *reals)


class NewtonProblem(NamedTuple):
    """An island's bodies, and its points, which take the slots from `start` up to `stop`."""

    bodies: Array
    start: int
    stop: int
    motion: Array
    points: Points
    impulse: Array
    arrays: NewtonArrays


@inlined
def _mass_ratio(problem: NewtonProblem) -> float:
    """Return the island's mass over that of its lightest body."""
    mass = inverse = 0.0
    for n in range(len(problem.bodies)):
        own = problem.motion[problem.bodies[n], 3]
        mass, inverse = mass + 1 / own, max(inverse, own)
    return mass * inverse


@inlined
def _lay_out(problem: NewtonProblem) -> bool:
    """Number the unknowns and find the skyline of the matrix. Return whether it is cheap enough to factorise."""
    place, skyline, points = problem.arrays.place, problem.arrays.skyline, problem.points
    size, entries, cost = 6 * len(problem.bodies), 0, 0.0
    for n in range(len(problem.bodies)):
        place[problem.bodies[n]] = skyline[_FIRST_COLUMN, 6 * n] = 6 * n
    for slot in range(problem.start, problem.stop):
        a, b = place[points.first[slot]], place[points.second[slot]]
        skyline[_FIRST_COLUMN, max(a, b)] = min(skyline[_FIRST_COLUMN, max(a, b)], a, b)
    for row in range(size):
        first = skyline[_FIRST_COLUMN, row] = skyline[_FIRST_COLUMN, row - row % 6]
        skyline[_BASE, row] = entries - first
        entries, cost = entries + row + 1 - first, cost + (row + 1 - first) ** 2 / 2
    return cost <= _MAX_COST


@inlined
def _momentum(problem: NewtonProblem, i: int, velocity: Vec3, spin: Vec3) -> tuple[Vec3, Vec3]:
    """Return the impulse and the moment that give body i this velocity and spin."""
    t = load_row(problem.points.mobility, i)
    x, y, z = Vec3(t[0], t[5], t[4]), Vec3(t[5], t[1], t[3]), Vec3(t[4], t[3], t[2])
    moment = cross(y, z) * spin.x + cross(z, x) * spin.y + cross(x, y) * spin.z
    return velocity * (1 / problem.motion[i, 3]), moment * (1 / dot(x, cross(y, z)))


@inlined
def _velocity(problem: NewtonProblem, slot: int, which: int) -> Vec3:
    """Return the relative velocity that one of the `vectors` gives to a point."""
    points, vectors = problem.points, problem.arrays.vectors
    a, b = problem.arrays.place[points.first[slot]], problem.arrays.place[points.second[slot]]
    own = vector(vectors, which, a) + cross(vector(vectors, which, a + 3), law.get_vector(points, law.ARM, slot))
    other = cross(vector(vectors, which, b + 3), law.get_vector(points, law.OTHER_ARM, slot))
    return own - vector(vectors, which, b) - other


@called
def _penalty(problem: NewtonProblem, slot: int, stiffness: float, change: Vec3) -> tuple[Vec3, Vec3, Vec3]:
    """Return the impulse that a point's penalty adds after a change in its velocity, and the direction of its shear.

    The third result is the impulse's slope along the normal, along the shear, and across both.
    """
    points, start = problem.points, column(problem.impulse, slot)
    velocity = law.relative_velocity(
        points, slot, load_row(problem.motion, points.first[slot]), load_row(problem.motion, points.second[slot])
    )
    normal, compliance = column(points.normal, slot), points.data[law.COMPLIANCE, slot]
    pressure, most = dot(start, normal), points.data[law.YIELD_LIMIT, slot]
    slope = 1 / (compliance + points.data[law.NORMAL_RESPONSE, slot] / stiffness)
    rise = -slope * (dot(velocity, normal) + points.bias[slot] + compliance * pressure + dot(change, normal))
    shear_slope, limit = stiffness / points.data[law.SHEAR_RESPONSE, slot], points.friction[slot] * max(pressure, 0.0)
    old_shear, slip = start - normal * pressure, (velocity + change) * -shear_slope
    slip = slip - normal * dot(slip, normal)
    size, bounded = length(old_shear + slip), min(max(rise, -pressure), most - pressure)
    slope *= bounded == rise
    if size <= limit:
        return normal * bounded + slip, perpendicular(normal), Vec3(slope, shear_slope, shear_slope)
    along = (old_shear + slip) * (1 / size)
    return normal * bounded + along * limit - old_shear, along, Vec3(slope, 0.0, shear_slope * limit / size)


@called
def _add_direction(problem: NewtonProblem, slot: int, direction: Vec3, impulse: float, slope: float) -> None:
    """Add a point's impulse along one direction to the gradient, and its slope to the Hessian."""
    (place, skyline, matrix, vectors, _), points, jacobian = problem.arrays, problem.points, _jacobian_row()
    places, size = (place[points.first[slot]], place[points.second[slot]]), 6 * len(problem.bodies)
    set_vector(jacobian, 0, 0, direction)
    set_vector(jacobian, 0, 3, cross(law.get_vector(points, law.ARM, slot), direction))
    set_vector(jacobian, 1, 0, direction * -1.0)
    set_vector(jacobian, 1, 3, cross(direction, law.get_vector(points, law.OTHER_ARM, slot)))
    for side in range(2):
        for k in range(6 if places[side] < size else 0):
            row = places[side] + k
            vectors[_GRADIENT, row] -= jacobian[side, k] * impulse
            for other in range(2 if slope else 0):
                for m in range(min(6, row + 1 - places[other])):
                    matrix[skyline[_BASE, row] + places[other] + m] += slope * jacobian[side, k] * jacobian[other, m]


@inlined
def _linearise(problem: NewtonProblem, stiffness: float) -> bool:
    """Write the gradient and the Hessian. Return whether the round has converged."""
    (_, skyline, matrix, vectors, _), energy, unbalanced = problem.arrays, 0.0, 0.0
    for k in range(skyline[_BASE, 6 * len(problem.bodies) - 1] + 6 * len(problem.bodies)):
        matrix[k] = 0.0
    for n in range(len(problem.bodies)):
        velocity, spin = vector(vectors, _CHANGE, 6 * n), vector(vectors, _CHANGE, 6 * n + 3)
        impulse, moment = _momentum(problem, problem.bodies[n], velocity, spin)
        energy += dot(impulse, velocity) + dot(moment, spin)
        set_vector(vectors, _GRADIENT, 6 * n, impulse)
        set_vector(vectors, _GRADIENT, 6 * n + 3, moment)
        for k in range(3):
            axis, row = Vec3(1.0 * (k == 0), 1.0 * (k == 1), 1.0 * (k == 2)), 6 * n + k
            impulse, moment = _momentum(problem, problem.bodies[n], axis, axis)
            matrix[skyline[_BASE, row] + row] = dot(impulse, axis)
            for m in range(k + 1):
                matrix[skyline[_BASE, row + 3] + 6 * n + 3 + m] = moment[m]
    for slot in range(problem.start, problem.stop):
        added, along, slopes = _penalty(problem, slot, stiffness, _velocity(problem, slot, _CHANGE))
        normal = column(problem.points.normal, slot)
        _add_direction(problem, slot, normal, dot(added, normal), slopes.x)
        _add_direction(problem, slot, along, dot(added, along), slopes.y)
        _add_direction(problem, slot, cross(normal, along), dot(added, cross(normal, along)), slopes.z)
    for n in range(len(problem.bodies)):
        i, impulse, moment = problem.bodies[n], vector(vectors, _GRADIENT, 6 * n), vector(vectors, _GRADIENT, 6 * n + 3)
        unbalanced += dot(impulse, impulse) * problem.motion[i, 3]
        unbalanced += dot(moment, tensor_times(load_row(problem.points.mobility, i), moment))
    return unbalanced <= _CONVERGED * energy


@inlined
def _find_step(arrays: NewtonArrays, size: int) -> bool:
    """Factorise the Hessian by Cholesky's method and solve for the step. Return false if rounding prevents that."""
    _, skyline, matrix, vectors, _ = arrays
    for row in range(size):
        first, base, right = skyline[_FIRST_COLUMN, row], skyline[_BASE, row], -vectors[_GRADIENT, row]
        for other in range(first, row + 1):
            total, other_base = matrix[base + other], skyline[_BASE, other]
            for k in range(max(first, skyline[_FIRST_COLUMN, other]), other):
                total -= matrix[base + k] * matrix[other_base + k]
            if other < row:
                matrix[base + other] = total / matrix[other_base + other]
                right -= matrix[base + other] * vectors[_STEP, other]
            elif total > 0.0:
                matrix[base + row] = math.sqrt(total)
            else:
                return False
        vectors[_STEP, row] = right / matrix[base + row]
    for row in range(size - 1, -1, -1):
        vectors[_STEP, row] /= matrix[skyline[_BASE, row] + row]
        for k in range(skyline[_FIRST_COLUMN, row], row):
            vectors[_STEP, k] -= matrix[skyline[_BASE, row] + k] * vectors[_STEP, row]
    return True


@inlined
def _take_step(problem: NewtonProblem, stiffness: float) -> None:
    """Go along the step, or along the part of it at whose end the objective has lost nearly all of its slope."""
    vectors, size = problem.arrays.vectors, 6 * len(problem.bodies)
    initial = inertial = curvature = 0.0
    for row in range(size):
        initial += vectors[_GRADIENT, row] * vectors[_STEP, row]
    for n in range(len(problem.bodies)):
        velocity, spin = vector(vectors, _STEP, 6 * n), vector(vectors, _STEP, 6 * n + 3)
        impulse, moment = _momentum(problem, problem.bodies[n], velocity, spin)
        inertial += dot(impulse, vector(vectors, _CHANGE, 6 * n)) + dot(moment, vector(vectors, _CHANGE, 6 * n + 3))
        curvature += dot(impulse, velocity) + dot(moment, spin)
    low, high, share = 0.0, 1.0, 1.0
    for _ in range(_MAX_STEPS):
        slope = inertial + share * curvature
        for slot in range(problem.start, problem.stop):
            step = _velocity(problem, slot, _STEP)
            slope -= dot(_penalty(problem, slot, stiffness, _velocity(problem, slot, _CHANGE) + step * share)[0], step)
        if abs(slope) <= -_FLAT * initial or (share == 1.0 and slope < 0.0):
            break
        low, high = (share, high) if slope < 0.0 else (low, share)
        share = (low + high) / 2
    for row in range(size):
        vectors[_CHANGE, row] += share * vectors[_STEP, row]


@inlined
def _minimise(problem: NewtonProblem, stiffness: float) -> bool:
    """Find the change in velocity of one round, and return whether that succeeded."""
    for row in range(6 * len(problem.bodies)):
        problem.arrays.vectors[_CHANGE, row] = 0.0
    for _ in range(_MAX_STEPS):
        if _linearise(problem, stiffness):
            return True
        if not _find_step(problem.arrays, 6 * len(problem.bodies)):
            break
        _take_step(problem, stiffness)
    return False


@inlined
def _set_impulse(problem: NewtonProblem, slot: int, value: Vec3) -> None:
    points, motion, change = problem.points, problem.motion, value - column(problem.impulse, slot)
    set_column(problem.impulse, slot, value)
    write_pair(motion, points, slot, law.apply_impulse(points, slot, read_pair(motion, points, slot), change))


@called
def solve_by_newton(problem: NewtonProblem) -> None:
    """Solve an island's contacts, if it is small and heavily loaded. This overwrites their `PREVIOUS` rows."""
    if _mass_ratio(problem) < _MIN_MASS_RATIO or not _lay_out(problem):
        return
    points, impulse, saved, stiffness, settled = problem.points, problem.impulse, problem.arrays.saved, 1.0, False
    for slot in range(problem.start, problem.stop):
        set_column(saved, slot, column(impulse, slot))
    for _ in range(_ROUNDS):
        stiffness *= _STIFFENING
        if not _minimise(problem, stiffness):
            settled = False
            break
        before = change = 0.0
        for slot in range(problem.start, problem.stop):
            start, added = (
                column(impulse, slot),
                _penalty(problem, slot, stiffness, _velocity(problem, slot, _CHANGE))[0],
            )
            law.put_vector(points, law.PREVIOUS, slot, start + added)
            before, change = before + dot(start, start), change + dot(added, added)
        for slot in range(problem.start, problem.stop):
            _set_impulse(problem, slot, law.get_vector(points, law.PREVIOUS, slot))
        settled = change <= before  # Where no motion can meet the contacts, the impulses grow with the stiffness.
    if not settled:
        for slot in range(problem.start, problem.stop):
            _set_impulse(problem, slot, column(saved, slot))
