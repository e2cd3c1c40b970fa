"""The fewest sweeps with which a bed stands as a rigid one would, whatever its overlap.

A finite number of sweeps leaves a bed slightly elastic, and the coarse correction stiffens it only against
compression. A deep bed therefore needs enough sweeps not to buckle under its own load. It may also bounce or sway, and
overlap feedback can keep that going. A bounce shows in contacts that give energy back, which real ones never do, and a
sway in a whole bed that moves although nothing drives it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from hpcgran.dynamics.totals import BodyTotals
from hpcgran.model.model import Model
from hpcgran.solver.work import Work

_SWEEPS_PER_LOAD = 100.0  # A periodic bed 250 diameters deep has a load of 0.6, and buckles below about 40 sweeps.
_SHAPED_LOAD = 3.0  # Grains that can rock pass a load on more slowly, and need more sweeps to bear it.
_MEAN_STEPS = 8  # The load is a running mean over so many steps.
_REST_SPEED = 0.0015  # A slower bed, in units of sqrt(g d), is at rest.
_MIN_MOVING_SHARE = 0.1  # A whole bed sways, whereas a few grains only roll or fall.
_DRIVEN = 0.15  # The speed of descent over the mean speed is above 0.2 in a discharge, and below 0.1 in a sway.
_STIFF = 6.0  # With this many times the sweeps that its load needs, what still moves in a bed is real.
_RISE, _DECAY = 0.05, 0.01  # The calming sweeps change by these shares in a step. A faster decay would pump the motion.
_MAX_CALMING = 1024.0  # They are at most this many, which four substeps provide with 64 each.


class BedCondition(NamedTuple):
    """Measures of the bed as a whole after one step."""

    load: float = 0.0
    """The sum of the contact forces over the sum of the masses, times dt² / d. Grains and named bodies are summed
    apart, and the larger result counts."""
    bounce: float = 0.0
    """About the radians of a bounce's cycle that the step spanned, or 0 if the contacts gave no energy back."""
    sways: bool = False
    """True if the whole bed moves although nothing drives it."""


def bed_condition(model: Model, totals: BodyTotals, unconverged: list[Work]) -> BedCondition:
    """Measure a bed from its totals over all ranks, and the work of the substeps whose solves were cut short."""
    on_grains = totals.grain_load / (totals.mass - totals.named_mass or math.inf)
    on_grains *= 1.0 if model.catalogue.round else _SHAPED_LOAD
    load = max(on_grains, totals.named_load / (totals.named_mass or math.inf)) * model.dt**2 / model.scales.mean
    if not unconverged or not 0 < _REST_SPEED * math.sqrt(model.gravity * model.scales.mean) < totals.rms_speed:
        return BedCondition(load)
    if (released := sum(work.released for work in unconverged)) > 0:
        return BedCondition(load, math.sqrt(released / max(totals.translational_energy, released)))
    momentum = totals.momentum_magnitude
    driven = any(work.supplied for work in unconverged) or abs(totals.power) > _DRIVEN * model.gravity * momentum
    whole = momentum > math.sqrt(_MIN_MOVING_SHARE) * totals.mass * totals.rms_speed
    return BedCondition(load, sways=whole and not driven)


@dataclass
class SweepFloor:
    """Follows the condition of a bed from step to step. Its sweeps are those that an undivided step would need."""

    load: float = 0.0
    """The running mean of `BedCondition.load`."""
    calming: float = 0.0
    """The sweeps that are needed to bring the bed's bouncing or swaying to rest."""

    @property
    def sweeps(self) -> float:
        """The fewest sweeps that the bed may be given."""
        return max(_SWEEPS_PER_LOAD * self.load, self.calming)

    def observe(self, bed: BedCondition, sweeps: float) -> None:
        """Take in the condition after a step that had these sweeps."""
        self.load += (bed.load - self.load) / (_MEAN_STEPS if self.load else 1)
        if rise := bed.bounce or _RISE * (bed.sways and sweeps < _STIFF * _SWEEPS_PER_LOAD * self.load):
            self.calming = min(max(self.calming, sweeps) * (1 + rise), _MAX_CALMING)
        else:
            self.calming *= 1 - _DECAY
