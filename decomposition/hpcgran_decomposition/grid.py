"""The grid of subdomains, and the one rule that says who owns a point."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Shape = tuple[int, int, int]
Periods = Sequence[tuple[float, float] | None]
"""For each axis, the range that repeats, or None."""

THICKNESS = 4
"""A subdomain is at least this many times the largest reach. Then no pair joins a body shared through one
face to a body shared through the opposite face."""

_AXIS_COST = 0.25  # each further cut axis doubles the messages in a sweep


def thinnest_period(shape: Shape, periods: Periods) -> float:
    """The most room that subdomains can have along the cut periodic axes. Other axes have no limit."""
    widths = [(span[1] - span[0]) / n for n, span in zip(shape, periods, strict=True) if span and n > 1]
    return min(widths, default=math.inf)


def choose_shape(ranks: int, extent: Sequence[float], periods: Periods, thickness: float) -> Shape | None:
    """The grid with the least area of cuts through a box, or None if none gives subdomains `thickness`."""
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
    """Subdomains between cut planes. On an axis that is not periodic, the outer ones have no end."""

    cuts: Sequence[Sequence[float]]
    """For each axis, the planes between subdomains, ascending."""
    periods: Periods = (None, None, None)

    @property
    def shape(self) -> Shape:
        x, y, z = (len(planes) + 1 for planes in self.cuts)
        return x, y, z

    @property
    def cut_axes(self) -> list[int]:
        return [axis for axis in range(3) if len(self.cuts[axis])]

    def faces(self, axis: int) -> list[float]:
        """The cuts along an axis, with both ends."""
        low, high = self.periods[axis] or (-math.inf, math.inf)
        return [low, *self.cuts[axis], high]

    @property
    def thinnest(self) -> float:
        return min((float(np.diff(self.faces(axis)).min()) for axis in self.cut_axes), default=math.inf)

    def place(self, rank: int) -> list[int]:
        return [int(k) for k in np.unravel_index(rank, self.shape)]

    def neighbour(self, rank: int, axis: int, step: int) -> int | None:
        place = self.place(rank)
        place[axis] += step
        if not (self.periods[axis] or 0 <= place[axis] < self.shape[axis]):
            return None
        return int(np.ravel_multi_index(place, self.shape, mode="wrap"))

    def owner(self, position: Any, xp: Any = np) -> Any:
        """The rank that owns each point, already wrapped. A point on a cut belongs to the side above it."""
        rank = xp.zeros(len(position), "int32")
        for axis in self.cut_axes:
            rank *= self.shape[axis]
            rank += xp.searchsorted(xp.asarray(self.cuts[axis]), position[:, axis], side="right")
        return rank


def wrap(position: Any, periods: Periods) -> None:
    """Move points into the periodic ranges, in place. Those inside keep their bits."""
    for axis, span in enumerate(periods):
        if span:
            low, high = span
            values = position[:, axis]
            outside = (values < low) | (values >= high)
            moved = low + (values[outside] - low) % (high - low)
            moved[moved >= high] = low
            values[outside] = moved
