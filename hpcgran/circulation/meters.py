"""The bookkeeping of inlets and outlets: what is due, and what has passed. It is the same on every rank."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from hpcgran.scene import Inlet, Outlet

_SLACK = 1e-9  # of a batch
_MAX_BACKLOG_STEPS = 250  # steps' worth of grains that a starved outlet still owes


class Grain(NamedTuple):
    """One that has left or is about to come in."""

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
    count: int = 0
    retired: int = 0
    pending: int = 0
    """Grains that are to leave as soon as they reach the gate."""
    scheduled_until: float = 0.0
    """When the last batch fell due."""

    def next_due(self, outlet: Outlet) -> float:
        return (
            self.scheduled_until + (outlet.batch or 1) / outlet.rate if outlet.rate and not self.pending else math.inf
        )

    def update(self, outlet: Outlet, time: float, dt: float, resting: bool) -> None:
        batch = outlet.batch or 1
        if outlet.rate:
            batches = math.floor((time - self.scheduled_until) * outlet.rate / batch + _SLACK)
            self.scheduled_until += batches * batch / outlet.rate
            self.pending = min(
                self.pending + batches * batch, batch + math.floor(_MAX_BACKLOG_STEPS * dt * outlet.rate)
            )
        elif outlet.batch and resting and not self.pending:
            self.pending = batch


@dataclass
class InletMeter:
    count: int = 0
    """All that have come in."""
    made: int = 0
    """The new grains among them."""
    pending: int = 0
    """New grains that wait for room."""
    scheduled_until: float = 0.0
    returning: list[Grain] = field(default_factory=list)
    """These wait for room too, and go first."""

    @property
    def waiting(self) -> int:
        return self.pending + len(self.returning)

    def _left(self, inlet: Inlet) -> float:
        return (inlet.count or math.inf) - self.made - self.pending

    def next_due(self, inlet: Inlet) -> float:
        return self.scheduled_until + 1 / inlet.rate if inlet.rate and self._left(inlet) > 0 else math.inf

    def update(self, inlet: Inlet, time: float) -> None:
        if inlet.rate:
            due = math.floor((time - self.scheduled_until) * inlet.rate + _SLACK)
            self.scheduled_until += due / inlet.rate
            self.pending += int(max(min(due, self._left(inlet)), 0))
