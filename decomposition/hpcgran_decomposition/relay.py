"""Passing shared bodies from rank to rank, so that a parallel sweep is still Gauss-Seidel.

With k cut axes a sweep has 2^k phases, each a pattern of k bits. In phase p a rank holds the live copy of
the local bodies for which `p & shared == above`, and sweeps only pairs of those. So one rank at a time
changes a body, and no correction is ever summed or relaxed. The phases run in Gray code: one bit flips
between two, so each rank sends one message to one face neighbour. Owners hold every body in phase 0, where a
sweep starts and ends.
"""

from typing import Any

import numpy as np

from .halo import Halo
from .world import Channel


class Transfer:
    """Copies chosen rows of an array on one rank over chosen rows on its neighbour."""

    def __init__(self, halo: Halo, row: Any, sent: Any, to: int | None, got: Any, source: int | None) -> None:
        self._sent, self._got = sent, got
        self._outgoing, self._incoming = (np.empty((len(rows), *row.shape), row.dtype) for rows in (sent, got))
        self._channel = Channel(halo.world, self._outgoing, to, self._incoming, source)
        self._whole_row = np.dtype((np.void, row.nbytes))  # numpy scatters these faster than rows of numbers
        self._arrived = self._incoming.view(self._whole_row)

    def start(self, array: Any) -> None:
        if len(self._sent):
            array.take(self._sent, 0, self._outgoing, "clip")
        self._channel.start()

    def finish(self, array: Any) -> None:
        self._channel.wait()
        if len(self._got):
            array.view(self._whole_row).put(self._got, self._arrived)


class Relay:
    """The messages of one halo, for arrays whose rows are like `row`. Built once, then only started."""

    def __init__(self, halo: Halo, ids: Any, row: Any) -> None:
        self._halo, self._ids, self._row = halo, ids, row
        self.phases = [n ^ (n >> 1) for n in range(1 << len(halo.stages))]
        """The bit pattern of each phase, in order."""
        self.onward: list[Transfer] = []
        """What follows each phase of a forward sweep. Empty on one rank."""
        self.back: list[Transfer] = []
        """The same messages reversed, for a backward sweep."""
        if halo.stages:
            for now, then in zip(self.phases, [*self.phases[1:], 0], strict=True):
                self._connect(now, then)
        self._refresh = [
            Transfer(halo, row, stage.sent, stage.lower, np.r_[stage.ghosts], stage.upper) for stage in halo.stages
        ]

    def _connect(self, now: int, then: int) -> None:
        halo, bit = self._halo, now ^ then
        stage = halo.stages[bit.bit_length() - 1]
        moving = np.flatnonzero(halo.shared & bit)
        moving = moving[np.argsort(self._ids[moving])]
        sent, got = (moving[halo.shared[moving] & phase == halo.above[moving]] for phase in (now, then))
        to, source = (stage.lower, stage.upper) if then & bit else (stage.upper, stage.lower)
        self.onward.append(Transfer(halo, self._row, sent, to, got, source))
        self.back.append(Transfer(halo, self._row, got, source, sent, to))

    def refresh(self, array: Any) -> None:
        """Copy owners' rows to their ghosts. Collective."""
        for transfer in self._refresh:
            transfer.start(array)
            transfer.finish(array)
