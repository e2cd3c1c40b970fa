"""Tests which points a mesh encloses, whether it is a single sheet or a thick shell, and open or closed."""

from typing import Any

import numpy as np

from hpcgran.backend import Cpu, Vec3, inlined, kernel, unsigned, vector
from hpcgran.collision.trees import Tree, next_leaf, tree_at
from hpcgran.collision.walls import KIND_OF, PLANE, TREE, WALL, Walls
from hpcgran.state import FAR, Array

_SAMPLES, _DESCENTS = 8000, 20
_RAY_OFFSET = np.array([1.234e-7, 0.567e-7, 0.891e-7])
"""The shift of every ray, as a fraction of the mesh's size, which keeps rays from running along an edge."""


@inlined
def _cast_along(walls: Walls, tree: Tree, point: Vec3, axis: int, counts: Array, nearest: Array) -> None:
    """Count the mesh's crossings of a horizontal line before and after a point, and note the nearest triangles."""
    reach, node, before, after = Vec3(FAR * (axis == 0), FAR * (axis == 1), 0.0), 1, FAR, FAR
    while node:
        node, start, stop = next_leaf(walls.nodes, tree, node, point - reach, point + reach)
        for t in range(unsigned(start), stop):
            a, b = vector(walls.triangles, t, 0) - point, vector(walls.triangles, t, 3) - point
            c = vector(walls.triangles, t, 6) - point
            u = b[1 - axis] * c.z - b.z * c[1 - axis]
            v = c[1 - axis] * a.z - c.z * a[1 - axis]
            w = a[1 - axis] * b.z - a.z * b[1 - axis]
            if min(u, v, w) > 0 or max(u, v, w) < 0:
                along = (u * a[axis] + v * b[axis] + w * c[axis]) / (u + v + w)
                counts[int(along > 0)] += 1
                if 0 < along < after:
                    after, nearest[1] = along, t
                elif 0 <= -along < before:
                    before, nearest[0] = -along, t


@kernel()
def _cast(i: int, walls: Walls, segment: int, points: Array, counts: Array, nearest: Array) -> None:
    tree, point = tree_at(walls.links, segment, TREE), vector(points, i, 0)
    for axis in range(2):
        _cast_along(walls, tree, point, axis, counts[i, axis], nearest[i, axis])


class Enclosure:
    """The inside of the mesh wall with index `number`. `periodic` says whether x and y are periodic.

    A point is inside if horizontal rays meet the mesh on all sides that are not periodic. Planes may close the ends of
    a tube or a trough instead. From the inside, a ray crosses a single sheet an odd number of times and a thick shell
    an even number. The mesh is taken to be whichever of the two gives it the larger inside.
    """

    def __init__(self, walls: Walls, number: int, periodic: list[bool]) -> None:
        self._walls, self._segment = walls, int(np.flatnonzero(walls.links[:, WALL] == number)[0])
        self._axes, random = np.flatnonzero(np.logical_not(periodic)), np.random.default_rng(0)
        normals = walls.shape[walls.links[:, KIND_OF] == PLANE, 3:]
        facing = np.where(np.abs(normals) == np.abs(normals).max(axis=1, keepdims=True), normals, 0)[:, self._axes]
        self._closed = np.column_stack([(facing > 0).any(axis=0), (facing < 0).any(axis=0)])
        """Whether a plane stops the backward and the forward ray along each axis."""
        self.low, self.high = walls.nodes[walls.links[self._segment, TREE] + 1].reshape(2, 3)
        enclosed, odd, _ = self._cast_rays(samples := random.uniform(self.low, self.high, (_SAMPLES, 3)))
        self._single_sheet = bool(2 * odd[enclosed].sum() > enclosed.sum())
        self.inner_corners = self._visible_corners(samples)
        """The corners of the triangles that bound the inside. There are none if it has no inside."""
        # A spout is too small for the first samples to hit, so follow the inside downwards.
        for _ in range(_DESCENTS if len(self.inner_corners) and len(self._axes) else 0):
            bottom, below = self.inner_corners[:, 2].min(), (self.high[2] - self.low[2]) / 20
            rim = self.inner_corners[self.inner_corners[:, 2] <= bottom + below]
            low, high = (*rim.min(axis=0)[:2], bottom - below), (*rim.max(axis=0)[:2], bottom)
            found = self._visible_corners(random.uniform(low, high, (_SAMPLES // 4, 3)))
            self.inner_corners = np.vstack([self.inner_corners, found])

    def _cast_rays(self, points: Any) -> tuple[Any, Any, Any]:
        """Return whether a point is enclosed, whether most rays cross an odd number of times, and the first hits.

        The first hit of a ray that misses the mesh is -1.
        """
        counts, nearest = np.zeros((2, len(points), 2, 2), np.int64)
        points = points + _RAY_OFFSET * (self.high - self.low)
        Cpu().launch(_cast, len(points), self._walls, self._segment, points, counts, nearest)
        counts, rays = counts[:, self._axes], (1, 2)
        hit: Any = counts > 0
        enclosed = (hit | self._closed).all(axis=rays) & (hit.all(axis=2).any(axis=1) | (not len(self._axes)))
        odd = 2 * (counts % 2).sum(axis=rays) > hit.sum(axis=rays)
        return enclosed, odd, np.where(hit, nearest[:, self._axes], -1)

    def _visible_corners(self, points: Any) -> Any:
        """Return the corners of the triangles that are hit first from those of the points that are inside."""
        if not len(self._axes):
            return np.array([self.low, self.high])
        enclosed, odd, nearest = self._cast_rays(points)
        visible = np.unique(nearest[enclosed & (odd == self._single_sheet)])
        return self._walls.triangles[visible[visible >= 0], :9].reshape(-1, 3)

    def contains(self, points: Any) -> Any:
        """Return whether each of the (n, 3) points is inside the mesh."""
        enclosed, odd, _ = self._cast_rays(points)
        return enclosed & (odd == self._single_sheet)
