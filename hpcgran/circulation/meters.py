"""Counts the grains that are due at inlets and outlets, and those that have passed. Every rank has the same counts."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from hpcgran.scene import Inlet, Outlet

_SLACK = 1e-9  # This fraction of a batch absorbs rounding in the time at which one is due.
_MAX_BACKLOG_STEPS = 250  # A starved outlet keeps at most this many steps' worth of grains pending.


class Grain(NamedTuple):
    """A grain that has left by an outlet, or is about to come in by an inlet."""

    id: int
    material: int
    tag: int
    passes: int
    radius: float
    replaces: int = -1
    """The id of the retired grain whose place it takes."""
    shape: int = 0


@dataclass
class OutletMeter:
    """The schedule of one outlet, with its counts of the grains that it has discharged and retired."""

    count: int = 0
    retired: int = 0
    pending: int = 0
    """The number of grains that are to leave as soon as they reach the gate."""
    scheduled_until: float = 0.0
    """The time at which the last batch fell due, in s."""

    def next_due(self, outlet: Outlet) -> float:
        """Return the time at which the next batch falls due, or infinity if one is pending or there is no rate."""
        interval = (outlet.batch or 1) / outlet.rate if outlet.rate and not self.pending else math.inf
        return self.scheduled_until + interval

    def update(self, outlet: Outlet, time: float, dt: float, resting: bool) -> None:
        """Add the batches that are due by `time` to `pending`. Without a rate, one is due when the bed is at rest."""
        batch = outlet.batch or 1
        if outlet.rate:
            batches = math.floor((time - self.scheduled_until) * outlet.rate / batch + _SLACK)
            self.scheduled_until += batches * batch / outlet.rate
            max_backlog = batch + math.floor(_MAX_BACKLOG_STEPS * dt * outlet.rate)
            self.pending = min(self.pending + batches * batch, max_backlog)
        elif outlet.batch and resting and not self.pending:
            self.pending = batch


@dataclass
class InletMeter:
    """The schedule of one inlet, with its counts and its queue of grains."""

    count: int = 0
    """The number of grains that have come in, whether new or returned."""
    made: int = 0
    """The number of new grains that have come in."""
    pending: int = 0
    """The number of new grains that wait for room."""
    scheduled_until: float = 0.0
    returning: list[Grain] = field(default_factory=list)
    """The recirculated grains that wait for room. They go in before new ones."""

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "InletMeter":
        """Return the meter that `dataclasses.asdict` turned into these values."""
        return replace(cls(**values), returning=list(map(Grain._make, values["returning"])))

    @property
    def waiting(self) -> int:
        """The number of grains, new or recirculated, that wait for room."""
        return self.pending + len(self.returning)

    def _remaining(self, inlet: Inlet) -> float:
        return (inlet.count or math.inf) - self.made - self.pending

    def next_due(self, inlet: Inlet) -> float:
        """Return the time at which the next new grain falls due, or infinity if none will."""
        return self.scheduled_until + 1 / inlet.rate if inlet.rate and self._remaining(inlet) > 0 else math.inf

    def update(self, inlet: Inlet, time: float) -> None:
        """Add the new grains that are due by `time` to `pending`."""
        if inlet.rate:
            due = math.floor((time - self.scheduled_until) * inlet.rate + _SLACK)
            self.scheduled_until += due / inlet.rate
            self.pending += int(max(min(due, self._remaining(inlet)), 0))
