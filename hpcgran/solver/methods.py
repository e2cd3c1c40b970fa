"""Runs the iterative method that a scene's solver settings name."""

from collections.abc import Callable

from hpcgran.scene import Solver

from . import gauss_seidel, gradient
from .law import Relaxation
from .problem import Problem
from .stopping import StoppingRule

_ITERATIONS_PER_SWEEP = 24
"""The most iterations of Jacobi, APGD or SPG between two Gauss-Seidel sweeps, where the two take turns."""


def _solve_simultaneously(problem: Problem, settings: Solver, rule: StoppingRule) -> None:
    if settings.method == "pgj":
        gradient.jacobi(problem, rule, settings.omega or 0.2, settings.smoothing)
    else:
        (gradient.apgd if settings.method == "apgd" else gradient.spectral)(problem, rule)


def _alternate_with_sweeps(problem: Problem, cones: Problem, settings: Solver, rule: StoppingRule) -> None:
    """Alternate a simultaneous method with sweeps, since it leaves rolling friction and named bodies unchanged."""
    how = Relaxation(problem.real(1), problem.real(1), problem.onto_cone)
    while not rule.reached:
        budget = min(_ITERATIONS_PER_SWEEP, (rule.max_iterations - rule.iterations) // 2)
        inner = StoppingRule(budget, rule.tolerance, keep_history=True)
        if cones.count and budget:
            _solve_simultaneously(cones, settings, inner)
        for residual in (*(inner.history or ()), problem.residual(problem.sweep(how))):
            rule.record(residual)


def solve(problem: Problem, settings: Solver, rule: StoppingRule, correct: Callable[[], None] | None = None) -> None:
    """Iterate until `rule` is reached. `correct` applies a coarse correction, if the problem has one. Collective."""
    if settings.method == "auto":
        gauss_seidel.accelerated(problem, rule, correct)
    elif settings.method == "pgs":
        gauss_seidel.plain(problem, rule, settings.omega or 1.0, settings.smoothing, settings.symmetric)
    elif problem.cone_problem:
        _alternate_with_sweeps(problem, problem.cone_problem, settings, rule)
    else:
        _solve_simultaneously(problem, settings, rule)
