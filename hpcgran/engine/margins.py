"""How far each body may move before the neighbour list must be renewed.

Each body has a margin of its own. A pebble falling from the outlet gets a long one, so it does not force a
new list on the slow bed above it every step.
"""

import math

from hpcgran.backend import dot, inlined, kernel, vector
from hpcgran.state import Array, Bodies
from hpcgran_decomposition import THICKNESS, thinnest_period

from .integration import ENVELOPE, LOOK_AHEAD
from .model import Model

SKIN = 0.3
"""Of a radius: the margin of a slow body."""

LEAST_SKIN = 0.1
"""Of a radius: what a periodic axis or a subdomain must leave room for."""

_LIVES = (12.0, 6.0, 3.0, LOOK_AHEAD)  # steps that a list might be built to last
_AFFORDABLE = 3.2  # mean of (reach / radius)³, to which the number of pairs is proportional
_UNAFFORDABLE = 8.0  # beyond this, shorter steps cost less than the pairs would
_FEW = 1e5  # a sum of that ratio which costs nothing, however large its mean


@inlined
def _margin(i: int, bodies: Bodies, h: float, fall: float, steps: float) -> float:
    velocity, radius = vector(bodies.motion, i, 0), bodies.radius[i]
    speeding_up = min(max(bodies.envelope[i] - ENVELOPE * radius - fall, 0.0), fall / 2)
    travel = steps * h * math.sqrt(dot(velocity, velocity)) + steps * steps * speeding_up
    return max(travel + bodies.envelope[i], (SKIN if steps > LOOK_AHEAD else LEAST_SKIN) * radius)


@inlined
def _volume(i: int, bodies: Bodies, h: float, fall: float, life: int) -> float:
    return (1.0 + _margin(i, bodies, h, fall, _LIVES[life]) / bodies.radius[i]) ** 3


@kernel(totals=("sum",) * 5 + ("max",))
def _survey(i: int, bodies: Bodies, h: float, fall: float) -> tuple[float, ...]:
    if bodies.outlet[i] != 0:
        return 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
    least = bodies.radius[i] + _margin(i, bodies, h, fall, LOOK_AHEAD)
    long, middle = _volume(i, bodies, h, fall, 0), _volume(i, bodies, h, fall, 1)
    return long, middle, _volume(i, bodies, h, fall, 2), _volume(i, bodies, h, fall, 3), 1.0, least


@kernel()
def _assign(i: int, bodies: Bodies, h: float, fall: float, steps: float, longest: float, margin: Array) -> None:
    margin[i] = min(_margin(i, bodies, h, fall, steps), longest - bodies.radius[i])


def longest_reach(model: Model) -> float:
    """What the periodic axes allow: a body meets only the nearest images, and only through one face."""
    periods = [length / 2 for length in model.surroundings.period if length]
    return min([thinnest_period(model.shape, model.periods) / THICKNESS, *periods])


class Margins:
    """A plan for steps of h. Collective."""

    def __init__(self, model: Model, bodies: Bodies, h: float) -> None:
        self._model, self._h = model, h
        self._fall = math.hypot(*model.scene.run.gravity) * h * h
        *sums, least = model.device.launch(_survey, bodies.size, bodies, h, self._fall)
        *volumes, count = model.world.sum(sums).tolist()
        self.least_reach = max(float(model.world.max(least)), model.scales.smallest / 2)
        """The longest reach that one step needs."""
        self.possible = self.least_reach <= longest_reach(model) and volumes[-1] <= max(_UNAFFORDABLE * count, _FEW)
        """False if bodies move so far in a step that it should be shortened."""
        choices = zip(_LIVES, volumes, strict=True)
        self._life = next((life for life, volume in choices if volume <= max(_AFFORDABLE * count, _FEW / 100)), _LIVES[-1])

    def assign(self, bodies: Bodies, thinnest: float) -> None:
        """Set the margins, as far as subdomains of that thickness allow."""
        longest = min(longest_reach(self._model), thinnest / THICKNESS)
        self._model.device.launch(_assign, bodies.size, bodies, self._h, self._fall, self._life, longest, bodies.margin)
