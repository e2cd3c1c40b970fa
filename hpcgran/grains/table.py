"""Tables of grains on the host, and their conversion into bodies on a device."""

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

_DTYPES = "int64", "int32", "int32", "int32", "float64", "int32"


class GrainTable(NamedTuple):
    """Grains on the host, with one row each, in SI units. A column may be a read-only view of a single value."""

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
        """Return a table from its first six columns and its vectors.

        Any but the ids may be one value for all grains.
        """
        count = len(scalars[0])
        columns = (np.broadcast_to(np.asarray(each, kind), count) for each, kind in zip(scalars, _DTYPES, strict=True))
        vectors = (position, 3), (velocity, 3), (spin, 3), (orientation, 4)
        return cls._make((*columns, *(np.broadcast_to(np.asarray(each, float), (count, n)) for each, n in vectors)))

    @classmethod
    def joined(cls, parts: list["GrainTable"]) -> "GrainTable":
        """Return the rows of several tables as one table, which is empty if there are none."""
        if len(parts := [part for part in parts if len(part.id)]) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(cls.of([], 0, 0, 0, 0, 0), *parts, strict=True)))

    def part(self, rows: Any) -> "GrainTable":
        """Return the rows that a slice, a mask or an array of indices selects."""
        return GrainTable(*(array[rows] for array in self))


def masses(scene: Scene, material: Any, radius: Any) -> Any:
    """Return the masses of grains, in kg, from the indices of their materials and their radii."""
    return sphere_mass(densities(scene)[material], radius)


def outer_radii(scene: Scene, radius: Any, shape: Any) -> Any:
    """Return the radii of the bounding spheres of grains, in m, from their radii and the indices of their shapes."""
    return radius * catalogue_of(scene).reaches[shape]


def tag_of(table: Grains | Inlet, otherwise: Any) -> Any:
    """Return the tag that a table of grains or an inlet gives its grains, or `otherwise` if it gives none."""
    return otherwise if table.tag is None else table.tag


def from_table(scene: Scene, number: int, ids: Any, radius: Any, known: dict[str, Any], **vectors: Any) -> GrainTable:
    """Return grains of `scene.grains[number]`, with these ids and radii, and the `vectors` of `GrainTable.of`.

    `known` may hold their tags and passes, which those of the scene's table override.
    """
    grains = scene.grains[number]
    material, passes = list(scene.materials).index(grains.material), known.get("passes", 0)
    if grains.passes:
        passes = grains.passes[0] + ids % (grains.passes[1] - grains.passes[0] + 1)
    tag, shape = tag_of(grains, known.get("tag", material)), catalogue_of(scene).number(grains)
    return GrainTable.of(ids, material, tag, passes, radius, shape, **vectors)


def make_bodies(model: Model, grains: GrainTable) -> Bodies:
    """Return bodies on the model's device for a table of grains. Their margins are not yet set."""
    count = len(grains.id)
    motion: Any = np.empty((count, ROW), model.real)
    motion[:, :3] = grains.velocity
    motion[:, 3] = model.scales.mass_unit / masses(model.scene, grains.material, grains.radius)
    motion[:, 4:7] = grains.angular_velocity * grains.radius[:, None]
    motion[:, 7] = motion[:, 3] / SPHERE_INERTIA
    bodies = Bodies(
        **{name: np.array(getattr(grains, name), order="C") for name in GrainTable._fields if "velocity" not in name},
        motion=motion,
        anchor=np.array(grains.position, order="C"),
        margin=np.zeros(count),
        envelope=(ENVELOPE * grains.radius + model.gravity * model.dt**2).astype(model.real),
        outlet=np.zeros(count, np.int32),
    )
    return bodies.map(model.device.xp.asarray)


def empty_cache(model: Model) -> WarmStartCache:
    """Return a warm-start cache that holds no contacts."""
    xp = model.device.xp
    no_forces = CachedForces(xp.empty(0, "int32"), xp.empty(0, "int64"), xp.empty((0, 3), model.real))
    return WarmStartCache(no_forces, no_cached_points(model.device))
