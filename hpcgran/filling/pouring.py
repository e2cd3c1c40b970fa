"""Fills vessels before time 0, with their outlets shut.

Rank 0 inserts a batch of grains into the free space, and all ranks let it fall. An open vessel takes a given count in
one batch. A closed vessel, or a fill to a given height, takes several.
"""

import dataclasses
import logging
import math
from typing import Any, NamedTuple

import numpy as np
from hpcgran_decomposition import Migration

from hpcgran.collision.pairs import renumbered
from hpcgran.errors import SimulationError
from hpcgran.grains.table import GrainTable, empty_cache, make_bodies, outer_radii
from hpcgran.model.forces import grain_materials, largest_acceleration, reference_gravity
from hpcgran.model.model import Model, build_model
from hpcgran.multibody.system import MultibodySystem
from hpcgran.scene import Scene, Solver
from hpcgran.state import Bodies, WarmStartCache
from hpcgran.step.controller import MANY_SWEEPS
from hpcgran.step.stepper import NotFinite, Stepper
from hpcgran.step.system import System

from .held_grains import EarlierBeds, HeldGrains, mirrored
from .lattice_insertion import insert, too_many
from .settling import Stillness, are_few, hurried_step, loose_grains, total_height
from .vessels import Vessel
from .zones import Zone

# Speeds are in units of sqrt(g d), and a bed's speed is the root mean square over its grains.
_TERMINAL_SPEED = 3.0  # Drag holds falling grains to this speed, and stops rolling ones.
_SIDEWAYS_SPEED = 1.0  # This is the spread of the horizontal velocities that grains start with.
_LANDED_SPEED = 0.5  # Below this speed most grains have landed.
_READY_SPEED = 0.02  # Below this speed a bed can take another batch.
_MEAN_STEPS, _MIN_STEPS = 8, 10  # The speed is a running mean over so many steps, and means nothing at first.
_FALLING_TOLERANCE = 6e-4  # Overlap hardly matters until most grains have landed.
_HURRY_STEPS = 4  # The last grains that move are hurried once in so many steps.
_WEDGED_HALVINGS = 3  # Only grains that are wedged make the step controller halve the step this often.

# Times are in units of sqrt(d / g), and distances in mean diameters.
_STILL = 1e-3, 3.0  # The last batch has settled once no grain has gone further than this distance in this time.
_TREMBLING = 1e-2, 5.0  # This is enough for a bed that has stopped sinking, in which only the solver's noise is left.
_GRACE = 30.0  # A batch should have settled this long after its last grain could have landed.
_PERIOD = 10.0  # One that has not is checked at this period for whether it still sinks.
_MAX_IDLE_PERIODS = 10  # A bed that moves for more periods without sinking will never settle.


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
    """This rank's share of the grains whose positions the scene gives. They are held still while grains fall."""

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
    """The steps in which this batch should settle. Beyond them it must go on sinking to be waited for."""
    last: bool = False
    """True if no batch follows this one."""
    landed: bool = False
    speed: float = 0.0
    """The running mean of the bed's speed, in units of sqrt(g d)."""
    marked_step: int = 0
    """The step since which no grain has moved."""
    lowest: float | None = None
    """The least sum of the grains' heights that a check has found, in mean diameters."""
    idle_periods: int = 0
    """The number of checks in a row at which the bed had not sunk."""
    moving: int = 0
    """The number of grains that moved at the last check."""
    project_until: int = 0
    """The step until which overlap is projected away, because grains have been wedged."""
    loaded: bool = False
    """True once the earlier beds that are at rest are no longer held still."""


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
        earlier: EarlierBeds,
        multibody: MultibodySystem | None,
        stored: tuple[Stepper, PourProgress] | None = None,
    ) -> None:
        self._final, self._model, self._plan, self._multibody = final, model, plan, multibody
        self._world, self._speed_unit = model.world, math.sqrt(model.gravity * model.scales.mean)
        self.stillness, slow = Stillness(model), _READY_SPEED * self._speed_unit
        self._given = HeldGrains(model, plan.given, self._table_of, plan.sign, earlier, slow)
        if stored:
            self.stepper, self.progress = stored
            self._set_tolerance()
        else:
            self.progress = PourProgress([0] * len(plan.zones))
            self._begin_batch(self._given.copies(model), empty_cache(model))

    @property
    def fraction_done(self) -> float:
        """A rough measure of how far the pour has come, from 0 to 1."""
        share = self.progress.step / self.progress.max_steps
        share = share if share < 0.75 else 1 - 0.1875 / share  # It nears 1 however long the batch takes.
        batch_done = share / (1 if self.progress.last else 2)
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
        self._restart(bodies.joined(new, model.device.xp), cache)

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
        """Take one step, and return false once the last batch has settled. Raise `InputError` if it never will."""
        progress = self.progress
        progress.speed += (self._step() * (1 / self._speed_unit) - progress.speed) / _MEAN_STEPS
        progress.step += 1
        speed = progress.speed if progress.step > _MIN_STEPS else math.inf
        if (overtime := progress.step - progress.max_steps) >= 0 and overtime % self._steps(_PERIOD) == 0:
            self._check_sinking()
        if not progress.last:
            if speed < _READY_SPEED or progress.idle_periods or self._surplus_trickles(speed):
                self._begin_batch(*self._release())
        elif not progress.landed and speed < _LANDED_SPEED:
            progress.landed = True
            self._set_tolerance()
        elif speed < _READY_SPEED or progress.idle_periods:
            if progress.loaded or not self._given.resting:
                return not (self._has_settled() or self._only_trembles())
            self._load_earlier_beds()
        return True

    def _surplus_trickles(self, speed: float) -> bool:
        """Return whether a fill to a height has only loose grains still moving, which need not be waited for.

        They may go on rolling off a roof or a vehicle for a long time, and those above the height will be removed.
        """
        if speed > _LANDED_SPEED or any(zone.height is None for zone in self._plan.zones):
            return False
        return loose_grains(self._model, self.stepper.system.bodies, _READY_SPEED * self._speed_unit) is not None

    def _step(self) -> float:
        """Take one step, freeing any grains that are wedged, and return the bed's speed in m/s.

        Friction can lock two grains side by side between walls or held grains. Feedback cannot push their overlap out,
        and only raises their forces without end. Those forces are then dropped, and for a while overlap is projected
        away before feedback acts on it. That is not done throughout, since a projection has no friction.
        """
        progress = self.progress
        projecting = progress.step < progress.project_until
        hurried = progress.landed and progress.speed < _READY_SPEED and progress.step % _HURRY_STEPS == 0
        try:
            in_time = progress.step < progress.max_steps  # Later, a grain that is sped up may never come to rest.
            speed = (hurried_step(self.stepper, in_time) if hurried else self.stepper.step()).rms_speed
            wedged = self.stepper.state.controller.halvings >= _WEDGED_HALVINGS
        except SimulationError as error:
            if projecting or isinstance(error, NotFinite):
                raise
            speed, wedged = self._speed_unit, True
        if wedged:
            progress.project_until = progress.step + self._steps(_GRACE)
            self._restart(self._release()[0], empty_cache(self._model))
        if (wedged or projecting) and self.stepper.system.detected.depths.worst > 0:
            self.stepper.project(round(MANY_SWEEPS))
        return speed

    def _restart(self, bodies: Bodies, cache: WarmStartCache) -> None:
        self.stepper = Stepper(System(self._model, self._multibody, bodies, cache, self._model.dt))
        self._set_tolerance()

    def _steps(self, time: float) -> int:
        """Return the number of steps in a time that is given in units of sqrt(d / g)."""
        return math.ceil(time * self._model.scales.mean / self._speed_unit / self._model.dt)

    def _has_settled(self) -> bool:
        """Return whether every grain has now stayed where it is for long enough."""
        progress, bodies = self.progress, self.stepper.system.bodies
        distance, time = _TREMBLING if progress.idle_periods else _STILL
        if progress.step % _MEAN_STEPS:
            return False
        if self.stillness.largest_move(bodies) > distance:
            self.stillness.mark(bodies)
            progress.marked_step = progress.step
        return progress.step - progress.marked_step >= self._steps(time)

    def _only_trembles(self) -> bool:
        """Return true, with a warning, if the bed has stopped sinking and is as near to rest as the solver brings it.

        The longer that it has been waited for, the faster it may move.
        """
        progress = self.progress
        waited = (progress.idle_periods - 1) / (_MAX_IDLE_PERIODS - 1)
        if progress.speed >= waited * _READY_SPEED or (
            waited < 1 and are_few(progress.moving, self._model.scales.bodies)
        ):
            return False
        if self._world.rank == 0:
            words = "the poured bed has stopped sinking, but %s grains still tremble or creep; its speed is %.2g m/s"
            logging.getLogger("hpcgran").warning(words, f"{progress.moving:,}", progress.speed * self._speed_unit)
        return True

    def _check_sinking(self) -> None:
        """Count the periods in which the grains that move have got no lower, and give up after too many in a row.

        A bed that drains through a neck, or rolls down a shallow cone, is waited for however long it takes.
        """
        model, progress, vessels = self._model, self.progress, self._plan.vessels
        fast = _STILL[0] / _STILL[1] * self._speed_unit
        height, progress.moving = total_height(model, self.stepper.system.bodies, vessels, fast)
        if progress.lowest is None or height < progress.lowest - _STILL[0] * max(progress.moving, 1):
            progress.lowest, progress.idle_periods = height, 0
        else:
            progress.idle_periods += 1
        if progress.idle_periods > _MAX_IDLE_PERIODS:
            problem = f"after {progress.step * model.dt:.3g} s, {progress.moving:,} still move and get no lower"
            remedy = "check that the walls can hold them against gravity, or give positions or a file instead"
            raise self._plan.scene.input_error(vessels[0].key, f"the poured grains do not settle: {problem}; {remedy}")

    def _load_earlier_beds(self) -> None:
        """Let go of the earlier beds that are at rest, so that they settle under the new load before time 0."""
        self._restart(*self._given.free_resting(self._model, *self._release()))
        self.progress.loaded, self.progress.lowest, self.progress.idle_periods = True, None, 0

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
        bodies, cache = self._given.free_others(model, bodies, mirrored(model.device.xp, cache, plan.sign))
        by_height = any(zone.height is not None for zone in plan.zones)
        return bodies, cache, self._renumber(bodies, cache) if by_height else model.scales.bodies
