"""Surfaces made of triangles."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Surface(NamedTuple):
    points: Any
    """(n, 3) float64."""
    triangles: Any
    """(m, 3) int64."""

    @property
    def corners(self) -> Any:
        """(m, 3, 3)."""
        return self.points[self.triangles]

    @property
    def areas(self) -> Any:
        """(m, 3): each triangle's normal times its area."""
        a, b, c = self.corners.transpose(1, 0, 2)
        return np.cross(b - a, c - a) / 2

    @classmethod
    def joined(cls, parts: Sequence["Surface"]) -> "Surface":
        starts = np.cumsum([0, *(len(part.points) for part in parts)])
        triangles = [part.triangles + start for part, start in zip(parts, starts, strict=False)]
        points = np.vstack([np.zeros((0, 3)), *(part.points for part in parts)])
        return cls(points, np.vstack([np.zeros((0, 3), np.int64), *triangles]))

    @classmethod
    def of_grid(cls, grid: Any) -> "Surface":
        """From (rows, columns, 3) points."""
        index = np.arange(grid[..., 0].size).reshape(grid.shape[:2])
        a, b, c, d = (each.ravel() for each in (index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]))
        return cls(grid.reshape(-1, 3), np.column_stack([a, b, c, a, c, d]).reshape(-1, 3))

    @classmethod
    def revolved(cls, profile: Any, sides: int, centre: Sequence[float] = (0, 0)) -> "Surface":
        """An (r, z) polyline, turned about a vertical axis."""
        (r, z), angle = np.array(profile, float).T[..., None], np.arange(sides + 1) % sides * (2 * math.pi / sides)
        grid = np.stack([centre[0] + r * np.cos(angle), centre[1] + r * np.sin(angle), z + 0 * angle], axis=-1)
        whole = cls.of_grid(grid)
        return whole._replace(triangles=whole.triangles[whole.areas.any(axis=1)])

    def is_closed(self) -> bool:
        """Whether each edge is walked as often in one direction as in the other."""
        start, end = self.triangles.ravel(), np.roll(self.triangles, 1, axis=1).ravel()
        return np.array_equal(np.sort(start * len(self.points) + end), np.sort(end * len(self.points) + start))

    def moments(self) -> Any:
        """The integrals of (1, x, y, z) ⊗ (1, x, y, z) over the inside of a closed surface."""
        apex = self.points.mean(axis=0)
        volumes = np.linalg.det(self.corners - apex) / 6
        rows = np.ones((len(volumes), 4, 4))
        rows[:, :3, 1:], rows[:, 3, 1:] = self.corners, apex
        rows = np.concatenate([rows, rows.sum(axis=1, keepdims=True)], axis=1)
        return np.einsum("t,tki,tkj->ij", volumes * np.sign(volumes.sum()) / 20, rows, rows)
