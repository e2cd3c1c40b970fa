"""Watches for a bed that moves only because the solver lets it.

A finite number of sweeps leaves a bed slightly elastic, and the coarse correction stiffens it only against
compression. A deep, wide bed can therefore lean or sway within the overlap tolerance. It needs enough sweeps not
to buckle under its own load; and once it sways, feedback keeps it going until still more have stopped it.
"""

from dataclasses import dataclass
from typing import NamedTuple

_SWEEPS_PER_LOAD = 100.0  # a periodic bed 250 diameters deep, of load 0.85, buckles below about 60 sweeps
_STILL = 0.0015  # the speed of a bed at rest
_SOLVED = 1e-6  # motion with a smaller residual is real, such as rolling
_SHARED = 0.1  # the whole bed sways, where a few grains only roll or fall
_DRIVEN = 0.15  # descent over speed is above 0.2 in a discharge, and near 0.02 in a sway
_NOISY = 5.0  # residuals: a descent beyond this is real, however much else moves
_QUICK, _SLOW = 8, 25  # steps over which to average; the slow one is about a period of sway


class Condition(NamedTuple):
    """The bed as a whole. Speeds are in units of sqrt(g d), and zero without gravity."""

    load: float
    """The sum of contact forces over the sum of masses, times dt² / d. Grains and named bodies are summed apart,
    and the larger counts."""
    speed: float
    """Root mean square."""
    descent: float
    """Of the centre of mass, along gravity."""
    residual: float
    shared: float
    """The square of the mean speed over the mean square: about the share of the bodies that take part."""


@dataclass
class OscillationDetector:
    """The first four are recent means of `Condition`."""

    load: float = 0.0
    speed: float = 0.0
    descent: float = 0.0
    residual: float = 0.0
    undriven: int = 0
    """Steps for which bodies have moved although gravity was not driving them."""
    calming: int = 0
    """For this many more steps effort must not fall. Effort that followed a sway's rhythm would pump it."""

    @property
    def least_sweeps(self) -> float:
        """For whole steps."""
        return _SWEEPS_PER_LOAD * self.load

    def observe(self, now: Condition) -> bool:
        """Call after each whole step. Returns whether the bed sways."""
        self.load += (now.load - self.load) / _QUICK
        self.speed += (now.speed - self.speed) / _QUICK
        self.descent += (now.descent - self.descent) / _SLOW
        self.residual += (now.residual - self.residual) / _SLOW
        moving = self.speed > _STILL and self.residual > _SOLVED and now.shared > _SHARED
        undriven = moving and abs(self.descent) < min(_DRIVEN * self.speed, _NOISY * self.residual)
        self.undriven = min(self.undriven + 1, 2 * _SLOW) if undriven else max(self.undriven - 1, 0)
        sways = undriven and self.undriven > _SLOW
        self.calming = _SLOW if sways else max(self.calming - 1, 0)
        return sways
