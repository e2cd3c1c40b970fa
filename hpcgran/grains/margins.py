"""How far each body may move before the neighbour list must be renewed.

Each body has a margin of its own. A pebble falling from the outlet gets a long one, so it does not force a
new list on the slow bed above it every step. The anchor from which a margin is measured lies halfway along the
expected path, which halves the margin that is needed.
"""

import math

from hpcgran_decomposition import THICKNESS, thinnest_period

from hpcgran.backend import dot, inlined, kernel, set_vector, vector
from hpcgran.dynamics.integration import ENVELOPE, LOOK_AHEAD
from hpcgran.model.model import Model
from hpcgran.state import Array, Bodies

SKIN = 0.2
"""Of a radius: the margin of a body at rest."""

LEAST_SKIN = 0.1
"""Of a radius: what a periodic axis or a subdomain must leave room for."""

_LIVES = (12.0, 6.0, 3.0, LOOK_AHEAD)  # steps that a list might be built to last
_AFFORDABLE = 4.5  # mean of (reach / radius)³, to which the number of pairs is proportional
_UNAFFORDABLE = 8.0  # beyond this, shorter steps cost less than the pairs would
_FEW = 1e5  # a sum of that ratio which costs nothing, however large its mean


@inlined
def _forecast(i: int, bodies: Bodies, h: float, fall: float, steps: float) -> tuple[float, float]:
    """Half of a body's travel in that many steps, and its margin."""
    velocity, radius = vector(bodies.motion, i, 0), bodies.radius[i]
    lead = 0.5 * steps * h * math.sqrt(dot(velocity, velocity))
    if steps == LOOK_AHEAD:
        return lead, max(lead + bodies.envelope[i], LEAST_SKIN * radius)
    speeding_up = min(max(bodies.envelope[i] - ENVELOPE * radius - fall, 0.0), fall / 2)
    return lead, lead + bodies.envelope[i] + max(steps * steps * speeding_up, SKIN * radius)


@kernel(totals=("sum", "sum", "max"))
def _propose(i: int, bodies: Bodies, reaches: Array, h: float, fall: float, steps: float) -> tuple[float, float, float]:
    """Returns a count, (reach / radius)³, and the reach."""
    if bodies.outlet[i] != 0:
        return 0.0, 0.0, 0.0
    own = bodies.radius[i] * reaches[bodies.shape[i]]
    reach = own + _forecast(i, bodies, h, fall, steps)[1]
    ratio = reach / own
    return 1.0, ratio * ratio * ratio, reach


@kernel()
def _drop_anchor(i: int, bodies: Bodies, reaches: Array, h: float, fall: float, steps: float, longest: float) -> None:
    lead, margin = _forecast(i, bodies, h, fall, steps)
    bodies.margin[i] = min(margin, longest - bodies.radius[i] * reaches[bodies.shape[i]])
    share = min(lead, max(bodies.margin[i] - bodies.envelope[i], 0.0)) / lead if lead > 0 else 0.0
    ahead = vector(bodies.motion, i, 0) * (0.5 * steps * h * share)
    set_vector(bodies.anchor, i, 0, vector(bodies.position, i, 0) + ahead)


def longest_reach(model: Model) -> float:
    """What the periodic axes allow: a body meets only the nearest images, and only through one face."""
    periods = [length / 2 for length in model.local_period if length]
    return min([thinnest_period(model.rank_grid, model.periods) / THICKNESS, *periods])


class Margins:
    """A plan for steps of h. Collective."""

    def __init__(self, model: Model, bodies: Bodies, h: float) -> None:
        self._model, self._bodies, self._h = model, bodies, h
        self._fall = model.gravity * h * h
        count, volume, reach = self._try(LOOK_AHEAD)
        self.least_reach = max(reach, model.scales.smallest / 2)
        """The longest reach that one step needs."""
        self.possible = self.least_reach <= longest_reach(model) and volume <= max(_UNAFFORDABLE * count, _FEW)
        """False if bodies move so far in a step that it should be shortened."""

    def _try(self, steps: float) -> tuple[float, ...]:
        model, bodies = self._model, self._bodies
        count, volume, reach = model.device.launch(
            _propose, bodies.size, bodies, model.reaches, self._h, self._fall, steps
        )
        sums, peaks = model.world.sum_and_max((count, volume), (reach,))
        return *sums, *peaks

    def assign(self, thinnest: float) -> None:
        """Set the anchors, with the longest margins that are worth their pairs and fit subdomains this thick."""
        for steps in _LIVES:
            count, volume, _ = self._try(steps)
            if volume <= max(_AFFORDABLE * count, _FEW / 100):
                break
        longest = min(longest_reach(self._model), thinnest / THICKNESS)
        self._model.device.launch(
            _drop_anchor, self._bodies.size, self._bodies, self._model.reaches, self._h, self._fall, steps, longest
        )
