"""Builds a stepper on its device, from a scene or from a checkpoint. Every function is collective."""

import dataclasses
from collections.abc import Callable

import numpy as np
from hpcgran_decomposition import World

from hpcgran.backend import Device
from hpcgran.errors import InputError
from hpcgran.filling.held_grains import EarlierBeds
from hpcgran.filling.pouring import FillPlan, Pouring, PourProgress, pouring_model
from hpcgran.grains.keyed_forces import attached
from hpcgran.grains.table import empty_cache, make_bodies
from hpcgran.interruptions import Deadline
from hpcgran.io.checkpoints import Stored
from hpcgran.io.folder import RunFolder
from hpcgran.model.model import Model, build_model
from hpcgran.scene import Scene
from hpcgran.setup.earlier_forces import earlier_beds
from hpcgran.setup.initial_assembly import initial_multibody
from hpcgran.setup.plan import Plan, plan
from hpcgran.step.stepper import Stepper
from hpcgran.step.system import System

from . import snapshots
from .devices import ProblemSize, choose_device
from .recorder import describe
from .watchdog import Watchdog


def _begin_pour(final: Model, filling: FillPlan, earlier: EarlierBeds, stored: Stored | None) -> Pouring:
    model = pouring_model(final, filling)
    if multibody := initial_multibody(model):
        multibody.freeze()
    if not stored:
        return Pouring(final, model, filling, earlier, multibody)
    progress = PourProgress(**stored.checkpoint.values["pouring"])
    stepper, columns = snapshots.restore_into(model, stored, multibody), stored.checkpoint.bodies
    pouring = Pouring(final, model, filling, earlier, multibody, (stepper, progress))
    ids = model.device.to_host((bodies := stepper.system.bodies).id)
    if "marked_pose" in columns and not model.world.any([not np.array_equal(ids, columns["id"])])[0]:
        pouring.stillness.mark(bodies, model.device.xp.asarray(columns["marked_pose"]))
    return pouring


def first_stepper(
    device: Device,
    world: World,
    scene: Scene,
    checked: Plan,
    watch: Callable[[Pouring], None],
    stored: Stored | None = None,
) -> Stepper:
    """Return the stepper at time 0. `watch` follows each step of any pour, and `stored` is a pour's checkpoint."""
    model = build_model(device, world, scene, checked.scales, checked.shape)
    multibody = initial_multibody(model)
    earlier = earlier_beds(model, multibody, checked.filling.given, checked.filling.first_ids)
    calming = 0.0
    if checked.filling.zones:
        pouring = _begin_pour(model, checked.filling, earlier, stored)
        while pouring.advance():
            watch(pouring)
        calming = pouring.stepper.state.controller.floor.calming
        bodies, cache, count = pouring.finish()
        model = build_model(device, world, scene, checked.scales._replace(bodies=count), checked.shape)
        multibody = initial_multibody(model)
    else:
        bodies = make_bodies(model, checked.filling.given)
        cache = attached(model, bodies, earlier.forces) if earlier.tables else empty_cache(model)
    del earlier
    stepper = Stepper(System(model, multibody, bodies, cache, model.dt))
    stepper.state.controller.floor.calming = calming  # A bed that needed these sweeps to rest still does.
    return stepper


def start(
    world: World,
    scene: Scene,
    wanted: str,
    earlier: str | None,
    folder: RunFolder | None,
    deadline: Deadline,
    on_pouring: Callable[[float], None],
) -> tuple[Stepper, str]:
    """Check a scene and pour its grains. Return the stepper, and the reason for the choice of device.

    `wanted` is the device that the user asked for, and `earlier` is that of a start that was cut short in `folder`.
    A pour is written to the folder only if it lasts long or is interrupted, so a refused scene leaves nothing behind.
    """
    checked = plan(scene, world.size, world)
    device, reason = choose_device(world, wanted, ProblemSize(checked.scales.bodies, scene.solver.precision), earlier)
    scene.run.dt, watchdog = checked.dt, Watchdog(world, device, deadline, folder.layout.name if folder else "")

    def watch(pouring: Pouring) -> None:
        on_pouring(pouring.fraction_done)
        interrupted, due = world.any(watchdog.check()) if folder else (False, False)
        if folder and (interrupted or due):
            folder.begin(scene, describe(device, world, checked.scales, checked.shape, checked.dt))
            checkpoint = snapshots.capture(pouring.stepper, pouring=dataclasses.asdict(pouring.progress))
            checkpoint.bodies.update(pouring.stillness.stored(pouring.stepper.system.bodies))
            folder.write_pour_checkpoint(checkpoint)
            watchdog.checkpointed()
        if interrupted:
            raise watchdog.stopped("while pouring")

    stored = folder.read_pour_checkpoint() if folder and earlier else None
    try:
        stepper = first_stepper(device, world, scene, checked, watch, stored)
    except InputError:
        if folder:
            folder.remove_pour_checkpoint()
        raise
    if checked.filling.zones:
        on_pouring(1.0)
    return stepper, reason


def restart(world: World, scene: Scene, wanted: str, earlier: str, stored: Stored) -> tuple[Stepper, str]:
    """Return the stepper that a checkpoint holds, and the reason for the choice of device."""
    problem_size = ProblemSize(int(world.total(len(stored.checkpoint.bodies["id"]))), scene.solver.precision)
    device, reason = choose_device(world, wanted, problem_size, earlier)
    stepper = snapshots.restore(device, world, scene, stored)
    stepper.stopwatch.add(stored.checkpoint.values["seconds"])
    return stepper, reason
