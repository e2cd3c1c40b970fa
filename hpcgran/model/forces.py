"""The forces on a grain besides those of its contacts: gravity, buoyancy and drag."""

import math
from typing import Any, NamedTuple

import numpy as np

from hpcgran.backend import Device, Vec3, inlined
from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.scene import Body, Scene
from hpcgran.state import Array, Bodies

_MIN_WEIGHT = 0.1
"""The fraction of gravity that scales of time and speed assume for grains that are nearly neutrally buoyant."""


@inlined
def sphere_mass(density: Any, radius: Any) -> Any:
    """Return the mass of a sphere, in kg. It serves both kernels and NumPy arrays."""
    return density * (4 / 3 * math.pi) * radius * radius * radius


def densities(scene: Scene) -> Any:
    """Return the density of each of a scene's materials, in kg/m³."""
    return np.array([material.density for material in scene.materials.values()])


def mass_of(scene: Scene, body: Body) -> float:
    """Return the mass of a named body, in kg."""
    solid = catalogue_of(scene).of(body).solid
    return body.mass or scene.materials[body.material or ""].density * (solid.volume if solid else 0.0)


class Medium(NamedTuple):
    """Gravity and the fluid, in the form that kernels read."""

    weight: Array
    """The acceleration of gravity less buoyancy, (materials, 3) float64, in m/s²."""
    flow: Vec3
    """The velocity of the fluid, in m/s."""
    drag: float
    """The coefficient of linear drag, in mass units per second."""
    drag_per_radius: float
    """The coefficient of Stokes drag for each metre of radius, in mass units per second."""
    damping: float
    """The rate at which every velocity decays, whatever the mass, in 1/s."""


def _weights(scene: Scene) -> Any:
    return np.outer(1 - scene.fluid.density / densities(scene), scene.run.gravity)


def medium_of(device: Device, scene: Scene, mass_unit: float, damping: float) -> Medium:
    """Return a scene's medium on a device. `mass_unit` is in kg, and `damping` is in 1/s."""
    fluid = scene.fluid
    drags = fluid.drag / mass_unit, 6 * math.pi * fluid.viscosity / mass_unit
    return Medium(device.xp.asarray(_weights(scene)), Vec3(*fluid.velocity), *drags, damping)


@inlined
def drag_rate(medium: Medium, bodies: Bodies, i: int) -> float:
    """Return the rate, in 1/s, at which drag slows body i relative to the fluid. It slows spin at the same rate."""
    return (medium.drag + medium.drag_per_radius * bodies.radius[i]) * bodies.motion[i, 3] + medium.damping


def fastest_drag(scene: Scene, diameter: float, names: list[str]) -> float:
    """Return the largest drag rate, in 1/s, of grains that have one of these materials and at least this diameter."""
    lightest = sphere_mass(min((scene.materials[name].density for name in names), default=math.inf), diameter / 2)
    return (scene.fluid.drag + 3 * math.pi * scene.fluid.viscosity * diameter) / lightest


def grain_materials(scene: Scene) -> list[str]:
    """Return the name of the material of each table of grains, and of each inlet that has one."""
    return [grains.material for grains in scene.grains] + [inlet.material for inlet in scene.inlets if inlet.material]


def largest_acceleration(scene: Scene, diameter: float, names: list[str]) -> Vec3:
    """Return the largest acceleration, in m/s², of a grain at rest with this diameter and one of these materials."""
    weights, flow = dict(zip(scene.materials, _weights(scene), strict=True)), scene.fluid.velocity
    accelerations = (weights[name] + np.multiply(flow, fastest_drag(scene, diameter, [name])) for name in names)
    return Vec3(*max(accelerations, key=np.linalg.norm, default=np.array(scene.run.gravity)).tolist())


def reference_gravity(scene: Scene, acceleration: Vec3) -> float:
    """Return the acceleration, in m/s², that scales of time and speed follow, given the grains' largest one."""
    return max(math.hypot(*acceleration), _MIN_WEIGHT * math.hypot(*scene.run.gravity))
