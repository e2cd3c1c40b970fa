"""Lets scattered grains fall and come to rest, with the outlets shut, before time 0."""

import math
from collections.abc import Callable

import numpy as np

from hpcgran.scene import Solver
from hpcgran.state import Bodies, Loads

from .grains import Spheres, make_bodies, no_loads
from .model import Model
from .scattering import too_many
from .stepper import Memory, Stepper
from .system import System
from .vessels import Vessel

_TERMINAL = 3.0  # in sqrt(g d): drag holds falling grains to this speed, and stops rolling ones
_STIR = 1.0  # in sqrt(g d): the spread of the sideways speeds that grains start with
_FALLING_TOLERANCE = 6e-4  # overlap hardly matters until most grains have landed
_LANDED = 0.5  # in sqrt(g d): the root mean square speed by then
_REST = 0.002  # in sqrt(g d): the root mean square speed of a settled bed
_GRACE = 30.0  # in sqrt(d / g): after the last grain could have landed, stop waiting for a creeping bed
_LEAST_STEPS = 10


def _pouring_model(model: Model, vessels: list[Vessel]) -> Model:
    """The props come after the scene's own walls, so those keep their forces afterwards."""
    scene, settings = model.scene, model.scene.solver
    changes = {
        "walls": [*scene.walls, *(prop for vessel in vessels for prop in vessel.props)],
        "outlets": [],
        "solver": Solver(precision=settings.precision, overlap_tolerance=settings.overlap_tolerance),
        "run": scene.run.model_copy(update={"dt": None}),
    }
    scales = model.scales._replace(fastest=0.0)
    return Model.build(model.device, model.world, scene.model_copy(update=changes), scales, model.shape)


def _check_fit(model: Model, bodies: Bodies, vessels: list[Vessel], first_ids: list[int]) -> None:
    position, ids = model.device.to_host(bodies.position), model.device.to_host(bodies.id)
    fill = np.array([grains.fill or "" for grains in model.scene.grains])[np.searchsorted(first_ids, ids, "right") - 1]
    for vessel in vessels:
        own = position[fill == vessel.name]
        inside, total = model.world.sum([np.sum(vessel.holds(own) & (own[:, 2] <= vessel.top)), len(own)])
        if inside < total:
            raise too_many(model.scene, vessel, f"only {inside:,}")


def _stirred(model: Model, loose: Spheres, placed: Spheres, speed: float) -> Bodies:
    stir = np.random.default_rng([model.scene.run.seed, 1]).normal(size=loose.position.shape) * (speed, speed, 0)
    bodies = make_bodies(model, Spheres.joined([loose._replace(velocity=stir), placed]))
    bodies.motion[len(loose.id) :] = 0  # infinite mass holds the placed grains still
    return bodies


def pour(
    model: Model,
    loose: Spheres,
    placed: Spheres,
    vessels: list[Vessel],
    first_ids: list[int],
    progress: Callable[[float], None],
) -> tuple[Bodies, Loads]:
    """All bodies, with `loose` settled around `placed`, and the forces that hold them up. Collective."""
    pouring, xp = _pouring_model(model, vessels), model.device.xp
    gravity, diameter = math.hypot(*model.scene.run.gravity), model.scales.mean
    unit = math.sqrt(gravity * diameter)
    height = float(model.world.max(loose.position[:, 2].max(initial=-np.inf))) - min(each.bottom for each in vessels)
    steps = (height / (_TERMINAL * unit) + _GRACE * diameter / unit) / pouring.dt

    settings, tolerance = pouring.scene.solver, pouring.scene.solver.overlap_tolerance
    settings.overlap_tolerance = max(tolerance, _FALLING_TOLERANCE)
    system = System(pouring, _stirred(pouring, loose, placed, _STIR * unit), no_loads(pouring), pouring.dt)
    system.drag = gravity / (_TERMINAL * unit)
    stepper = Stepper(system, Memory([]))
    for step in range(math.ceil(steps)):
        stepper.step()
        progress(step / steps)
        speed = stepper.memory.effort.sway.speed if step > _LEAST_STEPS else math.inf
        if settings.overlap_tolerance > tolerance and speed < _LANDED:
            settings.overlap_tolerance = tolerance
            system.set_step(system.h)
        elif speed < _REST:
            break
    progress(1.0)

    bodies, loads = system.bodies, system.near.loads()
    del system, stepper
    _check_fit(pouring, bodies, vessels, first_ids)
    bodies.motion[:, :3] = bodies.motion[:, 4:7] = 0
    bodies.outlet[bodies.motion[:, 3] == 0] = -1  # the held copies leave, and the real ones join
    return Bodies(*map(xp.concatenate, zip(bodies, make_bodies(model, placed), strict=True))), loads
