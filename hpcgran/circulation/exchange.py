"""Exchanges grains at free and metered outlets and at inlets, and recirculates them.

The kernel that moves bodies removes those that leave for good by a free outlet. All others are exchanged here, and only
every few steps, since adding a body needs a new neighbour list. A grain that returns leaves and comes in at one
instant.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hpcgran.backend import kernel, vector
from hpcgran.dynamics.grains import depth_past
from hpcgran.dynamics.totals import BodyTotals
from hpcgran.geometry.rotations import IDENTITY, random_rotations
from hpcgran.grains.table import GrainTable, make_bodies, tag_of
from hpcgran.scene import Inlet, Outlet, Scene
from hpcgran.state import Array, Bodies

from .inlets import GrainOwner, free_sites
from .meters import Grain, InletMeter, OutletMeter
from .rest import RestMonitor, RestState

EXCHANGE_INTERVAL = 5
"""The smallest number of steps between two exchanges."""

_GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples spread sizes evenly, however few grains come.

_IDLE, _PAST, _AT_GATE = 0, 1, 2
"""Which grains an outlet takes in an exchange: none, those past its level, or those within a diameter of its gate."""

Passage = tuple[float | int, ...]
"""One grain's passage through an inlet or an outlet, as a row of `io.log.PASSAGES`."""


@dataclass
class CirculationState:
    """The state of all inlets and outlets. It is the same on every rank, and a checkpoint stores it."""

    outlets: list[OutletMeter]
    inlets: list[InletMeter] = field(default_factory=list)
    next_id: int = 0
    last_exchange: int = -EXCHANGE_INTERVAL
    """The step of the last exchange."""
    rest: RestState = field(default_factory=RestState)
    settled_count: int = 0
    """The count of discharged grains that a frame may stand for. It lags while a metered bed settles."""

    @classmethod
    def empty(cls, scene: Scene, next_id: int) -> "CirculationState":
        """Return the state at time 0. `next_id` is the id that the first new grain gets."""
        return cls([OutletMeter() for _ in scene.outlets], [InletMeter() for _ in scene.inlets], next_id)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "CirculationState":
        """Return the state that `dataclasses.asdict` turned into these values."""
        inlets = [InletMeter.from_dict(each) for each in values["inlets"]]
        outlets = [OutletMeter(**each) for each in values["outlets"]]
        return replace(cls(**values), outlets=outlets, inlets=inlets, rest=RestState(**values["rest"]))


@kernel(totals=("sum",))
def _arrived(i: int, bodies: Bodies, reaches: Array, outlets: Array, wanted: Array, outlet_of: Array) -> tuple[float]:
    """Set `outlet_of` to 1 + the index of an outlet that could take a body, or to 0, and count such bodies.

    `wanted` holds `_IDLE`, `_PAST` or `_AT_GATE` for each outlet.
    """
    outlet_of[i] = 0
    if bodies.outlet[i] == 0:
        for k in range(len(outlets)):
            depth = depth_past(outlets, k, vector(bodies.position, i, 0))
            diameter = 2 * bodies.radius[i] * reaches[bodies.shape[i]]
            if (wanted[k] == _PAST and depth > 0) or (wanted[k] == _AT_GATE and -diameter < depth < 0):
                outlet_of[i] = k + 1
    return (1.0 if outlet_of[i] else 0.0,)


def _wanted_by(outlet: Outlet, meter: OutletMeter) -> int:
    if outlet.metered:
        return _AT_GATE if meter.pending > 0 else _IDLE
    return _PAST if outlet.return_to else _IDLE


class Circulation:
    """Moves a system's grains out through outlets and in through inlets.

    Its methods are collective unless they say otherwise.
    """

    def __init__(self, system: GrainOwner, state: CirculationState) -> None:
        self._system, self.state, self._step = system, state, 0
        self._model = model = system.model
        self._outlets = list(zip(model.scene.outlets, state.outlets, strict=True))
        self._inlets = list(zip(model.scene.inlets, state.inlets, strict=True))
        self._metered = any(outlet.metered for outlet in model.scene.outlets)
        self.exchanges = bool(self._inlets) or self._metered
        self.rest = RestMonitor(system, state.rest)
        self._passages: list[Passage] = []

    def record_leavers(self, totals: BodyTotals) -> None:
        """Record the grains that left by a free outlet in a substep, given this rank's totals.

        Call it after every substep, since rebuilding the neighbour list drops those grains.
        """
        if self._outlets and self._model.world.total(totals.leavers):
            self._remove(self._system.bodies.outlet)

    def follow_step(self, totals: BodyTotals, step: int, time: float, driven: bool) -> tuple[list[Passage], int]:
        """Exchange the grains that are due after a step. Return the passages, and the change in the number of bodies.

        `totals` covers all ranks, and `driven` says whether walls, joints or applied loads may have moved the bodies.
        """
        state, model, change, self._step = self.state, self._model, 0, step
        if self.exchanges:
            self.rest.follow_step(totals, driven or bool(model.wall_motions))
            change = self._exchange(time)
        count = sum(meter.count for meter in state.outlets)
        if not self._metered or self.rest.resting:
            state.settled_count = count
        elif any(outlet.rate for outlet, _ in self._outlets):  # At a high rate the bed never rests.
            state.settled_count = max(state.settled_count, count - 1)
        passages, self._passages = self._passages, []
        return [(time, *row) for row in passages], change

    def next_due(self) -> float:
        """Return the time at which an outlet or inlet next has a grain to pass. It may be infinite. Not collective."""
        dues = [meter.next_due(outlet) for outlet, meter in self._outlets]
        return min(dues + [queue.next_due(inlet) for inlet, queue in self._inlets])

    def counts(self) -> list[int]:
        """Return the counts of all outlets and inlets, in the order of the log's columns. Not collective."""
        retired = (meter.retired for outlet, meter in self._outlets if outlet.return_to)
        inlets = (count for meter in self.state.inlets for count in (meter.count, meter.waiting))
        return [*(meter.count for meter in self.state.outlets), *retired, *inlets]

    def _exchange(self, time: float) -> int:
        state, system, model = self.state, self._system, self._model
        if self.rest.resting:
            state.settled_count = sum(meter.count for meter in state.outlets)
        for outlet, meter in self._outlets:
            meter.update(outlet, time, model.dt, self.rest.resting)
        for inlet, queue in self._inlets:
            queue.update(inlet, time)
        if self._step < state.last_exchange + EXCHANGE_INTERVAL:
            return 0
        left = self._take_arrivals()
        entrants = GrainTable.joined([])
        for number, (inlet, queue) in enumerate(self._inlets):
            entrants = GrainTable.joined([entrants, self._enter(number, inlet, queue, entrants)])
        if len(entrants.id):
            system.add_grains(make_bodies(model, entrants.part(model.world.even_slice(len(entrants.id)))))
        elif left:
            system.detect()
        if left or len(entrants.id):
            state.last_exchange = self._step
            self.rest.wake()
        return len(entrants.id) - left

    def _take_arrivals(self) -> int:
        """Remove the grains that a gate lets through or that a free outlet returns, and return their number."""
        model, bodies, xp = self._model, self._system.bodies, self._model.device.xp
        if not any(wanted := [_wanted_by(outlet, meter) for outlet, meter in self._outlets]):
            return 0
        outlet_of, tables = xp.empty(bodies.size, "int32"), (model.reaches, model.outlets, xp.asarray(wanted))
        arrivals = model.device.launch(_arrived, len(outlet_of), bodies, *tables, outlet_of)[0]
        return self._remove(outlet_of) if model.world.total(arrivals) else 0

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self._model.scene.run.seed, self._step, *stream])

    def _admitted(self, number: int, grains: list[Grain]) -> list[Grain]:
        """Return the grains that an outlet lets through. A gate picks as many as are due, at random."""
        outlet, meter = self._outlets[number]
        if outlet.metered:
            grains = [grains[k] for k in sorted(self._random(0, number).permutation(len(grains))[: meter.pending])]
            meter.pending -= len(grains)
        return grains

    def _remove(self, outlet_of: Array) -> int:
        """Discharge the bodies for which `outlet_of` is 1 + an outlet's index, as far as it admits them. Count them."""
        device, bodies = self._model.device, self._system.bodies
        index = device.xp.flatnonzero(outlet_of > 0)
        fields = outlet_of, bodies.id, bodies.material, bodies.tag, bodies.passes, bodies.radius, bodies.shape
        own = list(zip(*(array[index].tolist() for array in fields), strict=True))
        rows, gone = sorted(row for share in self._model.world.allgather(own) for row in share), set()
        for number in sorted({row[0] - 1 for row in rows}):
            arrivals = [Grain._make((*row[1:6], -1, row[6])) for row in rows if row[0] - 1 == number]
            for grain in self._admitted(number, arrivals):
                gone.add(grain.id)
                self._discharge(number, grain._replace(passes=grain.passes + 1))
        bodies.remove(index[device.xp.asarray([k for k, row in enumerate(own) if row[1] in gone], "int64")])
        return len(gone)

    def _log_passage(self, grain: Grain, outlet: int, inlet: int) -> None:
        self._passages.append((grain.id, outlet, inlet, grain.passes, grain.tag, grain.replaces))

    def _new_id(self) -> int:
        self.state.next_id += 1
        return self.state.next_id - 1

    def _discharge(self, number: int, grain: Grain) -> None:
        outlet, meter = self._outlets[number]
        meter.count += 1
        self._log_passage(grain, number, -1)
        if not outlet.return_to:
            return
        if outlet.passes and grain.passes >= outlet.passes:
            meter.retired += 1
            grain = grain._replace(id=self._new_id(), passes=0, replaces=grain.id)
        inlets = (self._inlets[self._model.scene.inlet_names.index(name)] for name in outlet.return_to)
        queue = next((queue for inlet, queue in inlets if inlet.takes is None or grain.tag in inlet.takes), None)
        assert queue, "`check_tags` refuses a tag that no inlet takes"
        queue.returning.append(grain)

    def _enter(self, number: int, inlet: Inlet, queue: InletMeter, others: GrainTable) -> GrainTable:
        """Return as many of an inlet's waiting grains as find room there, clear of the new grains in `others`."""
        if not queue.waiting:
            return GrainTable.joined([])
        model = self._model
        reaches, shape = model.catalogue.reaches, model.catalogue.number(inlet)
        radii = [grain.radius * reaches[grain.shape] for grain in queue.returning]
        radii += [inlet.diameters(1.0) / 2 * reaches[shape]] if queue.pending else []
        sites = free_sites(self._system, inlet, float(max(radii)), queue.waiting, others, self._random(1, number))
        grains, queue.returning = queue.returning[: len(sites)], queue.returning[len(sites) :]
        if (new := len(sites) - len(grains)) and inlet.material:
            material = list(model.scene.materials).index(inlet.material)
            for diameter in inlet.diameters((0.5 + _GOLDEN * (queue.made + np.arange(new))) % 1).tolist():
                grains.append(Grain(self._new_id(), material, tag_of(inlet, material), 0, diameter / 2, shape=shape))
        queue.count, queue.made, queue.pending = queue.count + len(grains), queue.made + new, queue.pending - new
        for grain in grains:
            self._log_passage(grain, -1, number)
        columns = ([getattr(grain, name) for grain in grains] for name in GrainTable._fields[:6])
        orientation = IDENTITY if model.catalogue.plain else random_rotations(self._random(2, number), len(grains))
        return GrainTable.of(*columns, position=sites, velocity=inlet.velocity, orientation=orientation)
