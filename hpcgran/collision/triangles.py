"""Triangles as rows, and the rule that keeps the seams between them from being felt.

Contacts with a mesh are taken nearest first. Each has a plane, and a triangle that lies wholly behind one of those
planes cannot be reached. One that rises from behind a plane forms a hollow, in which its face will be met and not
its edge. This needs no knowledge of which triangles are neighbours, so it holds for any winding and any seam.
"""

import math
from typing import Any

import numpy as np

from hpcgran.backend import Vec3, dot, inlined, vector
from hpcgran.geometry.surfaces import Surface
from hpcgran.state import Array

from .trees import Forest, Tree

NORMAL, LEVEL, NUMBER, HOLLOW, TRIANGLE_ROW = 9, 12, 13, 14, 15
"""A row has three corners, the unit normal, the plane's level along that, and the triangle's place in its file.
Then 1 if the surface goes on level or rises past all its edges, seen from the normal's side; plus 2 for the other."""

FLUSH = 1e-5
"""Of a body's reach: a corner that rises less than this above a plane lies in it."""

CURVED = math.cos(0.15)
"""Between the normals of two triangles of a surface that is only curved."""

LEVELLED = 3e-4
"""Radians: triangles that differ by less lie in one plane, but for the rounding in their file."""

_SLIVER = 1e-9  # of its length: a thinner triangle has no normal, and its neighbours' edges stand for it


def _hollow(points: Any, triangles: Any, normal: Any) -> Any:
    """An edge that does not have exactly two triangles is hollow from neither side."""
    ends = np.sort(np.stack([np.roll(triangles, 1, axis=1), np.roll(triangles, 2, axis=1)], axis=2).reshape(-1, 2))
    order = np.argsort(keys := ends @ (len(points), 1))
    runs = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
    pairs = order[runs[:-1][np.diff(runs) == 2, None] + (0, 1)]
    own, other = pairs.ravel(), pairs[:, ::-1].ravel()
    along, out = (points[far] - points[ends[own, 0]] for far in (ends[own, 1], triangles.ravel()[other]))
    slope, sides = np.einsum("ij,ij->i", out, normal[own // 3]), np.zeros(len(ends), int)
    slope *= np.linalg.norm(along, axis=1) / np.linalg.norm(np.cross(along, out), axis=1)
    folded = (
        np.einsum(
            "ij,ij->i", np.cross(along, out), np.cross(along, points[triangles.ravel()[own]] - points[ends[own, 0]])
        )
        > 0
    )
    sides[own] = ((slope > -LEVELLED) + 2 * (slope < LEVELLED)) * ~(folded & (np.abs(slope) < LEVELLED))
    return np.bitwise_and.reduce(sides.reshape(-1, 3), axis=1)


def tabulate_triangles(forest: Forest, surface: Surface) -> tuple[Tree, Any]:
    corners, areas = surface.corners, surface.areas
    size = np.linalg.norm(areas, axis=1)
    sound = np.flatnonzero(size > _SLIVER * np.ptp(corners, axis=1).max(axis=1) ** 2)
    tree, order = forest.add(np.hstack([corners[sound].min(axis=1), corners[sound].max(axis=1)]))
    number = sound[order]
    corners, normal = corners[number], areas[number] / size[number, None]
    return tree, np.column_stack(
        [
            corners.reshape(-1, 9),
            normal,
            (corners[:, 0] * normal).sum(axis=1),
            number,
            _hollow(surface.points, surface.triangles[number], normal),
        ]
    )


@inlined
def above(normal: Vec3, level: float, point: Vec3) -> tuple[Vec3, float]:
    """A plane's normal on the side of a point, and the point's height above it."""
    height = dot(normal, point) - level
    return normal * (1.0 if height >= 0.0 else -1.0), abs(height)


@inlined
def facing(triangles: Array, k: int, point: Vec3) -> tuple[Vec3, float]:
    return above(vector(triangles, k, NORMAL), triangles[k, LEVEL], point)


@inlined
def highest(triangles: Array, k: int, normal: Vec3) -> float:
    a, b, c = vector(triangles, k, 0), vector(triangles, k, 3), vector(triangles, k, 6)
    return max(dot(a, normal), dot(b, normal), dot(c, normal))
