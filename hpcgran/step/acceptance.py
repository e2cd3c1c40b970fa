"""How well a step must be solved, and whether one was."""

import math

import numpy as np

from hpcgran.model.model import Model
from hpcgran.solver.stopping import StoppingRule

from .controller import REJECT_RATIO, SHAPED_WORST_RATIO, WORST_RATIO, Depths
from .oscillation import Condition
from .system import Totals

_CONVERGED = 1e-4  # of the speed that would use up the overlap tolerance in a step
_MOST_ITERATIONS = 100_000  # when only a residual is given
_SHAPED_LOAD = 3.0  # grains that can rock pass a load on more slowly, and need more sweeps to bear it
_CREEP = 1.02  # overlap that was already too deep may grow by this factor, or no step could ever be accepted


class AcceptanceCriteria:
    """It follows the model's tolerance, which a pour changes."""

    def __init__(self, model: Model) -> None:
        self._model, self._settings = model, model.scene.solver
        self.adaptive = self._settings.sweeps is None and self._settings.residual is None
        """Effort follows the overlap tolerance."""

    @property
    def limits(self) -> Depths:
        tolerance = self._settings.overlap_tolerance
        return Depths(tolerance, tolerance * (WORST_RATIO if self._model.catalogue.round else SHAPED_WORST_RATIO))

    def stop(self, budget: int) -> StoppingRule:
        model, settings = self._model, self._settings
        if self.adaptive:
            converged = _CONVERGED * settings.overlap_tolerance * model.scales.smallest / model.dt
            return StoppingRule(budget, converged, settings.history)
        return StoppingRule(settings.sweeps or _MOST_ITERATIONS, settings.residual or 0.0, settings.history)

    def shallow(self, before: Depths, after: Depths) -> bool:
        limits = self.limits
        mean = max(REJECT_RATIO * limits.mean, _CREEP * before.mean)
        worst = max(REJECT_RATIO * limits.worst, _CREEP * before.worst)
        return not self.adaptive or (after.mean <= mean and after.worst <= worst)

    def least_miss(self, solve: StoppingRule) -> float:
        """How deep a pair that was left out may go: about as deep as the solve may leave one that it had."""
        model = self._model
        if solve.converged and not self.adaptive:
            return max(solve.tolerance * model.dt / model.scales.smallest, 10 * float(np.finfo(model.real).eps))
        return self.limits.mean if solve.converged else REJECT_RATIO * self.limits.worst / 2

    def too_deep(self, depths: Depths) -> str:
        return (
            f"overlaps average {depths.mean:.3%} of a diameter and reach {depths.worst:.3%}, against a "
            f"solver.overlap_tolerance of {self.limits.mean:.3%}; bodies may be squeezed into too little room"
        )

    def condition(self, totals: Totals, solve: StoppingRule, driven: bool) -> Condition:
        """The motion of a bed that is `driven` is no sign of sway."""
        model, mass = self._model, totals.mass or math.inf
        gravity, diameter = model.gravity, model.scales.mean
        per_speed = 1 / math.sqrt(gravity * diameter) if gravity else 0.0
        on_grains = totals.load / (totals.mass - totals.named_mass or math.inf)
        on_grains *= 1.0 if model.catalogue.round else _SHAPED_LOAD
        return Condition(
            load=max(on_grains, totals.named_load / (totals.named_mass or math.inf)) * model.dt**2 / diameter,
            speed=math.sqrt(2 * totals.moving / mass) * per_speed,
            descent=totals.power / mass * diameter * per_speed**3,
            residual=solve.residual * per_speed,
            shared=0.0 if driven else totals.bustle**2 / (2 * totals.moving * mass or math.inf),
        )
