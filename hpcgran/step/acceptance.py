"""The acceptance criteria: how well a substep must be solved, and whether one was."""

import numpy as np

from hpcgran.model.model import Model
from hpcgran.multibody.system import MultibodySystem
from hpcgran.solver.stopping import StoppingRule

from .controller import REJECT_RATIO, OverlapDepths
from .system import DetectionSummary

WORST_RATIO = 20.0
"""Among spheres, the worst overlap is held near this multiple of the tolerance on the mean."""

SHAPED_WORST_RATIO = 50.0
"""Among shaped grains, the worst overlap is held near this multiple of the tolerance. A corner that swings into a
neighbour goes deeper than any solve would leave it, and is pushed out in the next steps."""

_CONVERGED = 1e-4  # A solve stops at this share of the speed that would use up the overlap tolerance in a step.
_MAX_ITERATIONS = 100_000  # This bounds a solve for which only a residual is given.
_CREEP = 1.02  # Overlap that was too deep already may grow by this factor, or no substep could ever be accepted.
_MAX_GAIN = 1e-3  # Rigid contacts may create this share of the kinetic energy in a substep.
_MAX_HASTY = 0.01  # Hasty impacts may take or give back this share of the kinetic energy in a substep.


class AcceptanceCriteria:
    """The criteria for a tolerance on the mean overlap, which is the scene's except while a pour is falling."""

    def __init__(self, model: Model, tolerance: float) -> None:
        self._model, self._settings = model, model.scene.solver
        self.limits = OverlapDepths(
            tolerance, tolerance * (WORST_RATIO if model.catalogue.round else SHAPED_WORST_RATIO)
        )
        self.adaptive = self._settings.sweeps is None and self._settings.residual is None
        """True if overlap is controlled, and false if the scene fixes the sweeps or the residual instead."""

    def stopping_rule(self, budget: int) -> StoppingRule:
        """Return the rule for one solve, given the sweeps that the step controller allows."""
        model, settings = self._model, self._settings
        if self.adaptive:
            return StoppingRule(
                budget, _CONVERGED * self.limits.mean * model.scales.smallest / model.dt, settings.history
            )
        return StoppingRule(settings.sweeps or _MAX_ITERATIONS, settings.residual or 0.0, settings.history)

    def accepts_overlap(self, before: OverlapDepths, after: OverlapDepths) -> bool:
        """Return whether a substep that changes the overlap like this may be kept."""
        limits = (REJECT_RATIO * limit for limit in self.limits)
        return not self.adaptive or all(
            now <= (_CREEP * then if then > limit else limit)
            for then, now, limit in zip(before, after, limits, strict=True)
        )

    def allowed_miss(self, solve: StoppingRule) -> float:
        """Return how deep a pair that the solve left out may go, which is about as deep as it may leave its own."""
        model = self._model
        if solve.converged and not self.adaptive:
            return max(solve.tolerance * model.dt / model.scales.smallest, 10 * float(np.finfo(model.real).eps))
        return self.limits.mean if solve.converged else REJECT_RATIO * self.limits.worst / 2

    def accepts_energy(self, tried: DetectionSummary, load: float, change: float) -> bool:
        """Return whether a substep has created no more energy than may be put down to the overlap tolerance.

        Contacts that bear a lasting `load`, summed over them all, do work on it as their overlap comes and goes.
        Velocities belong to the middle of their substeps, so a `change` in a substep's length, in s, also moves a
        little of gravity's work to the contacts.
        """
        allowed = _MAX_GAIN * tried.work.kinetic_energy + load * self.limits.mean * self._model.scales.mean
        allowed += tried.work.impulse * self._model.gravity * abs(change) / 4
        return not self.adaptive or tried.work.gain <= allowed

    def timing_error(self, tried: DetectionSummary) -> float:
        """Return the error in the timing of a substep's impulses over that allowed.

        The first measure is a mean weighted by impulse. Lasting contacts carry most of the impulse in a bed, so it is
        large only where impacts govern the motion. The second finds the impacts that matter within a bed: those of a
        projectile, which one substep would deaden, and early rebounds, which would make a flow too loose. Neither
        applies to a damped model, which only brings a pour to rest.
        """
        work = tried.work
        if not self.adaptive or self._model.medium.damping or work.impulse <= 0:
            return 0.0
        energy = work.kinetic_energy + max(work.supplied, 0.0)
        return max(work.unresolved / work.impulse, work.hasty / (_MAX_HASTY * energy) if energy else 0.0)

    def joint_objection(self, multibody: MultibodySystem) -> str | None:
        """Return why the joints need a shorter substep than the one that was just tried, or None if they do not."""
        if multibody.tried.relative_error > max(REJECT_RATIO * self.limits.mean, multibody.accepted.relative_error):
            return f"the joint '{multibody.joints.worst().name}' cannot hold; a motor or a path may be forcing it"
        return None

    def overlap_objection(self, depths: OverlapDepths) -> str:
        """Return the words that tell a user that overlap is too deep."""
        return (
            f"overlaps average {depths.mean:.3%} of a diameter and reach {depths.worst:.3%}, against a "
            f"solver.overlap_tolerance of {self.limits.mean:.3%}; bodies may be squeezed into too little room"
        )
