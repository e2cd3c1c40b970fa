"""Passes shared bodies from rank to rank during a sweep, so that a parallel sweep is still Gauss-Seidel.

With k cut axes a sweep has 2^k phases, each a pattern of k bits. In phase p a rank holds the live copy of the local
bodies for which `p & shared == above`, and sweeps only pairs of those. So one rank at a time changes a body, and no
correction is ever summed or relaxed. The phases follow a Gray code: one bit flips between two phases, so each rank
sends one message to one face neighbour. The owners hold every body in phase 0, where a sweep starts and ends.
"""

from typing import Any

from .halo import Halo
from .world import Channel


class Transfer:
    """A reusable exchange of chosen rows of an array with this rank's neighbours, which must run matching transfers.

    The rows `sent` go to the rank `to`, and the rows `received` are overwritten from the rank `source`. `row` is an
    example of a row, which gives its shape and type.
    """

    def __init__(self, halo: Halo, row: Any, sent: Any, to: int | None, received: Any, source: int | None) -> None:
        memory = halo.world.memory
        self._outgoing = memory.message_buffer(sent, row.shape, row.dtype)
        self._incoming = memory.message_buffer(received, row.shape, row.dtype)
        self._channel = Channel(halo.world, self._outgoing.buffer, to, self._incoming.buffer, source)
        self._asynchronous = memory.asynchronous

    def start(self, array: Any) -> None:
        """Pack the outgoing rows of `array`, and start the messages unless the packing is asynchronous."""
        self._outgoing.pack(array)
        if not self._asynchronous:
            self._channel.start()

    def finish(self, array: Any) -> None:
        """Wait for the messages, and write the incoming rows into `array`."""
        if self._asynchronous:  # The message travels while the device does the work queued since `start`.
            self._outgoing.wait()
            self._channel.start()
        self._channel.wait()
        self._incoming.unpack(array)


class Relay:
    """The transfers that a sweep needs for one halo. They are set up once, and then started many times.

    `ids` holds the global id of each local body, which orders the rows in a message. `row` is an example of a row of
    the arrays, which gives its shape and type.
    """

    def __init__(self, halo: Halo, ids: Any, row: Any) -> None:
        self._halo, self._ids, self._row = halo, ids, row
        self.phases = [n ^ (n >> 1) for n in range(1 << len(halo.stages))]
        """The bit pattern of each phase, in order."""
        self.forward: list[Transfer] = []
        """The transfer that follows each phase of a forward sweep. The list is empty on one rank."""
        self.backward: list[Transfer] = []
        """The reverse of each transfer in `forward`, for a backward sweep."""
        if halo.stages:
            for current, following in zip(self.phases, [*self.phases[1:], 0], strict=True):
                self._connect(current, following)
        self._ghost_updates = [
            Transfer(halo, row, sent, lower, halo.xp.arange(ghosts.start, ghosts.stop), upper)
            for _, lower, upper, sent, ghosts in halo.stages
        ]

    def _connect(self, current: int, following: int) -> None:
        """Add the transfers between two consecutive phases, one in each direction."""
        halo, bit = self._halo, current ^ following
        stage = halo.stages[bit.bit_length() - 1]
        moving = halo.xp.flatnonzero(halo.shared & bit)
        moving = moving[halo.xp.argsort(self._ids[moving])]
        sent, received = (moving[halo.shared[moving] & phase == halo.above[moving]] for phase in (current, following))
        to, source = (stage.lower, stage.upper) if following & bit else (stage.upper, stage.lower)
        self.forward.append(Transfer(halo, self._row, sent, to, received, source))
        self.backward.append(Transfer(halo, self._row, received, source, sent, to))

    def update_ghosts(self, array: Any) -> None:
        """Copy the owners' rows of an array over local bodies to their ghosts, in place. Collective."""
        for transfer in self._ghost_updates:
            transfer.start(array)
            transfer.finish(array)
