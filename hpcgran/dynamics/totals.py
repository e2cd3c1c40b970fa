"""The totals that the integrator's kernels add up over bodies."""

import math
from typing import NamedTuple


class MarginCheck(NamedTuple):
    """How the grains stand within their margins. A kernel gives the largest or the sum over grains."""

    excess: float = 0.0
    """How far a grain is outside its margin, in m. If it is positive, the neighbour list may have missed a pair."""
    coming_excess: float = 0.0
    """How far outside its margin a grain may be after one more step, in m."""
    motion: float = 0.0
    """A sum over velocities, which is not finite if any of them is not."""


class BodyTotals(NamedTuple):
    """Sums over the bodies that remain in the scene after a move, in mass units."""

    bodies: float = 0.0
    leavers: float = 0.0
    """The number of grains that have just left by an outlet."""
    mass: float = 0.0
    translational_energy: float = 0.0
    rotational_energy: float = 0.0
    potential_energy: float = 0.0
    power: float = 0.0
    """The rate of work of gravity, buoyancy and the fluid's flow."""
    momentum_magnitude: float = 0.0
    """The sum of mass times speed."""
    fast_bodies: float = 0.0
    """The number of bodies that move too fast for the bed to count as being at rest."""
    grain_load: float = 0.0
    """The sum of the magnitudes of the contact forces that act on grains."""
    named_mass: float = 0.0
    """The named bodies' part of `mass`."""
    named_load: float = 0.0
    """The sum of the magnitudes of the contact forces among named bodies and walls."""

    @property
    def rms_speed(self) -> float:
        """The root mean square speed, weighted by mass, in m/s."""
        return math.sqrt(2 * self.translational_energy / self.mass) if self.mass else 0.0


SUMS = ("sum",) * len(BodyTotals._fields)
"""The reductions of a kernel that returns `BodyTotals`."""

ABSENT, LEAVING, IMMOVABLE = BodyTotals(), BodyTotals(leavers=1.0), BodyTotals(bodies=1.0)
"""The totals of a grain that has left, of one that is leaving now, and of a body of infinite mass."""
