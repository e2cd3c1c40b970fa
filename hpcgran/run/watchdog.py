"""Watches the wall clock and the signals, so that work is saved before it could be lost."""

import logging
import shlex
import time

from hpcgran_decomposition import World

from hpcgran import interruptions
from hpcgran.backend import Device
from hpcgran.errors import Stopped

CHECKPOINT_SECONDS = 600.0
"""The wall time between checkpoints, in s, unless the scene gives `checkpoint_every`."""

_RESERVE = 3  # A run stops when its time left is this many times the longest step so far, with its output.


class Watchdog:
    """Says when a run must write a checkpoint, and when it must stop for a signal or for its wall-time limit."""

    def __init__(self, world: World, device: Device, deadline: interruptions.Deadline, folder: str) -> None:
        self._world, self._device, self._deadline, self._folder = world, device, deadline, folder
        self._longest_lap, self._last_checkpoint = 0.0, time.monotonic()
        self.restart()

    def restart(self) -> None:
        """Start timing a step now, so that the time since the last check does not count as part of one."""
        self._lap_start = time.monotonic() - self._device.compile_seconds

    def _lap(self) -> None:
        before = self._lap_start
        self.restart()
        self._longest_lap = max(self._longest_lap, self._lap_start - before)

    def check(self) -> tuple[bool, bool]:
        """Return whether this rank wants the run stopped, and whether a checkpoint is due. Not collective."""
        self._lap()
        late = self._world.rank == 0 and self._deadline.within(_RESERVE * self._longest_lap)
        return late or bool(interruptions.caught_signals), time.monotonic() > self._last_checkpoint + CHECKPOINT_SECONDS

    def checkpointed(self) -> None:
        """Note that a checkpoint has just been written."""
        self._lap()
        self._last_checkpoint = time.monotonic()

    def stopped(self, when: str) -> Stopped:
        """Log why the run has stopped and how to resume it, and return the exception to raise. Collective."""
        signals = (name for names in self._world.allgather(interruptions.caught_signals) for name in names)
        cause = next(signals, "the wall-time limit")
        interruptions.caught_signals.clear()
        if self._world.rank == 0:
            message = "%s stopped the run at a checkpoint, %s; `hpcgran resume %s` goes on"
            logging.getLogger("hpcgran").warning(message, cause, when, shlex.quote(self._folder))
        return Stopped()
