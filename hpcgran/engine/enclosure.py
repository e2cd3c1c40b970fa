"""Which points a mesh encloses, whether it is a thin skin or a thick shell, open or closed."""

from typing import Any

import numpy as np

from hpcgran.backend import Cpu, Vec3, inlined, kernel, unsigned, vector
from hpcgran.collision.trees import Tree, next_leaf, tree_at
from hpcgran.collision.walls import TREE, WALL, Walls
from hpcgran.state import FAR, Array

_SAMPLES = 4000
_ASKEW = np.array([1.234e-7, 0.567e-7, 0.891e-7])  # of the mesh's size, so that no ray runs along an edge


@inlined
def _crossings(walls: Walls, tree: Tree, point: Vec3, axis: int) -> tuple[int, int]:
    """Of a level line through a point: before it, and after."""
    reach, node, before, after = Vec3(FAR * (axis == 0), FAR * (axis == 1), 0.0), 1, 0, 0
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
                ahead = (u * a[axis] + v * b[axis] + w * c[axis]) * u > 0
                before, after = before + (not ahead), after + ahead
    return before, after


@kernel()
def _cast(i: int, walls: Walls, segment: int, points: Array, counts: Array) -> None:
    for axis in range(2):
        counts[i, axis, 0], counts[i, axis, 1] = _crossings(
            walls, tree_at(walls.links, segment, TREE), vector(points, i, 0), axis
        )


class Enclosure:
    """A point is inside if level rays meet the mesh on all sides. A skin is crossed an odd number of times from its
    inside, and a shell an even number; the mesh is taken for whichever gives it more room."""

    def __init__(self, walls: Walls, number: int, periodic: list[bool]) -> None:
        self._walls, self._segment = walls, int(np.flatnonzero(walls.links[:, WALL] == number)[0])
        self._axes = np.flatnonzero(np.logical_not(periodic))
        self.low, self.high = walls.nodes[walls.links[self._segment, TREE] + 1].reshape(2, 3)
        enclosed, odd = self._look(np.random.default_rng(0).uniform(self.low, self.high, (_SAMPLES, 3)))
        self._skin = bool(2 * odd[enclosed].sum() > enclosed.sum())
        self.volume = float(np.prod(self.high - self.low) * np.mean(enclosed & (odd == self._skin)))
        """Roughly."""

    def _look(self, points: Any) -> tuple[Any, Any]:
        counts: Any = np.empty((len(points), 2, 2), np.int64)
        Cpu().launch(_cast, len(points), self._walls, self._segment, points + _ASKEW * (self.high - self.low), counts)
        counts = counts[:, self._axes].reshape(len(points), 2 * len(self._axes))
        return (counts > 0).all(axis=1), 2 * (counts % 2).sum(axis=1) > counts.shape[1]

    def holds(self, points: Any) -> Any:
        enclosed, odd = self._look(points)
        return enclosed & (odd == self._skin)
