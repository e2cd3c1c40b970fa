"""Migration, which moves items and the rows attached to them to the ranks that now own them."""

from typing import Any

import numpy as np

from .world import World


class Migration:
    """A plan that sends each item to the rank in `destination`, or drops it for -1. Building one is collective.

    Items may go to any rank, not only to a neighbour. In the result, those that stay come first, and then the arrivals
    in the order of the ranks that sent them.
    """

    def __init__(self, world: World, destination: Any) -> None:
        self._world, self._destination = world, destination
        xp = world.memory.xp
        stays = destination == world.rank
        leaving = xp.flatnonzero(~stays & (destination >= 0))
        targets = world.memory.to_host(destination[leaving])
        self._leaving = leaving[xp.asarray(np.argsort(targets, kind="stable"))]
        self._counts = np.bincount(targets, minlength=world.size)
        self._incoming = world.exchange_counts(self._counts)
        staying, arrivals = xp.flatnonzero(stays), int(self._incoming.sum())
        self._source = xp.concatenate([staying, xp.full(arrivals, -1)])
        """The old index of each new item, or -1 for an arrival."""
        self._arrivals = len(staying) + xp.arange(arrivals)
        """The new index of each arrival."""

    def reorder(self, order: Any) -> None:
        """Make later calls of `move` return `move(array)[order]`, at no extra cost. It is not collective."""
        xp = self._world.memory.xp
        place = xp.empty_like(self._source)
        place[order] = xp.arange(len(order))
        self._source, self._arrivals = self._source.take(order), place.take(self._arrivals)

    def move(self, array: Any) -> Any:
        """Send the rows of an array over the items to their new owners, and return this rank's. Collective."""
        shape = len(self._source), *array.shape[1:]
        moved = array.take(self._source, axis=0) if len(array) else self._world.memory.xp.empty(shape, array.dtype)
        if self._world.size > 1:
            leaving = array.take(self._leaving, axis=0)
            moved[self._arrivals] = self._world.all_to_all(leaving, self._counts, self._incoming)
        return moved

    def move_attached(self, item: Any, *arrays: Any) -> tuple[Any, ...]:
        """Send rows to the new owners of the items to which they are attached. Collective.

        `item` holds the index of the item to which each row of `arrays` is attached. Return the new `item`, and then
        the arrays.
        """
        xp = self._world.memory.xp
        new_index = xp.empty(len(self._destination) + 1, item.dtype)  # The spare entry absorbs the arrivals' -1.
        new_index[self._source] = xp.arange(len(self._source))
        if self._world.size > 1:
            new_index[self._leaving] = self._world.all_to_all(self._arrivals, self._incoming, self._counts)
        rows = Migration(self._world, self._destination.take(item))
        return tuple(rows.move(array) for array in (new_index.take(item), *arrays))
