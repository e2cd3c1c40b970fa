"""Grains on the host, and the bodies that they become."""

from typing import Any, NamedTuple

import numpy as np

from hpcgran.backend import ROW
from hpcgran.collision.manifold_points import no_cached_points
from hpcgran.dynamics.integration import ENVELOPE
from hpcgran.geometry.catalogue import SPHERE_INERTIA, catalogue_of
from hpcgran.geometry.rotations import IDENTITY
from hpcgran.model.forces import densities, sphere_mass
from hpcgran.model.model import Model
from hpcgran.scene import Grains, Inlet, Scene
from hpcgran.state import Bodies, CachedForces, WarmStartCache

_KINDS = "int64", "int32", "int32", "int32", "float64", "int32"


class GrainTable(NamedTuple):
    """In SI units, one row each. An array may be a view of one value, and then cannot be changed."""

    id: Any
    material: Any
    tag: Any
    passes: Any
    radius: Any
    shape: Any
    position: Any
    velocity: Any
    angular_velocity: Any
    orientation: Any

    @classmethod
    def of(
        cls, *scalars: Any, position: Any = 0.0, velocity: Any = 0.0, spin: Any = 0.0, orientation: Any = IDENTITY
    ) -> "GrainTable":
        """From ids, then the next five fields. Any but the ids may be one value for all."""
        count = len(scalars[0])
        columns = (np.broadcast_to(np.asarray(each, kind), count) for each, kind in zip(scalars, _KINDS, strict=True))
        vectors = (position, 3), (velocity, 3), (spin, 3), (orientation, 4)
        return cls._make((*columns, *(np.broadcast_to(np.asarray(each, float), (count, n)) for each, n in vectors)))

    @classmethod
    def joined(cls, parts: list["GrainTable"]) -> "GrainTable":
        if len(parts := [part for part in parts if len(part.id)]) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(cls.of([], 0, 0, 0, 0, 0), *parts, strict=True)))

    def part(self, rows: Any) -> "GrainTable":
        return GrainTable(*(array[rows] for array in self))


def masses(scene: Scene, material: Any, radius: Any) -> Any:
    """kg."""
    return sphere_mass(densities(scene)[material], radius)


def outer_radii(scene: Scene, radius: Any, shape: Any) -> Any:
    """Of the spheres around some grains."""
    return radius * catalogue_of(scene).reaches[shape]


def tag_of(table: Grains | Inlet, otherwise: Any) -> Any:
    return otherwise if table.tag is None else table.tag


def from_table(scene: Scene, number: int, ids: Any, radius: Any, known: dict[str, Any], **vectors: Any) -> GrainTable:
    """Some of a table's grains. `known` may hold their tags and passes, which the table's own override."""
    grains = scene.grains[number]
    material, passes = list(scene.materials).index(grains.material), known.get("passes", 0)
    if grains.passes:
        passes = grains.passes[0] + ids % (grains.passes[1] - grains.passes[0] + 1)
    return GrainTable.of(
        ids,
        material,
        tag_of(grains, known.get("tag", material)),
        passes,
        radius,
        catalogue_of(scene).number(grains),
        **vectors,
    )


def make_bodies(model: Model, spheres: GrainTable) -> Bodies:
    count = len(spheres.id)
    motion: Any = np.empty((count, ROW), model.real)
    motion[:, :3] = spheres.velocity
    motion[:, 3] = model.scales.mass_unit / masses(model.scene, spheres.material, spheres.radius)
    motion[:, 4:7] = spheres.angular_velocity * spheres.radius[:, None]
    motion[:, 7] = motion[:, 3] / SPHERE_INERTIA
    bodies = Bodies(
        **{name: np.array(getattr(spheres, name), order="C") for name in GrainTable._fields if "velocity" not in name},
        motion=motion,
        anchor=np.array(spheres.position, order="C"),
        margin=np.zeros(count),
        envelope=(ENVELOPE * spheres.radius + model.gravity * model.dt**2).astype(model.real),
        outlet=np.zeros(count, np.int32),
    )
    return bodies.map(model.device.xp.asarray)


def empty_cache(model: Model) -> WarmStartCache:
    xp = model.device.xp
    return WarmStartCache(
        CachedForces(xp.empty(0, "int32"), xp.empty(0, "int64"), xp.empty((0, 3), model.real)),
        no_cached_points(model.device),
    )
