"""Projected Gauss-Seidel: the textbook method, and the accelerated one that is the default.

The accelerated method runs in cycles of equal length. A cycle sweeps with a momentum that grows, applies a coarse
correction, and ends with a few plain sweeps. The method is written once, by `accelerated_method`. It runs in Python
for a problem that is spread over ranks, and compiled into one kernel for each island of named bodies.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from hpcgran.backend import inlined

from .law import Relaxation
from .problem import Problem
from .stopping import StoppingRule

_MAX_MOMENTUM = 0.9  # Gauss-Seidel is not symmetric, and diverges with more.
_RAMP = 1.5  # The momentum after k sweeps is k / (k + _RAMP).
_CYCLE = 64  # A cycle, with its one coarse correction, has at most this many sweeps.
_SETTLING = 3  # This many plain sweeps follow a correction, and remove its noise at the scale of grains.
_SETBACK = 2.0  # A residual of this many times an earlier one means that momentum is doing harm.
_FAILURE = (
    8.0  # A cycle has failed if it ends at this many times the first residual. A sound correction adds less noise.
)

Job = TypeVar("Job")


def accelerated_method(
    sweep: Callable[[Job, float, bool, bool], float],
    correct: Callable[[Job], None],
    restart: Callable[[Job], None],
    always_measure: bool,
) -> Callable[[Job, int, int, float], tuple[int, float]]:
    """Return the method for one kind of problem, as a function that kernels may call too.

    `sweep(job, momentum, extrapolate, measure)` sweeps once, and returns the residual if it is asked to `measure` it.
    That makes all ranks wait, so it is asked for only now and then, unless `always_measure` is true. `correct(job)`
    applies the coarse correction, and `restart(job)` goes back to the first iterate.

    The result takes a job, a budget of sweeps, a limit on them and a tolerance, and returns the sweeps made and the
    residual. If a cycle ends far worse than the solve began, it starts over with plain sweeps, within the limit.
    """

    @inlined
    def solve(job: Job, budget: int, limit: int, tolerance: float) -> tuple[int, float]:
        done, first, residual, plain = 0, 0.0, math.inf, False
        while residual > tolerance and (done < budget or plain):
            # What is left of the budget is divided into as few cycles as possible, all of about the same length.
            length = min(budget, limit - done) if plain else (budget - done) // -((done - budget) // _CYCLE)
            run, best = 0, math.inf  # `run` counts the sweeps since the momentum was last reset.
            for k in range(length):
                settling = plain or (k > 0 and k >= length - _SETTLING)
                if not plain and k > 0 and k == length - _SETTLING:
                    correct(job)
                # The residual is measured after sweeps 1, 2, 4, 8 and so on, and at the end of the cycle.
                measure = always_measure or plain or k == length - 1 or (not settling and k & (k + 1) == 0)
                found = sweep(job, 0.0 if settling else min(_MAX_MOMENTUM, run / (run + _RAMP)), not settling, measure)
                done, residual = done + 1, found if measure else residual
                run = 0 if k == 0 or (measure and residual > _SETBACK * best) else run + 1
                first, best = first if first else residual, min(best, residual)
                if not residual > tolerance:
                    break
            if plain:
                break
            # The negated comparison is also true for a residual that is not a number.
            if done < limit and not residual <= _FAILURE * max(first, tolerance):
                restart(job)
                residual, plain = math.inf, True
        return done, residual

    return solve


class _Distributed(NamedTuple):
    """A solve of a problem that is spread over ranks."""

    problem: Problem
    rule: StoppingRule
    how: Relaxation
    correct: Callable[[], None]


def _sweep(job: _Distributed, momentum: float, extrapolate: bool, measure: bool) -> float:
    problem, rule = job.problem, job.rule
    changes = problem.sweep(job.how, momentum if extrapolate else None)
    rule.record(problem.residual(changes) if measure or rule.history is not None else rule.residual)
    return rule.residual


def _restart(job: _Distributed) -> None:
    job.problem.restart()
    job.rule.record_restart()


_solve = accelerated_method(_sweep, lambda job: job.correct(), _restart, always_measure=False)


def accelerated(problem: Problem, rule: StoppingRule, correct: Callable[[], None] | None) -> None:
    """Solve by the accelerated method. `correct` applies the problem's coarse correction, if it has one. Collective."""
    how = Relaxation(problem.real(1), problem.real(1), problem.onto_cone)
    job, budget = _Distributed(problem, rule, how, correct or (lambda: None)), rule.max_iterations - rule.iterations
    _solve(job, budget, min(2 * budget, rule.limit - rule.iterations), rule.tolerance)


def plain(
    problem: Problem, rule: StoppingRule, omega: float = 1.0, smoothing: float = 1.0, symmetric: bool = False
) -> None:
    """Solve by plain sweeps, with over-relaxation and smoothing. Every other `symmetric` sweep runs backward."""
    how = Relaxation(problem.real(omega), problem.real(smoothing), problem.onto_cone)
    while not rule.reached:
        rule.record(problem.residual(problem.sweep(how, backward=symmetric and rule.iterations % 2 == 1)))
