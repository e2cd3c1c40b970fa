"""Passing shared bodies from rank to rank, so that a parallel sweep is still Gauss-Seidel.

With k cut axes a sweep has 2^k phases, each a pattern of k bits. In phase p a rank holds the live copy of
the local bodies for which `p & shared == above`, and sweeps only pairs of those. So one rank at a time
changes a body, and no correction is ever summed or relaxed. The phases run in Gray code: one bit flips
between two, so each rank sends one message to one face neighbour. Owners hold every body in phase 0, where a
sweep starts and ends.
"""

from typing import Any

from .halo import Halo
from .world import Channel


class Transfer:
    """Copies chosen rows of an array on one rank over chosen rows on its neighbour."""

    def __init__(self, halo: Halo, row: Any, sent: Any, to: int | None, got: Any, source: int | None) -> None:
        memory = halo.world.memory
        self._outgoing, self._incoming = (memory.parcel(rows, row.shape, row.dtype) for rows in (sent, got))
        self._channel = Channel(halo.world, self._outgoing.buffer, to, self._incoming.buffer, source)
        self._queued = memory.queued

    def start(self, array: Any) -> None:
        self._outgoing.pack(array)
        if not self._queued:
            self._channel.start()

    def finish(self, array: Any) -> None:
        if self._queued:  # the message flies while the device does what was queued since `start`
            self._outgoing.wait()
            self._channel.start()
        self._channel.wait()
        self._incoming.unpack(array)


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
            Transfer(halo, row, sent, lower, halo.xp.arange(ghosts.start, ghosts.stop), upper)
            for _, lower, upper, sent, ghosts in halo.stages
        ]

    def _connect(self, now: int, then: int) -> None:
        halo, bit = self._halo, now ^ then
        stage = halo.stages[bit.bit_length() - 1]
        moving = halo.xp.flatnonzero(halo.shared & bit)
        moving = moving[halo.xp.argsort(self._ids[moving])]
        sent, got = (moving[halo.shared[moving] & phase == halo.above[moving]] for phase in (now, then))
        to, source = (stage.lower, stage.upper) if then & bit else (stage.upper, stage.lower)
        self.onward.append(Transfer(halo, self._row, sent, to, got, source))
        self.back.append(Transfer(halo, self._row, got, source, sent, to))

    def refresh(self, array: Any) -> None:
        """Copy owners' rows to their ghosts. Collective."""
        for transfer in self._refresh:
            transfer.start(array)
            transfer.finish(array)
