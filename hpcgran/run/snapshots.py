"""A stepper's state as plain arrays and values, and back, for checkpoints."""

import dataclasses
from typing import Any

import numpy as np
from hpcgran_decomposition import Grid, World

from hpcgran.backend import Device
from hpcgran.bounds import bounding_box
from hpcgran.collision.pairs import sort_cached
from hpcgran.grains.pipeline import Listing
from hpcgran.grains.table import empty_cache
from hpcgran.io.checkpoints import Checkpoint, Stored
from hpcgran.model.model import Model, Scales
from hpcgran.multibody.controls import steer
from hpcgran.multibody.system import MultibodySystem
from hpcgran.scene import Scene
from hpcgran.scene.editing import plain
from hpcgran.setup.plan import check_limits, rank_grid
from hpcgran.state import Bodies, CachedForces
from hpcgran.step.clock import Clock
from hpcgran.step.stepper import TICKS, Stepper, StepperState
from hpcgran.step.systems import new_system


def capture(stepper: Stepper) -> Checkpoint:
    """All that the next step depends on. Collective."""
    system = stepper.system
    model, bodies, machine, (loads, traces) = system.model, system.bodies, system.machine, system.forces()
    device, xp, listing = model.device, model.device.xp, system.near and system.near.listing
    starts, partners, force = (
        sort_cached(device, loads, bodies.size) if len(loads.body) else (None, loads.partner, loads.force)
    )
    order, trace_starts = device.group(traces.body, bodies.size)
    counts = xp.zeros(bodies.size, "int32") if starts is None else xp.diff(starts)
    arrays = bodies._asdict() | {"load_count": counts, "trace_count": xp.diff(trace_starts)}
    low, high = bounding_box(model.device, model.world, bodies.position)
    values = {
        "scales": model.scales._asdict(),
        "memory": dataclasses.asdict(stepper.memory),
        "clock": dataclasses.asdict(stepper.clock),
        "cuts": listing.grid.cuts if listing else [[], [], []],
        "allowance": listing.walls if listing else [],
        "extent": np.maximum(high - low, 0).tolist(),
        "plain": model.plain,
        "steered": plain(machine.steered) if machine else {},
    }
    forces = {"partner": partners[: len(loads.body)], "force": force[1:]}
    others = {"partner": traces.partner.take(order), "force": traces.force.take(order, axis=0)}
    on_host = ({name: device.to_host(array) for name, array in table.items()} for table in (arrays, forces, others))
    return Checkpoint._make((values, *on_host, machine.arrays() if machine else {}))


def _attached(model: Model, counts: Any, table: dict[str, Any]) -> CachedForces:
    body = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return CachedForces(*map(model.device.xp.asarray, (body, table["partner"], table["force"])))


def restore_into(model: Model, stored: Stored, machine: MultibodySystem | None) -> Stepper:
    """On the ranks and grid that wrote it, exactly the state that was captured. Otherwise an equal one. Collective."""
    (values, arrays, loads, traces, named), xp = stored.checkpoint, model.device.xp
    listing = Listing(Grid(values["cuts"], model.periods), values["allowance"])
    same = stored.same_ranks and listing.grid.shape == model.shape
    bodies, forces = Bodies(*(xp.asarray(arrays[name]) for name in Bodies._fields)), empty_cache(model)
    if model.uses[0]:  # a change of law on resuming may leave no use for some
        forces = forces._replace(loads=_attached(model, arrays["load_count"], loads))
    if model.uses[1] and traces:
        forces = forces._replace(traces=_attached(model, arrays["trace_count"], traces))
    if machine:
        machine.restore(named)
        for name, laws in values["steered"].items():
            steer(machine, name, laws)
    memory, clock = StepperState.from_dict(values["memory"]), Clock(**values["clock"]).with_step(model.dt)
    h, time = model.dt / 2**memory.effort.halvings, clock.at(memory.ticks / TICKS)
    system = new_system(model, machine, bodies, forces, h, time, listing if same else None)
    memory.disturbed |= values["plain"] != model.plain
    return Stepper(system, memory, clock)


def restore(device: Device, world: World, scene: Scene, stored: Stored) -> Stepper:
    """It keeps the checkpoint's grid of ranks if it can. Collective."""
    values = stored.checkpoint.values
    scales, shape = Scales(**values["scales"]), Grid(values["cuts"]).shape
    world.on_root(lambda: check_limits(scene, scales, world.size))
    if not (stored.same_ranks and scene.has_grains and scene.domain.ranks in (None, shape)):
        shape = rank_grid(scene, scales, values["extent"], world.size)
    model = Model.build(device, world, scene, scales, shape)
    return restore_into(model, stored, MultibodySystem(model) if scene.has_bodies else None)
