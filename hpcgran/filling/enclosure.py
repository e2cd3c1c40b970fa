"""Which points a mesh encloses, whether it is a thin skin or a thick shell, open or closed."""

from typing import Any

import numpy as np

from hpcgran.backend import Cpu, Vec3, inlined, kernel, unsigned, vector
from hpcgran.collision.trees import Tree, next_leaf, tree_at
from hpcgran.collision.walls import TREE, WALL, Walls
from hpcgran.state import FAR, Array

_SAMPLES, _DESCENTS = 8000, 20
_ASKEW = np.array([1.234e-7, 0.567e-7, 0.891e-7])  # of the mesh's size, so that no ray runs along an edge


@inlined
def _cast_along(walls: Walls, tree: Tree, point: Vec3, axis: int, counts: Array, nearest: Array) -> None:
    """Before a point and after it, on a level line: the count of crossings, and the triangle of the nearest."""
    reach, node, before, after = Vec3(FAR * (axis == 0), FAR * (axis == 1), 0.0), 1, FAR, FAR
    while node:
        node, start, stop = next_leaf(walls.nodes, tree, node, point - reach, point + reach)
        for t in range(unsigned(start), stop):
            a, b, c = (
                vector(walls.triangles, t, 0) - point,
                vector(walls.triangles, t, 3) - point,
                vector(walls.triangles, t, 6) - point,
            )
            u, v, w = (
                b[1 - axis] * c.z - b.z * c[1 - axis],
                c[1 - axis] * a.z - c.z * a[1 - axis],
                a[1 - axis] * b.z - a.z * b[1 - axis],
            )
            if min(u, v, w) > 0 or max(u, v, w) < 0:
                along = (u * a[axis] + v * b[axis] + w * c[axis]) / (u + v + w)
                counts[int(along > 0)] += 1
                if 0 < along < after:
                    after, nearest[1] = along, t
                elif 0 <= -along < before:
                    before, nearest[0] = -along, t


@kernel()
def _cast(i: int, walls: Walls, segment: int, points: Array, counts: Array, nearest: Array) -> None:
    for axis in range(2):
        _cast_along(
            walls, tree_at(walls.links, segment, TREE), vector(points, i, 0), axis, counts[i, axis], nearest[i, axis]
        )


class Enclosure:
    """A point is inside if level rays meet the mesh on all sides. A skin is crossed an odd number of times from its
    inside, and a shell an even number; the mesh is taken for whichever gives it more room."""

    def __init__(self, walls: Walls, number: int, periodic: list[bool]) -> None:
        self._walls, self._segment = walls, int(np.flatnonzero(walls.links[:, WALL] == number)[0])
        self._axes, random = np.flatnonzero(np.logical_not(periodic)), np.random.default_rng(0)
        self.low, self.high = walls.nodes[walls.links[self._segment, TREE] + 1].reshape(2, 3)
        enclosed, odd, _ = self._look(samples := random.uniform(self.low, self.high, (_SAMPLES, 3)))
        self._skin = bool(2 * odd[enclosed].sum() > enclosed.sum())
        self.lining = self._seen_from(samples)
        """The corners of the triangles that bound the inside. There are none if it has no inside."""
        for _ in range(
            _DESCENTS if len(self.lining) and len(self._axes) else 0
        ):  # a spout is too small to be hit at first
            bottom, below = self.lining[:, 2].min(), (self.high[2] - self.low[2]) / 20
            rim = self.lining[self.lining[:, 2] <= bottom + below]
            samples = random.uniform(
                (*rim.min(axis=0)[:2], bottom - below), (*rim.max(axis=0)[:2], bottom), (_SAMPLES // 4, 3)
            )
            self.lining = np.vstack([self.lining, self._seen_from(samples)])

    def _look(self, points: Any) -> tuple[Any, Any, Any]:
        counts, nearest = np.zeros((2, len(points), 2, 2), np.int64)
        Cpu().launch(
            _cast, len(points), self._walls, self._segment, points + _ASKEW * (self.high - self.low), counts, nearest
        )
        counts = counts[:, self._axes].reshape(len(points), 2 * len(self._axes))
        return (counts > 0).all(axis=1), 2 * (counts % 2).sum(axis=1) > counts.shape[1], nearest[:, self._axes]

    def _seen_from(self, points: Any) -> Any:
        if not len(self._axes):
            return np.array([self.low, self.high])
        enclosed, odd, nearest = self._look(points)
        return self._walls.triangles[np.unique(nearest[enclosed & (odd == self._skin)]), :9].reshape(-1, 3)

    def contains(self, points: Any) -> Any:
        enclosed, odd, _ = self._look(points)
        return enclosed & (odd == self._skin)
