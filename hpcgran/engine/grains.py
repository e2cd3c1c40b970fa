"""From a scene's grain tables to spheres on the host, and from those to bodies."""

import math
from typing import Any, NamedTuple

import numpy as np

from hpcgran.backend import ROW
from hpcgran.errors import InputError
from hpcgran.scene import Grains, Scene
from hpcgran.scene.bed_file import read_bed
from hpcgran.scene.parts import LARGEST_DIAMETER, SMALLEST_DIAMETER
from hpcgran.state import Bodies, Loads

from .integration import ENVELOPE
from .model import Model, Scales

INERTIA = 0.4  # of a solid sphere, over m r²


class Spheres(NamedTuple):
    """In SI units, one row each."""

    id: Any
    material: Any
    radius: Any
    position: Any
    velocity: Any
    angular_velocity: Any

    @classmethod
    def at_rest(cls, ids: Any, material: int, radius: Any, position: Any) -> "Spheres":
        count = len(ids)
        still = np.broadcast_to(0.0, (count, 3))
        return cls(ids, np.full(count, material, np.int32), np.full(count, radius, float), position, still, still)

    @classmethod
    def joined(cls, parts: list["Spheres"]) -> "Spheres":
        if len(parts := [part for part in parts if len(part.id)]) == 1:
            return parts[0]
        empty = cls.at_rest(np.arange(0), 0, 0.0, np.zeros((0, 3)))
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))


def masses(scene: Scene, material: Any, radius: Any) -> Any:
    """kg."""
    density = np.array([each.density for each in scene.materials.values()])
    return density[material] * (4 / 3 * math.pi) * radius**3


def _from_file(scene: Scene, number: int, grains: Grains) -> tuple[Any, ...]:
    assert grains.file is not None
    try:
        columns = read_bed(grains.file)
    except InputError as error:
        raise scene.refusal(f"grains[{number}].file", str(error)) from None
    sizes = [columns[name] * factor for name, factor in (("diameter", 1), ("radius", 2)) if name in columns]
    sizes += [grains.diameter] if grains.diameter else []
    key = f"grains[{number}].diameter"
    if not sizes:
        raise scene.refusal(key, f"is missing; add it, or a diameter column to {grains.file.name}")
    if not all(np.allclose(size, sizes[0], rtol=1e-6, atol=0) for size in sizes):
        raise scene.refusal(key, f"disagrees with the sizes in {grains.file.name}; give the size in one place")
    if not np.all((sizes[0] >= SMALLEST_DIAMETER) & (sizes[0] <= LARGEST_DIAMETER)):
        problem = f"{grains.file.name} has a size outside {SMALLEST_DIAMETER:g} to {LARGEST_DIAMETER:g} m; correct it"
        raise scene.refusal(f"grains[{number}].file", problem)
    vectors = [
        np.stack([columns[prefix + axis] for axis in "xyz"], axis=1) if prefix + "x" in columns else None
        for prefix in ("", "v", "w")
    ]
    return sizes[0], *vectors


def read_grains(scene: Scene) -> tuple[Spheres, list[int]]:
    """The spheres whose places are given, and the first id of every table, then the total."""
    parts, first_ids = [], [0]
    for number, grains in enumerate(scene.grains):
        if grains.count is not None:
            first_ids.append(first_ids[-1] + grains.count)
            continue
        given = grains.diameter, grains.positions, grains.velocities, grains.angular_velocities
        diameter, position, *speeds = _from_file(scene, number, grains) if grains.file else given
        first_ids.append(first_ids[-1] + len(position))
        material = list(scene.materials).index(grains.material)
        still = Spheres.at_rest(np.arange(*first_ids[-2:]), material, diameter / 2, position)
        velocity, spin = (still.velocity if rows is None else rows for rows in speeds)
        parts.append(still._replace(velocity=velocity, angular_velocity=spin))
    return Spheres.joined(parts), first_ids


def measure(scene: Scene, placed: Spheres) -> Scales:
    """The scales of the placed spheres and of those still to be poured."""
    poured = [(grains.count, grains.diameter or 0.0, grains.material) for grains in scene.grains if grains.count]
    weight = np.concatenate([np.ones(len(placed.id)), [count for count, _, _ in poured]])
    radius = np.concatenate([placed.radius, [diameter / 2 for _, diameter, _ in poured]])
    material = np.concatenate([placed.material, [list(scene.materials).index(name) for _, _, name in poured]])
    if not len(radius):
        raise scene.refusal("grains", "there is nothing to simulate; give at least one position")
    mean_mass = np.average(masses(scene, material.astype(int), radius), weights=weight)
    return Scales(
        bodies=int(weight.sum()),
        smallest=2 * float(radius.min()),
        mean=2 * float(np.average(radius, weights=weight)),
        largest=2 * float(radius.max()),
        fastest=math.sqrt(np.einsum("ij,ij->i", placed.velocity, placed.velocity).max(initial=0)),
        mass_unit=2.0 ** round(math.log2(mean_mass)),
    )


def make_bodies(model: Model, spheres: Spheres) -> Bodies:
    count = len(spheres.id)
    motion: Any = np.empty((count, ROW), model.real)
    motion[:, :3] = spheres.velocity
    motion[:, 3] = model.scales.mass_unit / masses(model.scene, spheres.material, spheres.radius)
    motion[:, 4:7] = spheres.angular_velocity * spheres.radius[:, None]
    motion[:, 7] = motion[:, 3] / INERTIA
    fall = math.hypot(*model.scene.run.gravity) * model.dt**2
    bodies = Bodies(
        spheres.id,
        spheres.material,
        spheres.radius,
        spheres.position.copy(),
        np.tile([1.0, 0.0, 0.0, 0.0], (count, 1)),
        motion,
        anchor=spheres.position.copy(),
        margin=np.zeros(count),
        envelope=(ENVELOPE * spheres.radius + fall).astype(model.real),
        outlet=np.zeros(count, np.int32),
    )
    return bodies.map(model.device.xp.asarray)


def no_loads(model: Model) -> Loads:
    xp = model.device.xp
    return Loads(xp.empty(0, "int32"), xp.empty(0, "int64"), xp.empty((0, 3), model.real))
