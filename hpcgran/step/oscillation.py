"""The oscillation detector, which watches for a bed that moves only because the solver lets it.

A finite number of sweeps leaves a bed slightly elastic, and the coarse correction stiffens it only against
compression. A deep, wide bed can therefore lean or swing within the overlap tolerance. It needs enough sweeps not to
buckle under its own load. Once it oscillates, overlap feedback keeps it going until still more sweeps have stopped it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from hpcgran.dynamics.totals import BodyTotals
from hpcgran.model.model import Model

_SWEEPS_PER_LOAD = 100.0  # A periodic bed 250 diameters deep has a load of 0.85, and buckles below about 60 sweeps.
_SHAPED_LOAD = 3.0  # Grains that can rock pass a load on more slowly, and need more sweeps to bear it.
_REST_SPEED = 0.0015  # A slower bed is at rest.
_SOLVED = 1e-6  # Motion with a smaller residual is real, such as rolling.
_MIN_MOVING_SHARE = 0.1  # A whole bed oscillates, whereas a few grains only roll or fall.
_DRIVEN = 0.15  # Descent over speed is above 0.2 in a discharge, and near 0.02 in an oscillation.
_NOISE = 5.0  # A descent of more than this many residuals is real, however much else moves.
_SHORT_MEAN, _LONG_MEAN = 8, 25  # These are the steps to average over. The long one is about a period of oscillation.


class BedCondition(NamedTuple):
    """Measures of the bed as a whole after one step. Speeds are in units of sqrt(g d), and zero without gravity."""

    load: float = 0.0
    """The sum of the contact forces over the sum of the masses, times dt² / d. Grains and named bodies are summed
    apart, and the larger result counts."""
    speed: float = 0.0
    """The root mean square speed, weighted by mass."""
    descent: float = 0.0
    """The speed of the centre of mass along gravity."""
    residual: float = 0.0
    """The residual of the last solve."""
    moving_share: float = 0.0
    """The square of the mean speed over the mean square speed, which is about the share of the mass that moves."""


def bed_condition(model: Model, totals: BodyTotals, residual: float, driven: bool) -> BedCondition:
    """Measure a bed from its totals over all ranks. The motion of one that is `driven` is no sign of oscillation."""
    mass, diameter = totals.mass or math.inf, model.scales.mean
    per_speed = 1 / math.sqrt(model.gravity * diameter) if model.gravity else 0.0
    on_grains = totals.grain_load / (totals.mass - totals.named_mass or math.inf)
    on_grains *= 1.0 if model.catalogue.round else _SHAPED_LOAD
    return BedCondition(
        load=max(on_grains, totals.named_load / (totals.named_mass or math.inf)) * model.dt**2 / diameter,
        speed=totals.rms_speed * per_speed,
        descent=totals.power / mass * diameter * per_speed**3,
        residual=residual * per_speed,
        moving_share=0.0
        if driven
        else totals.momentum_magnitude**2 / (2 * totals.translational_energy * mass or math.inf),
    )


@dataclass
class OscillationDetector:
    """Keeps running means of the first four measures of `BedCondition`, and judges the bed by them."""

    load: float = 0.0
    speed: float = 0.0
    descent: float = 0.0
    residual: float = 0.0
    undriven_steps: int = 0
    """The approximate number of steps for which the bed has moved although gravity was not driving it."""
    hold_steps: int = 0
    """The number of further steps in which the sweeps must not fall, since following an oscillation would pump it."""

    @property
    def min_sweeps(self) -> float:
        """The fewest sweeps with which whole steps bear the bed's load."""
        return _SWEEPS_PER_LOAD * self.load

    def observe(self, bed: BedCondition) -> bool:
        """Take in the condition after a whole step, and return whether the bed oscillates."""
        self.load += (bed.load - self.load) / _SHORT_MEAN
        self.speed += (bed.speed - self.speed) / _SHORT_MEAN
        self.descent += (bed.descent - self.descent) / _LONG_MEAN
        self.residual += (bed.residual - self.residual) / _LONG_MEAN
        moving = self.speed > _REST_SPEED and self.residual > _SOLVED and bed.moving_share > _MIN_MOVING_SHARE
        undriven = moving and abs(self.descent) < min(_DRIVEN * self.speed, _NOISE * self.residual)
        self.undriven_steps = (
            min(self.undriven_steps + 1, 2 * _LONG_MEAN) if undriven else max(self.undriven_steps - 1, 0)
        )
        oscillates = undriven and self.undriven_steps > _LONG_MEAN
        self.hold_steps = _LONG_MEAN if oscillates else max(self.hold_steps - 1, 0)
        return oscillates
