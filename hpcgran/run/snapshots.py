"""Turns a stepper's state into the plain arrays and values of a checkpoint, and back. All of it is collective."""

import dataclasses
from typing import Any

import numpy as np
from hpcgran_decomposition import Grid, World

from hpcgran.backend import Device
from hpcgran.bounds import bounding_box
from hpcgran.collision.pairs import sort_cached
from hpcgran.grains.pipeline import ListLayout
from hpcgran.grains.table import empty_cache
from hpcgran.io.checkpoints import Checkpoint, Stored
from hpcgran.model.model import Model, build_model
from hpcgran.model.scales import Scales
from hpcgran.multibody.system import MultibodySystem
from hpcgran.scene import Scene
from hpcgran.scene.editing import to_toml_data
from hpcgran.setup.limits import check_limits
from hpcgran.setup.plan import rank_grid
from hpcgran.state import Bodies, CachedForces
from hpcgran.step.clock import Clock
from hpcgran.step.records import StepperState
from hpcgran.step.stepper import TICKS, Stepper
from hpcgran.step.system import System


def capture(stepper: Stepper, **extra: Any) -> Checkpoint:
    """Return all that the next step depends on, with any `extra` values that the caller wants stored."""
    system = stepper.system
    model, bodies, multibody, (spheres, points) = system.model, system.bodies, system.multibody, system.cache()
    device, xp, layout = model.device, model.device.xp, system.grains and system.grains.layout
    counts, partners, force = xp.zeros(bodies.size, "int32"), spheres.partner, spheres.force
    if len(spheres.body):
        starts, partners, force = sort_cached(device, spheres, bodies.size)
        counts = xp.diff(starts)
    order, point_starts = device.group(points.body, bodies.size)
    low, high = bounding_box(device, model.world, bodies.position)
    values = {
        "scales": model.scales._asdict(),
        "stepper": dataclasses.asdict(stepper.state),
        "clock": dataclasses.asdict(stepper.clock),
        "cuts": layout.grid.cuts if layout else [[], [], []],
        "allowance": layout.walls if layout else [],
        "extent": np.maximum(high - low, 0).tolist(),
        "sphere_pipeline": model.sphere_pipeline,
        "steered": to_toml_data(multibody.controls.steered) if multibody else {},
    }
    tables = (
        bodies._asdict() | {"sphere_contacts": counts, "manifold_points": xp.diff(point_starts)},
        {"partner": partners[: len(spheres.body)], "force": force[1:]},
        {"partner": points.partner.take(order), "force": points.force.take(order, axis=0)},
    )
    on_host = ({name: device.to_host(array) for name, array in table.items()} for table in tables)
    return Checkpoint._make((values | extra, *on_host, multibody.arrays() if multibody else {}))


def _attached(model: Model, counts: Any, table: dict[str, Any]) -> CachedForces:
    body = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    return CachedForces(*map(model.device.xp.asarray, (body, table["partner"], table["force"])))


def restore_into(model: Model, stored: Stored, multibody: MultibodySystem | None) -> Stepper:
    """Return the stored stepper, for a model and its multibody system.

    On the ranks and grid that wrote it, the state is exactly the one that was captured. On others it is an equal one.
    """
    (values, arrays, spheres, points, named), xp = stored.checkpoint, model.device.xp
    layout = ListLayout(Grid(values["cuts"], model.periods), values["allowance"])
    same_grid = stored.same_ranks and layout.grid.shape == model.rank_grid
    bodies, cache = Bodies(*(xp.asarray(arrays[name]) for name in Bodies._fields)), empty_cache(model)
    if model.sphere_pipeline:  # A change of contact law on resuming may leave no use for one of the two caches.
        cache = cache._replace(spheres=_attached(model, arrays["sphere_contacts"], spheres))
    if model.caches_points and points:
        cache = cache._replace(points=_attached(model, arrays["manifold_points"], points))
    if multibody:
        multibody.restore(named)
        for name, laws in values["steered"].items():
            multibody.controls.steer(name, laws)
    state, clock = StepperState.from_dict(values["stepper"]), Clock(**values["clock"]).with_step(model.dt)
    if values["sphere_pipeline"] != model.sphere_pipeline:
        state = dataclasses.replace(state, newly_placed=True)
    h, time = model.dt / 2**state.halvings, clock.at(state.ticks / TICKS)
    return Stepper(System(model, multibody, bodies, cache, h, time, layout if same_grid else None), state, clock)


def restore(device: Device, world: World, scene: Scene, stored: Stored) -> Stepper:
    """Return the stored stepper of a scene, on the checkpoint's own grid of ranks if that is possible."""
    values = stored.checkpoint.values
    scales, shape = Scales(**values["scales"]), Grid(values["cuts"]).shape
    world.on_root(lambda: check_limits(scene, scales, world.size))
    if not (stored.same_ranks and scene.has_grains and scene.domain.ranks in (None, shape)):
        shape = rank_grid(scene, scales, values["extent"], world.size)
    model = build_model(device, world, scene, scales, shape)
    return restore_into(model, stored, MultibodySystem(model) if scene.has_bodies else None)
