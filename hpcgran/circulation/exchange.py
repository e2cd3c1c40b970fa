"""Grains on their way out, round and in: free and metered outlets, recirculation, and inlets.

The kernel that moves bodies takes those that leave for good by a free outlet. All others are exchanged here, every
few steps, since adding a body needs a new neighbour list. A grain that returns leaves and comes in at one instant.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hpcgran.backend import kernel, vector
from hpcgran.dynamics.integration import depth_past
from hpcgran.geometry.rotations import UNTURNED, at_random
from hpcgran.grains.table import GrainTable, make_bodies, tag_of
from hpcgran.scene import Inlet, Scene
from hpcgran.state import Array, Bodies
from hpcgran.step.clock import Clock
from hpcgran.step.system import System, Totals

from .inlets import Sites
from .meters import Grain, InletMeter, OutletMeter

CADENCE = 5
"""The fewest steps between two exchanges."""

_STILL_STEPS = 10
_STILL_SPEED = 0.002  # root mean square, in sqrt(g d)
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread sizes evenly, however few grains come

Passage = tuple[float | int, ...]
"""A row of `io.log.PASSAGES`."""


@dataclass
class Ledger:
    """What a checkpoint keeps."""

    outlets: list[OutletMeter]
    inlets: list[InletMeter] = field(default_factory=list)
    next_id: int = 0
    exchanged: int = -CADENCE
    """The step of the last exchange."""
    still: int = 0
    """Steps for which all has been at rest."""
    settled: int = 0
    """The count of discharged grains that a frame of a metered bed may stand for."""

    @classmethod
    def empty(cls, scene: Scene, next_id: int) -> "Ledger":
        return cls([OutletMeter() for _ in scene.outlets], [InletMeter() for _ in scene.inlets], next_id)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Ledger":
        inlets = [
            InletMeter(**each | {"returning": list(map(Grain._make, each["returning"]))}) for each in values["inlets"]
        ]
        return replace(cls(**values), outlets=[OutletMeter(**each) for each in values["outlets"]], inlets=inlets)

    @property
    def resting(self) -> bool:
        return self.still >= _STILL_STEPS


@kernel(totals=("sum",))
def _reached(i: int, bodies: Bodies, reaches: Array, outlets: Array, wanted: Array, places: Array) -> tuple[float]:
    """1 + the outlet that could take a body. `wanted` is 1 for a free outlet, and 2 for a gate."""
    places[i] = 0
    if bodies.outlet[i] == 0:
        for k in range(len(outlets)):
            depth = depth_past(outlets, k, vector(bodies.position, i, 0))
            if (wanted[k] == 1 and depth > 0) or (
                wanted[k] == 2 and -2 * bodies.radius[i] * reaches[bodies.shape[i]] < depth < 0
            ):
                places[i] = k + 1
    return (1.0 if places[i] else 0.0,)


class Circulation:
    """Collective."""

    def __init__(self, system: System, ledger: Ledger, clock: Clock) -> None:
        self._system, self.ledger, self._clock = system, ledger, clock
        self._model = model = system.model
        self._outlets = list(zip(model.scene.outlets, ledger.outlets, strict=True))
        self._inlets = list(zip(model.scene.inlets, ledger.inlets, strict=True))
        self._metered = any(outlet.metered for outlet in model.scene.outlets)
        self.exchanges = bool(self._inlets) or self._metered
        self._sites = Sites(model) if self._inlets else None
        self._passages: list[Passage] = []

    def note_leavers(self, totals: Totals) -> None:
        """After each substep, with this rank's totals, since a new list would drop them."""
        if self._outlets and self._model.world.total(totals.leavers):
            self._leave(self._system.bodies.outlet)

    def follow_step(self, totals: Totals) -> tuple[list[Passage], int]:
        """Do all that the step which just ended calls for. Returns what passed, and the change in bodies since."""
        ledger, change = self.ledger, 0
        if self.exchanges:
            calm = 2 * totals.moving <= totals.mass * _STILL_SPEED**2 * self._model.gravity * self._model.scales.mean
            still = calm and not (totals.restless or totals.leavers or self._model.drives or self._system.driven)
            ledger.still = ledger.still + 1 if still else 0
            change = self._exchange()
        count = sum(meter.count for meter in ledger.outlets)
        if not self._metered or ledger.resting:
            ledger.settled = count
        elif any(outlet.rate for outlet, _ in self._outlets):  # at a high rate the bed never rests
            ledger.settled = max(ledger.settled, count - 1)
        passages, self._passages = self._passages, []
        return [(self._clock.time, *row) for row in passages], change

    def idle_steps(self) -> float:
        """How many steps would change nothing."""
        if not self.ledger.resting:
            return 0
        dues = [meter.next_due(outlet) for outlet, meter in self._outlets]
        due = min(dues + [queue.next_due(inlet) for inlet, queue in self._inlets])
        return max(self._clock.steps_until(due) - 1, 0) if due < math.inf else math.inf

    def counts(self) -> list[int]:
        """In the order of the log's columns."""
        retired = (meter.retired for outlet, meter in self._outlets if outlet.return_to)
        inlets = (count for meter in self.ledger.inlets for count in (meter.count, meter.waiting))
        return [*(meter.count for meter in self.ledger.outlets), *retired, *inlets]

    def _exchange(self) -> int:
        ledger, clock, system, xp = self.ledger, self._clock, self._system, self._model.device.xp
        if ledger.resting:
            ledger.settled = sum(meter.count for meter in ledger.outlets)
        for outlet, meter in self._outlets:
            meter.update(outlet, clock.time, clock.dt, ledger.resting)
        for inlet, queue in self._inlets:
            queue.update(inlet, clock.time)
        if clock.step < ledger.exchanged + CADENCE:
            return 0
        wanted = [
            2 * (meter.owed > 0) if outlet.metered else int(bool(outlet.return_to)) for outlet, meter in self._outlets
        ]
        left = 0
        if any(wanted):
            places, arguments = (
                xp.empty(system.bodies.size, "int32"),
                (self._model.reaches, self._model.outlets, xp.asarray(wanted)),
            )
            if self._model.world.total(
                self._model.device.launch(_reached, len(places), system.bodies, *arguments, places)[0]
            ):
                left = self._leave(places)
        entrants = GrainTable.joined([])
        for number, (inlet, queue) in enumerate(self._inlets):
            entrants = GrainTable.joined([entrants, self._enter(number, inlet, queue, entrants)])
        if len(entrants.id):
            system.add(make_bodies(self._model, entrants.part(self._model.world.share(len(entrants.id)))))
        elif left:
            system.look()
        if left or len(entrants.id):
            ledger.exchanged, ledger.still = clock.step, 0
        return len(entrants.id) - left

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self._model.scene.run.seed, self._clock.step, *stream])

    def _admitted(self, number: int, grains: list[Grain]) -> list[Grain]:
        """A gate lets through as many as it owes, chosen by lot."""
        outlet, meter = self._outlets[number]
        if outlet.metered:
            grains = [grains[k] for k in sorted(self._random(0, number).permutation(len(grains))[: meter.owed])]
            meter.owed -= len(grains)
        return grains

    def _leave(self, places: Array) -> int:
        """Take out bodies for which `places` is 1 + an outlet. Returns how many."""
        device, bodies = self._model.device, self._system.bodies
        index = device.xp.flatnonzero(places > 0)
        fields = places, bodies.id, bodies.material, bodies.tag, bodies.passes, bodies.radius, bodies.shape
        own = list(zip(*(array[index].tolist() for array in fields), strict=True))
        rows, gone = sorted(row for share in self._model.world.gather(own) for row in share), set()
        for number in sorted({row[0] - 1 for row in rows}):
            for grain in self._admitted(
                number, [Grain._make((*row[1:6], -1, row[6])) for row in rows if row[0] - 1 == number]
            ):
                gone.add(grain.id)
                self._discharge(number, grain._replace(passes=grain.passes + 1))
        bodies.outlet[index[device.xp.asarray([k for k, row in enumerate(own) if row[1] in gone], "int64")]] = -1
        return len(gone)

    def _note(self, grain: Grain, outlet: int, inlet: int) -> None:
        self._passages.append((grain.id, outlet, inlet, grain.passes, grain.tag, grain.replaces))

    def _new_id(self) -> int:
        self.ledger.next_id += 1
        return self.ledger.next_id - 1

    def _discharge(self, number: int, grain: Grain) -> None:
        outlet, meter = self._outlets[number]
        meter.count += 1
        self._note(grain, number, -1)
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
        if not queue.waiting:
            return GrainTable.joined([])
        assert self._sites
        reaches, shape = self._model.catalogue.reaches, self._model.catalogue.number(inlet)
        radii = [grain.radius * reaches[grain.shape] for grain in queue.returning]
        radii += [inlet.diameters(1.0) / 2 * reaches[shape]] if queue.owed else []
        sites = self._sites.free(self._system, inlet, float(max(radii)), queue.waiting, others, self._random(1, number))
        grains, queue.returning = queue.returning[: len(sites)], queue.returning[len(sites) :]
        new, scene = len(sites) - len(grains), self._model.scene
        if new and inlet.material:
            material = list(scene.materials).index(inlet.material)
            for diameter in inlet.diameters((0.5 + _GOLDEN * (queue.made + np.arange(new))) % 1).tolist():
                grains.append(Grain(self._new_id(), material, tag_of(inlet, material), 0, diameter / 2, shape=shape))
        queue.count, queue.made, queue.owed = queue.count + len(grains), queue.made + new, queue.owed - new
        for grain in grains:
            self._note(grain, -1, number)
        columns = ([getattr(grain, name) for grain in grains] for name in GrainTable._fields[:6])
        turns = UNTURNED if self._model.catalogue.plain else at_random(self._random(2, number), len(grains))
        return GrainTable.of(*columns, position=sites, velocity=inlet.velocity, orientation=turns)
