"""Grains on their way out, round and in: free and metered outlets, recirculation, and inlets.

The kernel that moves bodies takes those that leave for good by a free outlet. All others are exchanged here, every
few steps, since adding a body needs a new neighbour list. A grain that returns leaves and comes in at one instant.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from hpcgran.backend import kernel, vector
from hpcgran.dynamics.integration import depth_past
from hpcgran.dynamics.totals import BodyTotals
from hpcgran.geometry.rotations import IDENTITY, random_rotations
from hpcgran.grains.table import GrainTable, make_bodies, tag_of
from hpcgran.model.model import Model
from hpcgran.scene import Inlet, Scene
from hpcgran.state import Array, Bodies

from .clearance import Obstacles
from .inlets import free_sites
from .meters import Grain, InletMeter, OutletMeter

EXCHANGE_INTERVAL = 5
"""The fewest steps between two exchanges."""

_STILL_STEPS = 10
_STILL_SPEED = 0.002  # root mean square, in sqrt(g d)
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread sizes evenly, however few grains come

Passage = tuple[float | int, ...]
"""A row of `io.log.PASSAGES`."""


@dataclass
class CirculationState:
    """What a checkpoint keeps."""

    outlets: list[OutletMeter]
    inlets: list[InletMeter] = field(default_factory=list)
    next_id: int = 0
    last_exchange: int = -EXCHANGE_INTERVAL
    """The step of the last exchange."""
    still_steps: int = 0
    """Steps for which all has been at rest."""
    settled_count: int = 0
    """The count of discharged grains that a frame of a metered bed may stand for."""

    @classmethod
    def empty(cls, scene: Scene, next_id: int) -> "CirculationState":
        return cls([OutletMeter() for _ in scene.outlets], [InletMeter() for _ in scene.inlets], next_id)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "CirculationState":
        inlets = [
            InletMeter(**each | {"returning": list(map(Grain._make, each["returning"]))}) for each in values["inlets"]
        ]
        return replace(cls(**values), outlets=[OutletMeter(**each) for each in values["outlets"]], inlets=inlets)

    @property
    def resting(self) -> bool:
        return self.still_steps >= _STILL_STEPS


class GrainOwner(Protocol):
    """What circulation needs of the system that holds the grains. See `step.system.System`."""

    model: Model
    bodies: Bodies

    @property
    def obstacles(self) -> Obstacles: ...

    def add_grains(self, bodies: Bodies) -> None: ...

    def detect(self) -> None: ...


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

    def __init__(self, system: GrainOwner, state: CirculationState) -> None:
        self._system, self.state, self._step = system, state, 0
        self._model = model = system.model
        self._outlets = list(zip(model.scene.outlets, state.outlets, strict=True))
        self._inlets = list(zip(model.scene.inlets, state.inlets, strict=True))
        self._metered = any(outlet.metered for outlet in model.scene.outlets)
        self.exchanges = bool(self._inlets) or self._metered
        self._passages: list[Passage] = []

    def record_leavers(self, totals: BodyTotals) -> None:
        """After each substep, with this rank's totals, since a new list would drop them."""
        if self._outlets and self._model.world.total(totals.leavers):
            self._leave(self._system.bodies.outlet)

    def follow_step(self, totals: BodyTotals, step: int, time: float, driven: bool) -> tuple[list[Passage], int]:
        """Do all that the step which just ended calls for. Returns what passed, and the change in bodies since."""
        state, change, self._step = self.state, 0, step
        if self.exchanges:
            calm = (
                2 * totals.translational_energy
                <= totals.mass * _STILL_SPEED**2 * self._model.gravity * self._model.scales.mean
            )
            still = calm and not (totals.fast_grains or totals.leavers or self._model.wall_motions or driven)
            state.still_steps = state.still_steps + 1 if still else 0
            change = self._exchange(time)
        count = sum(meter.count for meter in state.outlets)
        if not self._metered or state.resting:
            state.settled_count = count
        elif any(outlet.rate for outlet, _ in self._outlets):  # at a high rate the bed never rests
            state.settled_count = max(state.settled_count, count - 1)
        passages, self._passages = self._passages, []
        return [(time, *row) for row in passages], change

    def wake(self) -> None:
        """Forget that the bed has been at rest. Not collective."""
        self.state.still_steps = 0

    def next_due(self) -> float:
        """Return the time at which an outlet or an inlet next has a grain to pass, which may be infinite."""
        dues = [meter.next_due(outlet) for outlet, meter in self._outlets]
        return min(dues + [queue.next_due(inlet) for inlet, queue in self._inlets])

    def counts(self) -> list[int]:
        """In the order of the log's columns."""
        retired = (meter.retired for outlet, meter in self._outlets if outlet.return_to)
        inlets = (count for meter in self.state.inlets for count in (meter.count, meter.waiting))
        return [*(meter.count for meter in self.state.outlets), *retired, *inlets]

    def _exchange(self, time: float) -> int:
        state, system, xp = self.state, self._system, self._model.device.xp
        if state.resting:
            state.settled_count = sum(meter.count for meter in state.outlets)
        for outlet, meter in self._outlets:
            meter.update(outlet, time, self._model.dt, state.resting)
        for inlet, queue in self._inlets:
            queue.update(inlet, time)
        if self._step < state.last_exchange + EXCHANGE_INTERVAL:
            return 0
        wanted = [
            2 * (meter.pending > 0) if outlet.metered else int(bool(outlet.return_to))
            for outlet, meter in self._outlets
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
            system.add_grains(make_bodies(self._model, entrants.part(self._model.world.even_slice(len(entrants.id)))))
        elif left:
            system.detect()
        if left or len(entrants.id):
            state.last_exchange, state.still_steps = self._step, 0
        return len(entrants.id) - left

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self._model.scene.run.seed, self._step, *stream])

    def _admitted(self, number: int, grains: list[Grain]) -> list[Grain]:
        """A gate lets through as many as it owes, chosen by lot."""
        outlet, meter = self._outlets[number]
        if outlet.metered:
            grains = [grains[k] for k in sorted(self._random(0, number).permutation(len(grains))[: meter.pending])]
            meter.pending -= len(grains)
        return grains

    def _leave(self, places: Array) -> int:
        """Take out bodies for which `places` is 1 + an outlet. Returns how many."""
        device, bodies = self._model.device, self._system.bodies
        index = device.xp.flatnonzero(places > 0)
        fields = places, bodies.id, bodies.material, bodies.tag, bodies.passes, bodies.radius, bodies.shape
        own = list(zip(*(array[index].tolist() for array in fields), strict=True))
        rows, gone = sorted(row for share in self._model.world.allgather(own) for row in share), set()
        for number in sorted({row[0] - 1 for row in rows}):
            for grain in self._admitted(
                number, [Grain._make((*row[1:6], -1, row[6])) for row in rows if row[0] - 1 == number]
            ):
                gone.add(grain.id)
                self._discharge(number, grain._replace(passes=grain.passes + 1))
        bodies.remove(index[device.xp.asarray([k for k, row in enumerate(own) if row[1] in gone], "int64")])
        return len(gone)

    def _note(self, grain: Grain, outlet: int, inlet: int) -> None:
        self._passages.append((grain.id, outlet, inlet, grain.passes, grain.tag, grain.replaces))

    def _new_id(self) -> int:
        self.state.next_id += 1
        return self.state.next_id - 1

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
        reaches, shape = self._model.catalogue.reaches, self._model.catalogue.number(inlet)
        radii = [grain.radius * reaches[grain.shape] for grain in queue.returning]
        radii += [inlet.diameters(1.0) / 2 * reaches[shape]] if queue.pending else []
        sites = free_sites(
            self._model,
            self._system.bodies,
            self._system.obstacles,
            inlet,
            float(max(radii)),
            queue.waiting,
            others,
            self._random(1, number),
        )
        grains, queue.returning = queue.returning[: len(sites)], queue.returning[len(sites) :]
        new, scene = len(sites) - len(grains), self._model.scene
        if new and inlet.material:
            material = list(scene.materials).index(inlet.material)
            for diameter in inlet.diameters((0.5 + _GOLDEN * (queue.made + np.arange(new))) % 1).tolist():
                grains.append(Grain(self._new_id(), material, tag_of(inlet, material), 0, diameter / 2, shape=shape))
        queue.count, queue.made, queue.pending = queue.count + len(grains), queue.made + new, queue.pending - new
        for grain in grains:
            self._note(grain, -1, number)
        columns = ([getattr(grain, name) for grain in grains] for name in GrainTable._fields[:6])
        turns = IDENTITY if self._model.catalogue.plain else random_rotations(self._random(2, number), len(grains))
        return GrainTable.of(*columns, position=sites, velocity=inlet.velocity, orientation=turns)
