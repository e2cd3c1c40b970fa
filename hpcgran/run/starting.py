"""From a scene, or from a checkpoint, to a stepper on its device."""

from collections.abc import Callable

from hpcgran_decomposition import World

from hpcgran.backend import Device
from hpcgran.errors import InputError
from hpcgran.filling.pouring import Pouring
from hpcgran.grains.table import empty_cache, make_bodies
from hpcgran.interruptions import Deadline
from hpcgran.io.checkpoints import Stored
from hpcgran.io.folder import RunFolder
from hpcgran.model.model import Model
from hpcgran.scene import Scene
from hpcgran.setup.initial_assembly import assemble
from hpcgran.setup.plan import Plan, plan
from hpcgran.step.stepper import Stepper
from hpcgran.step.systems import new_system

from . import snapshots
from .devices import Need, choose_device
from .recorder import describe
from .watchdog import Watchdog


def first_stepper(
    device: Device,
    world: World,
    scene: Scene,
    checked: Plan,
    watch: Callable[[Pouring], None],
    stored: Stored | None = None,
) -> Stepper:
    """The state at time 0. `watch` follows each step of any pour, and `stored` is a checkpoint of one. Collective."""
    model = Model.build(device, world, scene, checked.scales, checked.shape)
    if checked.zones:
        pouring = Pouring(model, checked, stored)
        while pouring.advance():
            watch(pouring)
        bodies, forces, count = pouring.finish()
        model = Model.build(device, world, scene, checked.scales._replace(bodies=count), checked.shape)
    else:
        bodies, forces = make_bodies(model, checked.placed), empty_cache(model)
    return Stepper.starting(new_system(model, assemble(model) if scene.has_bodies else None, bodies, forces, model.dt))


def start(
    world: World,
    scene: Scene,
    wanted: str,
    earlier: str | None,
    folder: RunFolder | None,
    deadline: Deadline,
    on_pouring: Callable[[float], None],
) -> tuple[Stepper, str]:
    """And why it is on its device. `earlier` is the device of a start that was cut short in `folder`.

    A pour is written to the folder only if it lasts long or is interrupted, so a refused scene leaves nothing.
    """
    checked = plan(scene, world.size, world)
    device, reason = choose_device(world, wanted, Need(checked.scales.bodies, scene.solver.precision), earlier)
    scene.run.dt, watchdog = checked.dt, Watchdog(world, device, deadline, folder.layout.name if folder else "")

    def watch(pouring: Pouring) -> None:
        on_pouring(pouring.share)
        interrupted, due = world.any(watchdog.look()) if folder else (False, False)
        if folder and (interrupted or due):
            folder.begin(scene, describe(device, world, checked.scales, checked.shape, checked.dt))
            folder.add_pouring(pouring.capture())
            watchdog.checkpointed()
        if interrupted:
            raise watchdog.stopped("while pouring")

    stored = folder.pouring_checkpoint() if folder and earlier else None
    try:
        stepper = first_stepper(device, world, scene, checked, watch, stored)
    except InputError:
        if folder:
            folder.drop_pouring()
        raise
    if checked.zones:
        on_pouring(1.0)
    return stepper, reason


def restart(world: World, scene: Scene, wanted: str, earlier: str, stored: Stored) -> tuple[Stepper, str]:
    """And why it is on its device. Collective."""
    need = Need(int(world.total(len(stored.checkpoint.bodies["id"]))), scene.solver.precision)
    device, reason = choose_device(world, wanted, need, earlier)
    stepper = snapshots.restore(device, world, scene, stored)
    stepper.watch.seconds.update(stored.checkpoint.values["seconds"])
    return stepper, reason
