"""The distinct kinds of body in a scene. A body holds the number of its kind, and its own size."""

import json
import math
import weakref
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from hpcgran.scene import Body, Scene, Shape
from hpcgran.scene.editing import plain
from hpcgran.scene.shapes import parts_of
from hpcgran.scene.table import LARGEST_DIAMETER, SMALLEST_DIAMETER

from .pieces import POINT, Piece
from .rotations import UNTURNED
from .solids import Solid
from .surfaces import Surface

INERTIA = 0.4
"""Of a solid sphere, over m r²."""

_MOST_KEPT = 1000
_SOLIDS: dict[Hashable, Solid] = {}


def _solid(shape: Shape) -> Solid:
    """Kept for later calls, since a scene is looked at several times as it starts."""
    files = [file for part in parts_of(shape) if (file := getattr(part, "file", None))]
    key = json.dumps(plain(shape.model_dump())), *(file.exists() and file.stat().st_mtime_ns for file in files)
    if len(_SOLIDS) > _MOST_KEPT:
        _SOLIDS.clear()
    if key not in _SOLIDS:
        _SOLIDS[key] = Solid(shape)
    return _SOLIDS[key]


class Kind:
    """Its lengths are over `radius`, that of the sphere of equal volume, and are from the centre of mass."""

    def __init__(self, solid: Solid | None, body: Body | None, density: float, group: int) -> None:
        """With neither a solid nor a body it is a sphere. `group` is a place in `Scene.groups`, or -1."""
        self.solid, self.group = solid, group
        self.centre = np.array((body and body.centre) or (solid.centre if solid else (0.0, 0.0, 0.0)))
        """In the shape's coordinates, in m."""
        gyration = solid.gyration if solid else INERTIA * np.eye(3)
        if body and body.inertia:
            gyration = body.tensor / (body.mass or density * (solid.volume if solid else 0))
        self.radius = solid.radius if solid else math.sqrt(np.trace(gyration) / 3 / INERTIA)
        self.inertia = gyration / (INERTIA * self.radius**2)
        """Over that of the sphere."""
        self.pieces = [] if body else [Piece.of(POINT, 1, 1, 1)]
        if solid:
            self.pieces = [piece.moved(-self.centre, UNTURNED, 1 / self.radius) for piece in solid.pieces]
        self.reach = max((piece.furthest for piece in self.pieces), default=1.0)
        self.round = len(self.pieces) == 1 and self.pieces[0].kind == POINT and not self.pieces[0].centre.any()

    @cached_property
    def surface(self) -> Surface:
        if not self.solid:
            return Surface.joined([piece.surface() for piece in self.pieces])
        return self.solid.surface._replace(points=(self.solid.surface.points - self.centre) / self.radius)


class Catalogue:
    """Kind 0 is the sphere. The rest follow in the order in which the scene first names them."""

    def __init__(self, scene: Scene) -> None:
        self.kinds, self._numbers = [Kind(None, None, 0, -1)], dict[int, int]()
        known, groups = dict[Hashable, int](), scene.groups
        for key, table in scene.solids().items():
            group, body = groups.index(table.group) if table.group in groups else -1, isinstance(table, Body)
            if key.startswith("walls") or not (body or table.shape or group >= 0):
                continue
            try:
                solid = table.shape and _solid(table.shape)
            except ValueError as error:
                raise scene.refusal(f"{key}.shape", str(error)) from None
            density = scene.materials[table.material].density if table.material else 0
            own = (
                (table.centre, tuple(table.inertia or ()), table.inertia and (table.mass or -density)) if body else None
            )
            if (identity := (json.dumps(plain(table.shape and table.shape.model_dump())), group, own)) not in known:
                known[identity] = len(self.kinds)
                self.kinds.append(Kind(solid, table if body else None, density, group))
            self._numbers[id(table)] = known[identity]
            if not SMALLEST_DIAMETER <= (size := 2 * self.of(table).radius) <= LARGEST_DIAMETER:
                limits = f"{SMALLEST_DIAMETER:g} to {LARGEST_DIAMETER:g} m"
                raise scene.refusal(key, f"is {size:g} m across, outside {limits}; check its scale, mass and inertia")
        self._tables = scene.solids()  # keeps them, since their identities are the keys
        self.reaches = np.array([kind.reach for kind in self.kinds])
        self.plain = not any(map(self.number, (*scene.grains, *scene.inlets)))
        """All grains are spheres that pass through nothing."""
        self.round = all(self.of(table).round for table in (*scene.grains, *scene.inlets))

    def number(self, table: Any) -> int:
        return self._numbers.get(id(table), 0)

    def of(self, table: Any) -> Kind:
        return self.kinds[self.number(table)]


_CATALOGUES: dict[int, Catalogue] = {}


def catalogue_of(scene: Scene) -> Catalogue:
    """Made once for each scene, whose shapes must not change afterwards."""
    if id(scene) not in _CATALOGUES:
        _CATALOGUES[id(scene)] = Catalogue(scene)
        weakref.finalize(scene, _CATALOGUES.pop, id(scene))
    return _CATALOGUES[id(scene)]
