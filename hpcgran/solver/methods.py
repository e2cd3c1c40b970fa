"""From a scene's solver settings to the method that they name."""

from collections.abc import Callable

from hpcgran.scene import Solver

from . import gauss_seidel, gradient
from .law import Relaxation
from .problem import Problem
from .stopping import StoppingRule

_ROUND = 24  # iterations on the cones between two sweeps over everything


def _at_once(problem: Problem, settings: Solver, rule: StoppingRule) -> None:
    if settings.method == "pgj":
        gradient.jacobi(problem, rule, settings.omega or 0.2, settings.smoothing)
    else:
        (gradient.apgd if settings.method == "apgd" else gradient.spectral)(problem, rule)


def _in_rounds(problem: Problem, cones: Problem, settings: Solver, rule: StoppingRule) -> None:
    """The methods that update all cones at once hold twists and named bodies still, so sweeps take turns with them."""
    how = Relaxation(problem.real(1), problem.real(1), problem.onto_cone)
    while not rule.reached:
        inner = StoppingRule(
            min(_ROUND, (rule.max_iterations - rule.iterations) // 2), rule.tolerance, keep_history=True
        )
        if cones.count and inner.max_iterations:
            _at_once(cones, settings, inner)
        for residual in (*(inner.history or ()), problem.residual(problem.sweep(how))):
            rule.record(residual)


def solve(problem: Problem, settings: Solver, rule: StoppingRule, correct: Callable[[], None] | None = None) -> None:
    """Iterate until `stop`. `correct` applies a coarse correction, where the problem has one. Collective."""
    if settings.method == "auto":
        gauss_seidel.accelerated(problem, rule, correct)
    elif settings.method == "pgs":
        gauss_seidel.plain(problem, rule, settings.omega or 1.0, settings.smoothing, settings.symmetric)
    elif problem.cones:
        _in_rounds(problem, problem.cones, settings, rule)
    else:
        _at_once(problem, settings, rule)
