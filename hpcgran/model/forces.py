"""What acts on a grain besides its contacts: gravity, buoyancy and drag."""

import math
from typing import Any, NamedTuple

import numpy as np

from hpcgran.backend import Device, Vec3, inlined
from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.scene import Body, Scene
from hpcgran.state import Array, Bodies

_LEAST_WEIGHT = 0.1  # of gravity: what scales of time and speed assume of grains that nearly hover


@inlined
def sphere_mass(density: Any, radius: Any) -> Any:
    return density * (4 / 3 * math.pi) * radius * radius * radius


def densities(scene: Scene) -> Any:
    return np.array([material.density for material in scene.materials.values()])


def mass_of(scene: Scene, body: Body) -> float:
    """Return the mass of a named body, in kg."""
    solid = catalogue_of(scene).of(body).solid
    return body.mass or scene.materials[body.material or ""].density * (solid.volume if solid else 0.0)


class Medium(NamedTuple):
    weight: Array
    """(materials, 3) float64, m/s²: gravity less buoyancy."""
    flow: Vec3
    drag: float
    """Mass units a second."""
    drag_per_radius: float
    damping: float
    """1/s: the share of every velocity that is lost, whatever the mass."""


def _weights(scene: Scene) -> Any:
    return np.outer(1 - scene.fluid.density / densities(scene), scene.run.gravity)


def medium_of(device: Device, scene: Scene, mass_unit: float, damping: float) -> Medium:
    fluid = scene.fluid
    drags = fluid.drag / mass_unit, 6 * math.pi * fluid.viscosity / mass_unit
    return Medium(device.xp.asarray(_weights(scene)), Vec3(*fluid.velocity), *drags, damping)


@inlined
def drag_rate(medium: Medium, bodies: Bodies, i: int) -> float:
    """1/s. Spin is slowed at the same rate."""
    return (medium.drag + medium.drag_per_radius * bodies.radius[i]) * bodies.motion[i, 3] + medium.damping


def fastest_drag(scene: Scene, diameter: float, names: list[str]) -> float:
    """The largest rate, in 1/s, for grains of these materials and of no smaller diameter."""
    lightest = sphere_mass(min((scene.materials[name].density for name in names), default=math.inf), diameter / 2)
    return (scene.fluid.drag + 3 * math.pi * scene.fluid.viscosity * diameter) / lightest


def grain_materials(scene: Scene) -> list[str]:
    return [grains.material for grains in scene.grains] + [inlet.material for inlet in scene.inlets if inlet.material]


def largest_acceleration(scene: Scene, diameter: float, names: list[str]) -> Vec3:
    """The largest acceleration of a grain at rest, among these materials."""
    weights = dict(zip(scene.materials, _weights(scene), strict=True))
    pulls = (weights[name] + np.multiply(scene.fluid.velocity, fastest_drag(scene, diameter, [name])) for name in names)
    return Vec3(*max(pulls, key=np.linalg.norm, default=np.array(scene.run.gravity)).tolist())


def reference_gravity(scene: Scene, pull: Vec3) -> float:
    """The acceleration that scales of time and speed follow."""
    return max(math.hypot(*pull), _LEAST_WEIGHT * math.hypot(*scene.run.gravity))
