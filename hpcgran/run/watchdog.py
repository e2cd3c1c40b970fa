"""Watches the wall clock and the signals, so that work is saved before it could be lost."""

import logging
import shlex
import time

from hpcgran_decomposition import World

from hpcgran import interruptions
from hpcgran.backend import Device
from hpcgran.errors import Stopped

CHECKPOINT_SECONDS = 600.0
"""Wall time between checkpoints, unless the scene gives `checkpoint_every`."""

_RESERVE = 3  # times the longest that a step has taken with its output


class Watchdog:
    def __init__(self, world: World, device: Device, deadline: interruptions.Deadline, folder: str) -> None:
        self._world, self._device, self._deadline, self._folder = world, device, deadline, folder
        self._longest, self._saved = 0.0, time.monotonic()
        self.restart()

    def restart(self) -> None:
        """Leave out the time since the last look."""
        self._looked = time.monotonic() - self._device.compile_seconds

    def _lap(self) -> None:
        before = self._looked
        self.restart()
        self._longest = max(self._longest, self._looked - before)

    def check(self) -> tuple[bool, bool]:
        """Whether this rank wants the run stopped, and whether a checkpoint is due."""
        self._lap()
        late = self._world.rank == 0 and self._deadline.within(_RESERVE * self._longest)
        return late or bool(interruptions.caught_signals), time.monotonic() > self._saved + CHECKPOINT_SECONDS

    def checkpointed(self) -> None:
        self._lap()
        self._saved = time.monotonic()

    def stopped(self, when: str) -> Stopped:
        """Say why the run has stopped. Collective."""
        cause = next(
            (name for names in self._world.allgather(interruptions.caught_signals) for name in names),
            "the wall-time limit",
        )
        interruptions.caught_signals.clear()
        if self._world.rank == 0:
            words = "%s stopped the run at a checkpoint, %s; `hpcgran resume %s` goes on"
            logging.getLogger("hpcgran").warning(words, cause, when, shlex.quote(self._folder))
        return Stopped()
