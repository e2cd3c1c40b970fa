"""The table of a mesh's triangles, and the rule that keeps bodies from catching on the seams between them.

Contacts with a mesh are taken nearest first. Each has a plane, and a triangle that lies wholly behind one of those
planes cannot be reached. A triangle that rises from behind a plane forms a concave corner, in which a body meets its
face and not its edge. The rule needs no knowledge of which triangles are neighbours, so it holds for any winding and
any seam.
"""

import math
from typing import Any

import numpy as np

from hpcgran.backend import Vec3, dot, inlined, vector
from hpcgran.geometry.surfaces import Surface
from hpcgran.state import Array

from .trees import Forest, Tree

NORMAL, LEVEL, NUMBER, CONCAVE, TRIANGLE_ROW = 9, 12, 13, 14, 15
"""The columns of a triangle's row that follow its three corners, and the width of the row.

NORMAL is the unit normal, LEVEL the plane's offset along it, and NUMBER the triangle's index in its file. CONCAVE has
the bit 1 set if the surface is flat or rises beyond all three edges, seen from the side of the normal, and the bit 2 if
it does so seen from the other side.
"""

FLUSH = 1e-5
"""The height, as a fraction of a body's reach, below which a corner above a plane counts as lying in it."""

CURVED = math.cos(0.15)
"""The least cosine between the normals of two triangles for them to count as facets of one smoothly curved surface."""

GRAZE = 2e-3
"""The gap, as a fraction of the radius, below which a sphere counts as lying on a facet of a curved surface."""

COPLANAR = 3e-4
"""The angle, in rad, within which two triangles count as coplanar. It allows for the rounding in their file."""

_SLIVER = 1e-9
"""The least width of a triangle over its length. A thinner one has no normal, and its neighbours' edges cover it."""


def _concave_sides(points: Any, triangles: Any, normal: Any) -> Any:
    """Return each triangle's CONCAVE bits. An edge without exactly two triangles is concave from neither side."""
    ends = np.sort(np.stack([np.roll(triangles, 1, axis=1), np.roll(triangles, 2, axis=1)], axis=2).reshape(-1, 2))
    order = np.argsort(keys := ends @ (len(points), 1))
    runs = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
    pairs = order[runs[:-1][np.diff(runs) == 2, None] + (0, 1)]
    own, other = pairs.ravel(), pairs[:, ::-1].ravel()
    along, out = (points[far] - points[ends[own, 0]] for far in (ends[own, 1], triangles.ravel()[other]))
    slope, sides = np.einsum("ij,ij->i", out, normal[own // 3]), np.zeros(len(ends), int)
    slope *= np.linalg.norm(along, axis=1) / np.linalg.norm(np.cross(along, out), axis=1)
    inward = points[triangles.ravel()[own]] - points[ends[own, 0]]
    folded = np.einsum("ij,ij->i", np.cross(along, out), np.cross(along, inward)) > 0
    sides[own] = ((slope > -COPLANAR) + 2 * (slope < COPLANAR)) * ~(folded & (np.abs(slope) < COPLANAR))
    return np.bitwise_and.reduce(sides.reshape(-1, 3), axis=1)


def tabulate_triangles(forest: Forest, surface: Surface) -> tuple[Tree, Any]:
    """Add a tree over a surface's triangles to `forest`, and return it with their (n, TRIANGLE_ROW) rows.

    The rows are in the order of the tree's items. Slivers are left out.
    """
    corners, areas = surface.corners, surface.areas
    size = np.linalg.norm(areas, axis=1)
    valid = np.flatnonzero(size > _SLIVER * np.ptp(corners, axis=1).max(axis=1) ** 2)
    tree, order = forest.add(np.hstack([corners[valid].min(axis=1), corners[valid].max(axis=1)]))
    number = valid[order]
    corners, normal = corners[number], areas[number] / size[number, None]
    level = (corners[:, 0] * normal).sum(axis=1)
    concave = _concave_sides(surface.points, surface.triangles[number], normal)
    return tree, np.column_stack([corners.reshape(-1, 9), normal, level, number, concave])


@inlined
def facing_plane(normal: Vec3, level: float, point: Vec3) -> tuple[Vec3, float]:
    """Return the normal of the plane dot(normal, x) = level, flipped to face a point, and that point's height."""
    height = dot(normal, point) - level
    return normal * (1.0 if height >= 0.0 else -1.0), abs(height)


@inlined
def facing(triangles: Array, k: int, point: Vec3) -> tuple[Vec3, float]:
    """Return the normal of triangle k, flipped to face a point, and the point's distance from the triangle's plane."""
    return facing_plane(vector(triangles, k, NORMAL), triangles[k, LEVEL], point)


@inlined
def highest(triangles: Array, k: int, normal: Vec3) -> float:
    """Return the greatest height along `normal` of the corners of triangle k."""
    a, b, c = vector(triangles, k, 0), vector(triangles, k, 3), vector(triangles, k, 6)
    return max(dot(a, normal), dot(b, normal), dot(c, normal))
