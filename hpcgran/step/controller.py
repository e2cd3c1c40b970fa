"""How hard the solver works. Users set an overlap tolerance, and sweeps and substeps follow from it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .oscillation import Condition, OscillationDetector

WORST_RATIO = 20.0
"""The worst overlap is held near this multiple of the tolerance on the mean."""

SHAPED_WORST_RATIO = 50.0
"""Likewise among shaped grains. A corner that swings into a neighbour goes deeper than any solve would leave it, and
is pushed out in the next steps."""

REJECT_RATIO = 4.0
"""A step that takes either measure past this multiple of its limit is taken again."""

MOST_HALVINGS = 10
_MOST_LASTING_HALVINGS = 5  # for overlap that is only somewhat too deep, step after step
_MOST_CALMING_HALVINGS = 2

_AIM = 0.9  # of the tolerance, so that scatter from step to step stays within it
_GAIN = 0.15  # overlap answers within a few steps, roughly as 1 / sweeps
_LEAST_SWEEPS, _MOST_SWEEPS = 12.0, 160.0
_MANY_SWEEPS = 64.0  # overlap falls faster with the step than with sweeps, so beyond this two half steps cost less
_CHEAP_UPDATES = 30_000  # contact updates that cost no more than the rest of a small scene's step
_MOST_CHEAP_SWEEPS = 64
_PROGRESS = 0.05  # an overlap that shrinks by this share in a step is being dealt with
_PATIENCE = 8  # easy steps before a longer one is tried


class Depths(NamedTuple):
    """Overlaps over all ranks, as fractions of the smaller diameter."""

    mean: float
    worst: float

    def excess(self, limits: "Depths", before: "Depths") -> float:
        """The larger measure over its limit, which is eased while older and deeper overlap recedes."""
        ratios = (now / limit for now, limit in zip(self, limits, strict=True))
        receding = (now < (1 - _PROGRESS) * then for now, then in zip(self, before, strict=True))
        return max(min(ratio, 1.0) if easing else ratio for ratio, easing in zip(ratios, receding, strict=True))


@dataclass
class StepController:
    """Decided from counts and sums, never from clocks, so runs repeat."""

    sweeps: float = 24.0
    halvings: int = 0
    """Each step is taken as 2 ** halvings substeps."""
    easy_steps: int = 0
    sway: OscillationDetector = field(default_factory=OscillationDetector)

    def budget(self, contacts: int) -> int:
        return round(max(self.sweeps, min(_CHEAP_UPDATES / max(contacts, 1), _MOST_CHEAP_SWEEPS)))

    @property
    def spent(self) -> bool:
        return self.sweeps >= _MOST_SWEEPS

    def double(self, contacts: int) -> bool:
        """Ask for twice the sweeps, if that is still allowed."""
        allowed, self.sweeps = not self.spent, min(2.0 * self.budget(contacts), _MOST_SWEEPS)
        return allowed

    def adapt(self, excess: float, now: Condition) -> bool:
        """Call after each whole step. Returns false if overlap is too deep and there is nothing more to try."""
        if excess > 1 and self.spent and self.halvings >= _MOST_LASTING_HALVINGS:
            return False
        sways, calming = self.sway.observe(now), self.sway.calming
        for_load = self.sway.least_sweeps / 4**self.halvings
        wanted = self.sweeps * min(max(excess / _AIM, 1.0 if calming else 0.5), 2.0) ** _GAIN
        for_sway = min(self.sweeps * 2**_GAIN, _MANY_SWEEPS) if sways else 0.0
        self.sweeps = min(max(wanted, for_sway, for_load, _LEAST_SWEEPS), _MOST_SWEEPS)

        easy = self.halvings and max(self.sweeps, for_load) < _MANY_SWEEPS / 4 and not calming
        self.easy_steps = self.easy_steps + 1 if easy else 0
        lasting = excess > 1 or for_load > _MANY_SWEEPS
        allowed = _MOST_LASTING_HALVINGS if lasting else _MOST_CALMING_HALVINGS if sways else 0
        if self.sweeps >= _MANY_SWEEPS and self.halvings < allowed:
            self.shorten()
        elif self.easy_steps >= _PATIENCE:
            self.halvings, self.easy_steps, self.sweeps = self.halvings - 1, 0, 2 * self.sweeps
        return True

    def shorten(self) -> bool:
        """Halve the substep, if that is still allowed."""
        if self.halvings == MOST_HALVINGS:
            return False
        self.halvings, self.easy_steps = self.halvings + 1, 0
        self.sweeps = max(self.sweeps / 2, _LEAST_SWEEPS)
        return True
