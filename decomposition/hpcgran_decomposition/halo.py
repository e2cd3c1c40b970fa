"""Ghosts: copies of the bodies that can reach across a cut.

Ghosts come only from the neighbours above, one axis after another, so edges and corners are forwarded and a
rank talks to its face neighbours alone. Local arrays hold the owned bodies, then the ghosts.

A pair belongs to the rank at the lower of its two bodies' grid places on each axis. That rank holds both, and
it is the only holder for which `above[i] & above[j] == 0`.
"""

from typing import Any, NamedTuple

import numpy as np

from .grid import Grid
from .world import World


class _Stage(NamedTuple):
    axis: int
    lower: int | None
    upper: int | None
    sent: Any
    """The local bodies that the lower neighbour has copies of."""
    ghosts: slice
    """The local bodies that came from the upper neighbour."""


class Halo:
    """Who shares what, for bodies that interact within the sum of their `reach`. Collective."""

    def __init__(self, world: World, grid: Grid, position: Any, reach: Any) -> None:
        self.world, self.grid, self.xp = world, grid, world.memory.xp
        self.owned = len(position)
        self.shared = self._shared_axes(position, reach)
        """Bit k is set where a local body is held on both sides of a cut along the k-th cut axis."""
        self.above = self.xp.zeros_like(self.shared)
        """Bit k is set where a local body's owner lies above this rank along the k-th cut axis."""
        self.stages: list[_Stage] = []
        for k, axis in enumerate(grid.cut_axes):
            lower, upper = (grid.neighbour(world.rank, axis, step) for step in (-1, 1))
            sent, start = self.xp.flatnonzero(self.shared & (1 << k)), len(self.shared)
            marks = world.shift(self.xp.stack([self.shared[sent], self.above[sent]], axis=1), lower, upper)
            self.shared = self.xp.concatenate([self.shared, marks[:, 0]])
            self.above = self.xp.concatenate([self.above, marks[:, 1] | (1 << k)])
            self.stages.append(_Stage(axis, lower, upper, sent, slice(start, len(self.shared))))
        self.count = len(self.shared)

    def _shared_axes(self, position: Any, reach: Any) -> Any:
        grid, place = self.grid, self.grid.place(self.world.rank)
        shared = self.xp.zeros_like(reach, dtype=np.uint8)
        for k, axis in enumerate(grid.cut_axes):
            low, high = grid.faces(axis)[place[axis] : place[axis] + 2]
            overhang = np.full(grid.shape[axis], -np.inf)
            if len(reach):
                overhang[place[axis]] = float((position[:, axis] + reach).max()) - high
            from_below = self.world.max(overhang)[place[axis] - 1]
            if np.isfinite(low):
                shared |= (position[:, axis] - reach <= float(low + from_below)).astype(np.uint8) << k
        return shared

    def extend(self, array: Any) -> Any:
        """An array over owned bodies, with the ghosts' rows added. Collective."""
        for stage in self.stages:
            array = self.xp.concatenate([array, self.world.shift(array[stage.sent], stage.lower, stage.upper)])
        return array

    def extend_positions(self, position: Any) -> Any:
        """As `extend`, with ghosts from across a periodic face moved by the period. Collective."""
        position = self.extend(position)
        place = self.grid.place(self.world.rank)
        for k, axis in enumerate(self.grid.cut_axes):
            if (span := self.grid.periods[axis]) and place[axis] == self.grid.shape[axis] - 1:
                position[:, axis] += (self.above & (1 << k) > 0) * (span[1] - span[0])
        return position

    def extend_attached(self, body: Any, *arrays: Any) -> tuple[Any, ...]:
        """Copy the rows attached to owned bodies to their ghosts. Returns `body`, then the arrays. Collective."""
        columns = [body, *arrays]
        for k, stage in enumerate(self.stages):
            rows = self.xp.flatnonzero(self.shared.take(columns[0]) & (1 << k))
            outgoing = [column[rows] for column in columns]
            outgoing[0] = self.xp.searchsorted(stage.sent, outgoing[0]).astype(body.dtype)
            incoming = [self.world.shift(column, stage.lower, stage.upper) for column in outgoing]
            incoming[0] += stage.ghosts.start
            columns = [self.xp.concatenate(pair) for pair in zip(columns, incoming, strict=True)]
        return tuple(columns)

    def return_attached(self, body: Any, *arrays: Any) -> tuple[Any, ...]:
        """Move the rows attached to ghosts to their owners. Returns `body`, then the arrays. Collective."""
        columns = [body, *arrays]
        for stage in reversed(self.stages):
            leaves = columns[0] >= stage.ghosts.start
            leaving, staying = self.xp.flatnonzero(leaves), self.xp.flatnonzero(~leaves)
            outgoing = [column[leaving] for column in columns]
            outgoing[0] -= stage.ghosts.start
            incoming = [self.world.shift(column, stage.upper, stage.lower) for column in outgoing]
            incoming[0] = stage.sent[incoming[0]].astype(body.dtype)
            pairs = zip(columns, incoming, strict=True)
            columns = [self.xp.concatenate([column.take(staying, axis=0), arrived]) for column, arrived in pairs]
        return tuple(columns)
