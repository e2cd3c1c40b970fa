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
    problem: Problem, stop: StoppingRule, omega: float = 1.0, smoothing: float = 1.0, symmetric: bool = False
) -> None:
    how = Relaxation(problem.real(omega), problem.real(smoothing), problem.onto_cone)
    while not stop.reached:
        stop.note(problem.residual(problem.sweep(how, backward=symmetric and stop.iterations % 2 == 1)))


class _Sweeper:
    """Sweeps, and measures the residual only where it is looked at, since that makes all ranks wait."""

    def __init__(self, problem: Problem, stop: StoppingRule) -> None:
        self._problem, self._stop = problem, stop
        self._how = Relaxation(problem.real(1), problem.real(1), problem.onto_cone)

    def __call__(self, momentum: float | None, look: bool) -> bool:
        """Returns whether it has been seen to converge."""
        problem, stop = self._problem, self._stop
        changes, before = problem.sweep(self._how, momentum), stop.residual
        if look:
            stop.note(problem.residual(changes))
        else:
            stop.note(before if stop.history is None else problem.residual(changes))
            stop.residual = before
        return stop.converged


def _cycle(sweep: _Sweeper, stop: StoppingRule, length: int, correct: Callable[[], None] | None) -> float:
    """Sweeps with growing momentum, a coarse correction, and plain sweeps. Returns the first residual."""
    if sweep(0.0, look=True) or length == 1:
        return stop.residual
    first = best = stop.residual
    run = 0
    for k in range(1, length - SETTLING):
        look = k & (k + 1) == 0
        if sweep(min(MOST_MOMENTUM, run / (run + RAMP)), look):
            return first
        run = 0 if look and stop.residual > _SETBACK * best else run + 1
        best = min(best, stop.residual)
    if correct and length > SETTLING:
        correct()
    for remaining in reversed(range(min(SETTLING, length - 1))):
        sweep(None, look=not remaining)
    return first


def accelerated(problem: Problem, stop: StoppingRule, correct: Callable[[], None] | None) -> None:
    """Cycles of equal length. If they leave things worse than they began, plain sweeps start over instead."""
    sweep, first = _Sweeper(problem, stop), None
    while not stop.reached:
        remaining = stop.most - stop.iterations
        started = _cycle(sweep, stop, remaining // -(-remaining // CYCLE), correct)
        first = first or started
        if not stop.residual <= _SETBACK * max(first, stop.tolerance):
            problem.restart()
            stop.most += stop.iterations
            stop.residual = float("inf")
            plain(problem, stop)
