"""Load balancing, which places the cut planes. It uses counts of work and never timings, so that runs repeat."""

from typing import Any

import numpy as np

from .grid import Grid, Periods, Shape
from .world import World

_BINS = 64
_ROUNDS = 5
"""The most refinements of the histogram. Five find a bed even if one stray body is a million times further off."""


def _quantiles(world: World, values: Any, work: Any, parts: int, resolution: float) -> Any:
    """Return the planes that split all ranks' values into `parts` of equal work. Collective.

    It narrows a histogram around each plane until a bin is no wider than `resolution`.
    """
    xp, to_host = world.memory.xp, world.memory.to_host
    order = xp.argsort(values)
    values, before = values[order], xp.cumsum(xp.concatenate([xp.zeros(1, "int64"), work[order]]))
    ends = (-float(values[0]), float(values[-1])) if len(values) else (-np.inf, -np.inf)
    (low, high), total = world.max(ends) * (-1, 1), world.sum(np.array(int(before[-1])))
    if not total:
        return np.zeros(parts - 1)
    wanted = total * np.arange(1, parts)[:, None] / parts
    start, width = np.full(parts - 1, low), high - low
    for _ in range(_ROUNDS):
        if width <= resolution:
            break
        width /= _BINS
        edges = xp.asarray(start[:, None] + width * np.arange(1, _BINS))
        below = world.sum(to_host(before[xp.searchsorted(values, edges)]))
        start += width * (below <= wanted).sum(axis=1)
    return start + width / 2


def _separate_planes(planes: Any, thickness: float, span: tuple[float, float] | None) -> Any:
    """Return planes near the given ones that are at least `thickness` from each other and from the ends of `span`."""
    room = thickness * np.arange(1, len(planes) + 1)
    slack = planes - room
    slack = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    if span:
        slack = np.clip(slack, span[0], span[1] - thickness * (len(planes) + 1))
    return slack + room


def balanced_cuts(world: World, position: Any, work: Any, shape: Shape, periods: Periods, thickness: float) -> Grid:
    """Return a grid of this shape whose slabs along each axis hold equal work. Collective.

    `position` is (n, 3), and `work` holds an integer for each of this rank's bodies. No slab is thinner than
    `thickness`, even if the work is then uneven.
    """
    cuts: list[list[float]] = [[], [], []]
    for axis, parts in enumerate(shape):
        if parts > 1:
            planes = _quantiles(world, position[:, axis], work, parts, resolution=thickness / 100)
            cuts[axis] = _separate_planes(planes, thickness, periods[axis]).tolist()
    return Grid(cuts, periods)
