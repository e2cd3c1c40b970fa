"""Measures the wall time that each stage of a step takes."""

import collections
import time

from hpcgran.backend import Device


class Stopwatch:
    """Adds up the wall time of each stage in `seconds`, leaving out the time spent on compiling."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.seconds: dict[str, float] = collections.defaultdict(float)
        self.restart()

    def _now(self) -> float:
        self._device.wait()
        return time.perf_counter() - self._device.compile_seconds

    def restart(self) -> None:
        """Start a lap now, without charging the time since the last one to any stage."""
        self._last = self._now()

    def add(self, seconds: dict[str, float]) -> None:
        """Count the time that each stage took before the run was resumed."""
        for stage, spent in seconds.items():
            self.seconds[stage] += spent

    def lap(self, stage: str) -> None:
        """Wait for the device, and charge the time since the last lap to a stage."""
        now = self._now()
        self.seconds[stage] += now - self._last
        self._last = now
