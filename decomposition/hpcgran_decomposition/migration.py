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
        stays = destination == world.rank
        self._staying = np.flatnonzero(stays)
        leaving = np.flatnonzero(~stays & (destination >= 0))
        self._leaving = leaving[np.argsort(destination[leaving], kind="stable")]
        self._counts = np.bincount(destination[leaving], minlength=world.size)
        self._incoming = world.counts_from_all(self._counts)

    def move(self, array: Any) -> Any:
        """The rows of `array` that this rank now owns. Collective."""
        kept = array if len(self._staying) == len(array) else array.take(self._staying, axis=0)
        if self._world.size == 1:
            return kept
        leaving = array.take(self._leaving, axis=0)
        return np.concatenate([kept, self._world.all_to_all(leaving, self._counts, self._incoming)])

    def move_attached(self, item: Any, *arrays: Any) -> tuple[Any, ...]:
        """Let rows follow the items that `item` indexes. Returns the new `item`, then the arrays. Collective."""
        first_arrival = len(self._staying) + np.cumsum(self._incoming) - self._incoming
        first_leaver = np.cumsum(self._counts) - self._counts
        shift = self._world.counts_from_all(first_arrival) - first_leaver
        new_index = np.empty_like(self._destination)
        new_index[self._staying] = np.arange(len(self._staying))
        new_index[self._leaving] = np.arange(len(self._leaving)) + shift[self._destination[self._leaving]]
        rows = Migration(self._world, self._destination.take(item))
        return tuple(rows.move(array) for array in (new_index.take(item), *arrays))
