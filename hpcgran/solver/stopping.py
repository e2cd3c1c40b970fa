"""The rule that stops an iterative method, and the record of what the method has reached."""

import math
import sys


class StoppingRule:
    """Stops a solve after `max_iterations` iterations, or once the residual is at most `tolerance`.

    The residual is the root mean square change in contact velocity that one projection makes, in m/s. A method that has
    to start over may take its iterations a second time, but never more than `limit` in all.
    """

    def __init__(
        self, max_iterations: int, tolerance: float, keep_history: bool = False, limit: int = sys.maxsize
    ) -> None:
        self.max_iterations, self.tolerance, self.limit = max_iterations, tolerance, limit
        self.iterations = self.restarts = 0
        self.residual = math.inf
        self.history: list[float] | None = [] if keep_history else None
        """The residual after each iteration, if it is recorded."""

    def record(self, residual: float) -> None:
        """Count one iteration, which ended with this residual."""
        self.iterations += 1
        self.residual = residual
        if self.history is not None:
            self.history.append(residual)

    def record_restart(self) -> None:
        """Count a return to the first iterate."""
        self.restarts += 1

    def include(self, iterations: int, residual: float) -> None:
        """Take in the outcome of an independent problem, so that the rule reports the worse of the two."""
        self.residual = max(residual, self.residual) if self.iterations else residual
        self.iterations = max(self.iterations, iterations)

    @property
    def converged(self) -> bool:
        """Whether the residual is within the tolerance, or is NaN, which no further iteration can mend."""
        return not self.residual > self.tolerance

    @property
    def cut_short(self) -> bool:
        """Whether the solve used all of its iterations and did not converge, so that more would have changed it."""
        return self.iterations >= self.max_iterations and not self.converged

    @property
    def reached(self) -> bool:
        """Whether the solve should stop, because it has converged or has used all of its iterations."""
        return self.converged or self.iterations >= self.max_iterations
