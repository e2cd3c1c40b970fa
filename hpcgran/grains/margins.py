"""Decides how far each body may move before the neighbour list must be rebuilt.

Each body has a margin, or Verlet skin, of its own. A pebble that falls from an outlet gets a long one, so it does not
force a new list on the slow bed above it in every step. The anchor from which a margin is measured lies halfway along
the expected path, which halves the margin that is needed. A body's reach is its bounding radius plus its margin.
"""

import math

from hpcgran_decomposition import THICKNESS, thinnest_period

from hpcgran.backend import dot, inlined, kernel, set_vector, vector
from hpcgran.dynamics.grains import LOOK_AHEAD
from hpcgran.dynamics.integration import ENVELOPE
from hpcgran.model.model import Model
from hpcgran.state import Array, Bodies

SKIN = 0.2
"""The margin of a body at rest, as a fraction of its radius."""

MIN_SKIN = 0.1
"""The smallest margin, as a fraction of the radius, that a periodic axis or a subdomain must leave room for."""

# The number of pairs in a list is proportional to the mean of (reach / radius)³, which is called its cost here.
_LIFETIMES = (12.0, 6.0, 3.0, LOOK_AHEAD)  # A list is built to last one of these numbers of steps.
_TARGET_COST = 4.5  # A list gets the longest lifetime that costs no more than this.
_MAX_COST = 8.0  # Beyond this cost, shorter steps are cheaper than the pairs would be.
_NEGLIGIBLE_COST = 1e5  # A sum of that ratio up to this is negligible, however large its mean.


@inlined
def _forecast(i: int, bodies: Bodies, h: float, fall: float, steps: float) -> tuple[float, float]:
    """Return half of a body's travel in that many steps of length h, and the margin for them. `fall` is g h²."""
    velocity, radius = vector(bodies.motion, i, 0), bodies.radius[i]
    lead = 0.5 * steps * h * math.sqrt(dot(velocity, velocity))
    if steps == LOOK_AHEAD:
        return lead, max(lead + bodies.envelope[i], MIN_SKIN * radius)
    speeding_up = min(max(bodies.envelope[i] - ENVELOPE * radius - fall, 0.0), fall / 2)
    return lead, lead + bodies.envelope[i] + max(steps * steps * speeding_up, SKIN * radius)


@kernel(totals=("sum", "sum", "max"))
def _cost(i: int, bodies: Bodies, reaches: Array, h: float, fall: float, steps: float) -> tuple[float, float, float]:
    """Return 1, (reach / radius)³ and the reach of a body for a list that lasts `steps`, or zeros if it has left."""
    if bodies.outlet[i] != 0:
        return 0.0, 0.0, 0.0
    own = bodies.radius[i] * reaches[bodies.shape[i]]
    reach = own + _forecast(i, bodies, h, fall, steps)[1]
    ratio = reach / own
    return 1.0, ratio * ratio * ratio, reach


@kernel()
def _set_anchor(i: int, bodies: Bodies, reaches: Array, h: float, fall: float, steps: float, longest: float) -> None:
    lead, margin = _forecast(i, bodies, h, fall, steps)
    bodies.margin[i] = min(margin, longest - bodies.radius[i] * reaches[bodies.shape[i]])
    fraction = min(lead, max(bodies.margin[i] - bodies.envelope[i], 0.0)) / lead if lead > 0 else 0.0
    ahead = vector(bodies.motion, i, 0) * (0.5 * steps * h * fraction)
    set_vector(bodies.anchor, i, 0, vector(bodies.position, i, 0) + ahead)


def longest_reach(model: Model) -> float:
    """Return the longest reach, in m, at which a body meets only the nearest periodic images, through one face."""
    periods = [length / 2 for length in model.local_period if length]
    return min([thinnest_period(model.rank_grid, model.periods) / THICKNESS, *periods])


class Margins:
    """Plans the margins of all bodies for steps of length h. Making it is collective, and so is `assign`."""

    def __init__(self, model: Model, bodies: Bodies, h: float) -> None:
        self._model, self._bodies, self._arguments = model, bodies, (bodies, model.reaches, h, model.gravity * h * h)
        count, cost, reach = self._total_cost(LOOK_AHEAD)
        self.least_reach = max(reach, model.scales.smallest / 2)
        """The longest reach that one step needs."""
        self.possible = self.least_reach <= longest_reach(model) and cost <= max(_MAX_COST * count, _NEGLIGIBLE_COST)
        """False if bodies move so far in a step that it should be shortened."""

    def _total_cost(self, steps: float) -> tuple[float, ...]:
        count, cost, reach = self._model.device.launch(_cost, self._bodies.size, *self._arguments, steps)
        sums, peaks = self._model.world.sum_and_max((count, cost), (reach,))
        return *sums, *peaks

    def assign(self, thinnest: float) -> None:
        """Set every body's anchor and margin.

        The margins are the longest that are worth their pairs, and that fit subdomains of thickness `thinnest`, in m.
        """
        for steps in _LIFETIMES:
            count, cost, _ = self._total_cost(steps)
            if cost <= max(_TARGET_COST * count, _NEGLIGIBLE_COST / 100):
                break
        longest = min(longest_reach(self._model), thinnest / THICKNESS)
        self._model.device.launch(_set_anchor, self._bodies.size, *self._arguments, steps, longest)
