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

from .law import Relaxation, clamp_to_yield, cone_step, de_saxce, project, update_impulse
from .problem import Problem
from .stopping import StoppingRule

_MEMORY = 10
"""The non-monotone line search may climb back to the worst of this many recent values of the objective."""
_DECREASE = 1e-4
"""The constant of Armijo's condition for sufficient decrease."""
_STEP_RANGE = (1e-9, 1e9)


class _Cones(NamedTuple):
    """The friction cones of all contacts, with the responses that scale their steps."""

    normal: Array
    friction: Array
    response: Array
    convex: bool
    yield_limit: Array
    """The normal impulse at which each contact yields. It is empty if the problem has no such limit."""


class _Iterate(NamedTuple):
    impulse: Array
    velocity: Array


@inlined
def _gradient(k: Index, cones: _Cones, velocity: Array) -> Vec3:
    u = column(velocity, k)
    return u if cones.convex else de_saxce(u, column(cones.normal, k), cones.friction[k])


@inlined
def _limited(k: Index, cones: _Cones, impulse: Vec3) -> Vec3:
    """Return the impulse, clamped to the contact's yield limit if there is one."""
    if len(cones.yield_limit):
        return clamp_to_yield(impulse, column(cones.normal, k), cones.friction[k], cones.yield_limit[k])
    return impulse


@inlined
def _descend(k: Index, cones: _Cones, iterate: _Iterate, step: Real) -> Vec3:
    """Return a contact's impulse after a projected gradient step of this size."""
    normal = column(cones.normal, k)
    trial = column(iterate.impulse, k) - _gradient(k, cones, iterate.velocity) * step
    pressure = dot(trial, normal)
    return _limited(k, cones, project(pressure, trial - normal * pressure, normal, cones.friction[k], True))


@kernel(on_lanes=True, totals=("sum",))
def _jacobi(k: Index, cones: _Cones, iterate: _Iterate, how: Relaxation) -> tuple[Real]:
    start, response = column(iterate.impulse, k), (cones.response[0, k], cones.response[1, k])
    velocity, normal, friction = column(iterate.velocity, k), column(cones.normal, k), cones.friction[k]
    end = _limited(k, cones, update_impulse(start, velocity, normal, like(friction, 0.0), friction, response, how))
    set_column(iterate.impulse, k, end)
    change = (end - start) * (response[0] / (how.omega * how.smoothing))
    return (dot(change, change),)


@kernel(on_lanes=True)
def _step(k: Index, cones: _Cones, start: _Iterate, size: Real, end: Array) -> None:
    set_column(end, k, _descend(k, cones, start, size * cone_step((cones.response[0, k], cones.response[1, k]))))


@kernel(on_lanes=True, totals=("sum",) * 6)
def _products(k: Index, cones: _Cones, start: _Iterate, end: _Iterate, last: Array) -> tuple[Real, ...]:
    """Return one contact's terms of the `_StepProducts` for the step from `start` to `end`."""
    eta, response = cone_step((cones.response[0, k], cones.response[1, k])), cones.response[0, k]
    s, y = column(end.impulse, k) - column(start.impulse, k), column(end.velocity, k) - column(start.velocity, k)
    gradient, advance = _gradient(k, cones, start.velocity), column(end.impulse, k) - column(last, k)
    rest = (_descend(k, cones, end, eta) - column(end.impulse, k)) * response
    return dot(s, s) / eta, dot(s, y), dot(y, y) * eta, dot(gradient, s), -dot(s, advance) / eta, dot(rest, rest)


class _StepProducts(NamedTuple):
    """The inner products of a step s in impulse and the change y that it makes in velocity, in the scaled metric."""

    ss: float
    sy: float
    yy: float
    slope: float
    """The derivative of the objective along the step, at its start."""
    uphill: float
    """A number that is positive if the step opposes the advance since the last iterate."""
    squared_residual: float
    """The sum of the squared residuals after the step, over this rank's contacts alone."""


@kernel(on_lanes=True)
def _blend(k: Index, start: _Iterate, end: _Iterate, share: Real, out: _Iterate) -> None:
    impulse, velocity = column(start.impulse, k), column(start.velocity, k)
    set_column(out.impulse, k, impulse + (column(end.impulse, k) - impulse) * share)
    set_column(out.velocity, k, velocity + (column(end.velocity, k) - velocity) * share)


class _Descent:
    """The parts that the methods share: a first iterate, projected steps, and the best iterate so far."""

    def __init__(self, problem: Problem, rule: StoppingRule) -> None:
        self._problem, self._rule = problem, rule
        yield_limit = problem.friction[:0] if problem.yield_limit is None else problem.yield_limit
        self.cones = _Cones(problem.normal, problem.friction, problem.contact_vectors(), problem.onto_cone, yield_limit)
        self.start = _Iterate(problem.impulse, problem.contact_vectors())
        problem.evaluate(self.start.velocity, self.cones.response)
        self._best, self._best_residual = problem.contact_vectors(), math.inf

    def new_iterate(self) -> _Iterate:
        return _Iterate(self._problem.contact_vectors(), self._problem.contact_vectors())

    def evaluate(self, iterate: _Iterate) -> None:
        self._problem.set_impulses(iterate.impulse)
        self._problem.evaluate(iterate.velocity, self.cones.response)

    def step(self, start: _Iterate, size: float, end: _Iterate, last: _Iterate) -> _StepProducts:
        """Take a projected gradient step from `start`, and write it to `end`. `last` is the last accepted iterate."""
        problem = self._problem
        problem.device.launch(_step, problem.all_contacts, self.cones, start, problem.real(size), end.impulse)
        self.evaluate(end)
        totals = problem.device.launch(_products, problem.all_contacts, self.cones, start, end, last.impulse)
        return _StepProducts._make((*problem.world.sum(totals[:-1]).tolist(), totals[-1]))

    def blend(self, start: _Iterate, end: _Iterate, share: float, out: _Iterate) -> None:
        self._problem.device.launch(_blend, self._problem.all_contacts, start, end, self._problem.real(share), out)

    def record(self, iterate: _Iterate, change: _StepProducts) -> None:
        """Count an iteration, and keep its impulses if their residual is the lowest so far."""
        residual = self._problem.residual([(change.squared_residual,)])
        if not residual >= self._best_residual:
            self._best_residual, self._best[:] = residual, iterate.impulse
        self._rule.record(residual)

    def finish(self) -> None:
        """Leave the problem at the best iterate."""
        self._rule.residual = self._best_residual
        self._problem.set_impulses(self._best)


def jacobi(problem: Problem, rule: StoppingRule, omega: float = 0.2, smoothing: float = 1.0) -> None:
    """Solve by projected Jacobi iteration, with the step factor `omega`, until `rule` is reached. Collective."""
    descent = _Descent(problem, rule)
    how = Relaxation(problem.real(omega), problem.real(smoothing), problem.onto_cone)
    while not rule.reached:
        totals = problem.device.launch(_jacobi, problem.all_contacts, descent.cones, descent.start, how)
        descent.evaluate(descent.start)
        rule.record(problem.residual([totals]))


def apgd(problem: Problem, rule: StoppingRule) -> None:
    """Solve by accelerated projected gradient descent, and leave the problem at the best iterate. Collective.

    This is Nesterov's method with a step size found by backtracking. It restarts whenever it heads uphill.
    """
    descent = _Descent(problem, rule)
    last, ahead, new = descent.start, descent.new_iterate(), descent.new_iterate()
    descent.blend(last, last, 0.0, ahead)
    theta, lipschitz = 1.0, 4.0
    while not rule.reached:
        change = descent.step(ahead, 1 / lipschitz, new, last)
        while change.sy > lipschitz * change.ss and lipschitz < _STEP_RANGE[1]:
            lipschitz *= 2
            change = descent.step(ahead, 1 / lipschitz, new, last)
        descent.record(new, change)
        theta = 1.0 if change.uphill > 0 else theta
        next_theta = theta * (math.sqrt(theta**2 + 4) - theta) / 2
        descent.blend(last, new, 1 + theta * (1 - theta) / (theta**2 + next_theta), ahead)
        last, new, theta, lipschitz = new, last, next_theta, max(0.9 * lipschitz, 1.0)
    descent.finish()


def spectral(problem: Problem, rule: StoppingRule) -> None:
    """Solve by the spectral projected gradient method, and leave the problem at the best iterate. Collective.

    It takes the two kinds of Barzilai-Borwein step in turn, with a line search that need not always descend.
    """
    descent = _Descent(problem, rule)
    current, trial, size = descent.start, descent.new_iterate(), 0.25
    objectives = collections.deque([0.0], maxlen=_MEMORY)  # They are measured from the first iterate's.
    while not rule.reached:
        change = descent.step(current, size, trial, current)
        descent.record(trial, change)
        share, slack = 1.0, max(objectives) - objectives[-1]
        if change.slope + change.sy / 2 > slack + _DECREASE * change.slope and change.sy > 0:
            share = min(max(-change.slope / change.sy, 0.0), 1.0)  # The objective is quadratic along the step.
        objectives.append(objectives[-1] + share * (change.slope + share * change.sy / 2))
        descent.blend(current, trial, share, current)
        if change.sy > 0 and change.yy > 0:
            size = change.ss / change.sy if rule.iterations % 2 else change.sy / change.yy
        size = min(max(size, _STEP_RANGE[0]), _STEP_RANGE[1])
    descent.finish()
