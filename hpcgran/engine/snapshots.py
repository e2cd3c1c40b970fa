"""A stepper's state as plain arrays and values, and back: for frames and checkpoints."""

import dataclasses

import numpy as np
from hpcgran_decomposition import Grid, World, wrap

from hpcgran.backend import Device
from hpcgran.bounds import bounding_box
from hpcgran.io.checkpoints import Checkpoint, Stored
from hpcgran.io.frames import Frame
from hpcgran.scene import Scene
from hpcgran.state import Bodies, Loads

from .grains import masses
from .model import Model, Scales
from .setup import check_limits, rank_grid
from .stepper import Memory, Stepper
from .system import System


def owned_frame(system: System, time: float, step: int) -> Frame:
    """This rank's bodies, in no particular order."""
    model, bodies = system.model, system.bodies
    present = model.device.xp.flatnonzero(bodies.outlet == 0)
    ids, material, radius, position, orientation, motion = (
        model.device.to_host(array.take(present, axis=0)) for array in bodies[:6]
    )
    wrap(position, model.periods)
    velocity, angular_velocity = motion[:, :3].astype(np.float64), motion[:, 4:7] / radius[:, None]
    mass = masses(model.scene, material, radius)
    return Frame(time, step, ids, position, orientation, velocity, angular_velocity, radius, mass, material)


def capture(stepper: Stepper) -> Checkpoint:
    """All that the next step depends on. Collective."""
    system = stepper.system
    model, bodies, loads = system.model, system.bodies, system.near.loads()
    order, starts = model.device.group(loads.body, bodies.size)
    arrays = bodies._asdict() | {"load_count": model.device.xp.diff(starts)}
    low, high = bounding_box(model.device, model.world, bodies.position)
    values = {
        "scales": model.scales._asdict(),
        "memory": dataclasses.asdict(stepper.memory),
        "cuts": system.near.grid.cuts,
        "extent": np.maximum(high - low, 0).tolist(),
    }
    forces = {"partner": loads.partner.take(order), "force": loads.force.take(order, axis=0)}
    on_host = ({name: model.device.to_host(array) for name, array in table.items()} for table in (arrays, forces))
    return Checkpoint(values, *on_host)


def restore(device: Device, world: World, scene: Scene, stored: Stored) -> Stepper:
    """On the ranks that wrote it, exactly the state that was captured. On others, an equal one. Collective."""
    values, arrays, forces = stored.checkpoint
    scales, grid = Scales(**values["scales"]), Grid(values["cuts"], scene.domain.periodic.spans)
    world.on_root(lambda: check_limits(scene, scales, world.size))
    same = stored.same_ranks and scene.domain.ranks in (None, grid.shape)
    shape = grid.shape if same else rank_grid(scene, scales, values["extent"], world.size)
    model, xp = Model.build(device, world, scene, scales, shape), device.xp
    bodies = Bodies(*(xp.asarray(arrays[name]) for name in Bodies._fields))
    body = np.repeat(np.arange(bodies.size, dtype=np.int32), arrays["load_count"])
    loads = Loads(*map(xp.asarray, (body, forces["partner"], forces["force"])))
    memory = Memory.from_dict(values["memory"])
    return Stepper(System(model, bodies, loads, model.dt / 2**memory.effort.halvings, grid if same else None), memory)
