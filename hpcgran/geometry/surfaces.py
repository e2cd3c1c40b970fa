"""Triangulated surfaces."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Surface(NamedTuple):
    """An indexed triangle mesh, on the host."""

    points: Any
    """The vertices, (n, 3) float64."""
    triangles: Any
    """The indices of each triangle's vertices, (m, 3) int64."""

    @property
    def corners(self) -> Any:
        """The positions of each triangle's vertices, (m, 3, 3), with the coordinate last."""
        return self.points[self.triangles]

    @property
    def areas(self) -> Any:
        """Each triangle's unit normal times its area, (m, 3)."""
        a, b, c = self.corners.transpose(1, 0, 2)
        return np.cross(b - a, c - a) / 2

    @classmethod
    def joined(cls, parts: Sequence["Surface"]) -> "Surface":
        """Return one surface with the triangles of all the parts, in order. No vertices are merged."""
        starts = np.cumsum([0, *(len(part.points) for part in parts)])
        triangles = [part.triangles + start for part, start in zip(parts, starts, strict=False)]
        points = np.vstack([np.zeros((0, 3)), *(part.points for part in parts)])
        return cls(points, np.vstack([np.zeros((0, 3), np.int64), *triangles]))

    @classmethod
    def of_grid(cls, grid: Any) -> "Surface":
        """Return the surface through a (rows, columns, 3) grid of points, with two triangles in each cell."""
        index = np.arange(grid[..., 0].size).reshape(grid.shape[:2])
        a, b, c, d = (each.ravel() for each in (index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]))
        return cls(grid.reshape(-1, 3), np.column_stack([a, b, c, a, c, d]).reshape(-1, 3))

    @classmethod
    def revolved(cls, profile: Any, sides: int, centre: Sequence[float] = (0, 0)) -> "Surface":
        """Return the surface that an (r, z) polyline sweeps about the vertical axis through the (x, y) of `centre`.

        It has `sides` facets round the axis. Triangles with no area are left out.
        """
        (r, z), angle = np.array(profile, float).T[..., None], np.arange(sides + 1) % sides * (2 * math.pi / sides)
        grid = np.stack([centre[0] + r * np.cos(angle), centre[1] + r * np.sin(angle), z + 0 * angle], axis=-1)
        whole = cls.of_grid(grid)
        return whole._replace(triangles=whole.triangles[whole.areas.any(axis=1)])

    def is_closed(self) -> bool:
        """Return whether the surface is closed: each edge is traversed as often in one direction as in the other."""
        start, end = self.triangles.ravel(), np.roll(self.triangles, 1, axis=1).ravel()
        return np.array_equal(np.sort(start * len(self.points) + end), np.sort(end * len(self.points) + start))

    def moments(self) -> Any:
        """Return the (4, 4) integrals of (1, x, y, z) ⊗ (1, x, y, z) over the inside of a closed surface."""
        apex = self.points.mean(axis=0)
        volumes = np.linalg.det(self.corners - apex) / 6
        rows = np.ones((len(volumes), 4, 4))
        rows[:, :3, 1:], rows[:, 3, 1:] = self.corners, apex
        rows = np.concatenate([rows, rows.sum(axis=1, keepdims=True)], axis=1)
        return np.einsum("t,tki,tkj->ij", volumes * np.sign(volumes.sum()) / 20, rows, rows)
