"""The grid of subdomains, and the one rule that says which rank owns a point."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Shape = tuple[int, int, int]
"""The number of subdomains along each axis."""
Periods = Sequence[tuple[float, float] | None]
"""The periodic range (low, high) of each axis, or None for an axis that is not periodic."""

THICKNESS = 4
"""The least thickness of a subdomain, as a multiple of the largest reach of a body.

It ensures that no pair joins a body shared through one face to a body shared through the opposite face.
"""

_AXIS_COST = 0.25
"""The relative penalty for each axis that is cut, since each further one doubles the messages in a sweep."""


def thinnest_period(shape: Shape, periods: Periods) -> float:
    """Return the greatest thickness that all subdomains can have, which only cut periodic axes limit.

    Return infinity if no periodic axis is cut.
    """
    widths = [(span[1] - span[0]) / n for n, span in zip(shape, periods, strict=True) if span and n > 1]
    return min(widths, default=math.inf)


def choose_shape(ranks: int, extent: Sequence[float], periods: Periods, thickness: float) -> Shape | None:
    """Return the grid shape for `ranks` subdomains of a box with sides `extent`.

    It keeps the most ranks busy, and among such shapes has the least area of cuts. Return None if no shape leaves
    subdomains of `thickness` along the periodic axes.
    """
    divisors = [n for n in range(1, ranks + 1) if ranks % n == 0]
    shapes = [(x, y, ranks // (x * y)) for x in divisors for y in divisors if ranks % (x * y) == 0]
    sides = [max(side, thickness) for side in extent]

    def cost(shape: Shape) -> tuple[float, float]:
        # Subdomains cannot be thinner than `thickness`, so those beyond the box would stand idle.
        busy = math.prod(min(n, side / thickness + 1) for n, side in zip(shape, sides, strict=True))
        cuts = [n if span and n > 1 else n - 1 for n, span in zip(shape, periods, strict=True)]
        area = sum(count / side for count, side in zip(cuts, sides, strict=True))
        return -round(busy, 6), area * (1 + _AXIS_COST * sum(n > 1 for n in shape))

    fitting = [shape for shape in shapes if thinnest_period(shape, periods) >= thickness]
    return min(fitting, key=cost, default=None)


@dataclass(frozen=True)
class Grid:
    """The subdomains between cut planes, one for each rank. Along an open axis the outer ones are unbounded."""

    cuts: Sequence[Sequence[float]]
    """The coordinates of the planes between subdomains, ascending, for each axis."""
    periods: Periods = (None, None, None)

    @property
    def shape(self) -> Shape:
        """The number of subdomains along each axis."""
        x, y, z = (len(planes) + 1 for planes in self.cuts)
        return x, y, z

    @property
    def cut_axes(self) -> list[int]:
        """The axes along which there is more than one subdomain."""
        return [axis for axis in range(3) if len(self.cuts[axis])]

    def faces(self, axis: int) -> list[float]:
        """Return the cuts along an axis between its two ends, which are infinite unless the axis is periodic."""
        low, high = self.periods[axis] or (-math.inf, math.inf)
        return [low, *self.cuts[axis], high]

    @property
    def thinnest(self) -> float:
        """The least thickness of any subdomain along a cut axis, or infinity if none is bounded on both sides."""
        return min((float(np.diff(self.faces(axis)).min()) for axis in self.cut_axes), default=math.inf)

    def place(self, rank: int) -> list[int]:
        """Return a rank's three coordinates in the grid."""
        return [int(k) for k in np.unravel_index(rank, self.shape)]

    def neighbour(self, rank: int, axis: int, step: int) -> int | None:
        """Return the rank `step` subdomains along an axis from `rank`, or None beyond the end of an open axis."""
        place = self.place(rank)
        place[axis] += step
        if not (self.periods[axis] or 0 <= place[axis] < self.shape[axis]):
            return None
        return int(np.ravel_multi_index(place, self.shape, mode="wrap"))

    def owner(self, position: Any, xp: Any = np) -> Any:
        """Return the int32 rank that owns each of the (n, 3) points, which must be wrapped into the periodic ranges.

        A point on a cut belongs to the side above it. `xp` is the array module of `position`.
        """
        rank = xp.zeros(len(position), "int32")
        for axis in self.cut_axes:
            rank *= self.shape[axis]
            rank += xp.searchsorted(xp.asarray(self.cuts[axis]), position[:, axis], side="right")
        return rank


def wrap(position: Any, periods: Periods) -> None:
    """Move (n, 3) points into the periodic ranges, in place. Points that are already inside do not change by a bit."""
    for axis, span in enumerate(periods):
        if span:
            low, high = span
            values = position[:, axis]
            outside = (values < low) | (values >= high)
            moved = low + (values[outside] - low) % (high - low)
            moved[moved >= high] = low
            values[outside] = moved
