"""Fills vessels before time 0, with the outlets shut.

Rank 0 scatters a batch of grains in the free space, and all ranks let it fall. An open vessel takes a given count in
one batch. A closed one, or a given height, takes several.
"""

import dataclasses
import math
from typing import Any

import numpy as np
from hpcgran_decomposition import Migration

from hpcgran.collision.pairs import renumbered
from hpcgran.grains.table import GrainTable, empty_cache, make_bodies, outer_radii
from hpcgran.io.checkpoints import Checkpoint, Stored
from hpcgran.model.model import Model
from hpcgran.run import snapshots
from hpcgran.scene import Solver
from hpcgran.setup.initial_assembly import assemble
from hpcgran.setup.plan import Plan
from hpcgran.state import Bodies, WarmStartCache
from hpcgran.step.stepper import Stepper
from hpcgran.step.systems import new_system

from .lattice_insertion import scatter, too_many

_TERMINAL = 3.0  # in sqrt(g d): drag holds falling grains to this speed, and stops rolling ones
_STIR = 1.0  # in sqrt(g d): the spread of the sideways speeds that grains start with
_FALLING_TOLERANCE = 6e-4  # overlap hardly matters until most grains have landed
_LANDED = 0.5  # in sqrt(g d): the root mean square speed by then
_REST = 0.002  # in sqrt(g d): the root mean square speed of a settled bed
_READY = 0.02  # likewise, of one that can take another batch
_GRACE = 30.0  # in sqrt(d / g): after the last grain could have landed, stop waiting for a creeping bed
_LEAST_STEPS = 10
_MIRROR = np.array([1, 1, -1, -1, -1, 1, 1, 1, -1, 1.0])  # of a trace: a force, a torque, an arm and a dent


@dataclasses.dataclass
class _Progress:
    used: list[int]
    """Of each zone's stock."""
    batches: int = 0
    step: int = 0
    """Of this batch."""
    most_steps: int = 0
    last: bool = False
    """No batch follows this one."""
    landed: bool = False


class Pouring:
    """`model` is of the scene itself. With `stored`, it goes on from a checkpoint of its own. Collective."""

    def __init__(self, model: Model, plan: Plan, stored: Stored | None = None) -> None:
        self._plan, self._final, self._world = plan, model, model.world
        self._vessels = list({zone.vessel.name: zone.vessel for zone in plan.zones}.values())
        scene, settings = plan.upright, model.scene.solver
        changes = {
            "inlets": [],
            "outlets": [],
            "solver": Solver(precision=settings.precision),
            "run": scene.run.model_copy(update={"dt": None}),
        }
        scales = model.scales._replace(fastest=0.0)
        props = [*scene.gates, *(prop for vessel in self._vessels for prop in vessel.props)]
        self._model = Model.build(
            model.device, model.world, scene.model_copy(update=changes), scales, model.shape, props
        )
        self._unit = math.sqrt(self._model.gravity * scales.mean)
        damping = self._model.gravity / (_TERMINAL * self._unit)
        self._model = dataclasses.replace(self._model, medium=self._model.medium._replace(damping=damping))
        self._progress = (
            _Progress(**stored.checkpoint.values["pouring"]) if stored else _Progress([0] * len(plan.zones))
        )
        self._set_tolerance()
        self._machine = assemble(self._model) if scene.has_bodies else None
        if self._machine:
            self._machine.hold()
            self._machine.look(0.0, self._model.dt)
        for vessel in self._vessels:
            vessel.obstacles.machine = self._machine
        if stored:
            self._stepper = snapshots.restore_into(self._model, stored, self._machine)
        else:
            held = make_bodies(self._model, plan.placed._replace(position=plan.placed.position * (1, 1, plan.sign)))
            held.motion[:] = 0  # infinite mass holds the placed grains still
            self._begin_batch(held, empty_cache(self._model))

    @property
    def share(self) -> float:
        """How far it has come, roughly."""
        done = self._progress.step / self._progress.most_steps
        return 1 - 0.5 ** (self._progress.batches - 1) * (1 - done / (1 if self._progress.last else 2))

    def _set_tolerance(self) -> None:
        wanted = self._final.scene.solver.overlap_tolerance
        self._model.scene.solver.overlap_tolerance = (
            wanted if self._progress.landed else max(wanted, _FALLING_TOLERANCE)
        )

    def _scatter(self, position: Any, radius: Any, shape: Any, loose: Any) -> tuple[GrainTable, _Progress]:
        """On rank 0, given the grains that are there already."""
        plan, before = self._plan, self._progress
        progress, parts = _Progress(list(before.used), before.batches + 1, last=True), list[GrainTable]()
        random = np.random.default_rng([plan.upright.run.seed, 3, before.batches])
        for k, zone in enumerate(plan.zones):
            stock, used = zone.stock(plan.first_ids), progress.used[k]
            wanted = zone.missing(stock, used, position[loose], radius[loose])
            taken = (
                np.vstack([position, *(part.position for part in parts)]),
                np.concatenate(
                    [outer_radii(plan.upright, *each) for each in ((radius, shape), *(part[4:6] for part in parts))]
                ),
            )
            parts.append(scatter(plan.upright, zone, stock.part(slice(used, used + wanted)), taken, random))
            progress.used[k] += (placed := len(parts[-1].id))
            if wanted and not placed and zone.height is None:
                fit = sum(
                    used for used, each in zip(progress.used, plan.zones, strict=True) if each.vessel is zone.vessel
                )
                raise too_many(plan.upright, zone.vessel, f"only {fit:,}")
            progress.last &= not placed if zone.height is not None else placed == wanted
        batch = GrainTable.joined(parts)
        drop = batch.position[:, 2].max(initial=-np.inf) - min(vessel.bottom for vessel in self._vessels)
        seconds = max(drop, 0) / (_TERMINAL * self._unit) + _GRACE * self._model.scales.mean / self._unit
        progress.most_steps = math.ceil(seconds / self._model.dt)
        return batch._replace(
            velocity=random.normal(size=batch.position.shape) * (_STIR * self._unit) * (1, 1, 0)
        ), progress

    def _next_batch(self, bodies: Bodies) -> GrainTable:
        """This rank's share of it."""
        world, present = self._world, (bodies.position, bodies.radius, bodies.shape, bodies.motion[:, 3] > 0)
        shares = world.collect([self._model.device.to_host(each) for each in present]) or ()
        made = world.on_root(lambda: self._scatter(*map(np.concatenate, zip(*shares, strict=True))), share=False)
        self._progress, batch = world.on_root(lambda: made[1]), made[0] if made else GrainTable.joined([])
        if world.size == 1:
            return batch
        ranks = np.arange(len(batch.id)) * world.size // max(len(batch.id), 1)
        return GrainTable(*map(Migration(world.on_host(), ranks).move, batch))

    def _begin_batch(self, bodies: Bodies, forces: WarmStartCache) -> None:
        model, new = self._model, make_bodies(self._model, self._next_batch(bodies))
        self._set_tolerance()
        if self._progress.last:
            self._trim(bodies)
        self._stepper = Stepper.starting(
            new_system(model, self._machine, bodies.joined(new, model.device.xp), forces, model.dt)
        )

    def _table_of(self, ids: Any) -> Any:
        return np.searchsorted(self._plan.first_ids, ids, "right") - 1

    def _trim(self, bodies: Bodies) -> None:
        """Take away the grains above their zone's height."""
        device, tables = self._model.device, self._plan.upright.grains
        heights = np.array([math.inf if table.height is None else table.height for table in tables])
        above = bodies.position[:, 2] > device.xp.asarray(heights[self._table_of(device.to_host(bodies.id))])
        bodies.outlet[above] = -1

    def advance(self) -> bool:
        """Take a step. Returns false once all has settled."""
        progress, system = self._progress, self._stepper.system
        self._stepper.step()
        progress.step += 1
        speed = self._stepper.memory.effort.sway.speed if progress.step > _LEAST_STEPS else math.inf
        if progress.last and not progress.landed and speed < _LANDED:
            progress.landed = True
            self._set_tolerance()
            system.set_step(system.h)
        elif speed < (_REST if progress.last else _READY) or progress.step >= progress.most_steps:
            if progress.last:
                return False
            state = system.bodies, system.forces()
            del system, self._stepper
            self._begin_batch(*state)
        return True

    def capture(self) -> Checkpoint:
        checkpoint = snapshots.capture(self._stepper)
        checkpoint.values["pouring"] = dataclasses.asdict(self._progress)
        return checkpoint

    def _check_fit(self, bodies: Bodies) -> None:
        position, ids = map(self._model.device.to_host, (bodies.position, bodies.id))
        fill = np.array([grains.fill or "" for grains in self._plan.upright.grains])[self._table_of(ids)]
        for vessel in self._vessels:
            own = position[fill == vessel.name]
            inside, total = self._world.sum(np.array([np.sum(vessel.keeps(own)), len(own)], np.int64))
            if inside < total:
                raise too_many(self._plan.upright, vessel, f"only {inside:,}")

    def _close_gaps(self, bodies: Bodies, forces: WarmStartCache) -> int:
        """Renumber, since a height leaves some ids unused. Returns how many remain."""
        device, xp = self._model.device, self._model.device.xp
        present = np.zeros(self._plan.first_ids[-1], np.uint8)
        present[device.to_host(bodies.id)] = 1
        new = np.cumsum(self._world.max(present), dtype=np.int64) - 1
        ids, (loads, traces) = xp.asarray(new), forces
        bodies.id[:], loads.partner[:] = ids.take(bodies.id), renumbered(xp, loads.partner, ids)
        traces.partner[:] = xp.where(traces.partner < 0, traces.partner, ids.take(xp.maximum(traces.partner, 0)))
        return int(new[-1]) + 1

    def finish(self) -> tuple[Bodies, WarmStartCache, int]:
        """All bodies, the forces that hold them up, and their count over all ranks."""
        model, system, count = self._final, self._stepper.system, self._final.scales.bodies
        bodies, forces = system.bodies, system.forces()
        del system, self._stepper
        self._check_fit(bodies)
        bodies.motion[:, :3] = bodies.motion[:, 4:7] = 0
        bodies.position[:, 2] *= self._plan.sign
        if self._plan.sign < 0:
            forces.loads.force[:, 2] *= -1
            forces.traces.force[:] *= model.device.xp.asarray(_MIRROR)
        bodies.outlet[bodies.motion[:, 3] == 0] = -1  # the held copies leave, and the real ones join
        bodies = bodies.joined(make_bodies(model, self._plan.placed), model.device.xp)
        if any(zone.height is not None for zone in self._plan.zones):
            count = self._close_gaps(bodies, forces)
        return bodies, forces, count
