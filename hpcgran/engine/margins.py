"""How far each body may move before the neighbour list must be renewed.

Each body has a margin of its own. A pebble falling from the outlet gets a long one, so it does not force a
new list on the slow bed above it every step.
"""

import math

from hpcgran_decomposition import THICKNESS, thinnest_period

from hpcgran.backend import dot, kernel, vector
from hpcgran.state import Array, Bodies

from .integration import ENVELOPE, LOOK_AHEAD
from .model import Model

SKIN = 0.3
"""Of a radius: the margin of a slow body."""

LEAST_SKIN = 0.1
"""Of a radius: what a periodic axis or a subdomain must leave room for."""

_LIVES = (12.0, 6.0, 3.0, LOOK_AHEAD)  # steps that a list might be built to last
_AFFORDABLE = 4.5  # mean of (reach / radius)³, to which the number of pairs is proportional
_UNAFFORDABLE = 8.0  # beyond this, shorter steps cost less than the pairs would
_FEW = 1e5  # a sum of that ratio which costs nothing, however large its mean


@kernel(totals=("sum", "sum", "max"))
def _propose(
    i: int, bodies: Bodies, h: float, fall: float, steps: float, margin: Array
) -> tuple[float, float, float]:
    """Returns a count, (reach / radius)³, and the reach."""
    velocity, radius = vector(bodies.motion, i, 0), bodies.radius[i]
    speeding_up = min(max(bodies.envelope[i] - ENVELOPE * radius - fall, 0.0), fall / 2)
    travel = steps * (h * math.sqrt(dot(velocity, velocity)) + steps * speeding_up)
    margin[i] = max(travel + bodies.envelope[i], (SKIN if steps > LOOK_AHEAD else LEAST_SKIN) * radius)
    if bodies.outlet[i] != 0:
        return 0.0, 0.0, 0.0
    ratio = 1.0 + margin[i] / radius
    return 1.0, ratio * ratio * ratio, radius + margin[i]


def longest_reach(model: Model) -> float:
    """What the periodic axes allow: a body meets only the nearest images, and only through one face."""
    periods = [length / 2 for length in model.surroundings.period if length]
    return min([thinnest_period(model.shape, model.periods) / THICKNESS, *periods])


class Margins:
    """A plan for steps of h. Collective."""

    def __init__(self, model: Model, bodies: Bodies, h: float) -> None:
        self._model, self._bodies, self._h = model, bodies, h
        self._fall = math.hypot(*model.scene.run.gravity) * h * h
        self._margin = model.device.xp.empty(bodies.size)
        count, volume, reach = self._try(LOOK_AHEAD)
        self.least_reach = max(reach, model.scales.smallest / 2)
        """The longest reach that one step needs."""
        self.possible = self.least_reach <= longest_reach(model) and volume <= max(
            _UNAFFORDABLE * count, _FEW
        )
        """False if bodies move so far in a step that it should be shortened."""

    def _try(self, steps: float) -> tuple[float, ...]:
        model, bodies = self._model, self._bodies
        count, volume, reach = model.device.launch(
            _propose, bodies.size, bodies, self._h, self._fall, steps, self._margin
        )
        sums, peaks = model.world.sum_and_max((count, volume), (reach,))
        return *sums, *peaks

    def assign(self, thinnest: float) -> None:
        """Set the longest margins that are worth their pairs, and that subdomains of this thickness allow."""
        for steps in _LIVES:
            count, volume, _ = self._try(steps)
            if volume <= max(_AFFORDABLE * count, _FEW / 100):
                break
        longest = min(longest_reach(self._model), thinnest / THICKNESS)
        self._bodies.margin[:] = self._model.device.xp.minimum(self._margin, longest - self._bodies.radius)
