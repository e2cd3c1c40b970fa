"""The catalogue of the distinct kinds of body in a scene. A body stores only the index of its kind, and its size."""

import json
import math
import weakref
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from hpcgran.scene import Body, Scene, Shape
from hpcgran.scene.editing import to_toml_data
from hpcgran.scene.grains import GrainProperties
from hpcgran.scene.shapes import parts_of
from hpcgran.scene.table import LARGEST_DIAMETER, SMALLEST_DIAMETER

from .pieces import POINT, Piece
from .rotations import IDENTITY
from .solids import Solid
from .surfaces import Surface

SPHERE_INERTIA = 0.4
"""The moment of inertia of a solid sphere, over m r²."""

_MAX_CACHED = 1000
_SOLIDS: dict[Hashable, Solid] = {}


def _solid(shape: Shape) -> Solid:
    """Return the solid of a shape. It is cached, because a scene is read several times as a run starts."""
    files = [file for part in parts_of(shape) if (file := getattr(part, "file", None))]
    key = json.dumps(to_toml_data(shape.model_dump())), *(file.exists() and file.stat().st_mtime_ns for file in files)
    if len(_SOLIDS) > _MAX_CACHED:
        _SOLIDS.clear()
    if key not in _SOLIDS:
        _SOLIDS[key] = Solid(shape)
    return _SOLIDS[key]


class Kind:
    """One kind of body: its convex pieces, its inertia and its collision group.

    Its lengths are measured from the centre of mass, in units of `radius`, which is that of the sphere of equal volume.
    A named body with no shape has no pieces, and takes the radius of the sphere with its mean moment of inertia.
    """

    def __init__(self, solid: Solid | None, body: Body | None, density: float, group: int) -> None:
        """Describe a solid, whose centre of mass and inertia a named `body` may override. With neither, it is a sphere.

        `density` is in kg/m³. `group` is an index into `Scene.groups`, or -1.
        """
        self.solid, self.group = solid, group
        self.centre = np.array((body and body.centre) or (solid.centre if solid else (0.0, 0.0, 0.0)))
        """The centre of mass in the shape's own coordinates, in m."""
        gyration = solid.gyration if solid else SPHERE_INERTIA * np.eye(3)
        if body and body.inertia:
            gyration = body.inertia_tensor / (body.mass or density * (solid.volume if solid else 0))
        self.radius = solid.radius if solid else math.sqrt(np.trace(gyration) / 3 / SPHERE_INERTIA)
        self.inertia = gyration / (SPHERE_INERTIA * self.radius**2)
        """The (3, 3) inertia tensor, over the moment of inertia of a sphere of the same mass and radius."""
        self.pieces = [] if body else [Piece.of(POINT, 1, 1, 1)]
        if solid:
            self.pieces = [piece.moved(-self.centre, IDENTITY, 1 / self.radius) for piece in solid.pieces]
        self.reach = max((piece.furthest for piece in self.pieces), default=1.0)
        """The radius of the bounding sphere about the centre of mass."""
        self.round = len(self.pieces) == 1 and self.pieces[0].kind == POINT and not self.pieces[0].centre.any()
        """Whether the kind is a single sphere about its centre of mass."""

    @cached_property
    def surface(self) -> Surface:
        """The triangles that show this kind, about its centre of mass and for a radius of 1."""
        if not self.solid:
            return Surface.joined([piece.surface() for piece in self.pieces])
        return self.solid.surface._replace(points=(self.solid.surface.points - self.centre) / self.radius)


class Catalogue:
    """The kinds of body in a scene. Kind 0 is the plain sphere, and the rest follow in the order of first mention.

    It raises InputError for a shape that has no volume, cannot be read, or is too small or too large.
    """

    def __init__(self, scene: Scene) -> None:
        self.kinds, self._numbers = [Kind(None, None, 0, -1)], dict[int, int]()
        known, groups = dict[Hashable, int](), scene.groups
        for key, table in scene.solids().items():
            group, named = groups.index(table.group) if table.group in groups else -1, isinstance(table, Body)
            if key.startswith("walls") or not (named or table.shape or group >= 0):
                continue
            try:
                solid = table.shape and _solid(table.shape)
            except ValueError as error:
                raise scene.input_error(f"{key}.shape", str(error)) from None
            density = scene.materials[table.material].density if table.material else 0
            overrides = named and (table.centre, tuple(table.inertia or ()), table.inertia and (table.mass or -density))
            identity = json.dumps(to_toml_data(table.shape and table.shape.model_dump())), group, overrides
            if identity not in known:
                known[identity] = len(self.kinds)
                self.kinds.append(Kind(solid, table if named else None, density, group))
            self._numbers[id(table)] = known[identity]
            if not SMALLEST_DIAMETER <= (size := 2 * self.of(table).radius) <= LARGEST_DIAMETER:
                limits = f"{SMALLEST_DIAMETER:g} to {LARGEST_DIAMETER:g} m"
                raise scene.input_error(
                    key, f"is {size:g} m across, outside {limits}; check its scale, mass and inertia"
                )
        self._tables = scene.solids()  # This keeps the tables alive, because their identities are the keys.
        self.reaches = np.array([kind.reach for kind in self.kinds])
        self.plain = not any(map(self.number, (*scene.grains, *scene.inlets)))
        """Whether all grains are plain spheres, which pass through nothing."""
        self.round = all(self.of(table).round for table in (*scene.grains, *scene.inlets))
        """Whether all grains are spheres, whatever their collision groups."""

    def number(self, table: Body | GrainProperties) -> int:
        """Return the index of the kind of one of the scene's tables of grains, inlets or bodies."""
        return self._numbers.get(id(table), 0)

    def of(self, table: Body | GrainProperties) -> Kind:
        """Return the kind of one of the scene's tables of grains, inlets or bodies."""
        return self.kinds[self.number(table)]


_CATALOGUES: dict[int, Catalogue] = {}


def catalogue_of(scene: Scene) -> Catalogue:
    """Return a scene's catalogue. It is built on the first call, and the scene's shapes must not change afterwards."""
    if id(scene) not in _CATALOGUES:
        _CATALOGUES[id(scene)] = Catalogue(scene)
        weakref.finalize(scene, _CATALOGUES.pop, id(scene))
    return _CATALOGUES[id(scene)]
