"""Cut planes that share work evenly. They come from counts, never from clocks, so runs repeat."""

from typing import Any

import numpy as np

from .grid import Grid, Periods, Shape
from .world import World

_BINS = 64
_ROUNDS = 5  # enough to find a bed when one stray body is a million times further off


def _quantiles(world: World, values: Any, work: Any, parts: int, resolution: float) -> Any:
    """Planes that split all ranks' values into parts of equal work, by narrowing a histogram. Collective."""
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


def _spread(planes: Any, thickness: float, span: tuple[float, float] | None) -> Any:
    """Planes near the given ones, `thickness` apart from each other and from the ends of `span`."""
    room = thickness * np.arange(1, len(planes) + 1)
    slack = planes - room
    slack = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    if span:
        slack = np.clip(slack, span[0], span[1] - thickness * (len(planes) + 1))
    return slack + room


def balanced_cuts(world: World, position: Any, work: Any, shape: Shape, periods: Periods, thickness: float) -> Grid:
    """A grid with equal `work`, in integers, in the slabs of each axis, as far as `thickness` allows. Collective."""
    cuts: list[list[float]] = [[], [], []]
    for axis, parts in enumerate(shape):
        if parts > 1:
            planes = _quantiles(world, position[:, axis], work, parts, resolution=thickness / 100)
            cuts[axis] = _spread(planes, thickness, periods[axis]).tolist()
    return Grid(cuts, periods)
