"""What stays constant while a scene runs, in the form that kernels read."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from hpcgran_decomposition import Periods, Shape, World

from hpcgran.backend import Device
from hpcgran.collision.pairs import Surroundings
from hpcgran.collision.walls import tabulate
from hpcgran.scene import Scene
from hpcgran.state import Array

STEP_FACTOR = 0.05
"""The default step over sqrt(d / g). Longer steps slow a discharge by more than 5 %."""

STEP_TRAVEL = 0.25
"""The most diameters that the fastest grain at the start moves in a default step."""

_ROUND_STEPS = (6.25, 5.0, 4.0, 3.125, 2.5, 2.0, 1.25, 1.0)  # each divides a round interval between frames
_EARTH = 9.81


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
    gravity = math.hypot(*scene.run.gravity)
    limits = [STEP_FACTOR * math.sqrt(scales.smallest / gravity)] if gravity else []
    limits += [STEP_TRAVEL * scales.smallest / scales.fastest] if scales.fastest else []
    if not gravity:
        limits.append(STEP_FACTOR * math.sqrt(scales.smallest / _EARTH))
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
    """(k,) float64: the height of each."""

    @classmethod
    def build(cls, device: Device, world: World, scene: Scene, scales: Scales, shape: Shape) -> "Model":
        periods = scene.domain.periodic.spans
        x, y, z = (span[1] - span[0] if span and n == 1 else 0.0 for span, n in zip(periods, shape, strict=True))
        friction = np.array([material.friction for material in scene.materials.values()])
        walls = tabulate(device, scene.walls, list(scene.materials))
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
            outlets=device.xp.asarray([outlet.below for outlet in scene.outlets], "float64"),
        )
