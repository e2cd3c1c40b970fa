"""The methods that update all contacts at once: projected Jacobi, APGD and P-SPG-FB.

APGD follows Mazhar, Heyn, Negrut and Tasora (2015), and P-SPG-FB follows Heyn, Anitescu, Tasora and Negrut
(2013). Both minimise over the cones with each contact scaled by 3 / trace. For Coulomb's law the gradient's
normal part is shifted by mu |u_t| (De Saxcé), afresh in each iteration.
"""

import collections
import math
from typing import NamedTuple

from hpcgran.backend import Index, Real, Vec3, column, dot, inlined, kernel, like, set_column
from hpcgran.state import Array

from .law import Relaxation, capped, cone_step, de_saxce, project, update
from .problem import Problem
from .stopping import StoppingRule

_MEMORY = 10  # objective values that the non-monotone line search may climb back to
_DECREASE = 1e-4  # Armijo's constant
_STEP_RANGE = (1e-9, 1e9)


class _Cones(NamedTuple):
    normal: Array
    friction: Array
    response: Array
    convex: bool
    ceiling: Array
    """Empty if no contact yields."""


class _Point(NamedTuple):
    impulse: Array
    velocity: Array


@inlined
def _gradient(k: Index, cones: _Cones, velocity: Array) -> Vec3:
    u = column(velocity, k)
    return u if cones.convex else de_saxce(u, column(cones.normal, k), cones.friction[k])


@inlined
def _yielded(k: Index, cones: _Cones, impulse: Vec3) -> Vec3:
    return (
        capped(impulse, column(cones.normal, k), cones.friction[k], cones.ceiling[k]) if len(cones.ceiling) else impulse
    )


@inlined
def _descend(k: Index, cones: _Cones, point: _Point, step: Real) -> Vec3:
    normal = column(cones.normal, k)
    trial = column(point.impulse, k) - _gradient(k, cones, point.velocity) * step
    pressure = dot(trial, normal)
    return _yielded(k, cones, project(pressure, trial - normal * pressure, normal, cones.friction[k], True))


@kernel(on_lanes=True, totals=("sum",))
def _jacobi(k: Index, cones: _Cones, point: _Point, how: Relaxation) -> tuple[Real]:
    start, response = column(point.impulse, k), (cones.response[0, k], cones.response[1, k])
    velocity, normal, friction = column(point.velocity, k), column(cones.normal, k), cones.friction[k]
    end = _yielded(k, cones, update(start, velocity, normal, like(friction, 0.0), friction, response, how))
    set_column(point.impulse, k, end)
    change = (end - start) * (response[0] / (how.omega * how.smoothing))
    return (dot(change, change),)


@kernel(on_lanes=True)
def _step(k: Index, cones: _Cones, start: _Point, size: Real, end: Array) -> None:
    set_column(end, k, _descend(k, cones, start, size * cone_step((cones.response[0, k], cones.response[1, k]))))


@kernel(on_lanes=True, totals=("sum",) * 6)
def _compare(k: Index, cones: _Cones, start: _Point, end: _Point, last: Array) -> tuple[Real, ...]:
    eta, normal = cone_step((cones.response[0, k], cones.response[1, k])), cones.response[0, k]
    s, y = (column(end.impulse, k) - column(start.impulse, k), column(end.velocity, k) - column(start.velocity, k))
    gradient, advance = _gradient(k, cones, start.velocity), column(end.impulse, k) - column(last, k)
    left = (_descend(k, cones, end, eta) - column(end.impulse, k)) * normal
    return (dot(s, s) / eta, dot(s, y), dot(y, y) * eta, dot(gradient, s), -dot(s, advance) / eta, dot(left, left))


class _Change(NamedTuple):
    """Products of a step s in impulse and the change y that it makes in velocity, in the scaled metric."""

    ss: float
    sy: float
    yy: float
    slope: float
    uphill: float
    """Positive if the step opposes the advance since the last iterate."""
    squared_residual: float
    """This rank's share alone."""


@kernel(on_lanes=True)
def _blend(k: Index, start: _Point, end: _Point, share: Real, out: _Point) -> None:
    impulse, velocity = column(start.impulse, k), column(start.velocity, k)
    set_column(out.impulse, k, impulse + (column(end.impulse, k) - impulse) * share)
    set_column(out.velocity, k, velocity + (column(end.velocity, k) - velocity) * share)


class _Descent:
    """What the methods share: a starting point, projected steps, and the best iterate so far."""

    def __init__(self, problem: Problem, rule: StoppingRule) -> None:
        self._problem, self._stop = problem, rule
        ceiling = problem.friction[:0] if problem.ceiling is None else problem.ceiling
        self.cones = _Cones(problem.normal, problem.friction, problem.vectors(), problem.onto_cone, ceiling)
        self.start = _Point(problem.impulse, problem.vectors())
        problem.evaluate(self.start.velocity, self.cones.response)
        self._best, self._least = problem.vectors(), math.inf

    def point(self) -> _Point:
        return _Point(self._problem.vectors(), self._problem.vectors())

    def evaluate(self, point: _Point) -> None:
        self._problem.adopt(point.impulse)
        self._problem.evaluate(point.velocity, self.cones.response)

    def step(self, start: _Point, size: float, end: _Point, last: _Point) -> _Change:
        problem = self._problem
        problem.device.launch(_step, problem.everything, self.cones, start, problem.real(size), end.impulse)
        self.evaluate(end)
        totals = problem.device.launch(_compare, problem.everything, self.cones, start, end, last.impulse)
        return _Change._make((*problem.world.sum(totals[:-1]).tolist(), totals[-1]))

    def blend(self, start: _Point, end: _Point, share: float, out: _Point) -> None:
        self._problem.device.launch(_blend, self._problem.everything, start, end, self._problem.real(share), out)

    def note(self, point: _Point, change: _Change) -> None:
        residual = self._problem.residual([(change.squared_residual,)])
        if not residual >= self._least:
            self._least, self._best[:] = residual, point.impulse
        self._stop.record(residual)

    def finish(self) -> None:
        self._stop.residual = self._least
        self._problem.adopt(self._best)


def jacobi(problem: Problem, rule: StoppingRule, omega: float = 0.2, smoothing: float = 1.0) -> None:
    descent = _Descent(problem, rule)
    how = Relaxation(problem.real(omega), problem.real(smoothing), problem.onto_cone)
    while not rule.reached:
        totals = problem.device.launch(_jacobi, problem.everything, descent.cones, descent.start, how)
        descent.evaluate(descent.start)
        rule.record(problem.residual([totals]))


def apgd(problem: Problem, rule: StoppingRule) -> None:
    """Nesterov's method with a step found by backtracking, restarted whenever it heads uphill."""
    descent = _Descent(problem, rule)
    last, ahead, new = descent.start, descent.point(), descent.point()
    descent.blend(last, last, 0.0, ahead)
    theta, lipschitz = 1.0, 4.0
    while not rule.reached:
        change = descent.step(ahead, 1 / lipschitz, new, last)
        while change.sy > lipschitz * change.ss and lipschitz < _STEP_RANGE[1]:
            lipschitz *= 2
            change = descent.step(ahead, 1 / lipschitz, new, last)
        descent.note(new, change)
        theta = 1.0 if change.uphill > 0 else theta
        next_theta = theta * (math.sqrt(theta**2 + 4) - theta) / 2
        descent.blend(last, new, 1 + theta * (1 - theta) / (theta**2 + next_theta), ahead)
        last, new, theta, lipschitz = new, last, next_theta, max(0.9 * lipschitz, 1.0)
    descent.finish()


def spectral(problem: Problem, rule: StoppingRule) -> None:
    """Barzilai-Borwein steps of both kinds in turn, with a line search that need not always descend."""
    descent = _Descent(problem, rule)
    here, trial, size = descent.start, descent.point(), 0.25
    objectives = collections.deque([0.0], maxlen=_MEMORY)  # relative to the start
    while not rule.reached:
        change = descent.step(here, size, trial, here)
        descent.note(trial, change)
        share, room = 1.0, max(objectives) - objectives[-1]
        if change.slope + change.sy / 2 > room + _DECREASE * change.slope and change.sy > 0:
            share = min(max(-change.slope / change.sy, 0.0), 1.0)  # the objective is quadratic along the step
        objectives.append(objectives[-1] + share * (change.slope + share * change.sy / 2))
        descent.blend(here, trial, share, here)
        if change.sy > 0 and change.yy > 0:
            size = change.ss / change.sy if rule.iterations % 2 else change.sy / change.yy
        size = min(max(size, _STEP_RANGE[0]), _STEP_RANGE[1])
    descent.finish()
