"""Ghosts, which are copies of the bodies that can reach across a cut.

Ghosts come only from the neighbours above, one axis after another, so edges and corners are forwarded and a rank talks
only to its face neighbours. Local arrays hold the owned bodies, and then the ghosts.

A pair belongs to the rank at the lower of its two bodies' grid coordinates on each axis. That rank holds both bodies,
and it is the only holder for which `above[i] & above[j] == 0`.
"""

from typing import Any, NamedTuple

import numpy as np

from .grid import Grid
from .world import World


class _Stage(NamedTuple):
    """The exchange of ghosts along one cut axis, with the ranks below and above. None stands for no rank."""

    axis: int
    lower: int | None
    upper: int | None
    sent: Any
    """The indices of the local bodies that the lower neighbour has copies of."""
    ghosts: slice
    """The indices of the ghosts that came from the upper neighbour."""


class Halo:
    """The pattern of ghosts on this rank, and the exchanges that fill them. Building one is collective.

    `position` is (n, 3) and `reach` is (n,), for the owned bodies. Two bodies interact within the sum of their reaches.
    """

    def __init__(self, world: World, grid: Grid, position: Any, reach: Any) -> None:
        self.world, self.grid, self.xp = world, grid, world.memory.xp
        self.owned = len(position)
        """The number of bodies that this rank owns."""
        self.shared = self._shared_axes(position, reach)
        """A uint8 for each local body, with bit k set if it is held on both sides of a cut along the k-th cut axis."""
        self.above = self.xp.zeros_like(self.shared)
        """A uint8 for each local body, with bit k set if its owner lies above this rank along the k-th cut axis."""
        self.stages: list[_Stage] = []
        for k, axis in enumerate(grid.cut_axes):
            lower, upper = (grid.neighbour(world.rank, axis, step) for step in (-1, 1))
            sent, start = self.xp.flatnonzero(self.shared & (1 << k)), len(self.shared)
            marks = world.shift(self.xp.stack([self.shared[sent], self.above[sent]], axis=1), lower, upper)
            self.shared = self.xp.concatenate([self.shared, marks[:, 0]])
            self.above = self.xp.concatenate([self.above, marks[:, 1] | (1 << k)])
            self.stages.append(_Stage(axis, lower, upper, sent, slice(start, len(self.shared))))
        self.count = len(self.shared)
        """The number of local bodies, which are the owned ones and the ghosts."""

    def _shared_axes(self, position: Any, reach: Any) -> Any:
        """Return the bits of `shared` for the owned bodies, set where a body from below may reach them. Collective."""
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
        """Return an array over the owned bodies with the ghosts' rows appended. Collective."""
        for stage in self.stages:
            array = self.xp.concatenate([array, self.world.shift(array[stage.sent], stage.lower, stage.upper)])
        return array

    def extend_positions(self, position: Any) -> Any:
        """Return the owned bodies' positions with the ghosts' appended. Collective.

        A ghost from across a periodic face is shifted by the period.
        """
        position = self.extend(position)
        place = self.grid.place(self.world.rank)
        for k, axis in enumerate(self.grid.cut_axes):
            if (span := self.grid.periods[axis]) and place[axis] == self.grid.shape[axis] - 1:
                position[:, axis] += (self.above & (1 << k) > 0) * (span[1] - span[0])
        return position

    def extend_attached(self, body: Any, *arrays: Any) -> tuple[Any, ...]:
        """Copy rows that are attached to owned bodies to the ghosts of those bodies. Collective.

        `body` holds the local index of the body to which each row of `arrays` is attached. Return `body` and then the
        arrays, each with the ghosts' rows appended.
        """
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
        """Move rows that are attached to ghosts to the ranks that own those bodies. Collective.

        `body` holds the local index of the body to which each row of `arrays` is attached. Return `body` and then the
        arrays, with the rows that are now attached to this rank's own bodies.
        """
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
