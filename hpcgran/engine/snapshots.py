"""A stepper's state as plain arrays and values, and back, for checkpoints."""

import dataclasses

import numpy as np
from hpcgran_decomposition import Grid, World

from hpcgran.backend import Device
from hpcgran.bounds import bounding_box
from hpcgran.collision.pairs import sort_loads
from hpcgran.io.checkpoints import Checkpoint, Stored
from hpcgran.scene import Scene
from hpcgran.state import Bodies, Loads

from .clock import Clock
from .model import Model, Scales
from .neighbourhood import Listing
from .plan import check_limits, rank_grid
from .stepper import TICKS, Memory, Stepper
from .system import System


def capture(stepper: Stepper) -> Checkpoint:
    """All that the next step depends on. Collective."""
    system = stepper.system
    model, bodies, loads = system.model, system.bodies, system.near.loads()
    starts, partners, force = sort_loads(model.device, loads, bodies.size)
    arrays = bodies._asdict() | {"load_count": model.device.xp.diff(starts)}
    low, high = bounding_box(model.device, model.world, bodies.position)
    values = {
        "scales": model.scales._asdict(),
        "memory": dataclasses.asdict(stepper.memory),
        "clock": dataclasses.asdict(stepper.clock),
        "cuts": system.near.listing.grid.cuts,
        "allowance": system.near.listing.walls,
        "extent": np.maximum(high - low, 0).tolist(),
    }
    forces = {"partner": partners[: len(loads.body)], "force": force[1:]}
    on_host = ({name: model.device.to_host(array) for name, array in table.items()} for table in (arrays, forces))
    return Checkpoint(values, *on_host)


def restore_into(model: Model, stored: Stored) -> Stepper:
    """On the ranks and grid that wrote it, exactly the state that was captured. Otherwise an equal one. Collective."""
    (values, arrays, forces), xp = stored.checkpoint, model.device.xp
    listing = Listing(Grid(values["cuts"], model.periods), values["allowance"])
    same = stored.same_ranks and listing.grid.shape == model.shape
    bodies = Bodies(*(xp.asarray(arrays[name]) for name in Bodies._fields))
    body = np.repeat(np.arange(bodies.size, dtype=np.int32), arrays["load_count"])
    loads = Loads(*map(xp.asarray, (body, forces["partner"], forces["force"])))
    memory, clock = Memory.from_dict(values["memory"]), Clock(**values["clock"]).with_step(model.dt)
    h, time = model.dt / 2**memory.effort.halvings, clock.at(memory.ticks / TICKS)
    return Stepper(System(model, bodies, loads, h, time, listing if same else None), memory, clock)


def restore(device: Device, world: World, scene: Scene, stored: Stored) -> Stepper:
    """It keeps the checkpoint's grid of ranks if it can. Collective."""
    values = stored.checkpoint.values
    scales, shape = Scales(**values["scales"]), Grid(values["cuts"]).shape
    world.on_root(lambda: check_limits(scene, scales, world.size))
    if not (stored.same_ranks and scene.domain.ranks in (None, shape)):
        shape = rank_grid(scene, scales, values["extent"], world.size)
    return restore_into(Model.build(device, world, scene, scales, shape), stored)
