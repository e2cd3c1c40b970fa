"""Simulated time, kept as a count of steps so that it never drifts."""

import math
from dataclasses import dataclass

_SLACK = 1e-3  # A time that is within this fraction of a step of a target has reached it.


@dataclass
class Clock:
    """The time step `dt`, in s, and the number of steps taken. A checkpoint stores it."""

    dt: float
    step: int = 0
    origin_step: int = 0
    """The step at which `dt` last changed."""
    origin_time: float = 0.0
    """The time at which `dt` last changed, in s."""

    @property
    def time(self) -> float:
        """The simulated time, in s."""
        # Fifteen digits undo the rounding in a product such as 3 * 0.1.
        return float(f"{self.origin_time + (self.step - self.origin_step) * self.dt:.15g}")

    def advance(self, steps: int) -> None:
        """Count some steps as taken."""
        self.step += steps

    def with_step(self, dt: float) -> "Clock":
        """Return a clock that goes on from the present time with this time step."""
        return self if dt == self.dt else Clock(dt, self.step, self.step, self.time)

    def steps_in(self, duration: float) -> int:
        """Return the smallest number of steps that cover a duration."""
        return max(math.ceil(duration / self.dt - _SLACK), 0)

    def at(self, fraction: float) -> float:
        """Return the time after this fraction of the coming step, unrounded."""
        return self.origin_time + (self.step - self.origin_step + fraction) * self.dt

    def steps_until(self, time: float) -> int:
        """Return the number of steps that it takes to reach a time."""
        return self.steps_in(time - self.at(0))

    def steps_to_multiple(self, interval: float | None) -> float:
        """Return the number of steps to the next multiple of `interval`, or infinity if that is None."""
        if interval is None:
            return math.inf
        return max(self.steps_until((self.at(_SLACK) // interval + 1) * interval), 1)

    def passed(self, interval: float | None, steps: int) -> bool:
        """Return whether the last `steps` steps reached or passed a multiple of `interval`."""
        return interval is not None and self.at(_SLACK) // interval > self.at(_SLACK - steps) // interval
