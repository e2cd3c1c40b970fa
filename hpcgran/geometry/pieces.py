"""The convex pieces of which every solid is made."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .rotations import rotate
from .surfaces import Surface

POINT, SEGMENT, BOX, CYLINDER, CONE, ELLIPSOID, HULL, TRIANGLE = range(8)
"""The kinds of a piece's core. A sphere is a rounded point, and a capsule is a rounded segment."""

_FLAT = 1e-6
"""The angle, in rad, within which adjacent triangles of a hull belong to one face."""

_SIDES = 20
"""The number of facets round a sphere, capsule or ellipsoid as it is shown. Cylinders and cones have twice as many."""

_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T * 2.0 - 1

_MOMENTS = {BOX: (8, 1 / 3, 1 / 3), CYLINDER: (2 * math.pi, 1 / 4, 1 / 3), CONE: (2 * math.pi / 3, 3 / 20, 2 / 5)}
"""The volume, the mean of x² and the mean of z² of pieces whose half extents are 1."""


class Polytope:
    """The convex hull of (n, 3) points. It raises ValueError if the hull has no volume.

    `surface` has its triangles, wound outwards. `planes` has the (a, b, c, d) of each, with a x + b y + c z + d < 0
    inside.
    """

    def __init__(self, points: Any) -> None:
        from scipy.spatial import ConvexHull, QhullError  # SciPy is slow to load, and spheres do not need it.

        try:
            hull = ConvexHull(points)
        except (QhullError, ValueError):
            raise ValueError("has no volume; give at least four points that are not in one plane") from None
        self.planes, self._neighbours = hull.equations, hull.neighbors
        surface = Surface(points[hull.vertices], np.searchsorted(hull.vertices, hull.simplices))
        inward = (surface.areas * self.planes[:, :3]).sum(axis=1) < 0
        surface.triangles[inward] = surface.triangles[inward, ::-1]
        self.surface = surface

    @cached_property
    def faces(self) -> list[tuple[Any, Any]]:
        """The polygonal faces, each as its outward normal and its (n, 3) corners in order round it."""
        normals, (points, triangles) = self.planes[:, :3], self.surface
        alike = np.linalg.norm(normals[self._neighbours] - normals[:, None], axis=2) < _FLAT
        # Each triangle takes the lowest label of its coplanar neighbours, until every face has only one.
        label, neighbours = np.arange(len(normals)), self._neighbours
        while ((least := np.where(alike, label[neighbours], label[:, None]).min(axis=1).clip(max=label)) < label).any():
            label = least[least]
        order, faces = np.argsort(label, kind="stable"), []
        for members in np.split(order, np.flatnonzero(np.diff(label[order])) + 1):
            normal, corners = normals[members[0]], points[np.unique(triangles[members])]
            if len(members) > 1:
                out = corners - corners.mean(axis=0)
                corners = corners[np.argsort(np.arctan2(out @ np.cross(normal, out[0]), out @ out[0]))]
            faces.append((normal, corners))
        return faces


@dataclass(frozen=True)
class Piece:
    """One convex piece of a solid, in the solid's frame. The axis of a capsule, a cylinder or a cone is its own z."""

    kind: int
    half: Any
    """The half extents along the piece's own axes, (3,). A hull has the scale of `polytope` here, three times."""
    centre: Any
    axes: Any
    """The piece's own axes in the solid's frame, (3, 3), one in each row."""
    polytope: Polytope | None = None

    @classmethod
    def of(cls, kind: int, *half: float) -> "Piece":
        """Return a primitive piece with the three given half extents, at the origin and not rotated."""
        return cls(kind, np.array(half, float), np.zeros(3), np.eye(3))

    @classmethod
    def hull(cls, points: Any) -> "Piece":
        """Return the convex hull of (n, 3) points as a piece, or raise ValueError if it has no volume."""
        middle = points.mean(axis=0) if len(points) else np.zeros(3)
        return cls(HULL, np.ones(3), middle, np.eye(3), Polytope(points - middle))

    def moved(self, shift: Any, rotation: Any, scale: float = 1.0) -> "Piece":
        """Return the piece rotated by the quaternion `rotation`, then shifted, and then scaled about the origin."""
        centre = (rotate(rotation, self.centre) + shift) * scale
        return replace(self, half=self.half * scale, centre=centre, axes=rotate(rotation, self.axes))

    @cached_property
    def reach(self) -> float:
        """The radius of the bounding sphere about the piece's own centre."""
        if self.polytope:
            return float(self.half[0] * np.linalg.norm(self.polytope.surface.points, axis=1).max())
        if self.kind in (CYLINDER, CONE):
            return math.hypot(*self.half[1:])
        return math.hypot(*self.half) if self.kind == BOX else float(self.half.max())

    @property
    def furthest(self) -> float:
        """The greatest distance of the piece from the solid's origin. It is an upper bound if the piece is curved."""
        if self.kind in (BOX, HULL):
            return float(np.linalg.norm(self.surface().points, axis=1).max())
        return float(np.linalg.norm(self.centre)) + self.reach

    def box(self) -> Any:
        """Return the (2, 3) low and high corners of a box that holds the piece, aligned with the solid's axes."""
        local = self.polytope.surface.points if self.polytope else _CORNERS
        points = local * self.half @ self.axes
        return self.centre + [np.maximum(points.min(axis=0), -self.reach), np.minimum(points.max(axis=0), self.reach)]

    def moments(self) -> Any:
        """Return the (4, 4) integrals of (1, x, y, z) ⊗ (1, x, y, z) over the piece, in the solid's frame."""
        r, h, local = self.half[0], self.half[2], np.zeros((4, 4))
        if self.polytope:
            local = self.polytope.surface.moments() * np.outer((1, r, r, r), (1, r, r, r)) * r**3
        elif self.kind == SEGMENT:
            tube, ball = 2 * math.pi * r * r * (h := h - r), 4 / 3 * math.pi * r**3
            radial = tube * r * r / 4 + ball * r * r / 5
            axial = tube * h * h / 3 + ball * (h * h + 0.75 * h * r + r * r / 5)
            local = np.diag([tube + ball, radial, radial, axial])
        else:
            volume, radial, axial = _MOMENTS.get(self.kind, (4 * math.pi / 3, 1 / 5, 1 / 5))
            local = np.diag([1, *(self.half**2 * (radial, radial, axial))]) * volume * self.half.prod()
            local[0, 3] = local[3, 0] = -h / 2 * local[0, 0] * (self.kind == CONE)
        transform = np.eye(4)
        transform[1:, 0], transform[1:, 1:] = self.centre, self.axes.T
        return transform @ local @ transform.T

    def contains(self, points: Any) -> Any:
        """Return whether each of the (n, 3) points, in the solid's frame, lies strictly inside the piece."""
        local = (points - self.centre) @ self.axes.T / self.half
        if self.polytope:
            return (local @ self.polytope.planes[:, :3].T < -self.polytope.planes[:, 3]).all(axis=1)
        if self.kind == BOX:
            return (np.abs(local) < 1).all(axis=1)
        r, z = np.hypot(local[:, 0], local[:, 1]), local[:, 2]
        if self.kind in (CYLINDER, CONE):
            return (np.abs(z) < 1) & (r < ((1 - z) / 2 if self.kind == CONE else 1))
        z = np.maximum((np.abs(z) - 1) * self.half[2] / self.half[0] + 1, 0) if self.kind == SEGMENT else z
        return np.hypot(r, z) < 1

    def surface(self) -> Surface:
        """Return the piece's surface as triangles in the solid's frame. Curved pieces are faceted."""
        if self.kind in (BOX, HULL):
            local = (self.polytope or Polytope(_CORNERS)).surface
        elif self.kind in (CYLINDER, CONE):
            local = Surface.revolved([(0, -1), (1, -1), *[(1, 1)] * (self.kind == CYLINDER), (0, 1)], 2 * _SIDES)
        else:
            angle, squash = np.linspace(0, math.pi / 2, _SIDES // 4 + 1), self.half[0] / self.half[2]
            squash = squash if self.kind == SEGMENT else 1
            low = np.column_stack([np.sin(angle), squash - 1 - squash * np.cos(angle)])
            local = Surface.revolved(np.vstack([low, (low * (1, -1))[::-1][int(squash == 1) :]]), _SIDES)
        return local._replace(points=local.points * self.half @ self.axes + self.centre)
