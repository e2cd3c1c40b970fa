"""Projected Gauss-Seidel: the textbook method, and the accelerated one that is the default."""

from collections.abc import Callable

from .law import Relaxation
from .problem import Problem
from .stopping import StoppingRule

MOST_MOMENTUM = 0.9
"""Gauss-Seidel is not symmetric, and diverges with more."""

RAMP = 1.5
"""Momentum after k sweeps is k / (k + RAMP)."""

CYCLE = 64
"""The most sweeps for one coarse correction."""

SETTLING = 3
"""Plain sweeps after a correction. They remove its grain-scale noise."""

_SETBACK = 2.0  # a residual this many times an earlier one means that acceleration is doing harm


def plain(
    problem: Problem, rule: StoppingRule, omega: float = 1.0, smoothing: float = 1.0, symmetric: bool = False
) -> None:
    how = Relaxation(problem.real(omega), problem.real(smoothing), problem.onto_cone)
    while not rule.reached:
        rule.record(problem.residual(problem.sweep(how, backward=symmetric and rule.iterations % 2 == 1)))


class _Sweeper:
    """Sweeps, and measures the residual only where it is looked at, since that makes all ranks wait."""

    def __init__(self, problem: Problem, rule: StoppingRule) -> None:
        self._problem, self._stop = problem, rule
        self._how = Relaxation(problem.real(1), problem.real(1), problem.onto_cone)

    def __call__(self, momentum: float | None, look: bool) -> bool:
        """Returns whether it has been seen to converge."""
        problem, rule = self._problem, self._stop
        changes, before = problem.sweep(self._how, momentum), rule.residual
        if look:
            rule.record(problem.residual(changes))
        else:
            rule.record(before if rule.history is None else problem.residual(changes))
            rule.residual = before
        return rule.converged


def _cycle(sweep: _Sweeper, rule: StoppingRule, length: int, correct: Callable[[], None] | None) -> float:
    """Sweeps with growing momentum, a coarse correction, and plain sweeps. Returns the first residual."""
    if sweep(0.0, look=True) or length == 1:
        return rule.residual
    first = best = rule.residual
    run = 0
    for k in range(1, length - SETTLING):
        look = k & (k + 1) == 0
        if sweep(min(MOST_MOMENTUM, run / (run + RAMP)), look):
            return first
        run = 0 if look and rule.residual > _SETBACK * best else run + 1
        best = min(best, rule.residual)
    if correct and length > SETTLING:
        correct()
    for remaining in reversed(range(min(SETTLING, length - 1))):
        sweep(None, look=not remaining)
    return first


def accelerated(problem: Problem, rule: StoppingRule, correct: Callable[[], None] | None) -> None:
    """Cycles of equal length. If they leave things worse than they began, plain sweeps start over instead."""
    sweep, first = _Sweeper(problem, rule), None
    while not rule.reached:
        remaining = rule.max_iterations - rule.iterations
        started = _cycle(sweep, rule, remaining // -(-remaining // CYCLE), correct)
        first = first or started
        if not rule.residual <= _SETBACK * max(first, rule.tolerance):
            problem.restart()
            rule.max_iterations += rule.iterations
            rule.residual = float("inf")
            plain(problem, rule)
