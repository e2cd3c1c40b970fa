"""Simulated time, kept as a count of steps so that it never drifts."""

import math
from dataclasses import dataclass

_SLACK = 1e-6  # of a step: a time this near a target has reached it


@dataclass
class Clock:
    dt: float
    step: int = 0
    origin_step: int = 0
    """When dt last changed."""
    origin_time: float = 0.0

    @property
    def time(self) -> float:
        # Fifteen digits undo the rounding in a product such as 3 * 0.1.
        return float(f"{self.origin_time + (self.step - self.origin_step) * self.dt:.15g}")

    def with_step(self, dt: float) -> "Clock":
        return self if dt == self.dt else Clock(dt, self.step, self.step, self.time)

    def steps_in(self, duration: float) -> int:
        """The fewest that cover it."""
        return max(math.ceil(duration / self.dt - _SLACK), 0)

    def just_passed(self, interval: float | None) -> bool:
        """Whether the last step reached or passed a multiple of `interval`."""
        if interval is None:
            return False
        now = self.origin_time + (self.step - self.origin_step + _SLACK) * self.dt
        return math.floor(now / interval) > math.floor((now - self.dt) / interval)
