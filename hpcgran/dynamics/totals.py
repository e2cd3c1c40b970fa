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

    def joined(self, other: "MarginCheck") -> "MarginCheck":
        """Return the check over the bodies of both."""
        coming = max(self.coming_excess, other.coming_excess)
        return MarginCheck(max(self.excess, other.excess), coming, self.motion + other.motion)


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
    energy_before: float = 0.0
    """The kinetic and potential energy before the move. This and the next two include the grains that are leaving."""
    energy_change: float = 0.0
    """The change in that energy during the move."""
    drag_work: float = 0.0
    """The work of the fluid's drag during the move."""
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

ABSENT, IMMOVABLE = BodyTotals(), BodyTotals(bodies=1.0)
"""The totals of a grain that has left, and of a body of infinite mass."""
