"""The step controller. Users set an overlap tolerance, and it chooses the sweeps and substeps that meet it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .sweep_floor import BedCondition, SweepFloor

MAX_HALVINGS = 10
"""A step is never split into more than 2 to this power substeps."""

MIN_SWEEPS, MAX_SWEEPS = 12.0, 160.0
"""The bounds on the number of sweeps that the controller asks for in a substep."""

MANY_SWEEPS = 64.0
"""Overlap falls faster with the length of the step than with sweeps, so beyond this two half steps cost less."""

REJECT_RATIO = 4.0
"""A substep that takes the mean or the worst overlap past this multiple of its limit is taken again."""

_MAX_LASTING_HALVINGS = 5  # This is the limit for overlap that is only somewhat too deep, step after step.
_AIM = 0.9  # The controller aims at this share of the tolerance, so that the scatter between steps stays within it.
_GAIN = 0.15  # Overlap responds within a few steps, roughly as 1 / sweeps, so the correction must be gradual.
_CHEAP_UPDATES, _MAX_CHEAP_SWEEPS = 30_000, 64  # So many contact updates cost no more than the rest of a small step.
_RECEDING = 0.05  # An overlap that shrinks by this share in a step is already being dealt with.
_EASY_STEPS = 8  # After this many easy steps, a longer substep is tried.


class OverlapDepths(NamedTuple):
    """The mean and the worst overlap over all ranks, as fractions of the smaller diameter."""

    mean: float
    worst: float

    def excess(self, limits: "OverlapDepths", before: "OverlapDepths") -> float:
        """Return the larger ratio of a depth to its limit. One that has receded since `before` counts as at most 1."""
        return max(_excess(self.mean, limits.mean, before.mean), _excess(self.worst, limits.worst, before.worst))


def _excess(now: float, limit: float, before: float) -> float:
    return min(now / limit, 1.0) if now < (1 - _RECEDING) * before else now / limit


@dataclass
class StepController:
    """Adapts the sweeps and substeps from counts and sums, and never from clocks, so that runs repeat exactly."""

    sweeps: float = 24.0
    """The number of sweeps for each substep, before rounding."""
    halvings: int = 0
    """Each step is taken as 2 ** halvings substeps."""
    easy_steps: int = 0
    """The number of steps in a row that would have had sweeps to spare with half as many substeps."""
    floor: SweepFloor = field(default_factory=SweepFloor)

    def feedback(self, excess: float) -> float:
        """Return the share of an overlap that a whole step removes, given the present overlap over its limit.

        Feedback drives any motion that converges more slowly than it acts, and the floor shows how slowly that is. It
        regains its strength as the overlap nears that at which a substep is rejected.
        """
        return min(max(MIN_SWEEPS / max(self.floor.sweeps, MIN_SWEEPS), excess / REJECT_RATIO), 1.0)

    def budget(self, contacts: int) -> int:
        """Return the most sweeps for the next solve. A small problem gets more, since they cost next to nothing."""
        return round(max(self.sweeps, min(_CHEAP_UPDATES / max(contacts, 1), _MAX_CHEAP_SWEEPS)))

    def double_sweeps(self, contacts: int) -> bool:
        """Double the sweeps after a rejected attempt. Return false if they were at their limit already."""
        allowed, self.sweeps = self.sweeps < MAX_SWEEPS, min(2.0 * self.budget(contacts), MAX_SWEEPS)
        return allowed

    def halve_substep(self) -> None:
        """Halve the length of a substep, and its sweeps."""
        self.halvings, self.easy_steps = self.halvings + 1, 0
        self.sweeps = max(self.sweeps / 2, MIN_SWEEPS)

    def adapt(self, excess: float, bed: BedCondition) -> bool:
        """Adjust to the overlap, over its limit, after a whole step. Return false if it is too deep to be mended."""
        if excess > 1 and self.sweeps >= MAX_SWEEPS and self.halvings >= _MAX_LASTING_HALVINGS:
            return False
        self.floor.observe(bed, self.sweeps * 4**self.halvings)
        least = self.floor.sweeps / 4**self.halvings  # The bed's stiffness goes as the sweeps over the step squared.
        for_overlap = self.sweeps * min(max(excess / _AIM, 0.5), 2.0) ** _GAIN
        self.sweeps = min(max(for_overlap, least, MIN_SWEEPS), MAX_SWEEPS)

        self.easy_steps = self.easy_steps + 1 if self.halvings and self.sweeps < MANY_SWEEPS / 4 else 0
        if self.sweeps >= MANY_SWEEPS and self.halvings < _MAX_LASTING_HALVINGS and (excess > 1 or least > MANY_SWEEPS):
            self.halve_substep()
        elif self.easy_steps >= _EASY_STEPS:
            self.halvings, self.easy_steps, self.sweeps = self.halvings - 1, 0, 2 * self.sweeps
        return True
