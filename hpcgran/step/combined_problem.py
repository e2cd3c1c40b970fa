"""The contact problem of several participants that take turns within each sweep."""

from hpcgran.grains.pipeline import Pipeline
from hpcgran.model.model import Model
from hpcgran.participant import Participant
from hpcgran.solver.law import Relaxation
from hpcgran.solver.problem import Changes, Problem


class CombinedProblem(Problem):
    """Lets any iterative method solve all participants together. They have `count` contacts in all, over all ranks."""

    def __init__(self, model: Model, participants: list[Participant], count: int, grains: Pipeline | None) -> None:
        self.world, self.real, self.count, self._participants = model.world, model.real, count, participants
        self.onto_cone = model.scene.solver.friction_law == "convex"
        self.cone_problem = grains.problem if grains else Problem()
        self._begin()

    def _begin(self) -> None:
        for participant in self._participants:
            participant.begin_sweeps()

    def restart(self) -> None:
        for participant in reversed(self._participants):
            participant.undo_sweeps()
        self._begin()

    def sweep(self, how: Relaxation, momentum: float | None = None, backward: bool = False) -> Changes:
        return [totals for each in self._participants for totals in each.sweep(how, momentum, backward)]

    def finish(self) -> None:
        """End the solve, after its last sweep."""
        for participant in self._participants:
            participant.end_sweeps()
