"""The convex pieces that every solid is made of."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .rotations import rotate
from .surfaces import Surface

POINT, SEGMENT, BOX, CYLINDER, CONE, ELLIPSOID, HULL, TRIANGLE = range(8)
"""Kinds of core. A sphere is a rounded point, and a capsule a rounded segment."""

_FLAT = 1e-6  # radians: triangles of a hull that differ by less are one face
_SIDES = 20  # of the surface that shows a round piece
_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T * 2.0 - 1


class Polytope:
    """The hull of some points. Raises ValueError if that has no volume."""

    def __init__(self, points: Any) -> None:
        from scipy.spatial import ConvexHull, QhullError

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
        """Each one's normal, and its corners in turn."""
        normals, (points, triangles) = self.planes[:, :3], self.surface
        alike = np.linalg.norm(normals[self._neighbours] - normals[:, None], axis=2) < _FLAT
        label = np.arange(len(normals))
        while not np.array_equal(
            label, least := np.where(alike, label[self._neighbours], label[:, None]).min(axis=1).clip(max=label)
        ):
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
    kind: int
    half: Any
    """(3,): half of its lengths along its own axes. For a hull, the scale of `polytope` three times."""
    centre: Any
    axes: Any
    """(3, 3): its own axes, one a row."""
    polytope: Polytope | None = None

    @classmethod
    def of(cls, kind: int, *half: float) -> "Piece":
        return cls(kind, np.array(half, float), np.zeros(3), np.eye(3))

    @classmethod
    def hull(cls, points: Any) -> "Piece":
        middle = points.mean(axis=0) if len(points) else np.zeros(3)
        return cls(HULL, np.ones(3), middle, np.eye(3), Polytope(points - middle))

    def moved(self, shift: Any, turn: Any, scale: float = 1.0) -> "Piece":
        """Turned, shifted, and then scaled."""
        centre = (rotate(turn, self.centre) + shift) * scale
        return replace(self, half=self.half * scale, centre=centre, axes=rotate(turn, self.axes))

    @cached_property
    def reach(self) -> float:
        """From its own centre."""
        if self.polytope:
            return float(self.half[0] * np.linalg.norm(self.polytope.surface.points, axis=1).max())
        if self.kind in (CYLINDER, CONE):
            return math.hypot(*self.half[1:])
        return math.hypot(*self.half) if self.kind == BOX else float(self.half.max())

    @property
    def furthest(self) -> float:
        """From the origin; for a round piece, at least that far."""
        if self.kind in (BOX, HULL):
            return float(np.linalg.norm(self.surface().points, axis=1).max())
        return float(np.linalg.norm(self.centre)) + self.reach

    def box(self) -> Any:
        """Its low and high corners along the axes of its solid."""
        local = self.polytope.surface.points if self.polytope else _CORNERS
        points = local * self.half @ self.axes
        return self.centre + [np.maximum(points.min(axis=0), -self.reach), np.minimum(points.max(axis=0), self.reach)]

    def moments(self) -> Any:
        """As `Surface.moments`."""
        r, h, local = self.half[0], self.half[2], np.zeros((4, 4))
        if self.polytope:
            local = self.polytope.surface.moments() * np.outer((1, r, r, r), (1, r, r, r)) * r**3
        elif self.kind == SEGMENT:
            tube, ball = 2 * math.pi * r * r * (h := h - r), 4 / 3 * math.pi * r**3
            wide, long = (
                tube * r * r / 4 + ball * r * r / 5,
                tube * h * h / 3 + ball * (h * h + 0.75 * h * r + r * r / 5),
            )
            local = np.diag([tube + ball, wide, wide, long])
        else:
            fill, wide, long = {
                BOX: (8, 1 / 3, 1 / 3), CYLINDER: (2 * math.pi, 1 / 4, 1 / 3), CONE: (2 * math.pi / 3, 3 / 20, 2 / 5),
            }.get(self.kind, (4 * math.pi / 3, 1 / 5, 1 / 5))  # fmt: skip
            local = np.diag([1, *(self.half**2 * (wide, wide, long))]) * fill * self.half.prod()
            local[0, 3] = local[3, 0] = -h / 2 * local[0, 0] * (self.kind == CONE)
        placing = np.eye(4)
        placing[1:, 0], placing[1:, 1:] = self.centre, self.axes.T
        return placing @ local @ placing.T

    def holds(self, points: Any) -> Any:
        local = (points - self.centre) @ self.axes.T / self.half
        if self.polytope:
            return (local @ self.polytope.planes[:, :3].T < -self.polytope.planes[:, 3]).all(axis=1)
        if self.kind == BOX:
            return (np.abs(local) < 1).all(axis=1)
        r, z = np.hypot(local[:, 0], local[:, 1]), local[:, 2]
        if self.kind in (CYLINDER, CONE):
            return (np.abs(z) < 1) & (r < ((1 - z) / 2 if self.kind == CONE else 1))
        return (
            np.hypot(r, np.maximum((np.abs(z) - 1) * self.half[2] / self.half[0] + 1, 0) if self.kind == SEGMENT else z)
            < 1
        )

    def surface(self) -> Surface:
        """Round pieces are faceted."""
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
