"""Simulated time, kept as a count of steps so that it never drifts."""

import math
from dataclasses import dataclass

_SLACK = 1e-3  # of a step: a time this near a target has reached it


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

    def advance(self, steps: int) -> None:
        """Count some steps as taken."""
        self.step += steps

    def with_step(self, dt: float) -> "Clock":
        return self if dt == self.dt else Clock(dt, self.step, self.step, self.time)

    def steps_in(self, duration: float) -> int:
        """The fewest that cover it."""
        return max(math.ceil(duration / self.dt - _SLACK), 0)

    def at(self, share: float) -> float:
        """The time after this share of the coming step, unrounded."""
        return self.origin_time + (self.step - self.origin_step + share) * self.dt

    def steps_until(self, time: float) -> int:
        return self.steps_in(time - self.at(0))

    def steps_to_multiple(self, interval: float | None) -> float:
        """Until the next multiple of `interval` is reached."""
        if interval is None:
            return math.inf
        return max(self.steps_until((self.at(_SLACK) // interval + 1) * interval), 1)

    def passed(self, interval: float | None, steps: int) -> bool:
        """Whether the last `steps` reached or passed a multiple of `interval`."""
        return interval is not None and self.at(_SLACK) // interval > self.at(_SLACK - steps) // interval
