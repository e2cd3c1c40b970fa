"""The `solve` and `export --format fclib` commands, which read and write FCLIB contact problems."""

import csv
import json
import math
import time
from pathlib import Path
from typing import Any

from hpcgran_decomposition import World

from hpcgran.errors import InputError, SimulationError
from hpcgran.io.fclib import read_problem, write_solution
from hpcgran.scene import Solver
from hpcgran.solver.matrix import MatrixProblem
from hpcgran.solver.methods import solve
from hpcgran.solver.rolling_matrix import RollingProblem
from hpcgran.solver.stopping import StoppingRule

_FIRST_TURN = 1000  # After this many sweeps `auto` turns to APGD, whose momentum is not capped.


def _iterate(problem: MatrixProblem, settings: Solver, rule: StoppingRule) -> None:
    """Solve until `rule` is reached. The method `auto` alternates accelerated Gauss-Seidel with APGD."""
    if settings.method != "auto":
        return solve(problem, settings, rule)
    while not rule.converged and rule.iterations < rule.limit:
        # Neither is sure to converge under Coulomb's law, so they take turns of growing length.
        for method in ("auto", "apgd"):
            rule.max_iterations = min(rule.limit, rule.iterations + max(_FIRST_TURN, 2 * rule.iterations))
            if not rule.reached:
                solve(problem, settings.model_copy(update={"method": method}), rule)


def solve_file(path: Path, options: dict[str, Any], as_json: bool, history: Path | None, output: Path | None) -> None:
    """Solve the FCLIB problem at `path` with the `Solver` keys in `options`, and print the result. Collective.

    Rank 0 does all the work, because a problem given as one matrix has no subdomains. `history` is a new CSV file for
    each iteration's error, and `output` a new HDF5 file for the solution. Either may be None.
    """

    def work() -> None:
        settings, source = Solver(**options), read_problem(path)
        for target in filter(None, (history, output)):
            if target.exists():
                raise InputError(f"{target} exists; choose another name")
        assert settings.sweeps is not None and settings.residual is not None
        rule = StoppingRule(settings.sweeps, settings.residual, history is not None, limit=settings.sweeps)
        started = time.perf_counter()
        error, solution = 0.0, (source.offset, source.offset)
        if len(source.friction):
            convex = settings.friction_law == "convex"
            problem = MatrixProblem(*source[:3], convex) if source.rolling is None else RollingProblem(*source, convex)
            _iterate(problem, settings, rule)
            error, solution = problem.residual(), problem.solution()
            started += problem.device.compile_seconds
        if not math.isfinite(error):
            raise SimulationError(f"{path}: {settings.method} diverged; try another --method, or a smaller --omega")
        result = {"error": error, "iterations": rule.iterations, "converged": error <= rule.tolerance}
        result |= {"contacts": len(source.friction), "seconds": round(time.perf_counter() - started, 6)}
        print(json.dumps(result) if as_json else "\n".join(f"{key:12}{value}" for key, value in result.items()))
        if output:
            write_solution(output, *solution)
        if history:
            with history.open("w", newline="") as file:
                csv.writer(file).writerows([("iteration", "error"), *enumerate(rule.history or (), 1)])

    World().on_root(work)


def export_step(folder: Path, step: int | None, output: Path) -> None:
    """Replay the run in `folder` to `step`, by default its last, and write that step's FCLIB problem. Collective."""
    from hpcgran.simulation import Simulation

    if World().on_root(output.exists):
        raise InputError(f"{output} exists; choose another name")
    Simulation.replay(folder, step).export_fclib(output)
