"""From a scene's solver settings to the method that they name."""

from collections.abc import Callable

from hpcgran.scene import Solver

from . import gauss_seidel, gradient
from .law import Relaxation
from .problem import Problem
from .stopping import StoppingRule

_ROUND = 24  # iterations on the cones between two sweeps over everything


def _at_once(problem: Problem, settings: Solver, stop: StoppingRule) -> None:
    if settings.method == "pgj":
        gradient.jacobi(problem, stop, settings.omega or 0.2, settings.smoothing)
    else:
        (gradient.apgd if settings.method == "apgd" else gradient.spectral)(problem, stop)


def _in_rounds(problem: Problem, cones: Problem, settings: Solver, stop: StoppingRule) -> None:
    """The methods that update all cones at once hold twists and named bodies still, so sweeps take turns with them."""
    how = Relaxation(problem.real(1), problem.real(1), problem.onto_cone)
    while not stop.reached:
        inner = StoppingRule(min(_ROUND, (stop.most - stop.iterations) // 2), stop.tolerance, record=True)
        if cones.count and inner.most:
            _at_once(cones, settings, inner)
        for residual in (*(inner.history or ()), problem.residual(problem.sweep(how))):
            stop.note(residual)


def solve(problem: Problem, settings: Solver, stop: StoppingRule, correct: Callable[[], None] | None = None) -> None:
    """Iterate until `stop`. `correct` applies a coarse correction, where the problem has one. Collective."""
    if settings.method == "auto":
        gauss_seidel.accelerated(problem, stop, correct)
    elif settings.method == "pgs":
        gauss_seidel.plain(problem, stop, settings.omega or 1.0, settings.smoothing, settings.symmetric)
    elif problem.cones:
        _in_rounds(problem, problem.cones, settings, stop)
    else:
        _at_once(problem, settings, stop)
