"""What stays constant while a scene runs, in the form that kernels read."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from hpcgran_decomposition import Periods, Shape, World

from hpcgran.backend import Device, Vec3
from hpcgran.collision.pairs import Surroundings
from hpcgran.collision.walls import tabulate
from hpcgran.scene import Scene
from hpcgran.state import Array

from .drives import Drives
from .forces import Medium, fastest_drag, grain_materials, medium_of, strongest_pull, usual_gravity

STEP_FACTOR = 0.05
"""The default step over sqrt(d / g). Longer steps slow a discharge by more than 5 %."""

STEP_TRAVEL = 0.25
"""The most diameters that the fastest grain at the start moves in a default step."""

_ROUND_STEPS = (6.25, 5.0, 4.0, 3.125, 2.5, 2.0, 1.25, 1.0)  # each divides a round interval between frames
_EARTH = 9.81
_STEP_DRAG = 0.1  # the most of its slip that drag takes from a grain in a default step


class Scales(NamedTuple):
    """Sizes of the bodies that a scene starts with. Tolerances follow these, never a fixed length."""

    bodies: int
    smallest: float
    """Diameter, in m."""
    mean: float
    largest: float
    fastest: float
    """m/s."""
    mass_unit: float
    """kg: the power of two nearest the mean mass."""


def default_step(scene: Scene, scales: Scales) -> float:
    """Never depends on the duration or the output, so those cannot change the motion."""
    names = grain_materials(scene)
    gravity = usual_gravity(scene, strongest_pull(scene, scales.smallest, names))
    limits = [STEP_FACTOR * math.sqrt(scales.smallest / (gravity or _EARTH))]
    limits += [drive.longest_step(limits[0], STEP_TRAVEL * scales.smallest) for drive in Drives(scene).each]
    limits += [STEP_TRAVEL * scales.smallest / scales.fastest] if scales.fastest else []
    limits += [_STEP_DRAG / rate] if (rate := fastest_drag(scene, scales.smallest, names)) else []
    limit = 1.05 * min(limits)
    decade = math.floor(math.log10(limit))
    return next((dt for step in _ROUND_STEPS if (dt := float(f"{step}e{decade}")) <= limit), 10.0**decade)


@dataclass(frozen=True)
class Model:
    device: Device
    world: World
    scene: Scene
    scales: Scales
    dt: float
    shape: Shape
    real: type
    periods: Periods
    surroundings: Surroundings
    outlets: Array
    """(k, 6) float64: the level, 1 if grains come from above or else -1, x, y, the radius, and 1 if grains leave
    there freely and for good."""
    medium: Medium
    pull: Vec3
    """m/s²: the strongest on a grain at rest, buoyancy and the fluid's flow included."""
    gravity: float
    """m/s²: what scales of time and speed follow."""
    drives: Drives

    @classmethod
    def build(cls, device: Device, world: World, scene: Scene, scales: Scales, shape: Shape) -> "Model":
        periods = scene.domain.periodic.spans
        x, y, z = (span[1] - span[0] if span and n == 1 else 0.0 for span, n in zip(periods, shape, strict=True))
        friction = np.array([material.friction for material in scene.materials.values()])
        walls = tabulate(device, [*scene.walls, *scene.gates], list(scene.materials))
        pull = strongest_pull(scene, scales.smallest, grain_materials(scene))
        outlets = [
            (each.level, each.inward, *each.centre, each.radius or math.inf, not (each.metered or each.return_to))
            for each in scene.outlets
        ]
        return cls(
            device,
            world,
            scene,
            scales,
            dt=scene.run.dt or default_step(scene, scales),
            shape=shape,
            real=np.float32 if scene.solver.precision == "single" else np.float64,
            periods=periods,
            surroundings=Surroundings(walls, device.xp.asarray(np.minimum.outer(friction, friction)), (x, y, z)),
            outlets=device.xp.asarray(np.array(outlets, float).reshape(-1, 6)),
            medium=medium_of(device, scene, scales.mass_unit),
            pull=pull,
            gravity=usual_gravity(scene, pull),
            drives=Drives(scene),
        )
