"""Where the wall time goes."""

import collections
import time

from hpcgran.backend import Device


class Stopwatch:
    """Charges the time since the last lap to a stage, less any that went on compiling."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self.seconds: dict[str, float] = collections.defaultdict(float)
        self.restart()

    def _now(self) -> float:
        self._device.wait()
        return time.perf_counter() - self._device.compile_seconds

    def restart(self) -> None:
        self._last = self._now()

    def add(self, seconds: dict[str, float]) -> None:
        """Count the time that each stage took before the run was resumed."""
        for stage, spent in seconds.items():
            self.seconds[stage] += spent

    def lap(self, stage: str) -> None:
        now = self._now()
        self.seconds[stage] += now - self._last
        self._last = now
