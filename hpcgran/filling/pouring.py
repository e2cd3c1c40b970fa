"""Fills vessels before time 0, with their outlets shut.

Rank 0 inserts a batch of grains into the free space, and all ranks let it fall. An open vessel takes a given count in
one batch. A closed vessel, or a fill to a given height, takes several.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np
from hpcgran_decomposition import Migration

from hpcgran.collision.pairs import renumbered
from hpcgran.grains.table import GrainTable, empty_cache, make_bodies, outer_radii
from hpcgran.model.forces import grain_materials, largest_acceleration, reference_gravity
from hpcgran.model.model import Model, build_model
from hpcgran.multibody.system import MultibodySystem
from hpcgran.scene import Scene, Solver
from hpcgran.state import Bodies, WarmStartCache
from hpcgran.step.stepper import Stepper
from hpcgran.step.system import System

from .lattice_insertion import insert, too_many
from .vessels import Vessel
from .zones import Zone

# Speeds are in units of sqrt(g d), and a bed's speed is the root mean square over its grains.
_TERMINAL_SPEED = 3.0  # Drag holds falling grains to this speed, and stops rolling ones.
_SIDEWAYS_SPEED = 1.0  # This is the spread of the horizontal velocities that grains start with.
_LANDED_SPEED = 0.5  # Below this speed most grains have landed.
_READY_SPEED = 0.02  # Below this speed a bed can take another batch.
_SETTLED_SPEED = 0.002  # Below this speed the last batch has settled.
_MEAN_STEPS, _MIN_STEPS = 8, 10  # The speed is a running mean over so many steps, and means nothing at first.
_FALLING_TOLERANCE = 6e-4  # Overlap hardly matters until most grains have landed.
_GRACE = 30.0  # This many sqrt(d / g) after the last grain could have landed, a creeping bed is no longer waited for.
_MIRROR = np.array([1, 1, -1, -1, -1, 1, 1, 1, -1, 1.0])  # It mirrors a cached point's force, torque, arm and dent.


class FillPlan(NamedTuple):
    """What is to be poured, and where."""

    scene: Scene
    """The scene in the pouring frame, in which all grains fall."""
    sign: float
    """The factor, 1 or -1, that takes z into the pouring frame and back."""
    zones: list[Zone]
    first_ids: list[int]
    """The first id of every table of grains, and then the total."""
    given: GrainTable
    """This rank's share of the grains whose positions the scene gives. They are held still during the pour."""

    @property
    def vessels(self) -> list[Vessel]:
        """The vessels that are filled, each once."""
        return list({zone.vessel.name: zone.vessel for zone in self.zones}.values())


@dataclasses.dataclass
class PourProgress:
    """How far a pour has come. A checkpoint stores it."""

    used: list[int]
    """How many grains of each zone's stock have been inserted."""
    batches: int = 0
    step: int = 0
    """The steps taken since this batch was inserted."""
    max_steps: int = 0
    last: bool = False
    """True if no batch follows this one."""
    landed: bool = False
    speed: float = 0.0
    """The running mean of the bed's speed, in units of sqrt(g d)."""


def pouring_model(model: Model, plan: FillPlan) -> Model:
    """Return the model in which a scene's grains are poured: with drag and extra walls, and no inlets or outlets."""
    run, solver = plan.scene.run.model_copy(update={"dt": None}), Solver(precision=model.scene.solver.precision)
    scene = plan.scene.model_copy(update={"inlets": [], "outlets": [], "solver": solver, "run": run})
    walls = [*plan.scene.gates, *(wall for vessel in plan.vessels for wall in vessel.temporary_walls)]
    gravity = reference_gravity(scene, largest_acceleration(scene, model.scales.smallest, grain_materials(scene)))
    damping = gravity / (_TERMINAL_SPEED * math.sqrt(gravity * model.scales.mean))
    scales = model.scales._replace(fastest=0.0)
    return build_model(model.device, model.world, scene, scales, model.rank_grid, walls, damping)


class Pouring:
    """A pour in progress. Every method is collective.

    `final` is the model of the scene itself, `model` comes from `pouring_model`, and the bodies of `multibody` are
    frozen. A pour goes on from a checkpoint if it is given the stepper and the progress that were stored there.
    """

    def __init__(
        self,
        final: Model,
        model: Model,
        plan: FillPlan,
        multibody: MultibodySystem | None,
        stored: tuple[Stepper, PourProgress] | None = None,
    ) -> None:
        self._final, self._model, self._plan, self._multibody = final, model, plan, multibody
        self._world, self._speed_unit = model.world, math.sqrt(model.gravity * model.scales.mean)
        if stored:
            self.stepper, self.progress = stored
            self._set_tolerance()
        else:
            self.progress = PourProgress([0] * len(plan.zones))
            given = make_bodies(model, plan.given._replace(position=plan.given.position * (1, 1, plan.sign)))
            given.motion[:] = 0  # An infinite mass holds them still.
            self._begin_batch(given, empty_cache(model))

    @property
    def fraction_done(self) -> float:
        """A rough measure of how far the pour has come, from 0 to 1."""
        batch_done = self.progress.step / self.progress.max_steps / (1 if self.progress.last else 2)
        return 1 - 0.5 ** (self.progress.batches - 1) * (1 - batch_done)

    def _set_tolerance(self) -> None:
        wanted = self._final.scene.solver.overlap_tolerance
        self.stepper.set_tolerance(wanted if self.progress.landed else max(wanted, _FALLING_TOLERANCE))

    def _insert(self, position: Any, radius: Any, shape: Any, poured: Any) -> tuple[GrainTable, PourProgress]:
        """Return the next batch and the progress that it makes, given all grains so far. It runs on rank 0."""
        plan, scene, before = self._plan, self._plan.scene, self.progress
        progress, parts = PourProgress(list(before.used), before.batches + 1, last=True), list[GrainTable]()
        random = np.random.default_rng([scene.run.seed, 3, before.batches])
        taken = position, outer_radii(scene, radius, shape)
        for k, zone in enumerate(plan.zones):
            stock, used = zone.stock(plan.first_ids), progress.used[k]
            wanted = zone.missing(stock, used, position[poured], radius[poured])
            new = insert(scene, zone, stock.part(slice(used, used + wanted)), taken, random, self._multibody)
            parts.append(new)
            taken = np.vstack([taken[0], new.position]), np.r_[taken[1], outer_radii(scene, new.radius, new.shape)]
            progress.used[k] += (placed := len(new.id))
            if wanted and not placed and zone.height is None:
                count = sum(n for n, each in zip(progress.used, plan.zones, strict=True) if each.vessel is zone.vessel)
                raise too_many(scene, zone.vessel, f"only {count:,}")
            progress.last &= not placed if zone.height is not None else placed == wanted
        batch, unit = GrainTable.joined(parts), self._speed_unit
        drop = batch.position[:, 2].max(initial=-np.inf) - min(vessel.bottom for vessel in plan.vessels)
        seconds = max(drop, 0) / (_TERMINAL_SPEED * unit) + _GRACE * self._model.scales.mean / unit
        progress.max_steps = math.ceil(seconds / self._model.dt)
        velocity = random.normal(size=batch.position.shape) * (_SIDEWAYS_SPEED * unit) * (1, 1, 0)
        return batch._replace(velocity=velocity), progress

    def _next_batch(self, bodies: Bodies) -> GrainTable:
        """Return this rank's share of the next batch."""
        world, present = self._world, (bodies.position, bodies.radius, bodies.shape, bodies.motion[:, 3] > 0)
        shares = world.gather_to_root([self._model.device.to_host(each) for each in present]) or ()
        made = world.on_root(lambda: self._insert(*map(np.concatenate, zip(*shares, strict=True))), share=False)
        self.progress, batch = world.on_root(lambda: made[1]), made[0] if made else GrainTable.joined([])
        if world.size == 1:
            return batch
        ranks = np.arange(len(batch.id)) * world.size // max(len(batch.id), 1)
        return GrainTable(*map(Migration(world.on_host(), ranks).move, batch))

    def _begin_batch(self, bodies: Bodies, cache: WarmStartCache) -> None:
        model, new = self._model, make_bodies(self._model, self._next_batch(bodies))
        if self.progress.last:
            self._trim(bodies)
        self.stepper = Stepper(System(model, self._multibody, bodies.joined(new, model.device.xp), cache, model.dt))
        self._set_tolerance()

    def _table_of(self, ids: Any) -> Any:
        return np.searchsorted(self._plan.first_ids, ids, "right") - 1

    def _trim(self, bodies: Bodies) -> None:
        """Remove the grains that lie above their zone's height."""
        device = self._model.device
        heights = np.array([math.inf if table.height is None else table.height for table in self._plan.scene.grains])
        bodies.remove(bodies.position[:, 2] > device.xp.asarray(heights[self._table_of(device.to_host(bodies.id))]))

    def _release(self) -> tuple[Bodies, WarmStartCache]:
        """Return the grains and their forces, and free the rest of the system before another is built."""
        state = self.stepper.system.bodies, self.stepper.system.cache()
        del self.stepper
        return state

    def advance(self) -> bool:
        """Take one step, and return false once the last batch has settled."""
        progress = self.progress
        progress.speed += (self.stepper.step().rms_speed * (1 / self._speed_unit) - progress.speed) / _MEAN_STEPS
        progress.step += 1
        speed = progress.speed if progress.step > _MIN_STEPS else math.inf
        if progress.last and not progress.landed and speed < _LANDED_SPEED:
            progress.landed = True
            self._set_tolerance()
        elif speed < (_SETTLED_SPEED if progress.last else _READY_SPEED) or progress.step >= progress.max_steps:
            if progress.last:
                return False
            self._begin_batch(*self._release())
        return True

    def _check_fit(self, bodies: Bodies) -> None:
        position, ids = map(self._model.device.to_host, (bodies.position, bodies.id))
        fill = np.array([grains.fill or "" for grains in self._plan.scene.grains])[self._table_of(ids)]
        for vessel in self._plan.vessels:
            own = position[fill == vessel.name]
            inside, total = self._world.sum(np.array([np.sum(vessel.keeps(own)), len(own)], np.int64))
            if inside < total:
                raise too_many(self._plan.scene, vessel, f"only {inside:,}")

    def _renumber(self, bodies: Bodies, cache: WarmStartCache) -> int:
        """Make the ids consecutive, since a fill to a height leaves some unused. Return how many grains there are."""
        device, xp = self._model.device, self._model.device.xp
        present = np.zeros(self._plan.first_ids[-1], np.uint8)
        present[device.to_host(bodies.id)] = 1
        new = np.cumsum(self._world.max(present), dtype=np.int64) - 1
        ids, (spheres, points) = xp.asarray(new), cache
        bodies.id[:], spheres.partner[:] = ids.take(bodies.id), renumbered(xp, spheres.partner, ids)
        points.partner[:] = xp.where(points.partner < 0, points.partner, ids.take(xp.maximum(points.partner, 0)))
        return int(new[-1]) + 1

    def finish(self) -> tuple[Bodies, WarmStartCache, int]:
        """Return this rank's grains in the scene's frame, the forces that hold them up, and the total count."""
        model, plan, (bodies, cache) = self._final, self._plan, self._release()
        self._check_fit(bodies)
        bodies.motion[:, :3] = bodies.motion[:, 4:7] = 0
        bodies.position[:, 2] *= plan.sign
        if plan.sign < 0:
            cache.spheres.force[:, 2] *= -1
            cache.points.force[:] *= model.device.xp.asarray(_MIRROR)
        bodies.remove(bodies.motion[:, 3] == 0)  # The copies that were held still make way for the given grains.
        bodies = bodies.joined(make_bodies(model, plan.given), model.device.xp)
        by_height = any(zone.height is not None for zone in plan.zones)
        return bodies, cache, self._renumber(bodies, cache) if by_height else model.scales.bodies
