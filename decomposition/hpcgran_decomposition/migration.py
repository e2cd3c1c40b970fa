"""Moving items, and rows attached to them, to their new owners."""

from typing import Any

import numpy as np

from .world import World


class Migration:
    """A plan that sends each item to the rank `destination` names, or drops it for -1. Collective.

    Items may go to any rank, not only a neighbour. Those that stay come first, then arrivals by rank.
    """

    def __init__(self, world: World, destination: Any) -> None:
        self._world, self._destination = world, destination
        xp = world.memory.xp
        stays = destination == world.rank
        leaving = xp.flatnonzero(~stays & (destination >= 0))
        targets = world.memory.to_host(destination[leaving])
        self._leaving = leaving[xp.asarray(np.argsort(targets, kind="stable"))]
        self._counts = np.bincount(targets, minlength=world.size)
        self._incoming = world.counts_from_all(self._counts)
        staying, arrivals = xp.flatnonzero(stays), int(self._incoming.sum())
        self._source = xp.concatenate([staying, xp.full(arrivals, -1)])  # of each new item; -1 for an arrival
        self._arrivals = len(staying) + xp.arange(arrivals)  # their new places

    def reorder(self, order: Any) -> None:
        """From now on give `move(array)[order]`, at no extra cost. Not collective."""
        xp = self._world.memory.xp
        place = xp.empty_like(self._source)
        place[order] = xp.arange(len(order))
        self._source, self._arrivals = self._source.take(order), place.take(self._arrivals)

    def move(self, array: Any) -> Any:
        """The rows of `array` that this rank now owns. Collective."""
        shape = len(self._source), *array.shape[1:]
        moved = array.take(self._source, axis=0) if len(array) else self._world.memory.xp.empty(shape, array.dtype)
        if self._world.size > 1:
            leaving = array.take(self._leaving, axis=0)
            moved[self._arrivals] = self._world.all_to_all(leaving, self._counts, self._incoming)
        return moved

    def move_attached(self, item: Any, *arrays: Any) -> tuple[Any, ...]:
        """Let rows follow the items that `item` indexes. Returns the new `item`, then the arrays. Collective."""
        xp = self._world.memory.xp
        new_index = xp.empty(len(self._destination) + 1, item.dtype)  # the last takes the arrivals' entries
        new_index[self._source] = xp.arange(len(self._source))
        if self._world.size > 1:
            new_index[self._leaving] = self._world.all_to_all(self._arrivals, self._incoming, self._counts)
        rows = Migration(self._world, self._destination.take(item))
        return tuple(rows.move(array) for array in (new_index.take(item), *arrays))
