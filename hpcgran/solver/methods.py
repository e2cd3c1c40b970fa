"""From a scene's solver settings to the method that they name."""

from collections.abc import Callable

from hpcgran.scene import Solver

from . import gauss_seidel, gradient
from .problem import Problem
from .stopping import Stop


def solve(problem: Problem, settings: Solver, stop: Stop, correct: Callable[[], None] | None = None) -> None:
    """Iterate until `stop`. `correct` applies a coarse correction, where the problem has one. Collective."""
    match settings.method:
        case "auto":
            gauss_seidel.accelerated(problem, stop, correct)
        case "pgs":
            gauss_seidel.plain(problem, stop, settings.omega or 1.0, settings.smoothing, settings.symmetric)
        case "pgj":
            gradient.jacobi(problem, stop, settings.omega or 0.2, settings.smoothing)
        case "apgd":
            gradient.apgd(problem, stop)
        case "spg":
            gradient.spectral(problem, stop)
