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

NORMAL, LEVEL, NUMBER, TRIANGLE_ROW = 9, 12, 13, 14
"""A row has three corners, the unit normal, the plane's level along that, and the triangle's place in its file."""

FLUSH = 1e-5
"""Of a body's reach: a corner that rises less than this above a plane lies in it."""

CURVED = math.cos(0.15)
"""Between the normals of two triangles of a surface that is only curved."""

_SLIVER = 1e-9  # of its length: a thinner triangle has no normal, and its neighbours' edges stand for it


def tabulate_triangles(forest: Forest, surface: Surface) -> tuple[Tree, Any]:
    corners, areas = surface.corners, surface.areas
    size = np.linalg.norm(areas, axis=1)
    sound = np.flatnonzero(size > _SLIVER * np.ptp(corners, axis=1).max(axis=1) ** 2)
    tree, order = forest.add(np.hstack([corners[sound].min(axis=1), corners[sound].max(axis=1)]))
    number = sound[order]
    corners, normal = corners[number], areas[number] / size[number, None]
    return tree, np.column_stack([corners.reshape(-1, 9), normal, (corners[:, 0] * normal).sum(axis=1), number])


@inlined
def facing(triangles: Array, k: int, point: Vec3) -> tuple[Vec3, float]:
    """A triangle's normal on the side of a point, and the point's height above its plane."""
    height = dot(vector(triangles, k, NORMAL), point) - triangles[k, LEVEL]
    return vector(triangles, k, NORMAL) * (1.0 if height >= 0.0 else -1.0), abs(height)


@inlined
def highest(triangles: Array, k: int, normal: Vec3) -> float:
    a, b, c = vector(triangles, k, 0), vector(triangles, k, 3), vector(triangles, k, 6)
    return max(dot(a, normal), dot(b, normal), dot(c, normal))
